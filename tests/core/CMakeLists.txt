restride_test(core_test layout_test.cc overlap_test.cc)
target_compile_options(core_test PRIVATE -O0)
