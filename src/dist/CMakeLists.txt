restride_layer(dist USES engine SOURCES
               agreement.cc cores.cc exchange.cc partition.cc plan.cc request.cc rounds.cc route.cc
               tensors.cc)
