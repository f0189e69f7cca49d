#include "compile.h"

#include "source.h"
#include "toolkit.h"

#include <stdlib.h>
#include <string.h>

#define EMBED(name, path)                                                                                    \
  __asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection");                    \
  extern const char name[] __attribute__((visibility("hidden")))
EMBED(common_header, "cuda/kernels/common.h");
EMBED(device_header, "cuda/kernels/device.cuh");

static const char *body_of(arena *a, const graph *g, const step *s) {
  char *text = NULL;
  size_t size;
  FILE *out = open_memstream(&text, &size);
  const kernel_layout layout = layout_of(g, s);
  if (out)
    write_kernel(out, a, &s->op, &layout);
  if (!out || fclose(out))
    fail(a, MLIP_NO_MEMORY, "out of memory");
  const char *body = arena_printf(a, "%s", text);
  free(text);
  return body;
}

static const char *source_of(arena *a, arena *work, const plan *p, compiled_formulas *out) {
  const char **bodies = NULL, *source = "#include \"device.cuh\"\n";
  out->kernel_of = NEW(a, int *, p->n_stages);
  for (int index = 0; index < p->n_stages; index++) {
    const stage *st = &p->stages[index];
    out->kernel_of[index] = NEW(a, int, st->n_steps);
    for (int k = 0; k < st->n_steps; k++) {
      if (st->steps[k].op.kind != OP_FORMULA)
        continue;
      const char *body = GROW(work, bodies, out->n_kernels + 1)[out->n_kernels] =
          body_of(work, p->graph, &st->steps[k]);
      int *same = &out->kernel_of[index][k];
      while (strcmp(bodies[*same], body))
        ++*same;
      if (*same == out->n_kernels)
        source = arena_printf(work, "%sextern \"C\" KERNEL_OF(kernel_%d, formula_args) %s", source,
                              out->n_kernels++, body);
    }
  }
  return source;
}

/* A GPU that is newer than NVRTC gets PTX, which its driver finishes. */
static int newest_known(arena *work, int capability) {
  int count = 0, best = 0;
  nvrtcGetNumSupportedArchs(&count);
  int *known = NEW(work, int, count);
  nvrtcGetSupportedArchs(known);
  for (int k = 0; k < count; k++)
    if (known[k] <= capability)
      best = MAX(best, known[k]);
  return best;
}

compiled_formulas compile_formulas(arena *a, const plan *p, int capability) {
  compiled_formulas out = {0};
  arena *work = arena_temporary(a);
  const char *source = source_of(a, work, p, &out);
  const int target = newest_known(work, capability);
  const bool native = target == capability;
  const char *options[] = {arena_printf(work, "--gpu-architecture=%s_%d", native ? "sm" : "compute", target),
                           "--std=c++17", "--ptxas-options=--verbose"};

  nvrtcProgram program = NULL;
  size_t log_size = 1, image_size = 0;
  nvrtcResult status =
      nvrtcCreateProgram(&program, source, "formulas.cu", 2, (const char *[]){common_header, device_header},
                         (const char *[]){"common.h", "device.cuh"});
  if (!status)
    status = nvrtcCompileProgram(program, COUNT(options), options);
  if (program)
    nvrtcGetProgramLogSize(program, &log_size);
  if (!status)
    status = (native ? nvrtcGetCUBINSize : nvrtcGetPTXSize)(program, &image_size);
  out.log = NEW(a, char, log_size), out.image = NEW(a, char, image_size);
  if (program)
    nvrtcGetProgramLog(program, out.log);
  if (!status)
    status = (native ? nvrtcGetCUBIN : nvrtcGetPTX)(program, out.image);
  if (program)
    nvrtcDestroyProgram(&program);
  if (status)
    fail(a, MLIP_NO_DEVICE,
         "NVRTC cannot compile the potential's kernels: %s, %.*s; check the CUDA toolkit, or use the device "
         "cpu",
         nvrtcGetErrorString(status), (int)MIN(250, strcspn(out.log, "\n")), out.log);
  arena_free(work);
  return out;
}
