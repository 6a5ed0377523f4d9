restride_test(engine_test errors_test.cc faults_test.cc in_place_test.cc operands_test.cc
              plans_test.cc sums_test.cc tournament_test.cc process_test.cc shortage.cc)
target_link_libraries(engine_test PRIVATE restride_test_support)
target_compile_options(engine_test PRIVATE -O0)
if(CMAKE_CROSSCOMPILING_EMULATOR)
  set_source_files_properties(process_test.cc PROPERTIES COMPILE_DEFINITIONS RESTRIDE_EMULATED)
endif()
# Sends each way of getting memory or a thread through shortage.cc.
foreach(symbol _Znwm _Znam _ZnwmRKSt9nothrow_t _ZnwmSt11align_val_t _ZnamSt11align_val_t
               posix_memalign pthread_create)
  target_link_options(engine_test PRIVATE LINKER:--wrap=${symbol})
endforeach()

restride_test(exit_test exit_test.cc)
