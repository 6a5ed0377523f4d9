# The GPU back end, which docs/gpu.md describes.
#
#   make test-gpu           with no GPU: the kernels on PoCL, Oclgrind and Intel's CPU runtime; NVRTC
#                           and ocloc; a mock CUDA driver; a rehearsal of `make gpu`
#   make test-hip           with no GPU: hipRTC from conda-forge, and a mock HIP runtime
#   make gpu-counts         with no GPU: what a run costs on the device, and on the host
#   make gpu DEVICE=cuda:0  with a GPU: builds, tests and benchmarks there, and installs nothing
#   make gpu-kit            fetches nanobind for `make gpu`, before the network goes

.PHONY: gpu-programs mock-cuda test-gpu test-pocl test-oclgrind test-intel test-nvrtc test-counts \
	test-hip test-gpu-python test-gpu-torch test-gpu-slow gpu-counts gpu gpu-kit

GPU_TESTS := $(BUILD)/tests/gpu
# PoCL compiles twice as fast if it does not vectorise across a group's threads.
POCL := POCL_CACHE_DIR=$(CURDIR)/build/pocl POCL_WORK_GROUP_METHOD=loops
GPU_LEVEL ?= quick

gpu-programs:
	@$(DEBIAN) pocl-opencl-icd ocl-icd-libopencl1 oclgrind opencl-c-headers
	@$(MAKE) -s configure
	cmake --build $(BUILD) -j $(JOBS) --target gpu_programs

test: test-gpu
test-gpu: test-pocl test-oclgrind test-nvrtc test-counts test-gpu-python

test-pocl: gpu-programs
	$(POCL) $(GPU_TESTS)/gpu_device_test opencl:0 $(GPU_LEVEL)

test-gpu-python: gpu-programs build pytest-env
	$(POCL) $(PYTHON) -m pytest tests/gpu -m 'not torch and not mock and not slow'

# Oclgrind exits with 0 whatever it finds, so its log is the verdict. The last run shows that it
# does find a race: there the kernel's barrier is a mere fence.
OCLGRIND_LOG := $(GPU_TESTS)/oclgrind.log
OCLGRIND := LD_LIBRARY_PATH=$(GPU_TESTS)/oclgrind OCLGRIND_LOG=$(OCLGRIND_LOG) \
	OCLGRIND_DATA_RACES=1 OCLGRIND_UNIFORM_WRITES=1 OCLGRIND_CHECK_API=1 OCLGRIND_MAX_ERRORS=3

# The simulator is slow, so only `make test-all` runs the other checks.
OCLGRIND_CHECKS := every_strategy scaling quantised_weights blocks_from_threads sums_in_one_launch

test-oclgrind: gpu-programs
	$(OCLGRIND) $(GPU_TESTS)/gpu_device_test opencl:0 tiny $(OCLGRIND_CHECKS)
	@test -e $(OCLGRIND_LOG) && ! grep . $(OCLGRIND_LOG)
	@$(OCLGRIND) OCLGRIND_BUILD_OPTIONS=-Dbarrier=mem_fence \
		$(GPU_TESTS)/gpu_device_test opencl:0 tiny one_transpose >/dev/null || true
	grep -m 1 'data race at local memory' $(OCLGRIND_LOG)

# Intel's packages are for x86-64 alone. ocloc compiles for its GPUs, and its runtime runs on a CPU.
ifeq ($(shell uname -m),x86_64)
test-gpu: test-intel
endif
INTEL_CHECKS := every_strategy fused_casts blocks_from_threads

test-intel: gpu-programs build
	@$(DEBIAN) intel-opencl-icd
	$(PYTHON) tests/gpu/ocloc.py $(GPU_TESTS)/gpu_dump
	@make/setup.sh pypi $(ENVS)/intel intel-opencl-rt intel-cmplr-lib-rt
	OCL_ICD_VENDORS=$(ENVS)/intel/lib/libintelocl.so \
		$(GPU_TESTS)/gpu_device_test opencl:0 quick $(INTEL_CHECKS)

# $(call mock_driver,NAME,SONAME,HEADERS) builds tests/gpu/mock/NAME.cc as the vendor's library.
mock_driver = mkdir -p $(GPU_TESTS)/$(1) && $(CXX) -std=c++20 -Wall -Werror -shared -fPIC -Itests \
	-isystem $(3) tests/gpu/mock/$(1).cc $(GPU_TESTS)/libmock_machine.so \
	-Wl,-soname,$(2),-rpath,$(CURDIR)/$(GPU_TESTS) -o $(GPU_TESTS)/$(1)/$(2)

