find_package(GTest REQUIRED)

# restride_test(NAME SOURCES...) builds one GoogleTest program, which sees the private headers.
function(restride_test name)
  add_executable(${name} ${ARGN})
  restride_settings(${name})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE restride_objects GTest::gmock GTest::gtest_main)
  # Optimising the tests themselves takes longer than it saves.
  target_compile_options(${name} PRIVATE -O1)
  add_test(NAME ${name} COMMAND ${name})
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
