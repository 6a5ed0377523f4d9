# make lint                             checks every file
# make lint FILES="src/core a/b.py"     checks those files and folders
# make format                           rewrites files in the project's style; it takes FILES too

FILES ?= .
# From version 22, clang-tidy passes over system headers, which makes it several times faster.
CLANG_TIDY ?= clang-tidy-22

files_matching = $(filter $(1),$(wildcard $(shell git ls-files -co --exclude-standard -- $(FILES))))
C_FILES = $(call files_matching,%.c %.cc %.h)
PYTHON_FILES = $(call files_matching,%.py %.pyi)
# Headers are checked where they are included. No package has HPTT's, which that one peer needs.
UNTIDIED := bench/hptt.cc
TIDY_FILES = $(filter-out $(UNTIDIED),$(call files_matching,%.c %.cc))

# Intel's packages are for x86-64 alone.
ifeq ($(shell uname -m),x86_64)
lint-tidy: sycl-headers
else
UNTIDIED += src/gpu/shim/shim.cc tests/gpu/mock/level_zero.cc
endif

.PHONY: format lint-env lint-format lint-python lint-tidy

lint: lint-format lint-python lint-tidy

lint-env:
	@$(DEBIAN) git clang-format python3-venv
	@$(PYPI) ruff mypy numpy matplotlib mpi4py

format: lint-env
	@$(if $(C_FILES),clang-format -i $(C_FILES))
	@$(if $(PYTHON_FILES),$(VENV)/bin/ruff format -q $(PYTHON_FILES))

lint-format: lint-env
	@echo clang-format
	@$(if $(C_FILES),clang-format --dry-run --Werror $(C_FILES))

# pyproject.toml tells mypy which files to read.
lint-python: lint-env
	@echo ruff and mypy
	@$(if $(PYTHON_FILES),$(VENV)/bin/ruff check -q $(PYTHON_FILES))
	@$(if $(PYTHON_FILES),$(VENV)/bin/ruff format -q --diff $(PYTHON_FILES))
	@$(if $(filter bindings/%,$(PYTHON_FILES)),$(VENV)/bin/mypy --no-error-summary)

# The optional parts' headers are installed first, so that CMake gives their files the right flags.
# GCC lends its omp.h. The fuzzers and the SYCL shim are not in this build, so their include paths
# are given here.
lint-tidy:
	@$(DEBIAN) $(CLANG_TIDY) $(if $(filter bench/%,$(TIDY_FILES)),libeigen3-dev libdnnl-dev) \
		libopenmpi-dev opencl-c-headers
	@$(MAKE) -s configure
	@echo clang-tidy
	@$(VENV)/bin/python make/tidy.py $(JOBS) $(BUILD) $(TIDY_FILES) -- $(CLANG_TIDY) \
		--extra-arg=-Wno-error --extra-arg=-idirafter$$(g++ -print-file-name=include) \
		--extra-arg=-I$(CURDIR)/src --extra-arg=-I$(CURDIR)/tests \
		--extra-arg=-idirafter$(ENVS)/sycl9/include --extra-arg=-DSYCL_DISABLE_FSYCL_SYCLHPP_WARNING
