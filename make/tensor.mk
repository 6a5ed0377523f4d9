# The C++ tests of matmul need a CBLAS. The library only loads one, at its first product.

.PHONY: cblas

configure: cblas
cblas:
	@$(DEBIAN) libopenblas0
