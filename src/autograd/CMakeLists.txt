restride_layer(autograd USES tensor SOURCES
               algebra.cc backward.cc dot.cc front_ends.cc graph.cc leaf_gradients.cc rearrange.cc
               scale.cc tensor.cc views.cc)
