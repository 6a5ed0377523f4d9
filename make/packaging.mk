# make install         builds the C and C++ library, and installs it under PREFIX
# make dist            the source package and the wheels, in dist/; needs conda-forge
# make test-packaging  installs each way, outside the checkout, and runs programs against that

PREFIX ?= /usr/local

.PHONY: library install dist compiler-cache packaging-env test-packaging test-packaging-slow

# The shared library alone, which needs neither Python nor GoogleTest.
library:
	@$(DEBIAN) g++ cmake ninja-build libhwy-dev
	cmake --preset release
	cmake --build --preset release -j $(JOBS)

install: library
	cmake --install build/release --prefix $(PREFIX)

# conda-forge's compiler can build for an older glibc than this machine's. Its libstdc++ is newer
# than any there, so the wheels hold what they need of it. The wheel for 3.12 serves later versions.
WHEEL_PYTHONS ?= 3.10 3.11 3.12
WHEEL_TOOLS := $(ENVS)/wheel
WHEEL_BUILD := CC=$(WHEEL_TOOLS)/bin/x86_64-conda-linux-gnu-cc \
	CXX=$(WHEEL_TOOLS)/bin/x86_64-conda-linux-gnu-c++ hwy_ROOT=$(WHEEL_TOOLS) \
	LDFLAGS="-static-libstdc++ -Wl,--exclude-libs,ALL" CMAKE_CXX_COMPILER_LAUNCHER=ccache

dist: compiler-cache sycl-folders
	@$(DEBIAN) cmake ninja-build python3-venv
	@$(PYPI) auditwheel build patchelf scikit-build-core
	@$(CONDA) $(WHEEL_TOOLS) gxx_linux-64=14 sysroot_linux-64=2.28 libhwy
	@# Or all that it links would search the compiler's folder for libraries, on the user's machine.
	sed -i 's/%{!static:-rpath [^}]*}//' $(WHEEL_TOOLS)/lib/gcc/*/*/specs
	rm -rf dist build/wheels
	$(VENV)/bin/python -m build --sdist --no-isolation --skip-dependency-check
	set -e; for version in $(WHEEL_PYTHONS); do \
		$(CONDA) $(ENVS)/python$$version python=$$version pip; \
		rm -rf build/wheels/source && mkdir -p build/wheels/source; \
		tar -xf dist/*.tar.gz --strip-components=1 -C build/wheels/source; \
		$(WHEEL_BUILD) $(ENVS)/python$$version/bin/python -m pip wheel --no-deps \
			-C build-dir=build -C cmake.define.RESTRIDE_SYCL='$(SYCL_FOLDERS)' \
			-w build/wheels build/wheels/source; \
	done
	PATH="$(VENV)/bin:$$PATH" auditwheel repair --plat manylinux_2_28_x86_64 --only-plat \
		--wheel-dir dist build/wheels/*.whl

# The tests build the library again in each way that a user can. With a compiler cache, those builds
# take the objects that the development build has made.
export CCACHE_BASEDIR ?= $(CURDIR)
configure: export CMAKE_CXX_COMPILER_LAUNCHER ?= $(shell command -v ccache)
configure: compiler-cache
compiler-cache:
	@$(DEBIAN) ccache

packaging-env: build
	@$(DEBIAN) gfortran git
	@$(PYPI) build pytest scikit-build-core

test: test-packaging
test-packaging: packaging-env
	$(VENV)/bin/python -m pytest tests/packaging -m 'not slow'

test-all: test-packaging-slow
test-packaging-slow: packaging-env dist
	$(VENV)/bin/python -m pytest tests/packaging -m slow
