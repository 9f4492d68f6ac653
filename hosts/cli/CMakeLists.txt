# Builds the `kiln` command at the top of the build folder.

set(page ${CMAKE_CURRENT_BINARY_DIR}/page.c)
file(GLOB page_files CONFIGURE_DEPENDS render/page/*)
add_custom_command(OUTPUT ${page} DEPENDS ${page_files} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${page}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/render/page/embed.cmake)

# All but main.c is a library, which tests link too.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(kiln_command_parts STATIC
  ${sources} ${page} ${PROJECT_SOURCE_DIR}/base/files/new_file.c)
target_include_directories(kiln_command_parts PUBLIC
  ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_include_directories(kiln_command_parts SYSTEM PUBLIC
  ${JANSSON_INCLUDE_DIR} ${MINIZ_INCLUDE_DIR})
target_link_libraries(kiln_command_parts PUBLIC
  ${JANSSON_LIBRARY} ${MINIZ_LIBRARY} Threads::Threads m)

add_executable(kiln_command main.c)
target_link_libraries(kiln_command PRIVATE kiln_command_parts kiln::kiln)
set_target_properties(kiln_command PROPERTIES
  OUTPUT_NAME kiln RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR} INSTALL_RPATH_USE_LINK_PATH ON)
# It measures the machine's peak rates, so it is optimized in any build.
set_source_files_properties(measure/peak_rates.c PROPERTIES
  COMPILE_OPTIONS "-O2;-ffp-contract=fast")
install(TARGETS kiln_command)
