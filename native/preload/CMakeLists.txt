file(GLOB PRELOAD_SOURCES CONFIGURE_DEPENDS *.c)
add_library(stager-preload MODULE ${PRELOAD_SOURCES} ${INDEX_SOURCES})
target_compile_definitions(stager-preload PRIVATE INDEX_API=)
# Fortified headers redefine the very functions that this library stands in for.
target_compile_options(stager-preload PRIVATE -U_FORTIFY_SOURCE)
# Lazy binding would need kilobytes of a signal handler's stack.
target_link_options(stager-preload PRIVATE LINKER:-z,now LINKER:--no-as-needed)
target_link_options(stager-preload PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# glibc 2.34 moved dlsym from libdl to libc, and an older loader refuses a symbol that is not where the linker saw it.
# So the linker sees a stand-in for libdl, without symbol versions, which is not installed.
file(CONFIGURE OUTPUT libdl.c CONTENT "void dlsym(void) {}\nvoid dlerror(void) {}\nvoid dladdr(void) {}\n")
add_library(libdl SHARED ${CMAKE_CURRENT_BINARY_DIR}/libdl.c)
set_target_properties(libdl PROPERTIES OUTPUT_NAME dl SOVERSION 2 C_VISIBILITY_PRESET default)
set_target_properties(stager-preload PROPERTIES SKIP_BUILD_RPATH ON)
target_link_libraries(stager-preload PRIVATE libdl)
install(TARGETS stager-preload DESTINATION ${BUNDLED})
