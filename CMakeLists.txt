cmake_minimum_required(VERSION 3.18)
project(stager C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow)
include_directories(native/index)

set(SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")
if(SANITIZE)
  add_compile_options(-fsanitize=${SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SANITIZE})
endif()

# Everything that is not Python ships in one folder of the package. A checkout keeps it in place.
set(PACKAGE stager)
if(SKBUILD_STATE STREQUAL "editable")
  set(PACKAGE ${PROJECT_SOURCE_DIR}/stager)
endif()
set(BUNDLED ${PACKAGE}/bundled)

file(GLOB INDEX_SOURCES CONFIGURE_DEPENDS native/index/*.c)
file(GLOB ENGINE_SOURCES CONFIGURE_DEPENDS native/copier/*.c)
find_package(Threads REQUIRED)

# Python's view of the structs and functions is derived from the C.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
file(GLOB DECLARATIONS CONFIGURE_DEPENDS native/index/*.[ch] native/copier/*.[ch])
add_custom_command(
  OUTPUT bindings.py bindings.c
  COMMAND Python::Interpreter ${PROJECT_SOURCE_DIR}/native/bindings.py bindings.py bindings.c ${DECLARATIONS}
  DEPENDS native/bindings.py ${DECLARATIONS})
install(FILES ${PROJECT_BINARY_DIR}/bindings.py DESTINATION ${PACKAGE}/store)

add_library(stager MODULE ${INDEX_SOURCES} ${ENGINE_SOURCES} ${PROJECT_BINARY_DIR}/bindings.c)
target_link_libraries(stager PRIVATE Threads::Threads)
install(TARGETS stager DESTINATION ${BUNDLED})

add_library(stager_events MODULE native/traces/events.c)
target_compile_options(stager_events PRIVATE -O3)
install(TARGETS stager_events DESTINATION ${BUNDLED})

add_subdirectory(native/preload)

install(DIRECTORY policies configs plugins/slurm_spank DESTINATION ${BUNDLED})

# The `stager` command itself. The second copy serves `python -m stager`.
add_executable(parent native/parent.c)
install(PROGRAMS $<TARGET_FILE:parent> DESTINATION ${BUNDLED} RENAME stager-parent)
if(SKBUILD_SCRIPTS_DIR)
  install(PROGRAMS $<TARGET_FILE:parent> DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME stager)
endif()
