target_sources(restride_objects PRIVATE batch.cc loops.cc)