# NVIDIA's wheels. The older NVRTC is for the GPUs that 13 has dropped.
WHEELS = $$(echo $(ENVS)/nvrtc/lib/python*/site-packages)
CUDA = $(WHEELS)/nvidia/cu13
ON_MOCK_CUDA = MOCK_DEVICE=cuda:0 NVIDIA_WHEELS=$(WHEELS) LD_LIBRARY_PATH=$(GPU_TESTS)/cuda

mock-cuda: gpu-programs
	@make/setup.sh pypi $(ENVS)/nvrtc 'nvidia-cuda-nvrtc==13.0.*' 'nvidia-cuda-runtime==13.0.*' \
		nvidia-cuda-nvdisasm nvidia-cuda-nvrtc-cu11
	$(call mock_driver,cuda,libcuda.so.1,$(CUDA)/include)

test-nvrtc: mock-cuda build pytest-env
	LD_LIBRARY_PATH=$(CUDA)/lib $(GPU_TESTS)/gpu_compile_test nvrtc $(GPU_LEVEL)
	LD_LIBRARY_PATH=$(GPU_TESTS)/cuda:$(CUDA)/lib $(GPU_TESTS)/gpu_driver_test cuda
	$(ON_MOCK_CUDA):$(CUDA)/lib $(PYTHON) -m pytest tests/gpu -m mock

test-counts: mock-cuda build
	LD_LIBRARY_PATH=$(CUDA)/lib $(PYTHON) tests/gpu/counts.py $(GPU_TESTS)/gpu_dump $(CUDA)/bin/nvdisasm

gpu-counts: test-counts
	$(ON_MOCK_CUDA):$(CUDA)/lib $(PYTHON) tests/gpu/host_time.py

# conda-forge's HIP has no headers. Debian's are unpacked, since installing them brings an old HIP.
HIP := $(ENVS)/hip

test-conda: test-hip
test-hip: gpu-programs build pytest-env
	@$(CONDA) $(HIP) hip-runtime-amd=6.3
	@test -d $(HIP)/usr || (cd $(HIP) && apt-get -qq download libamdhip64-dev && dpkg -x *.deb .)
	ROCM_PATH=$(HIP) $(GPU_TESTS)/gpu_compile_test hiprtc $(GPU_LEVEL)
	$(call mock_driver,hip,libamdhip64.so.6,$(HIP)/usr/include)
	ROCM_PATH=$(HIP) LD_LIBRARY_PATH=$(GPU_TESTS)/hip $(GPU_TESTS)/gpu_driver_test hip
	MOCK_DEVICE=hip:0 ROCM_PATH=$(HIP) LD_LIBRARY_PATH=$(GPU_TESTS)/hip $(PYTHON) -m pytest tests/gpu -m mock
	@# The real runtime has every function that the driver binds, or the error would be another.
	LD_LIBRARY_PATH=$(HIP)/lib $(GPU_TESTS)/gpu_device_test hip:99 tiny 2>&1 | grep 'this machine has'

test-conda: test-gpu-torch
test-gpu-torch: gpu-programs build torch-env
	$(POCL) $(TORCH_PYTHON) -m pytest tests/gpu -m torch

# For narrow elements, Oclgrind's optimiser makes funnel shifts, which its simulator does not know.
test-all: test-gpu-slow
test-gpu-slow: gpu-programs
	$(MAKE) test-gpu GPU_LEVEL=full INTEL_CHECKS= \
		OCLGRIND_CHECKS="$$($(GPU_TESTS)/gpu_device_test list tiny | grep -vx every_width | xargs)"
	$(MAKE) test-oclgrind OCLGRIND_CHECKS=every_width \
		OCLGRIND_BUILD_OPTIONS='-cl-opt-disable -Dalways_inline=unused'
	$(POCL) $(PYTHON) -m pytest tests/gpu -m slow

DEVICE ?= cuda:0
GPU_PYTHON ?= python3

gpu:
	$(GPU_PYTHON) tests/gpu/first_run.py --device $(DEVICE) --level $(GPU_LEVEL) -- $(ARGS)

gpu-kit:
	$(GPU_PYTHON) -m pip install -q --upgrade --target build/gpu-kit nanobind
