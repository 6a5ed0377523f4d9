# The MPI layers, in C++ and Python. Ranks are started on this machine alone.

.PHONY: configure-mpi test-mpi test-mpi-torch test-mpi-huge bench-mpi

# Open MPI, with shared memory between the ranks and loopback for its own control messages.
# - An idle rank yields: one that spins holds up the rank that it waits for, if they share a core.
# - MPI_Finalize gives mpirun 2 s to answer. On a busy machine that must not count as a failure.
MPIRUN ?= mpirun --allow-run-as-root --oversubscribe --timeout 900 \
	--mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo \
	--mca mpi_yield_when_idle 1 --mca orte_allowed_exit_without_sync 1
# Unbound, the ranks have to divide the cores among themselves.
MPI_TEST := $(MPIRUN) --bind-to none
# With -x, under mpi4py's runner, a failure on one rank ends the job instead of hanging it.
MPI_PYTEST := -m mpi4py -m pytest -x --no-header --color=no -p no:cacheprovider \
	-p no:hypothesispytest
MPI_GTEST := $(BUILD)/tests/mpi/mpi_test --gtest_brief=1 --gtest_color=no --gtest_filter

# CMake runs again, to find an MPI that was not there the first time.
configure-mpi: configure
	@$(DEBIAN) openmpi-bin libopenmpi-dev
	@$(PYPI) mpi4py ml_dtypes pytest
	cmake $(BUILD) --log-level=WARNING >/dev/null

test: test-mpi
test-conda: test-mpi-torch
test-all: test-mpi-huge

test-mpi: configure-mpi build
	cmake --build $(BUILD) -j $(JOBS) --target mpi_test mpi_docs_example
	set -e; for ranks in 1 2 3 4; do \
		$(MPI_TEST) -n $$ranks $(MPI_GTEST)='MpiPlan.*'; \
		$(MPI_TEST) -n $$ranks env $(PYTHON) $(MPI_PYTEST) tests/mpi/test_plan.py \
			tests/mpi/test_errors.py tests/mpi/test_programs.py; \
	done
	$(MPI_TEST) -n 3 $(BUILD)/tests/mpi/mpi_docs_example

# conda-forge's mpi4py would bring a second MPI, so PyTorch's environment borrows the one from PyPI.
test-mpi-torch: configure-mpi build torch-env
	mkdir -p $(BUILD)/borrowed && ln -sfn $(VENV)/lib/python*/site-packages/mpi4py $(BUILD)/borrowed/
	$(MPI_TEST) -n 2 env PYTHONPATH=$(BUILD)/python:$(BUILD)/borrowed $(ENVS)/torch/bin/python \
		$(MPI_PYTEST) tests/mpi/test_torch.py

# Parts of more than 2 GiB. They need 9 GiB of memory.
test-mpi-huge: configure-mpi build
	cmake --build $(BUILD) -j $(JOBS) --target mpi_test
	$(MPI_TEST) -n 2 $(MPI_GTEST)='HugeMpiPlan.*'
	$(MPI_TEST) -n 2 env $(PYTHON) $(MPI_PYTEST) tests/mpi/test_huge.py

# No more ranks than cores, and a number that divides the cube's extent.
MPI_BENCH_RANKS ?= 2

bench-mpi: configure-mpi build
	@$(DEBIAN) libfftw3-dev
	@$(PYPI) mpi4py-fft
	cmake --build $(BUILD) -j $(JOBS) --target mpi_planning
	$(BUILD)/bench/mpi_planning
	$(MPIRUN) -n $(MPI_BENCH_RANKS) env $(PYTHON) -m mpi4py bench/mpi_pencils.py $(ARGS)
