restride_layer(core SOURCES
               canvas.cc layout.cc message.cc names.cc overlap.cc permutation.cc region.cc)
