# Builds the package as python/kiln in the build folder, laid out as it is in a wheel.

find_package(Python 3.10 COMPONENTS Interpreter Development.Module NumPy)
find_program(PATCHELF patchelf)
if(NOT Python_FOUND OR NOT PATCHELF)
  message(STATUS "Skipping the Python package, which needs Python's headers, NumPy and patchelf")
  return()
endif()

set(package ${PROJECT_BINARY_DIR}/python/kiln)
file(MAKE_DIRECTORY ${package})
# A link to a module that has since moved would dangle.
file(GLOB_RECURSE old_links ${package}/*.py)
if(old_links)
  file(REMOVE ${old_links})
endif()
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/kiln
     kiln/*.py kiln/*.pyi kiln/py.typed)
foreach(module ${modules})
  cmake_path(GET module PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/kiln/${module} ${package}/${module} SYMBOLIC)
endforeach()

# PyTorch finds the backend by this entry point, which pyproject.toml gives to the wheel.
file(WRITE ${package}_jit.dist-info/METADATA "Name: kiln-jit\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${package}_jit.dist-info/entry_points.txt
     "[torch_dynamo_backends]\nkiln = kiln.torch:backend\n")

file(GLOB sources CONFIGURE_DEPENDS *.c)
set_source_files_properties(arrays.c PROPERTIES COMPILE_OPTIONS "${vectorizing_options}")
add_library(kiln_extension MODULE ${sources} ${PROJECT_SOURCE_DIR}/base/files/external_path.c)
target_include_directories(kiln_extension PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(kiln_extension PRIVATE kiln::kiln Python::Module Python::NumPy)
set_target_properties(kiln_extension PROPERTIES
  PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${package}
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
# A conda compiler adds its own folder to every search path.
add_custom_command(TARGET kiln_extension POST_BUILD VERBATIM
  COMMAND ${PATCHELF} --force-rpath --set-rpath $ORIGIN $<TARGET_FILE:kiln_extension>)

set(script ${PROJECT_SOURCE_DIR}/cmake/bundle.py)
set(bundle Python::Interpreter ${script} --nm=${CMAKE_NM} --strip=${CMAKE_STRIP}
           --patchelf=${PATCHELF} ${package} ${DNNL_LIBRARY} ${PROTOBUF_C_LIBRARY}
           ${JANSSON_LIBRARY} ${MINIZ_LIBRARY})
add_custom_command(OUTPUT ${package}/libkiln_dnnl.so COMMAND ${bundle} DEPENDS ${script} VERBATIM)
add_custom_command(
  OUTPUT ${package}/libkiln.so ${package}/kiln ${package}/libkiln_onednn.so
         ${package}/libkiln_runtime.so
  COMMAND ${bundle} --binary=$<TARGET_FILE:kiln_library> --binary=$<TARGET_FILE:kiln_command>
          --binary=$<TARGET_FILE:kiln_onednn> --binary=$<TARGET_FILE:kiln_runtime>
          $<$<BOOL:${KILN_STATIC_LLVM}>:--relocatable>
  DEPENDS kiln_library kiln_command kiln_onednn kiln_runtime ${script}
  VERBATIM COMMAND_EXPAND_LISTS)
add_custom_target(kiln_python ALL DEPENDS ${package}/libkiln.so ${package}/libkiln_dnnl.so)
add_dependencies(kiln_python kiln_extension)

if(TARGET kiln_onnxruntime)
  add_custom_command(
    OUTPUT ${package}/libkiln_onnxruntime.so
    COMMAND ${bundle} --binary=$<TARGET_FILE:kiln_onnxruntime>
            $<$<BOOL:${KILN_STATIC_LLVM}>:--relocatable>
    DEPENDS kiln_onnxruntime ${script} VERBATIM COMMAND_EXPAND_LISTS)
  target_sources(kiln_python PRIVATE ${package}/libkiln_onnxruntime.so)
endif()
