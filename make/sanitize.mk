# The C++ tests under sanitizers, and on aarch64. Each target is a preset of CMakePresets.json.
#
#   make test-asan-clang    ASan and UBSan; part of `make test`
#   make test-asan-gcc test-tsan-clang test-tsan-gcc test-arm
#   make test-tsan-gcc TESTS=engine_test    only these programs

CHECKS := asan-clang asan-gcc tsan-clang tsan-gcc arm
TESTS ?=

.PHONY: $(CHECKS:%=configure-%) $(CHECKS:%=test-%) check-env clang-env arm-env

test: test-asan-clang
test-all: $(CHECKS:%=test-%)

check-env:
	@$(DEBIAN) g++ cmake ninja-build libhwy-dev libgtest-dev libgmock-dev

configure-asan-clang configure-tsan-clang: clang-env
clang-env:
	@$(DEBIAN) clang-22 libclang-rt-22-dev

configure-arm: arm-env
arm-env:
	@$(DEBIAN) g++-aarch64-linux-gnu qemu-user
	@make/setup.sh arm64 build/arm64 libhwy-dev libhwy1 libgtest-dev libgmock-dev

$(CHECKS:%=configure-%): configure-%: check-env
	cmake --preset $* --log-level=WARNING >/dev/null

# Of the OpenCL runtimes, PoCL alone: Intel's loads a library in a way that the sanitizers refuse.
$(CHECKS:%=test-%) test-fuzz fuzz: export OCL_ICD_VENDORS = pocl.icd

# Some tests ask for more memory than there is, and expect an error.
$(CHECKS:%=test-%): test-%: configure-%
	cmake --build build/$* -j $(JOBS) --target $(or $(TESTS),restride_tests)
	ASAN_OPTIONS=allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
	LSAN_OPTIONS=suppressions=$(CURDIR)/make/leaks.supp \
	TSAN_OPTIONS=allocator_may_return_null=1:halt_on_error=1 \
		ctest --test-dir build/$* -j $(JOBS) --output-on-failure --no-tests=error -L library \
		$(if $(TESTS),-R "^($$(echo $(TESTS) | tr ' ' '|'))$$")
