# make              set up .deps/ and build everything in build/
# make demo         fit a potential and run it in LAMMPS on two ranks
# make install      into PREFIX; docs/install.md has the variables for a cluster's own libraries
# make wheel        for pip, with its libraries, in dist/
# tests/checks.mk has the tests, the linters and the benchmarks.

MAKEFLAGS += --no-builtin-rules -j$(shell nproc)
.DELETE_ON_ERROR:
.SECONDARY:
.DEFAULT_GOAL := all
.PHONY: all plugin demo install clean
Q := $(if $(V),,@)

# What belongs to one kind of processor is in core/cpu/$(PROCESSOR)/.
PROCESSOR := $(shell uname -m)
PROCESSORS := $(patsubst core/cpu/%/processor.mk,%,$(wildcard core/cpu/*/processor.mk))
ifeq ($(filter $(PROCESSOR),$(PROCESSORS)),)
$(error mlip cannot be built for $(PROCESSOR); it supports these processors: $(PROCESSORS))
endif
include core/cpu/$(PROCESSOR)/processor.mk tools/libraries.mk

OPTIMISE := -O2 -g1
# No function that calls setjmp reads a variable after the jump that it changed before.
WARNINGS := -Wall -Wextra -Wswitch-enum -Wshadow=local -Wno-clobbered $(STRICT)
INCLUDES := -D_GNU_SOURCE -Icore -Icore/cpu/$(PROCESSOR) $(DEPS_INCLUDES) $(CPPFLAGS) -MMD -MP
C_OPTIONS = -std=c11 $(OPTIMISE) $(WARNINGS) -fPIC -fopenmp -fvisibility=hidden -fno-math-errno -fno-trapping-math \
  -funswitch-loops -fvect-cost-model=dynamic
CXX_OPTIONS = -std=c++17 $(OPTIMISE) $(WARNINGS) -fPIC -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX
LINKING := -fopenmp $(DEPS_LINKING) $(LDFLAGS) -Wl,--as-needed
CORE_LIBS := $(PROCESSOR_LIBS) $(BLAS_LIBS) -ljansson -lstdc++ -ldl -lm
TRAINER_LIBS = $(BLAS_LIBS) $(HDF5_LIBS) $(MPI_LIBS) -lyaml -ljansson -lz -lm

OTHER_PROCESSORS := $(foreach other,$(filter-out $(PROCESSOR),$(PROCESSORS)),core/cpu/$(other)/%)
CORE := $(filter-out core/cpu/simd.c $(OTHER_PROCESSORS),$(wildcard core/*.c core/*/*.c core/*/*/*.c))
CORE_CXX := $(wildcard core/lattice/*.cpp core/cpu/$(PROCESSOR)/*.cpp)
TRAINER := $(filter-out trainer/programs/%,$(wildcard trainer/*.c trainer/*/*.c)) core/base/whole_file.c
PROGRAMS := $(patsubst trainer/programs/%.c,build/bin/mlip-%,$(wildcard trainer/programs/*.c))
SCRIPTS := $(if $(READY),build/bin/mlip-import build/bin/mlip-convert build/bin/mlip-relax build/bin/mlip-learn)
all: $(PROGRAMS) $(SCRIPTS) build/lib/libmlip.so build/lib/libmlip64.so

# ---- The core, once for each variant: $1 is its name and $2 its flags ----

define variant
$1_CORE := $$(CORE:%.c=build/$1/%.o) $$(CORE_CXX:%.cpp=build/$1/%.o) $$(ISAS:%=build/$1/simd_%.o)
build/$1/%.o: %.c $$(READY)
	@mkdir -p $$(@D)
	$$(Q)$$(CC) $$(INCLUDES) $$(C_OPTIONS) $2 -c $$< -o $$@
build/$1/core/%.o: core/%.cpp $$(READY)
	@mkdir -p $$(@D)
	$$(Q)$$(CXX) $$(INCLUDES) $$(CXX_OPTIONS) -fvisibility=hidden -fno-strict-aliasing $2 -c $$< -o $$@
$$(ISAS:%=build/$1/simd_%.o): build/$1/simd_%.o: core/cpu/simd.c $$(READY)
	@mkdir -p $$(@D)
	$$(Q)$$(CC) $$(INCLUDES) $$(C_OPTIONS) $2 -DISA=$$* $$(ISA_$$*) -ffp-contract=fast -c $$< -o $$@
build/$1/test_%: build/$1/tests/core/test_%.o build/$1/tests/core/support.o $$($1_CORE)
	$$(Q)$$(CC) $2 $$^ $$(LINKING) -lcmocka $$(CORE_LIBS) -o $$@
build/$1/test_lattice: build/$1/tests/core/thread_ranks.o
endef
$(eval $(call variant,float32,))
$(eval $(call variant,float64,-DMLIP_FLOAT64))
$(eval $(call variant,sanitized,-O1 -fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all))

build/lib/libmlip.so: $(float32_CORE)
build/lib/libmlip64.so: $(float64_CORE)
build/lib/libmlip.so build/lib/libmlip64.so: core/exports.map
	@mkdir -p $(@D)
	$(Q)$(CC) -shared $(filter %.o,$^) $(LINKING) -Wl,-soname,$(@F),-z,defs,-Bsymbolic,--version-script=core/exports.map $(CORE_LIBS) -o $@

# ---- The programs ----

build/float32/trainer/%.o: trainer/%.c $(READY)
	@mkdir -p $(@D)
	$(Q)$(MPICC) -Itrainer $(INCLUDES) $(HDF5_CFLAGS) $(C_OPTIONS) -c $< -o $@
build/float32/trainer.a: $(TRAINER:%.c=build/float32/%.o)
	$(Q)rm -f $@ && $(AR) rcs $@ $^
$(PROGRAMS): build/bin/mlip-%: build/float32/trainer/programs/%.o build/float32/trainer.a build/lib/libmlip.so
	@mkdir -p $(@D)
	$(Q)$(MPICC) $^ -Wl,-rpath,'$$ORIGIN/../lib' $(LINKING) $(TRAINER_LIBS) -o $@
$(SCRIPTS): tools/python-command.sh
	$(Q)install -D $< $@

include plugin/lammps/lammps.mk cuda/cuda.mk tools/wheel/wheel.mk tests/checks.mk

demo: all
	$(Q)$(PYTHON) tests/demo.py

PREFIX := /usr/local
install: all
	install -Dt $(DESTDIR)$(PREFIX)/bin $(PROGRAMS)
	install -Dt $(DESTDIR)$(PREFIX)/lib build/lib/*.so
	install -m 644 -Dt $(DESTDIR)$(PREFIX)/include core/mlip.h
	install -m 644 -Dt $(DESTDIR)$(PREFIX)/lib/pkgconfig core/mlip.pc
	install -m 644 -Dt $(DESTDIR)$(PREFIX)/share/mlip/potentials potentials/*.mlip potentials/README.md

clean:
	rm -rf build

-include $(shell find build -path 'build/aarch64*' -prune -o -name '*.d' -print 2>/dev/null)
