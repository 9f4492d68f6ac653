# Builds libkiln_onnxruntime.so beside libkiln.so. It needs ONNX Runtime's header, and not its
# library: the host hands it a table of functions.

find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_ep_c_api.h
          PATH_SUFFIXES onnxruntime onnxruntime/core/session)
if(NOT ONNXRUNTIME_INCLUDE_DIR)
  message(STATUS "Skipping the ONNX Runtime provider, which needs onnxruntime_c_api.h")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(kiln_onnxruntime MODULE ${sources})
target_include_directories(kiln_onnxruntime PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(kiln_onnxruntime SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
target_link_libraries(kiln_onnxruntime PRIVATE kiln::kiln)
target_link_options(kiln_onnxruntime PRIVATE LINKER:-z,defs)
set_target_properties(kiln_onnxruntime PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} INSTALL_RPATH $ORIGIN)
install(TARGETS kiln_onnxruntime LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
