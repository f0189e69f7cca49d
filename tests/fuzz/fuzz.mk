# libFuzzer on the potential loader and on the readers. Each runs for SECONDS, as many short processes.
SECONDS := 60
FUZZ_CC = clang -std=c11 -g -O1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -Itrainer $(HDF5_CFLAGS) \
  $(filter-out -MMD -MP,$(INCLUDES)) $(filter %.c,$^) $(DEPS_LINKING) -ljansson -lm -o $@
FUZZ_CORE := $(wildcard core/potential*.c core/base/*.c core/graph/*.c core/layers/*.c core/models/*.c)
build/fuzz/potential: tests/fuzz/potential.c $(FUZZ_CORE)
	@mkdir -p $@.seeds && cp tests/formats/*.mlip tests/parity/stored/*.mlip $@.seeds
	$(Q)$(FUZZ_CC)
build/fuzz/readers: tests/fuzz/readers.c trainer/settings.c $(FUZZ_CORE) \
    $(filter-out %/ranks.c %/output.c %/write.c,$(wildcard trainer/base/*.c trainer/data/*.c))
	@mkdir -p $@.seeds && cp tests/fuzz/seeds/* $@.seeds
	$(Q)$(FUZZ_CC) $(HDF5_LIBS) -lyaml -lz

fuzz: fuzz/potential fuzz/readers
fuzz/%: build/fuzz/%
	$(Q)end=$$(($$(date +%s) + $(SECONDS))); while [ $$(date +%s) -lt $$end ]; do \
	  ASAN_OPTIONS=detect_leaks=$(if $(filter readers,$*),0,1) $< $<.seeds -runs=20000 -max_total_time=$(SECONDS) -timeout=10 \
	  -rss_limit_mb=8000 -detect_leaks=$(if $(filter readers,$*),0,1) -verbosity=0 -print_final_stats=1 -artifact_prefix=$<. 2>$<.log || { tail -40 $<.log; exit 1; }; done; echo "passed $@"
