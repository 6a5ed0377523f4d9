restride_layer(tensor USES engine SOURCES
               arithmetic.cc array.cc cblas.cc convert.cc host_loops.cc order.cc pattern.cc
               pattern_text.cc product.cc promotion.cc regrouping.cc)

# The library is loaded at the first matmul and never linked. Python multiplies with NumPy, so a
# wheel looks for none.
if(NOT SKBUILD)
  find_library(RESTRIDE_CBLAS_LIBRARY NAMES openblas cblas blas
               DOC "The shared library with CBLAS (32-bit integers) that matmul tries first")
  if(RESTRIDE_CBLAS_LIBRARY)
    set_source_files_properties(cblas.cc PROPERTIES
      COMPILE_DEFINITIONS RESTRIDE_CBLAS_LIBRARY="${RESTRIDE_CBLAS_LIBRARY}")
  endif()
endif()
