# Each tests/FOLDER/NAME_test.c is one cmocka program, FOLDER_NAME_test. They share tests/support.

find_path(CMOCKA_INCLUDE_DIR cmocka.h REQUIRED)
find_library(CMOCKA_LIBRARY cmocka REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(kiln_test_support STATIC ${support_sources})
target_include_directories(kiln_test_support SYSTEM PUBLIC ${CMOCKA_INCLUDE_DIR})
target_link_libraries(kiln_test_support PUBLIC kiln_parts ${CMOCKA_LIBRARY})

add_custom_target(kiln_tests)
add_custom_target(kiln_threads_tests) # Those that also run under TSan.
file(GLOB_RECURSE tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.c)
foreach(source ${tests})
  string(REGEX REPLACE "\\.c$" "" name ${source})
  string(REPLACE "/" "_" name ${name})
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE kiln_test_support)
  add_test(NAME ${name} COMMAND ${name})
  add_dependencies(kiln_tests ${name})
  if(name MATCHES "threads_test$")
    add_dependencies(kiln_threads_tests ${name})
  endif()
endforeach()

file(GLOB generator_sources CONFIGURE_DEPENDS differential/*.c)
list(FILTER generator_sources EXCLUDE REGEX "_test\\.c$")
target_sources(differential_random_graph_test PRIVATE ${generator_sources})

if(TARGET kiln_onnxruntime)
  add_subdirectory(onnxruntime)
endif()
add_subdirectory(fuzz)
add_subdirectory(standalone)
target_link_libraries(hosts_cli_tuner_search_test PRIVATE kiln_command_parts)
target_link_options(runtime_memory_allocation_test PRIVATE
  LINKER:--wrap=malloc,--wrap=calloc,--wrap=aligned_alloc)
target_link_options(runtime_compile_compiler_test PRIVATE
  LINKER:--wrap=kiln_module_create,--wrap=kiln_module_destroy)
target_link_options(lower_emit_denormals_test PRIVATE
  LINKER:--wrap=kiln_cpu_standard_float_mode)
target_link_options(base_files_new_file_test PRIVATE LINKER:--wrap=open)
