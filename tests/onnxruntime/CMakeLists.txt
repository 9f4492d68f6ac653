# A C host and a C++ host, which link ONNX Runtime's own library and load the provider by path.

find_library(ONNXRUNTIME_LIBRARY onnxruntime REQUIRED)

foreach(source c_host.c cpp_host.cpp)
  cmake_path(GET source STEM stem)
  set(name onnxruntime_${stem}_test)
  add_executable(${name} ${source})
  target_include_directories(${name} SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
  target_compile_definitions(${name} PRIVATE PROVIDER_PATH="$<TARGET_FILE:kiln_onnxruntime>")
  target_link_libraries(${name} PRIVATE kiln_test_support ${ONNXRUNTIME_LIBRARY})
  add_dependencies(${name} kiln_onnxruntime)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/leaks.txt)
  add_dependencies(kiln_tests ${name})
endforeach()
