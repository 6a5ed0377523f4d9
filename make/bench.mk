# The benchmarks and the demo, which docs/benchmarks.md describes.
#
#   make bench ARGS="batches --threads 1"   passes options to `python -m restride.bench`
#   make bench HPTT_PREFIX=/opt/hptt        adds an HPTT that is installed there
#   make bench AGAINST=fb5cd88              adds that commit's build of restride
#   make tune                               fits the CPU engine's costs on this machine

.PHONY: demo bench tune

# The demo has a build of its own, without the instruction sets that this CPU would not choose.
cpu_has = $(shell grep -sow -m1 $(1) /proc/cpuinfo)
DEMO_SKIPS = $(if $(call cpu_has,avx512bw),HWY_SSE4;HWY_AVX2,$(if $(call cpu_has,avx2),HWY_SSE4;)HWY_AVX3)

demo:
	@$(DEBIAN) g++ cmake ninja-build python3-dev python3-venv libhwy-dev
	@$(PYPI) numpy nanobind
	cmake --preset demo -DPython_EXECUTABLE=$(VENV)/bin/python --log-level=WARNING \
		-DRESTRIDE_SKIPPED_TARGETS="$(DEMO_SKIPS)" >/dev/null
	cmake --build build/demo -j $(JOBS) --target restride_python
	@PYTHONPATH=$(CURDIR)/build/demo/python $(VENV)/bin/python -m restride.bench batches \
		--case "float32 plain" --peers numpy

# conda-forge has PyTorch for the CPU alone, and with it a newer oneDNN than Debian's.
BENCH_CONDA := $(or $(wildcard $(ENVS)/torch/installed.txt),$(shell command -v micromamba))

OTHER_BUILD := $(if $(AGAINST),build/against/librestride-$(shell git rev-parse --short $(AGAINST)).so)

build/against/librestride-%.so:
	rm -rf build/against/$* && mkdir -p build/against/$*
	git archive $* | tar -x -C build/against/$*
	$(MAKE) -C build/against/$* library
	cp build/against/$*/build/release/librestride.so $@

bench: build $(OTHER_BUILD) $(if $(BENCH_CONDA),torch-env)
	@$(DEBIAN) libeigen3-dev $(if $(BENCH_CONDA),,libdnnl-dev)
	@$(if $(BENCH_CONDA),,$(PYPI) matplotlib ml_dtypes)
	@make/setup.sh wheel $(VENV) $(ENVS)/opencv opencv-python-headless
	cmake $(BUILD) --log-level=WARNING -DRESTRIDE_HPTT_PREFIX="$(HPTT_PREFIX)" \
		-DRESTRIDE_ONEDNN_PREFIX="$(if $(BENCH_CONDA),$(ENVS)/torch)" >/dev/null
	cmake --build $(BUILD) -j $(JOBS) --target restride_peers
	PYTHONPATH=$(CURDIR)/$(BUILD)/python:$$(echo $(ENVS)/opencv/lib/python*/site-packages) \
		$(if $(BENCH_CONDA),$(ENVS)/torch,$(VENV))/bin/python -m restride.bench --out build/bench \
		$(OTHER_BUILD:%=--against %) $(ARGS)

tune: build
	@$(PYPI) ml_dtypes scipy
	$(PYTHON) -m restride.bench._tune src/cpu/costs $(ARGS)

# These test the harness and the examples on tiny data, and judge no speed. The C++ peers are tested
# only once `make bench` has built them.
.PHONY: test-bench test-bench-torch test-vision

test: test-bench
test-bench: build
	@$(PYPI) pytest ml_dtypes matplotlib safetensors scipy opencv-python-headless
	$(PYTHON) -m pytest tests/bench

test-conda: test-bench-torch
test-bench-torch: build torch-env
	$(TORCH_PYTHON) -m pytest tests/bench --ignore tests/bench/test_tune.py \
		-k 'peer or calls or bfloat16'

test-all: test-vision
test-vision: build
	@$(CONDA) $(ENVS)/vision pytorch-cpu torchvision safetensors pytest ml_dtypes \
		python=$$($(VENV)/bin/python -c 'import sys; print("%d.%d" % sys.version_info[:2])')
	PYTHONPATH=$(CURDIR)/$(BUILD)/python $(ENVS)/vision/bin/python -m pytest \
		tests/bench/test_example_programs.py -k jpeg
