target_sources(restride_objects PRIVATE
               algebra.cc backward.cc dot.cc graph.cc leaf_gradients.cc rearrange.cc tensor.cc
               views.cc)
