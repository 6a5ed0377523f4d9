# Each *_fuzzer.cc is a libFuzzer program; make/fuzz.mk runs them.
file(GLOB sources CONFIGURE_DEPENDS *_fuzzer.cc)

if(NOT RESTRIDE_FUZZ)
  # Never built, but it gives linters and editors the flags for these files.
  add_library(restride_fuzzers OBJECT EXCLUDE_FROM_ALL ${sources})
  restride_settings(restride_fuzzers)
  target_link_libraries(restride_fuzzers PRIVATE restride_test_support)
  return()
endif()

foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  restride_settings(${name})
  target_compile_options(${name} PRIVATE -fsanitize=fuzzer)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  target_link_libraries(${name} PRIVATE restride_objects restride_test_support)
endforeach()
