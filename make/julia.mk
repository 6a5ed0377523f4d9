# make julia        builds the library and adds the package Restride to your Julia
# make test-julia   tests it on conda-forge's Julia
# make bench-julia  times it beside Base.permutedims!, and beside Strided.jl if the load path has it

JULIA ?= julia
# conda-forge's Julia, with a depot of its own so that yours is left alone.
TEST_JULIA := env JULIA_DEPOT_PATH=$(CURDIR)/build/julia-depot: \
	$(ENVS)/julia/bin/julia --startup-file=no

.PHONY: julia julia-env test-julia bench-julia

# Adds the package to the Julia $(2), with the library of the build folder $(1). The package looks in
# its own deps/ first, and a copy there outlives `make clean`.
define add_to_julia
mkdir -p bindings/julia/deps
install $(1)/librestride.so.0 bindings/julia/deps/
$(2) bindings/julia/develop.jl
endef

julia: library
	$(call add_to_julia,build/release,$(JULIA))

julia-env: configure
	@$(CONDA) $(ENVS)/julia julia
	cmake --build $(BUILD) -j $(JOBS) --target restride
	$(call add_to_julia,$(BUILD),$(TEST_JULIA))

test-conda: test-julia

test-julia: julia-env
	$(TEST_JULIA) --threads=2 -O0 bindings/julia/test/runtests.jl

bench-julia: julia-env
	$(TEST_JULIA) --threads=$(JOBS) bindings/julia/bench/batches.jl
	$(VENV)/bin/python bindings/julia/bench/structures.py bindings/python/restride/bench/blocks | \
		$(TEST_JULIA) bindings/julia/bench/blocks.jl
