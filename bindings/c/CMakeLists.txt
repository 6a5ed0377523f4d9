# The C interface is part of the shared library, and sees only the public C++ headers.
add_library(restride_c OBJECT arguments.cc c_api.cc dlpack.cc status.cc)
restride_settings(restride_c)
target_include_directories(restride_c PRIVATE ${PROJECT_SOURCE_DIR}/include)
math(EXPR version
     "10000 * ${PROJECT_VERSION_MAJOR} + 100 * ${PROJECT_VERSION_MINOR} + ${PROJECT_VERSION_PATCH}")
target_compile_definitions(restride_c PRIVATE RESTRIDE_PROJECT_VERSION=${version})
target_link_libraries(restride PRIVATE $<BUILD_INTERFACE:restride_c>)
