# The benchmarks and the demo, which docs/benchmarks.md describes.
#
#   make bench ARGS="batches --threads 1"   passes options to `python -m restride.bench`
#   make bench HPTT_PREFIX=/opt/hptt        adds an HPTT that is installed there

.PHONY: demo bench

demo: build
	@$(PYTHON) -m restride.bench batches --case "float32 plain" --peers numpy

# conda-forge has PyTorch for the CPU alone, and with it a newer oneDNN than Debian's.
BENCH_CONDA := $(or $(wildcard $(ENVS)/torch/installed.txt),$(shell command -v micromamba))

bench: build $(if $(BENCH_CONDA),torch-env)
	@$(DEBIAN) libeigen3-dev $(if $(BENCH_CONDA),,libdnnl-dev)
	@$(if $(BENCH_CONDA),,$(PYPI) matplotlib ml_dtypes)
	cmake $(BUILD) --log-level=WARNING -DRESTRIDE_HPTT_PREFIX="$(HPTT_PREFIX)" \
		-DRESTRIDE_ONEDNN_PREFIX="$(if $(BENCH_CONDA),$(ENVS)/torch)" >/dev/null
	cmake --build $(BUILD) -j $(JOBS) --target restride_peers
	$(if $(BENCH_CONDA),$(TORCH_PYTHON),$(PYTHON)) -m restride.bench --out build/bench $(ARGS)

# These test the harness and the examples on tiny data, and judge no speed. The C++ peers are tested
# only once `make bench` has built them.
.PHONY: test-bench test-bench-torch

test: test-bench
test-bench: build
	@$(PYPI) pytest ml_dtypes matplotlib safetensors
	$(PYTHON) -m pytest tests/bench

test-conda: test-bench-torch
test-bench-torch: build torch-env
	$(TORCH_PYTHON) -m pytest tests/bench -k 'peer or calls or bfloat16'
