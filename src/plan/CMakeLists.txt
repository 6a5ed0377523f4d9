target_sources(restride_objects PRIVATE batch.cc describe.cc hazards.cc loops.cc mirror.cc
               staging.cc)
