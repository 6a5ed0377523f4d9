target_sources(restride_objects PRIVATE layout.cc message.cc names.cc permutation.cc)
