# Each C example is a test of what it prints.
function(kiln_add_example name expected)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE kiln::kiln Threads::Threads)
  add_dependencies(kiln_tests ${name})
  add_test(NAME ${name}_example COMMAND ${name} ${ARGN})
  set_tests_properties(${name}_example PROPERTIES PASS_REGULAR_EXPRESSION "^${expected}\n$")
endfunction()

kiln_add_example(run_model "y: 0.090 0.245 0.665 0.333 0.333 0.333"
                 ${CMAKE_CURRENT_SOURCE_DIR}/softmax.kiln)
kiln_add_example(build_graph "0.090 0.245 0.665")
kiln_add_example(engine "100 swaps during [0-9]+ requests, with 0 wrong answers")
