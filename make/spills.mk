# make test-spills   checks that no transposing or writing kernel keeps a vector on the stack, as
#                    Debian's GCC compiles them for AVX2 and for NEON

.PHONY: test-spills

SPILL_CHECKED := $(addprefix src/cpu/CMakeFiles/restride_cpu.dir/kernels/simd_,\
	bands.cc.o channels.cc.o flats.cc.o gathers.cc.o writers.cc.o)

test-all: test-spills
test-spills: build arm-env
	cmake --preset arm -B build/arm-release -DCMAKE_BUILD_TYPE=Release --log-level=WARNING >/dev/null
	cmake --build build/arm-release -j $(JOBS) --target $(SPILL_CHECKED)
	$(VENV)/bin/python make/spills.py AVX2 objdump $(SPILL_CHECKED:%=$(BUILD)/%)
	$(VENV)/bin/python make/spills.py NEON aarch64-linux-gnu-objdump \
		$(SPILL_CHECKED:%=build/arm-release/%)
