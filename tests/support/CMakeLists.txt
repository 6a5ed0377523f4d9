add_library(restride_test_support STATIC crowded_trial.cc random_case.cc reference.cc sum_trial.cc
            trial.cc)
restride_settings(restride_test_support)
target_include_directories(restride_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests
                           ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_options(restride_test_support PRIVATE -O1)
