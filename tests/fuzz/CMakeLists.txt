# Has the linker send a program's calls of these functions to __wrap_NAME.
function(kiln_wrap_calls target)
  list(TRANSFORM ARGN PREPEND LINKER:--wrap=)
  target_link_options(${target} PRIVATE ${ARGN})
endfunction()

set(allocators malloc calloc aligned_alloc mmap strdup vasprintf tsearch pthread_create)
target_sources(fuzz_allocation_test PRIVATE allocators.c)
kiln_wrap_calls(fuzz_allocation_test ${allocators})

# The rest is kiln_fuzzer, which `./dev fuzz` builds with Clang.
if(NOT KILN_SANITIZE MATCHES "fuzzer")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c ../differential/*.c)
list(FILTER sources EXCLUDE REGEX "_test\\.c$")
set(command_sources arrays/array.c arrays/npy.c arrays/npz.c arrays/strings.c support/output_file.c
                    support/support.c)
list(TRANSFORM command_sources PREPEND ${PROJECT_SOURCE_DIR}/hosts/cli/)
add_executable(kiln_fuzzer ${sources} ${command_sources} ../support/random.c)
target_include_directories(kiln_fuzzer SYSTEM PRIVATE ${MINIZ_INCLUDE_DIR})
target_link_libraries(kiln_fuzzer PRIVATE kiln_parts ${MINIZ_LIBRARY})
target_link_options(kiln_fuzzer PRIVATE -fsanitize=fuzzer)
kiln_wrap_calls(kiln_fuzzer ${allocators} kiln_buffer_create kiln_buffer_map_file
                kiln_buffer_read_file kiln_find_external_data tf_checksum
                kiln_workspace_create kiln_launch_plan kiln_launch_run kiln_run_primitive)

# Tracing comparisons would take a third of the time, and the mutators know the formats.
foreach(part kiln_core kiln_parts)
  target_compile_options(${part} PRIVATE -fno-sanitize-coverage=trace-cmp,stack-depth)
endforeach()

# Coverage of the harness would only mislead the search.
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
