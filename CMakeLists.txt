cmake_minimum_required(VERSION 3.22)
project(kiln VERSION 0.1.0 LANGUAGES C)

option(KILN_RUNTIME_ONLY "Build only libkiln_runtime" ${CMAKE_CROSSCOMPILING})
option(KILN_STATIC_LLVM "Link LLVM into libkiln, as packages do. Shared links faster." OFF)
option(KILN_TESTS "Build the C tests" ${PROJECT_IS_TOP_LEVEL})
option(KILN_WERROR "Treat warnings as errors" OFF)
set(KILN_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE -O2)
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE)
# Results must not depend on whether a processor has FMA, or on the sign of its `char`.
add_compile_options(-ffp-contract=off -fsigned-char)
add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wno-unused-parameter
                    -Wno-missing-field-initializers $<$<BOOL:${KILN_WERROR}>:-Werror>)
# The loops of these files must be vectorized. Models run with traps masked, so a choice between
# floats need not be a branch.
set(vectorizing_options -fno-trapping-math $<$<CONFIG:Release>:-O3>)
set_source_files_properties(kernels/float_folds.c kernels/float_maps.c kernels/forest.c
  PROPERTIES COMPILE_OPTIONS "${vectorizing_options}")
# The persistent cache is keyed on this hash of the binary that holds the code generator.
add_link_options(LINKER:--build-id=sha1)
if(KILN_SANITIZE)
  add_compile_options(-fsanitize=${KILN_SANITIZE} -fno-sanitize-recover=all -g1
                      -fno-omit-frame-pointer)
  # This check reads the bytes before a function, and generated code has none.
  add_compile_options($<$<C_COMPILER_ID:Clang>:-fno-sanitize=function>)
  add_link_options(-fsanitize=${KILN_SANITIZE})
endif()

include(cmake/runtime.cmake)
if(KILN_RUNTIME_ONLY)
  include(cmake/install.cmake)
  return()
endif()

enable_language(CXX)
include(cmake/dependencies.cmake)

# libkiln_onednn.so, which libkiln loads when a model needs it.
add_library(kiln_onednn MODULE kernels/onednn_adapter.cpp)
target_include_directories(kiln_onednn PRIVATE . include)
target_include_directories(kiln_onednn SYSTEM PRIVATE ${DNNL_INCLUDE_DIR})
target_link_libraries(kiln_onednn PRIVATE ${DNNL_LIBRARY})
target_link_options(kiln_onednn PRIVATE
  ${shared_link_options} $<$<BOOL:${KILN_STATIC_LLVM}>:-static-libstdc++>)
set_target_properties(kiln_onednn PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

# The library's parts. Tests link this archive, so they can reach internal functions.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS
     graph/*.c import/*.c cluster/*.c lower/*.c codegen/*.c kernels/onednn*.c runtime/jit/*.c
     runtime/compile/*.c runtime/api/*.c)
file(GLOB_RECURSE schemas CONFIGURE_DEPENDS import/*.proto)
kiln_compile_schemas(schema_sources ${schemas})
add_custom_target(kiln_schemas DEPENDS ${schema_sources})
add_library(kiln_parts STATIC ${sources} ${schema_sources} $<TARGET_OBJECTS:kiln_core>)
add_dependencies(kiln_parts kiln_schemas kiln_onednn)
target_include_directories(kiln_parts PUBLIC . include)
target_include_directories(kiln_parts SYSTEM PUBLIC ${KILN_GENERATED_DIRECTORY})
target_link_libraries(kiln_parts PUBLIC kiln_dependencies)
target_link_options(kiln_parts INTERFACE LINKER:-rpath,${PROJECT_BINARY_DIR})

# libkiln.so
add_library(kiln_library SHARED $<TARGET_OBJECTS:kiln_parts> $<TARGET_OBJECTS:kiln_core>)
add_dependencies(kiln_library kiln_onednn)
add_library(kiln::kiln ALIAS kiln_library)
target_include_directories(kiln_library INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(kiln_library PRIVATE kiln_dependencies)
target_link_options(kiln_library PRIVATE
  ${shared_link_options} $<$<BOOL:${KILN_STATIC_LLVM}>:-static-libstdc++>)
set_target_properties(kiln_library PROPERTIES
  OUTPUT_NAME kiln EXPORT_NAME kiln LINKER_LANGUAGE CXX INSTALL_RPATH_USE_LINK_PATH ON)

include(cmake/install.cmake)
add_subdirectory(hosts/cli)
add_subdirectory(hosts/onnxruntime)
add_subdirectory(hosts/python)

if(KILN_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
endif()
