# Each *_fuzzer.cc is a libFuzzer program; make/fuzz.mk runs them.
if(NOT RESTRIDE_FUZZ)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *_fuzzer.cc)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  restride_settings(${name})
  target_compile_options(${name} PRIVATE -fsanitize=fuzzer)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  target_link_libraries(${name} PRIVATE restride_objects restride_test_support)
endforeach()
