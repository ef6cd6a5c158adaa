file(GLOB PRELOAD_SOURCES CONFIGURE_DEPENDS *.c)
add_library(stager-preload MODULE ${PRELOAD_SOURCES} ${INDEX_SOURCES})
target_compile_definitions(stager-preload PRIVATE INDEX_API=)
# Fortified headers redefine the very functions that this library stands in for.
target_compile_options(stager-preload PRIVATE -U_FORTIFY_SOURCE)
# Before glibc 2.34 dlsym lies in libdl. Lazy binding would need kilobytes of a signal handler's stack.
target_link_options(stager-preload PRIVATE LINKER:-z,now LINKER:--no-as-needed)
target_link_options(stager-preload PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_libraries(stager-preload PRIVATE -l:libdl.so.2)
install(TARGETS stager-preload DESTINATION ${BUNDLED})
