target_sources(restride_objects PRIVATE
               layout.cc message.cc names.cc overlap.cc permutation.cc region.cc)
