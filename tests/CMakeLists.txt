find_package(GTest REQUIRED)

if(CMAKE_BUILD_TYPE STREQUAL Check)
  include(${PROJECT_SOURCE_DIR}/cmake/check_build.cmake)
endif()

# The programs of restride_test, which are the ones that also run under sanitizers and qemu.
add_custom_target(restride_tests)

# restride_test(NAME SOURCES...) builds one GoogleTest program, which sees the private headers.
function(restride_test name)
  add_executable(${name} ${ARGN})
  restride_settings(${name})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${name} PRIVATE restride_objects GTest::gmock GTest::gtest_main)
  if(CMAKE_BUILD_TYPE STREQUAL Check)
    target_precompile_headers(${name} REUSE_FROM restride_test_headers)
  else()
    # Optimising the tests themselves takes longer than it saves.
    target_compile_options(${name} PRIVATE -O1)
  endif()
  add_dependencies(restride_tests ${name})
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES LABELS library TIMEOUT 1200)
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
