# The GPU back end, which docs/gpu.md describes.
#
#   make test-gpu           with no GPU: the kernels on PoCL and Oclgrind, NVRTC, a mock CUDA driver
#   make test-hip           with no GPU: hipRTC from conda-forge, and a mock HIP runtime
#   make gpu DEVICE=cuda:0  with a GPU: builds, tests and benchmarks there, and installs nothing
#   make gpu-kit            fetches nanobind for `make gpu`, before the network goes

.PHONY: gpu-programs test-gpu test-pocl test-oclgrind test-nvrtc test-hip test-gpu-python \
	test-gpu-torch test-gpu-slow gpu gpu-kit

GPU_TESTS := $(BUILD)/tests/gpu
# PoCL compiles twice as fast if it does not vectorise across a group's threads.
POCL := POCL_CACHE_DIR=$(CURDIR)/build/pocl POCL_WORK_GROUP_METHOD=loops
GPU_LEVEL ?= quick

gpu-programs:
	@$(DEBIAN) pocl-opencl-icd ocl-icd-libopencl1 oclgrind opencl-c-headers
	@$(MAKE) -s configure
	cmake --build $(BUILD) -j $(JOBS) --target gpu_programs

test: test-gpu
test-gpu: test-pocl test-oclgrind test-nvrtc test-gpu-python

test-pocl: gpu-programs
	$(POCL) $(GPU_TESTS)/gpu_device_test opencl:0 $(GPU_LEVEL)

test-gpu-python: gpu-programs build pytest-env
	$(POCL) $(PYTHON) -m pytest tests/gpu -m 'not torch'

# Oclgrind exits with 0 whatever it finds, so its log is the verdict. The last run shows that it
# does find a race: there the kernel's barrier is a mere fence.
OCLGRIND_LOG := $(GPU_TESTS)/oclgrind.log
OCLGRIND := LD_LIBRARY_PATH=$(GPU_TESTS)/oclgrind OCLGRIND_LOG=$(OCLGRIND_LOG) \
	OCLGRIND_DATA_RACES=1 OCLGRIND_UNIFORM_WRITES=1 OCLGRIND_CHECK_API=1 OCLGRIND_MAX_ERRORS=3

# The simulator is slow, so only `make test-all` runs the other checks.
OCLGRIND_CHECKS := every_strategy scaling blocks_from_threads

test-oclgrind: gpu-programs
	$(OCLGRIND) $(GPU_TESTS)/gpu_device_test opencl:0 tiny $(OCLGRIND_CHECKS)
	@test -e $(OCLGRIND_LOG) && ! grep . $(OCLGRIND_LOG)
	@$(OCLGRIND) OCLGRIND_BUILD_OPTIONS=-Dbarrier=mem_fence \
		$(GPU_TESTS)/gpu_device_test opencl:0 tiny one_transpose >/dev/null || true
	grep -m 1 'data race at local memory' $(OCLGRIND_LOG)

# $(call mock_driver,NAME,SONAME,HEADERS) builds tests/gpu/mock/NAME.cc as the vendor's library.
mock_driver = mkdir -p $(GPU_TESTS)/$(1) && $(CXX) -std=c++20 -Wall -Werror -shared -fPIC -Itests \
	-isystem $(3) tests/gpu/mock/$(1).cc $(GPU_TESTS)/libmock_machine.so \
	-Wl,-soname,$(2) -o $(GPU_TESTS)/$(1)/$(2)

# The toolkit, or else NVIDIA's wheels, which have the same layout.
CUDA_TOOLKIT := $(firstword $(foreach home,$(CUDA_HOME) /usr/local/cuda, \
	$(if $(wildcard $(home)/lib64/libnvrtc.so.1[23]),$(home))))
CUDA_FOLDER = $(or $(CUDA_TOOLKIT),$$(echo $(ENVS)/nvrtc/lib/python*/site-packages/nvidia/cu13))
CUDA_WHEELS := 'nvidia-cuda-nvrtc==13.0.*' 'nvidia-cuda-runtime==13.0.*'
NVRTC_PATH = $(CUDA_FOLDER)/lib$(if $(CUDA_TOOLKIT),64)

test-nvrtc: gpu-programs
	@$(if $(CUDA_TOOLKIT),,make/setup.sh pypi $(ENVS)/nvrtc $(CUDA_WHEELS))
	LD_LIBRARY_PATH=$(NVRTC_PATH) $(GPU_TESTS)/gpu_compile_test nvrtc $(GPU_LEVEL)
	$(call mock_driver,cuda,libcuda.so.1,$(CUDA_FOLDER)/include)
	LD_LIBRARY_PATH=$(GPU_TESTS)/cuda:$(NVRTC_PATH) $(GPU_TESTS)/gpu_driver_test cuda

# conda-forge's HIP has no headers. Debian's are unpacked, since installing them brings an old HIP.
HIP := $(ENVS)/hip

test-conda: test-hip
test-hip: gpu-programs
	@$(CONDA) $(HIP) hip-runtime-amd=6.3
	@test -d $(HIP)/usr || (cd $(HIP) && apt-get -qq download libamdhip64-dev && dpkg -x *.deb .)
	ROCM_PATH=$(HIP) $(GPU_TESTS)/gpu_compile_test hiprtc $(GPU_LEVEL)
	$(call mock_driver,hip,libamdhip64.so.6,$(HIP)/usr/include)
	ROCM_PATH=$(HIP) LD_LIBRARY_PATH=$(GPU_TESTS)/hip $(GPU_TESTS)/gpu_driver_test hip
	@# The real runtime has every function that the driver binds, or the error would be another.
	LD_LIBRARY_PATH=$(HIP)/lib $(GPU_TESTS)/gpu_device_test hip:99 tiny 2>&1 | grep 'this machine has'

test-conda: test-gpu-torch
test-gpu-torch: gpu-programs build torch-env
	$(POCL) $(TORCH_PYTHON) -m pytest tests/gpu -m torch

test-all: test-gpu-slow
test-gpu-slow:
	$(MAKE) test-pocl test-oclgrind test-nvrtc GPU_LEVEL=full OCLGRIND_CHECKS=

# This needs a C++20 compiler and CMake; for the benchmark also Python's headers, NumPy and nanobind.
DEVICE ?= cuda:0
GPU_PYTHON ?= python3
GPU_BUILD := build/gpu
WITH_KIT := PYTHONPATH=$(CURDIR)/$(GPU_BUILD)/python:$(CURDIR)/build/gpu-kit

gpu:
	$(WITH_KIT) cmake -B $(GPU_BUILD) --log-level=ERROR -DRESTRIDE_DEVICE_TEST=ON \
		-DRESTRIDE_HIGHWAY=OFF -DRESTRIDE_PYTHON=ON -DPython_EXECUTABLE=$$(command -v $(GPU_PYTHON))
	$(WITH_KIT) cmake --build $(GPU_BUILD) -j $(JOBS) --target gpu_device_test restride_python
	$(GPU_BUILD)/tests/gpu/gpu_device_test $(DEVICE) $(GPU_LEVEL) $(CHECKS)
	$(WITH_KIT) $(GPU_PYTHON) -W 'ignore:restride was built without Highway' \
		-m restride.bench --device $(DEVICE) $(ARGS)

gpu-kit:
	$(GPU_PYTHON) -m pip install -q --upgrade --target build/gpu-kit nanobind
