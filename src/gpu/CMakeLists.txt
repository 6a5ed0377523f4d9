restride_layer(gpu USES plan SOURCES
               backend.cc box.cc cuda.cc devices.cc hip.cc launcher.cc level_zero.cc library.cc
               maps.cc opencl.cc opencl_api.cc operands.cc parts.cc pool.cc program.cc rtc.cc
               schedule.cc signals.cc source.cc stream_driver.cc sum_program.cc sum_tables.cc
               sycl.cc tiling.cc timeline.cc)

# The kernel's text is embedded while configuring, so that linters find it before any build.
file(GLOB kernel_files kernel/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernel_files} embed.sh)
set(text ${CMAKE_CURRENT_BINARY_DIR}/kernel_text.inc)
execute_process(COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/embed.sh ${text}.new
                COMMAND_ERROR_IS_FATAL ANY)
file(COPY_FILE ${text}.new ${text} ONLY_IF_DIFFERENT)
set_property(SOURCE source.cc
             APPEND PROPERTY INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
