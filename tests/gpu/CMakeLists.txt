# The programs that need a device, a simulator or a vendor's compiler are run by make/gpu.mk.

add_executable(gpu_device_test device_test.cc on_device.cc)
restride_settings(gpu_device_test)
target_compile_options(gpu_device_test PRIVATE -O1)
target_link_libraries(gpu_device_test PRIVATE restride_objects restride_test_support)

find_library(OCLGRIND_LIBRARY oclgrind-rt PATH_SUFFIXES oclgrind)
find_path(OPENCL_HEADERS CL/cl.h)
if(OCLGRIND_LIBRARY AND OPENCL_HEADERS)
  add_library(oclgrind_svm SHARED oclgrind_svm.cc)
  restride_settings(oclgrind_svm)
  target_compile_definitions(oclgrind_svm PRIVATE OCLGRIND_LIBRARY="${OCLGRIND_LIBRARY}")
  target_link_libraries(oclgrind_svm PRIVATE ${OCLGRIND_LIBRARY} ${CMAKE_DL_LIBS})
  set_target_properties(oclgrind_svm PROPERTIES CXX_VISIBILITY_PRESET default
                        OUTPUT_NAME OpenCL SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY oclgrind)
endif()
