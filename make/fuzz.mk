# The fuzzers of tests/fuzz, under ASan and UBSan.
#
#   make test-fuzz                   a short run from a fixed seed; part of `make test`
#   make fuzz FUZZ_SECONDS=3600      a long run of each, JOBS at a time
#   make fuzz FUZZERS=planner
#
# A long run keeps its corpus in build/fuzz/NAME/, and the next goes on from there. An input that
# fails is saved as build/fuzz/NAME-crash-*; pass it to the fuzzer's program to see it fail again.

FUZZERS ?= $(patsubst tests/fuzz/%_fuzzer.cc,%,$(wildcard tests/fuzz/*_fuzzer.cc))
FUZZ_SECONDS ?= 600
# Runs the fuzzer whose name xargs puts for %. It does so only in arguments, hence the `env`.
FUZZER := build/asan-clang/tests/fuzz/%_fuzzer -artifact_prefix=build/fuzz/%- -timeout=60 \
	-max_len=512 -len_control=0 -verbosity=0 -print_funcs=0 -print_final_stats=1
EACH_FUZZER = printf '%s\n' $(FUZZERS) | xargs -t -P $(JOBS) -I % env

.PHONY: fuzzers test-fuzz fuzz

fuzzers: configure-asan-clang
	cmake --build build/asan-clang -j $(JOBS) --target $(FUZZERS:%=%_fuzzer)
	@mkdir -p $(FUZZERS:%=build/fuzz/%)

test: test-fuzz
test-fuzz: fuzzers
	@$(EACH_FUZZER) $(FUZZER) -seed=1 -runs=10000

fuzz: fuzzers
	@$(EACH_FUZZER) $(FUZZER) -max_total_time=$(FUZZ_SECONDS) build/fuzz/%
