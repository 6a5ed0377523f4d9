# The driver for xpu, which docs/gpu.md describes. `make test-all` runs all of these.
#
#   make shims            builds the shims on the oldest SYCL runtime of 2025 and of 2026
#   make test-sycl        the kernels and dpnp's arrays on both years' runtimes, on Intel's CPU device
#   make test-sycl-slow   the two checks that only the level `full` has, on the newer runtime
#   make test-level-zero  the same runtimes on Level Zero's loader and a mock GPU
#   make test-sycl-torch  PyTorch's side, on a stand-in that has real SYCL memory and queues
#   make test-wheel-shims the shims in the wheels of `make dist`, on both years' runtimes

.PHONY: sycl-headers sycl-folders shims dpnp-envs mock-level-zero \
	test-sycl test-sycl-slow test-sycl-torch test-level-zero test-wheel-shims

# By libsycl's soname. A shim runs on the releases after the one that it was built on.
SYCL_VERSIONS := 8 9
SYCL_FOLDERS := $(ENVS)/sycl8;$(ENVS)/sycl9
# Of gpu_device_test. `full` also has 200 random batches in place of 12, at a second each.
SYCL_LEVEL ?= quick
SYCL_CHECKS ?=

# All that `make lint` needs. Clang 22 refuses the headers of 2025.0.
sycl-headers:
	@$(DEBIAN) python3-venv libze-dev
	@make/setup.sh wheel $(VENV) $(ENVS)/sycl9 intel-sycl-rt==2026.0.0

sycl-folders: sycl-headers
	@make/setup.sh wheel $(VENV) $(ENVS)/sycl8 intel-sycl-rt==2025.0.4

shims: sycl-folders configure
	cmake $(BUILD) -DRESTRIDE_SYCL='$(SYCL_FOLDERS)' --log-level=WARNING >/dev/null
	cmake --build $(BUILD) -j $(JOBS) --target restride_shims

dpnp-envs:
	@make/setup.sh pypi $(ENVS)/dpnp8 'dpnp==0.19.*' pytest
	@make/setup.sh pypi $(ENVS)/dpnp9 'dpnp==0.20.*' pytest

ifeq ($(shell uname -m),x86_64)
test-all: test-sycl test-sycl-slow test-level-zero test-sycl-torch test-wheel-shims
endif

# $(call on_cpu_device,VERSION) makes Intel's CPU device the first of that runtime.
on_cpu_device = OCL_ICD_FILENAMES=$(ENVS)/dpnp$(1)/lib/libintelocl.so
dpnp_pytest = PYTHONPATH=$(CURDIR)/$(BUILD)/python $(ENVS)/dpnp$(1)/bin/python -m pytest
sycl_device_test = $(call on_cpu_device,$(1)) LD_PRELOAD=$(ENVS)/dpnp$(1)/lib/libsycl.so.$(1) \
	LD_LIBRARY_PATH=$(BUILD)/python/restride $(GPU_TESTS)/gpu_device_test xpu:0

test-sycl: $(SYCL_VERSIONS:%=test-sycl-%)
test-sycl-%: shims dpnp-envs gpu-programs build
	$(call on_cpu_device,$*) $(call dpnp_pytest,$*) tests/gpu/test_dpnp.py
	$(call sycl_device_test,$*) $(SYCL_LEVEL) $(SYCL_CHECKS)

test-sycl-slow: shims dpnp-envs gpu-programs build
	$(call sycl_device_test,9) full more_than_2_to_the_31_elements every_pair_alone

# They have a libstdc++ of their own, which must catch the exceptions of the runtime's.
test-wheel-shims: dist dpnp-envs
	rm -rf build/wheels/installed
	$(ENVS)/dpnp9/bin/python -m pip install -q --no-index --no-deps --find-links dist \
		--only-binary=:all: --target build/wheels/installed restride
	set -e; for version in $(SYCL_VERSIONS); do \
		$(call on_cpu_device,$$version) PYTHONPATH=$(CURDIR)/build/wheels/installed \
			$(ENVS)/dpnp$$version/bin/python -m pytest tests/gpu/test_dpnp.py \
			-k 'follows_the_producers or exception'; \
	done

LEVEL_ZERO_MOCK := $(CURDIR)/$(GPU_TESTS)/level_zero/libze_mock.so

test-level-zero: $(SYCL_VERSIONS:%=test-level-zero-%)
test-level-zero-%: shims dpnp-envs mock-level-zero build
	ZE_ENABLE_ALT_DRIVERS=$(LEVEL_ZERO_MOCK) ONEAPI_DEVICE_SELECTOR=level_zero:gpu \
		UR_L0_USE_IMMEDIATE_COMMANDLISTS=1 LD_LIBRARY_PATH=$(ENVS)/level-zero/lib \
		$(call dpnp_pytest,$*) tests/gpu/test_level_zero.py

mock-level-zero: sycl-headers gpu-programs
	@$(DEBIAN) intel-opencl-icd
	@$(CONDA) $(ENVS)/level-zero level-zero
	$(call mock_driver,level_zero,libze_mock.so,/usr/include/level_zero)

# PyTorch for xpu is on neither PyPI nor conda-forge. Its build for the CPU borrows dpctl.
test-sycl-torch: shims dpnp-envs build torch-env
	$(call on_cpu_device,9) DPCTL_FOLDER=$$(echo $(ENVS)/dpnp9/lib/python*/site-packages) \
		$(TORCH_PYTHON) -m pytest tests/gpu/test_torch_xpu.py
