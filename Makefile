# make demo       builds, then permutes three batches and prints their speed
# make test       the tests that need only Debian and PyPI
# make bench      the benchmarks
# make lint       clang-format, clang-tidy, ruff and mypy
# make test-conda the tests that need conda-forge: PyTorch, Julia, hipRTC
# make test-all   all of these tests, and the slow ones
#
# Each installs what it needs. The files in make/ add each part's steps to these targets.

# Where the Python and conda environments go.
ENVS ?= $(CURDIR)/build/envs
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)

BUILD := build/dev
VENV := $(ENVS)/venv
DEBIAN := make/setup.sh debian
PYPI := make/setup.sh pypi $(VENV)
CONDA := make/setup.sh conda
# Both see the package in the build tree.
PYTHON := PYTHONPATH=$(CURDIR)/$(BUILD)/python $(VENV)/bin/python
TORCH_PYTHON := PYTHONPATH=$(CURDIR)/$(BUILD)/python $(ENVS)/torch/bin/python

.NOTPARALLEL:
.PHONY: build configure build-tests test test-cpp test-conda test-all torch-env lint clean

# The Python package and the shared library.
build: configure
	cmake --build $(BUILD) -j $(JOBS) --target restride restride_python

configure:
	@$(DEBIAN) g++ cmake ninja-build pkg-config python3-dev python3-venv libhwy-dev \
		libgtest-dev libgmock-dev
	@$(PYPI) numpy nanobind
	cmake --preset dev -DPython_EXECUTABLE=$(VENV)/bin/python --log-level=WARNING >/dev/null

build-tests: configure
	cmake --build $(BUILD) -j $(JOBS)

test: test-cpp

test-cpp: build-tests
	ctest --preset dev -j $(JOBS)

test-all: test test-conda

# The same minor version of Python as the virtual environment, so one extension serves both.
torch-env: configure
	@$(CONDA) $(ENVS)/torch pytorch-cpu numpy ml_dtypes pytest hypothesis einops matplotlib \
		python=$$($(VENV)/bin/python -c 'import sys; print("%d.%d" % sys.version_info[:2])')

clean:
	rm -rf build

include $(sort $(wildcard make/*.mk))
