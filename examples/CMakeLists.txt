add_executable(run_model run_model.c)
target_link_libraries(run_model PRIVATE kiln::kiln)

add_dependencies(kiln_tests run_model)
add_test(NAME run_model_example COMMAND run_model ${CMAKE_CURRENT_SOURCE_DIR}/softmax.kiln)
set_tests_properties(run_model_example PROPERTIES
  PASS_REGULAR_EXPRESSION "^y: 0.090 0.245 0.665 0.333 0.333 0.333\n$")

add_executable(build_graph build_graph.c)
target_link_libraries(build_graph PRIVATE kiln::kiln)

add_dependencies(kiln_tests build_graph)
add_test(NAME build_graph_example COMMAND build_graph)
set_tests_properties(build_graph_example PROPERTIES
  PASS_REGULAR_EXPRESSION "^0.090 0.245 0.665\n$")
