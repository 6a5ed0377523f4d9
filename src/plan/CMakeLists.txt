restride_layer(plan USES core SOURCES
               backend.cc batch.cc blocks.cc describe.cc gaps.cc hazards.cc inverse.cc loops.cc
               mirror.cc operands.cc staging.cc sum_tiles.cc sums.cc)
