restride_layer(plan USES core SOURCES
               batch.cc describe.cc hazards.cc loops.cc mirror.cc staging.cc)
