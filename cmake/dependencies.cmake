# Finds the libraries that libkiln links, as the target kiln_dependencies.

find_program(LLVM_CONFIG llvm-config REQUIRED)
find_program(PROTOC NAMES protoc REQUIRED)
find_program(PROTOC_GEN_C protoc-gen-c REQUIRED)
find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl_threadpool.h REQUIRED)
find_path(PROTOBUF_C_INCLUDE_DIR protobuf-c/protobuf-c.h REQUIRED)
find_path(MINIZ_INCLUDE_DIR miniz/miniz.h REQUIRED)
find_library(DNNL_LIBRARY dnnl REQUIRED)
find_library(PROTOBUF_C_LIBRARY protobuf-c REQUIRED)
find_library(MINIZ_LIBRARY miniz REQUIRED)

function(kiln_ask_llvm out_list)
  execute_process(COMMAND ${LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(answer UNIX_COMMAND "${answer}")
  set(${out_list} ${answer} PARENT_SCOPE)
endfunction()

kiln_ask_llvm(llvm_include_dir --includedir)
if(KILN_STATIC_LLVM)
  kiln_ask_llvm(llvm_libraries --link-static --libfiles x86codegen aarch64codegen passes)
  find_library(ZLIB_ARCHIVE libz.a REQUIRED)
  find_library(ZSTD_ARCHIVE libzstd.a REQUIRED)
  # With libgcc's archive first, the conversions of f16 do not need GCC 12's libgcc_s.
  list(APPEND llvm_libraries ${ZLIB_ARCHIVE} ${ZSTD_ARCHIVE} rt gcc)
else()
  kiln_ask_llvm(llvm_libraries --libfiles x86codegen aarch64codegen passes)
endif()

add_library(kiln_dependencies INTERFACE)
target_include_directories(kiln_dependencies SYSTEM INTERFACE
  ${llvm_include_dir} ${DNNL_INCLUDE_DIR} ${PROTOBUF_C_INCLUDE_DIR} ${JANSSON_INCLUDE_DIR}
  ${XXHASH_INCLUDE_DIR})
target_link_libraries(kiln_dependencies INTERFACE
  ${llvm_libraries} ${PROTOBUF_C_LIBRARY} ${JANSSON_LIBRARY} Threads::Threads
  ${CMAKE_DL_LIBS} m)

# import/onnx/schema.proto becomes import/onnx/schema.pb-c.h and .c under this directory.
set(KILN_GENERATED_DIRECTORY ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${KILN_GENERATED_DIRECTORY})

function(kiln_compile_schemas out_sources)
  set(sources "")
  foreach(schema ${ARGN})
    file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${schema})
    string(REGEX REPLACE "proto$" "pb-c" stem ${KILN_GENERATED_DIRECTORY}/${name})
    add_custom_command(
      OUTPUT ${stem}.c ${stem}.h
      COMMAND ${PROTOC} --plugin=${PROTOC_GEN_C} --c_out=${KILN_GENERATED_DIRECTORY}
              -I ${PROJECT_SOURCE_DIR} ${schema}
      DEPENDS ${schema})
    list(APPEND sources ${stem}.c)
  endforeach()
  set(${out_sources} ${sources} PARENT_SCOPE)
endfunction()
