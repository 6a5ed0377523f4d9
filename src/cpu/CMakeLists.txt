restride_layer(cpu USES plan SOURCES
               at_once.cc backend.cc bundles.cc caching.cc choose.cc explain.cc machine.cc mover.cc
               program.cc settings.cc survey.cc tuning.cc work.cc workspace.cc
               kernels/kernels.cc kernels/portable.cc kernels/spaced.cc
               memory/crowding.cc memory/footprint.cc memory/joints.cc
               methods/band_tiles.cc methods/bands.cc methods/box_shapes.cc methods/boxes.cc
               methods/columns.cc methods/matrix.cc methods/nest.cc methods/shuffle_search.cc
               methods/shuffles.cc methods/small.cc methods/strip.cc methods/table.cc
               sums/adder.cc sums/cuts.cc sums/program.cc
               threads/count.cc threads/host.cc threads/pool.cc threads/schedule.cc
               values/epilogue.cc values/operands.cc values/route.cc)
set(simd_sources kernels/simd_bands.cc kernels/simd_channels.cc kernels/simd_factors.cc
                 kernels/simd_flats.cc kernels/simd_gathers.cc kernels/simd_scales.cc
                 kernels/simd_stages.cc kernels/simd_sums.cc kernels/simd_writers.cc)

# Lets the compiler turn the selects of numbers.h into vector code. No value changes.
set_source_files_properties(kernels/portable.cc kernels/simd_bands.cc kernels/simd_stages.cc
                            PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
# Loading two fields as one vector, just after they were stored one by one, waits until all earlier
# stores have left the core. Behind streaming stores that takes long.
set_property(SOURCE mover.cc memory/footprint.cc methods/band_tiles.cc methods/boxes.cc
                    methods/columns.cc methods/small.cc sums/adder.cc values/epilogue.cc
                    kernels/simd_bands.cc kernels/simd_channels.cc kernels/simd_factors.cc
                    kernels/simd_flats.cc kernels/simd_gathers.cc kernels/simd_writers.cc
             APPEND PROPERTY COMPILE_OPTIONS -fno-tree-slp-vectorize)

if(RESTRIDE_HIGHWAY)
  find_package(hwy 1.0.3 CONFIG QUIET)
endif()
if(NOT hwy_FOUND)
  message(WARNING "Building without Highway, so restride will be several times slower. "
                  "Install libhwy-dev (Debian) or libhwy (conda-forge), and build again.")
  return()
endif()

target_sources(restride_cpu PRIVATE ${simd_sources})
# Tuned for no core in particular, GCC parks addresses in AVX-512's spare registers, and not on the
# stack. To get one back then waits behind the shuffles, and a gather of bytes takes Zen 5 up to
# half as long again. The other kernels gain nothing from this.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_property(SOURCE kernels/simd_channels.cc kernels/simd_factors.cc kernels/simd_gathers.cc
               APPEND PROPERTY COMPILE_OPTIONS -mtune=haswell)
endif()
target_link_libraries(restride_cpu PRIVATE hwy::hwy)
# Only its assertions, in a build without NDEBUG, call into its library.
target_link_libraries(restride_objects INTERFACE hwy::hwy)
target_link_options(restride_objects INTERFACE $<$<PLATFORM_ID:Linux>:LINKER:--as-needed>)
# The kernels need vectors of a size that is known when compiling, which rules out SVE and RVV. The
# other targets left out would compile to the same code as a neighbour, or serve no CPU in use.
set(unused HWY_SVE HWY_SVE2 HWY_SVE_256 HWY_SVE2_128 HWY_RVV HWY_SSSE3 HWY_AVX3_DL)
if(hwy_VERSION VERSION_GREATER_EQUAL 1.3)
  list(APPEND unused HWY_SSE2 HWY_AVX3_ZEN4 HWY_AVX3_SPR HWY_AVX10_2 HWY_NEON_BF16)
endif()
# A preset names more, to build and test sooner.
list(APPEND unused ${RESTRIDE_SKIPPED_TARGETS})
list(JOIN unused "|" unused)
set_source_files_properties(kernels/kernels.cc ${simd_sources}
                            PROPERTIES COMPILE_DEFINITIONS
                            "RESTRIDE_HAS_HIGHWAY;HWY_DISABLED_TARGETS=(${unused})")
