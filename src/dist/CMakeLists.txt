target_sources(restride_objects PRIVATE
               agreement.cc cores.cc exchange.cc partition.cc plan.cc request.cc rounds.cc route.cc
               tensors.cc)
