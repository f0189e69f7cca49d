#include "compile.h"

#include "base/random.h"
#include "toolkit.h"

#include <stdlib.h>
#include <string.h>

#define EMBED(name, path)                                                                                    \
  __asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection");                    \
  extern const char name[] __attribute__((visibility("hidden")))
EMBED(common_header, "cuda/kernels/common.h");
EMBED(device_header, "cuda/kernels/device.cuh");
EMBED(formulas_header, "cuda/kernels/formulas.cuh");
EMBED(product_header, "cuda/kernels/product.cuh");
static const char *const headers[] = {common_header, device_header, formulas_header, product_header};
static const char *const names[] = {"common.h", "device.cuh", "formulas.cuh", "product.cuh"};

static const char *body_of(arena *a, const plan *p, const launch *l, int widest) {
  char *text = NULL;
  size_t size;
  FILE *out = open_memstream(&text, &size);
  if (out) {
    arena *work = arena_temporary(a);
    write_kernel(out, work, p, l, widest);
    arena_free(work);
  }
  if (!out || fclose(out))
    fail(a, MLIP_NO_MEMORY, "out of memory");
  const char *body = arena_printf(a, "%s", text);
  free(text);
  return body;
}

kernel_list list_kernels(arena *a, const plan *p, stage_schedule *schedules) {
  kernel_list list = {.plan = p};
  arena *work = arena_temporary(a);
  const char **bodies = NULL;
  for (stage_schedule *s = schedules; s < schedules + p->n_stages; s++) {
    for (launch *l = s->launches; l < s->launches + s->n_launches; l++) {
      if (l->kind == LAUNCH_LIBRARY)
        continue;
      GROW(work, bodies, list.n_kernels + 1);
      bodies[list.n_kernels] = body_of(work, p, l, WIDEST);
      l->kernel = 0;
      while (strcmp(bodies[l->kernel], bodies[list.n_kernels]))
        l->kernel++;
      if (l->kernel < list.n_kernels)
        continue;
      GROW(a, list.examples, list.n_kernels + 1);
      list.examples[list.n_kernels++] = l;
    }
  }
  arena_free(work);
  return list;
}

#define PREAMBLE "#include \"product.cuh\"\n"

static const char *body_of_variant(arena *a, const kernel_list *list, int k, char variant) {
  return body_of(a, list->plan, list->examples[k], variant - '0');
}

static const char *with_kernel(arena *a, const char *source, const char *name, const char *body) {
  return arena_printf(a, "%sextern \"C\" KERNEL_OF(%s, kernel_args) %s", source, name, body);
}

const char *source_of(arena *a, const kernel_list *list, const char *variants) {
  const char *source = PREAMBLE;
  for (int k = 0; k < list->n_kernels; k++)
    source =
        with_kernel(a, source, arena_printf(a, "kernel_%d", k), body_of_variant(a, list, k, variants[k]));
  return source;
}

const char *distinct_variants(arena *a, const kernel_list *list, int k) {
  const char *of_default = body_of_variant(a, list, k, DEFAULT_VARIANT);
  const char *bodies[N_VARIANTS];
  char *distinct = NEW(a, char, N_VARIANTS + 1);
  int n = 0;
  for (const char *variant = VARIANTS; *variant; variant++) {
    bodies[n] = body_of_variant(a, list, k, *variant);
    int first_equal = 0;
    while (strcmp(bodies[first_equal], bodies[n]))
      first_equal++;
    if (first_equal < n)
      continue;
    distinct[n] = strcmp(bodies[n], of_default) ? *variant : DEFAULT_VARIANT;
    n++;
  }
  return distinct;
}

const char *name_of_rival(arena *a, int k, char variant) {
  return arena_printf(a, "kernel_%d_variant_%c", k, variant);
}

const char *source_of_rivals(arena *a, const kernel_list *list, int k, const char *variants) {
  const char *source = PREAMBLE;
  for (const char *v = variants; *v; v++)
    if (*v != DEFAULT_VARIANT)
      source = with_kernel(a, source, name_of_rival(a, k, *v), body_of_variant(a, list, k, *v));
  return source;
}

uint64_t digest_of_text(uint64_t digest, const char *text) {
  for (const char *c = text; *c; c++) {
    digest ^= (unsigned char)*c;
    digest = random_bits(&digest);
  }
  return digest;
}

uint64_t digest_of_source(const char *source) {
  uint64_t digest = digest_of_text(0, source);
  for (int k = 0; k < COUNT(headers); k++)
    digest = digest_of_text(digest, headers[k]);
  return digest;
}

/* A GPU that is newer than NVRTC gets PTX, which its driver finishes. */
static int newest_known(arena *a, int capability) {
  int count = 0;
  nvrtcGetNumSupportedArchs(&count);
  int *known = NEW(a, int, count);
  nvrtcGetSupportedArchs(known);
  int best = 0;
  for (int k = 0; k < count; k++)
    if (known[k] <= capability)
      best = MAX(best, known[k]);
  return best;
}

compiled_source compile_source(arena *a, const char *source, int capability) {
  enum { LONGEST_QUOTE = 250 };
  const int target = newest_known(a, capability);
  const bool native = target == capability;
  const char *options[] = {arena_printf(a, "--gpu-architecture=%s_%d", native ? "sm" : "compute", target),
                           "--std=c++17",
                           "--ptxas-options=--verbose",
                           "--ftz=true",
                           "--prec-div=false",
                           "--prec-sqrt=false"};

  nvrtcProgram program = NULL;
  size_t log_size = 1;
  size_t image_size = 0;
  nvrtcResult status = nvrtcCreateProgram(&program, source, "formulas.cu", COUNT(headers), headers, names);
  if (!status)
    status = nvrtcCompileProgram(program, COUNT(options), options);
  if (program)
    nvrtcGetProgramLogSize(program, &log_size);
  if (!status)
    status = (native ? nvrtcGetCUBINSize : nvrtcGetPTXSize)(program, &image_size);
  const compiled_source out = {.image = NEW(a, char, image_size), .log = NEW(a, char, log_size)};
  if (!status)
    status = (native ? nvrtcGetCUBIN : nvrtcGetPTX)(program, out.image);
  if (program) {
    nvrtcGetProgramLog(program, out.log);
    nvrtcDestroyProgram(&program);
  }
  if (status)
    fail(a, MLIP_NO_DEVICE,
         "NVRTC cannot compile the potential's kernels: %s, %.*s; check the CUDA toolkit, or use the device "
         "cpu",
         nvrtcGetErrorString(status), (int)MIN(LONGEST_QUOTE, strcspn(out.log, "\n")), out.log);
  return out;
}
