# The differential tests once more, through compiled files. tests/python/test_small_runtime.py runs
# them, on this processor and on an emulated one.

foreach(name random_graph accuracy)
  add_executable(served_${name} remote_session.c ../differential/${name}_test.c)
  target_link_libraries(served_${name} PRIVATE kiln_test_support)
  target_link_options(served_${name} PRIVATE
    LINKER:--wrap=kiln_session_create_from_bytes,--wrap=kiln_session_run,--wrap=kiln_session_destroy)
endforeach()
target_sources(served_random_graph PRIVATE ${generator_sources})
