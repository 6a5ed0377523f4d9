restride_layer(plan USES core SOURCES
               backend.cc batch.cc describe.cc hazards.cc loops.cc mirror.cc operands.cc
               staging.cc)
