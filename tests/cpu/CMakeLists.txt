restride_test(cpu_test bundles_test.cc choose_test.cc footprint_test.cc methods_test.cc pieces_test.cc
              shapes_test.cc values_test.cc)
target_link_libraries(cpu_test PRIVATE restride_test_support)
