# make install         builds the C and C++ library, and installs it under PREFIX
# make dist            the source package and a manylinux wheel, in dist/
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

# The wheel has Highway already. auditwheel checks that it needs nothing more, and tags it.
dist:
	@$(DEBIAN) g++ cmake ninja-build python3-dev python3-venv libhwy-dev
	@$(PYPI) auditwheel build nanobind numpy patchelf scikit-build-core
	rm -rf dist
	PATH="$(VENV)/bin:$$PATH" python -m build --no-isolation
	PATH="$(VENV)/bin:$$PATH" auditwheel repair --wheel-dir dist dist/*-linux_*.whl
	rm dist/*-linux_*.whl

# The tests build the library again in each way that a user can. With a compiler cache, those builds
# take the objects that the development build has made.
export CCACHE_BASEDIR ?= $(CURDIR)
configure: export CMAKE_CXX_COMPILER_LAUNCHER ?= $(shell command -v ccache)
configure: compiler-cache
compiler-cache:
	@$(DEBIAN) ccache

packaging-env: build
	@$(DEBIAN) gfortran git
	@$(PYPI) build patchelf pytest scikit-build-core

test: test-packaging
test-packaging: packaging-env
	$(VENV)/bin/python -m pytest tests/packaging -m 'not slow'

test-all: test-packaging-slow
test-packaging-slow: packaging-env
	$(VENV)/bin/python -m pytest tests/packaging -m slow
