restride_test(plan_test passes_test.cc)
target_link_libraries(plan_test PRIVATE restride_test_support)
target_compile_options(plan_test PRIVATE -O0)
