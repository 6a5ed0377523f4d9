# Unlike the other tests, this one links the shared library, as a C program does.
add_executable(c_api_test abi.c c_api_test.cc)
restride_settings(c_api_test)
set_target_properties(c_api_test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(c_api_test PRIVATE -O0 $<$<COMPILE_LANGUAGE:C>:-Wpedantic>)
target_link_libraries(c_api_test PRIVATE restride GTest::gmock GTest::gtest_main)
add_test(NAME c_api_test COMMAND c_api_test)
