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
set(BUNDLED stager/bundled)
if(SKBUILD_STATE STREQUAL "editable")
  set(BUNDLED ${PROJECT_SOURCE_DIR}/stager/bundled)
endif()

file(GLOB INDEX_SOURCES CONFIGURE_DEPENDS native/index/*.c)
file(GLOB ENGINE_SOURCES CONFIGURE_DEPENDS native/copier/*.c)
find_package(Threads REQUIRED)
add_library(stager MODULE ${INDEX_SOURCES} ${ENGINE_SOURCES})
target_link_libraries(stager PRIVATE Threads::Threads)
install(TARGETS stager DESTINATION ${BUNDLED})

add_subdirectory(native/preload)

install(DIRECTORY policies configs plugins/slurm_spank DESTINATION ${BUNDLED})
