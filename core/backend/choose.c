#include "backend/backend.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The CUDA back end lies beside this library, and is never closed. */
static const backend *open_cuda(arena *a, int local_rank, char reason[REASON_SIZE]) {
  if (sizeof(real) != sizeof(float))
    return strcpy(reason, "the GPU only computes in float32"), NULL;
  Dl_info self;
  dladdr(&cpu_backend, &self);
  const char *path = getenv("MLIP_CUDA_LIBRARY"), *slash = strrchr(self.dli_fname, '/');
  if (!path || !*path)
    path =
        arena_printf(a, "%.*slibmlip_cuda.so", slash ? (int)(slash + 1 - self.dli_fname) : 0, self.dli_fname);
  if (strchr(path, '/') && access(path, F_OK))
    return strcpy(reason, "mlip was built without nvcc, so it has no CUDA back end"), NULL;
  void *library = dlopen(path, RTLD_NOW);
  backend_opener *opener = library ? (backend_opener *)dlsym(library, "mlip_cuda_backend") : NULL;
  if (opener)
    return opener(MLIP_VERSION, local_rank, reason);
  const char *problem = dlerror();
  snprintf(reason, REASON_SIZE, "%s",
           strncmp(problem, "libcuda.so", 10) ? problem : "there is no NVIDIA driver");
  return NULL;
}

/* The variable by which a user or a scheduler gave this process a GPU, or NULL. */
static const char *gpu_allocation(void) {
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  if (visible)
    return *visible && *visible != '-' && strcmp(visible, "NoDevFiles") ? "CUDA_VISIBLE_DEVICES" : NULL;
  return getenv("SLURM_STEP_GPUS") ? "SLURM_STEP_GPUS" : getenv("SLURM_JOB_GPUS") ? "SLURM_JOB_GPUS" : NULL;
}

const backend *choose_backend(arena *a, const mlip_options *options, const char **note) {
  const char *device = options->device ? options->device : "auto";
  bool insists = !strcmp(device, "cuda");
  *note = "";
  if (!insists && strcmp(device, "auto") && strcmp(device, "cpu"))
    fail(a, MLIP_BAD_ARGUMENT, "there is no device \"%s\"; use auto, cpu or cuda", device);
  if (!insists && (!strcmp(device, "cpu") || sizeof(real) != sizeof(float)))
    return &cpu_backend;

  char reason[REASON_SIZE];
  const backend *cuda = open_cuda(a, MAX(options->local_rank, 0), reason);
  if (cuda)
    return cuda;
  if (insists)
    fail(a, MLIP_NO_DEVICE, "cannot use the device cuda: %s; use the device cpu or auto", reason);
  if (gpu_allocation())
    fail(a, MLIP_NO_DEVICE,
         "%s gives this job a GPU, but it cannot be used: %s; to run without it, choose the device cpu",
         gpu_allocation(), reason);
  if (!access("/dev/nvidiactl", F_OK))
    *note = arena_printf(a, "; no GPU, since %s", reason);
  return &cpu_backend;
}
