# libkiln_runtime, shared and static: all that a compiled file needs. libkiln has the same objects.

find_package(Threads REQUIRED)
find_path(JANSSON_INCLUDE_DIR jansson.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_library(JANSSON_LIBRARY jansson REQUIRED)
set(core_libraries ${JANSSON_LIBRARY} pthread m)

# Kiln calls the C library's iconv. conda's <iconv.h> is GNU libiconv's, which renames the three
# functions so that they need that library; these definitions rename them back.
add_compile_definitions(libiconv=iconv libiconv_open=iconv_open libiconv_close=iconv_close)

set(core_folders base ops kernels runtime/memory runtime/state runtime/program runtime/execute
                 runtime/format runtime/session runtime/report)
list(TRANSFORM core_folders APPEND /*.c)
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS ${core_folders})
list(FILTER core_sources EXCLUDE REGEX "/kernels/onednn[a-z_]*\\.c$|/system/cpu_[a-z0-9]+\\.c$")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  list(APPEND core_sources base/system/cpu_arm.c)
else()
  list(APPEND core_sources base/system/cpu_x86.c)
endif()

add_library(kiln_core OBJECT ${core_sources})
add_library(kiln_absent OBJECT runtime/standalone/absent.c)
foreach(objects kiln_core kiln_absent)
  target_include_directories(${objects} PRIVATE . include)
  target_include_directories(${objects} SYSTEM PRIVATE ${JANSSON_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
  target_compile_definitions(${objects} PRIVATE KILN_VERSION="${PROJECT_VERSION}")
endforeach()

# Kiln's shared libraries own threads, so they are never unloaded.
set(shared_link_options
  LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map LINKER:--exclude-libs,ALL
  LINKER:--gc-sections LINKER:--as-needed LINKER:-z,nodelete)
# Clang links a sanitizer's own functions into the program alone.
if(NOT KILN_SANITIZE)
  list(APPEND shared_link_options LINKER:-z,defs)
endif()

function(kiln_add_runtime name kind)
  add_library(kiln_${name} ${kind} $<TARGET_OBJECTS:kiln_core> $<TARGET_OBJECTS:kiln_absent>)
  add_library(kiln::${name} ALIAS kiln_${name})
  target_include_directories(kiln_${name} INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(kiln_${name} PRIVATE ${core_libraries})
  set_target_properties(kiln_${name} PROPERTIES
    OUTPUT_NAME kiln_runtime EXPORT_NAME ${name} LINKER_LANGUAGE C INSTALL_RPATH_USE_LINK_PATH ON)
endfunction()

kiln_add_runtime(runtime SHARED)
kiln_add_runtime(runtime_static STATIC)
# With libgcc's archive, the conversions of f16 do not need GCC 12's libgcc_s.
target_link_options(kiln_runtime PRIVATE ${shared_link_options} -static-libgcc)
