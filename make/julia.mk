# make julia        builds the library and adds the package Restride to your Julia
# make test-julia   tests it on conda-forge's Julia
# make bench-julia  times it beside Base.permutedims!

JULIA ?= julia
# conda-forge's Julia, with a depot of its own so that yours is left alone.
TEST_JULIA := env JULIA_DEPOT_PATH=$(CURDIR)/build/julia-depot: \
	$(ENVS)/julia/bin/julia --startup-file=no

.PHONY: julia julia-env test-julia bench-julia

# The package looks in its own deps/ first. A copy there outlives `make clean`.
julia: configure
	cmake --build $(BUILD) -j $(JOBS) --target restride
	mkdir -p bindings/julia/deps
	install $(BUILD)/librestride.so.0 bindings/julia/deps/
	$(JULIA) bindings/julia/develop.jl

julia-env:
	@$(CONDA) $(ENVS)/julia julia
	$(MAKE) julia JULIA='$(TEST_JULIA)'

test-conda: test-julia

test-julia: julia-env
	$(TEST_JULIA) --threads=2 -O0 bindings/julia/test/runtests.jl

bench-julia: julia-env
	$(TEST_JULIA) --threads=$(JOBS) bindings/julia/bench/batches.jl
