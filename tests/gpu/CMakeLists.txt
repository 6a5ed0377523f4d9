# The programs that need a device, a simulator or a vendor's compiler are run by make/gpu.mk.

add_library(gpu_checks STATIC EXCLUDE_FROM_ALL checks.cc)
restride_settings(gpu_checks)
target_link_libraries(gpu_checks PUBLIC restride_test_support)

function(gpu_program name)
  add_executable(${name} EXCLUDE_FROM_ALL ${ARGN})
  restride_settings(${name})
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE restride_objects gpu_checks)
endfunction()

gpu_program(gpu_device_test device_test.cc on_device.cc)
target_compile_options(gpu_device_test PRIVATE -O1)
if(NOT RESTRIDE_TESTS)
  return()
endif()

restride_test(gpu_schedule_test schedule_test.cc interpreter.cc)
target_link_libraries(gpu_schedule_test PRIVATE restride_test_support)

add_library(mock_machine SHARED EXCLUDE_FROM_ALL mock/machine.cc mock/handles.cc interpreter.cc)
restride_settings(mock_machine)
target_compile_options(mock_machine PRIVATE -O1)
target_include_directories(mock_machine PRIVATE .. ${PROJECT_SOURCE_DIR}/src)

gpu_program(gpu_compile_test compile_test.cc)
gpu_program(gpu_dump dump.cc)
gpu_program(gpu_driver_test driver_test.cc)
target_link_libraries(gpu_driver_test PRIVATE mock_machine)
add_custom_target(gpu_programs DEPENDS gpu_compile_test gpu_device_test gpu_driver_test gpu_dump)

find_library(OCLGRIND_LIBRARY oclgrind-rt PATH_SUFFIXES oclgrind)
find_path(OPENCL_HEADERS CL/cl.h)
if(OCLGRIND_LIBRARY AND OPENCL_HEADERS)
  add_library(oclgrind_svm SHARED EXCLUDE_FROM_ALL oclgrind_svm.cc)
  restride_settings(oclgrind_svm)
  target_compile_definitions(oclgrind_svm PRIVATE OCLGRIND_LIBRARY="${OCLGRIND_LIBRARY}")
  target_link_libraries(oclgrind_svm PRIVATE ${OCLGRIND_LIBRARY} ${CMAKE_DL_LIBS})
  set_target_properties(oclgrind_svm PROPERTIES CXX_VISIBILITY_PRESET default
                        OUTPUT_NAME OpenCL SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY oclgrind)
  # Oclgrind's library is asked for by its soname, which no file of its package has.
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/oclgrind)
  file(CREATE_LINK ${OCLGRIND_LIBRARY} ${CMAKE_CURRENT_BINARY_DIR}/oclgrind/libOpenCL.so SYMBOLIC)
  add_dependencies(gpu_programs oclgrind_svm)
endif()
