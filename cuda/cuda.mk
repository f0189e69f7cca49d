# The CUDA back end: for real where there is nvcc, and always for the emulated GPU of tests/emulation/.

NVCC := $(shell command -v nvcc)
CUDA_HOST := $(wildcard cuda/*.c)
CUDA_DEVICE := $(wildcard cuda/kernels/*.cu)
# The stateless parts of the core that a back end calls.
CUDA_CORE := $(patsubst %,build/float32/core/%.o,base/arena backend/binding backend/layout graph/formula graph/graph graph/memory)
build/cuda/cuda/compile.o build/emulated/cuda/compile.o: cuda/kernels/common.h $(wildcard cuda/kernels/*.cuh)

ifneq ($(NVCC),)
CUDA_HOME := $(shell $(NVCC) --dryrun -x cu -c /dev/null 2>&1 | sed -n 's/^.. TOP=//p')
CUDA_INCLUDE := $(firstword $(wildcard $(CUDA_HOME)/targets/x86_64-linux/include $(CUDA_HOME)/include))
CUDA_LIB := $(firstword $(wildcard $(CUDA_HOME)/targets/x86_64-linux/lib $(CUDA_HOME)/lib64))
# Code for each generation from Ampere on, and the newest also as PTX.
CUDA_ARCHS := $(shell $(NVCC) --list-gpu-code | sed -n 's/^sm_\([89]0\|[0-9][0-9]0\)$$/\1/p' | sort -n)
GENCODE := $(foreach a,$(CUDA_ARCHS),-gencode arch=compute_$a,code=sm_$a) \
  -gencode arch=compute_$(lastword $(CUDA_ARCHS)),code=compute_$(lastword $(CUDA_ARCHS))

all: build/lib/libmlip_cuda.so
test: build/cuda/report build/cuda/bench

build/cuda/%.o: %.c $(READY)
	@mkdir -p $(@D)
	$(Q)$(CC) $(INCLUDES) -Icuda -Icuda/vendor -isystem $(CUDA_INCLUDE) $(C_OPTIONS) -c $< -o $@
# Its log has each kernel's registers and spills.
build/cuda/%.o: %.cu
	@mkdir -p $(@D)
	$(Q)$(NVCC) -std=c++17 -O2 -lineinfo $(GENCODE) -Icore -Icuda/vendor -MMD -MP -Werror all-warnings --resource-usage \
	  -Xcompiler -fPIC,-fvisibility=hidden -c $< -o $@ 2>$(@:.o=.log) || { cat $(@:.o=.log); false; }
# The driver comes first, so that opening this where there is none fails at once.
build/lib/libmlip_cuda.so: $(patsubst %,build/cuda/%.o,$(basename $(CUDA_HOST) $(CUDA_DEVICE))) $(CUDA_CORE)
	@mkdir -p $(@D)
	$(Q)$(NVCC) -shared $(GENCODE) $^ -L$(CUDA_LIB)/stubs -lcuda -lcublas -ldl -lnvrtc \
	  -Xlinker -z,defs,--enable-new-dtags,-rpath,$(CUDA_LIB) -o $@
build/cuda/report: $(patsubst %,build/cuda/%.o,tests/cuda/report cuda/arithmetic cuda/compile cuda/schedule cuda/source cuda/split) $(float32_CORE)
	$(Q)$(CC) $^ $(LINKING) $(CORE_LIBS) $(CUDA_LIB)/libnvrtc.so -Wl,-rpath,$(CUDA_LIB),--allow-shlib-undefined -o $@
build/cuda/bench: build/float32/tests/cuda/bench.o $(float32_CORE)
	$(Q)$(CC) $^ $(LINKING) $(CORE_LIBS) -o $@

# Everything but the C library and NVIDIA's goes along.
.PHONY: gpu-check
gpu-check: build/cuda/bench $(addprefix build/float32/test_,device ops optimiser physics) build/lib/libmlip_cuda.so
	$(Q)rm -rf build/$@ && install -Dt build/$@ $^ && install tests/cuda/run.sh build/$@/run
	$(Q)ldd build/$@/test_device | awk '$$3 ~ /^\// && $$1 !~ /^lib(c|m|dl|rt|pthread)\.so/ {print $$3}' | \
	  tar -czhf build/$@/libraries.tar.gz --transform 's|.*/||' -PT -
	@echo "Carry build/$@ ($$(du -sh build/$@ | cut -f1)) to a machine with a GPU, and start its ./run there."
else
gpu-check:
	@echo "gpu-check needs nvcc on the PATH" >&2; false
endif

EMULATED := -Itests/emulation -Icuda
KERNEL_COMPILER := $(CXX) -std=c++17 -Og -w -shared -fPIC -fvisibility=hidden -fno-strict-aliasing -DGENERATED_KERNELS \
  -I$(CURDIR)/cuda/kernels -include $(CURDIR)/tests/emulation/builtins.h -x c++ -
test: build/emulated/libmlip_cuda.so build/emulated/probes

build/emulated/%.o: %.c $(READY)
	@mkdir -p $(@D)
	$(Q)$(CC) $(INCLUDES) $(EMULATED) $(C_OPTIONS) -c $< -o $@
build/emulated/%.o: %.cu $(READY)
	@mkdir -p $(@D)
	$(Q)$(CXX) $(INCLUDES) $(EMULATED) $(CXX_OPTIONS) -Wno-unknown-pragmas -fno-strict-aliasing -include builtins.h -x c++ -c $< -o $@
build/emulated/%.o: %.cpp $(READY)
	@mkdir -p $(@D) build/emulated/cache
	$(Q)$(CXX) $(INCLUDES) $(EMULATED) $(CXX_OPTIONS) -DKERNEL_CACHE='"$(CURDIR)/build/emulated/cache"' \
	  -DKERNEL_COMPILER='"$(KERNEL_COMPILER) -x none $(CURDIR)/build/emulated/libemulation.so"' -c $< -o $@
build/emulated/libemulation.so: $(patsubst %.cpp,build/emulated/%.o,$(wildcard tests/emulation/*.cpp))
	$(Q)$(CXX) -shared $^ $(LINKING) -Wl,-z,defs $(BLAS_LIBS) -ldl -o $@
build/emulated/libmlip_cuda.so: $(patsubst %,build/emulated/%.o,$(basename $(CUDA_HOST) $(CUDA_DEVICE))) $(CUDA_CORE) \
    build/emulated/libemulation.so
	$(Q)$(CXX) -shared $(abspath $^) $(LINKING) -Wl,-z,defs -ldl -o $@
build/emulated/probes: build/emulated/tests/cuda/probes.o build/emulated/libemulation.so
	$(Q)$(CXX) $(abspath $^) $(LINKING) -o $@
