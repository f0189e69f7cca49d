# The CUDA back end: for real where there is nvcc, and always for the emulated GPU of tests/emulation/.

NVCC := $(shell command -v nvcc)
CUDA_HOST := $(wildcard cuda/*.c)
CUDA_DEVICE := $(wildcard cuda/kernels/*.cu)
# The stateless parts of the core that a back end calls.
CUDA_CORE := $(patsubst %,build/float32/core/%.o,base/arena base/whole_file backend/binding backend/layout graph/formula graph/graph graph/memory)
build/cuda/cuda/compile.o build/emulated/cuda/compile.o: cuda/kernels/common.h $(wildcard cuda/kernels/*.cuh)

# Below, NVCC is empty unless its toolkit can build the back end.
CUDA_FOLDERS := $(if $(NVCC),$(shell cuda/toolkit.sh $(NVCC)))
override NVCC := $(if $(CUDA_FOLDERS),$(NVCC))

ifneq ($(NVCC),)
CUDA_INCLUDE := $(word 1,$(CUDA_FOLDERS))
CUDA_LIB := $(word 2,$(CUDA_FOLDERS))
# The driver comes first, so that opening the back end where there is none fails at once. The folder is an RPATH, since
# a RUNPATH would not serve NVRTC when it opens its builtins.
CUDA_LINKING := -L$(CUDA_LIB)/stubs -lcuda -lcublas -lnvrtc -ldl -Xlinker -z,defs,--disable-new-dtags,-rpath,$(CUDA_LIB)
# Code for each generation from Ampere on, and the newest also as PTX.
CUDA_ARCHS := $(shell $(NVCC) --list-gpu-code | sed -n 's/^sm_\([89]0\|[0-9][0-9]0\)$$/\1/p' | sort -n)
GENCODE := $(foreach a,$(CUDA_ARCHS),-gencode arch=compute_$a,code=sm_$a) \
  -gencode arch=compute_$(lastword $(CUDA_ARCHS)),code=compute_$(lastword $(CUDA_ARCHS))

all: build/lib/libmlip_cuda.so
test: build/cuda/report

build/cuda/%.o: %.c $(READY)
	@mkdir -p $(@D)
	$(Q)$(CC) $(INCLUDES) -Icuda -Icuda/vendor -isystem $(CUDA_INCLUDE) $(C_OPTIONS) -c $< -o $@
# Its log has each kernel's registers and spills.
build/cuda/%.o: %.cu
	@mkdir -p $(@D)
	$(Q)$(NVCC) -std=c++17 -O2 -lineinfo $(GENCODE) -Icore -Icuda -Icuda/vendor -MMD -MP -Werror all-warnings --resource-usage \
	  -Xcompiler -fPIC,-fvisibility=hidden -c $< -o $@ 2>$(@:.o=.log) || { cat $(@:.o=.log); false; }
build/lib/libmlip_cuda.so: $(patsubst %,build/cuda/%.o,$(basename $(CUDA_HOST) $(CUDA_DEVICE))) $(CUDA_CORE)
	@mkdir -p $(@D)
	$(Q)$(NVCC) -shared $(GENCODE) $^ $(CUDA_LINKING) -o $@
build/cuda/report: $(patsubst %,build/cuda/%.o,tests/cuda/report cuda/arithmetic cuda/compile cuda/schedule cuda/source cuda/split) $(float32_CORE)
	$(Q)$(CC) $^ $(LINKING) $(CORE_LIBS) $(CUDA_LIB)/libnvrtc.so -Wl,-rpath,$(CUDA_LIB),--allow-shlib-undefined -o $@
endif

EMULATED := -Itests/emulation -Icuda
KERNEL_OPTIONS := -std=c++17 -O1 -w -fPIC -fvisibility=hidden -fno-strict-aliasing -DGENERATED_KERNELS
KERNEL_COMPILER := $(CXX) $(KERNEL_OPTIONS) -shared -pipe $(addprefix -I$(CURDIR)/,build/emulated tests/emulation cuda/kernels) \
  -include builtins.h -x c++ -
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
build/emulated/builtins.h.gch: tests/emulation/builtins.h tests/emulation/toolkit.h $(READY)
	@mkdir -p $(@D)
	$(Q)$(CXX) $(KERNEL_OPTIONS) -x c++-header $< -o $@
build/emulated/libemulation.so: $(patsubst %.cpp,build/emulated/%.o,$(wildcard tests/emulation/*.cpp)) | build/emulated/builtins.h.gch
	$(Q)$(CXX) -shared $^ $(LINKING) -Wl,-z,defs $(BLAS_LIBS) -ldl -o $@
build/emulated/libmlip_cuda.so: $(patsubst %,build/emulated/%.o,$(basename $(CUDA_HOST) $(CUDA_DEVICE))) $(CUDA_CORE) \
    build/emulated/libemulation.so
	$(Q)$(CXX) -shared $(abspath $^) $(LINKING) -Wl,-z,defs -ldl -o $@
build/emulated/probes: build/emulated/tests/cuda/probes.o build/emulated/libemulation.so
	$(Q)$(CXX) $(abspath $^) $(LINKING) -o $@
