/* Compiles and loads the generated kernels, each in the variant that is pinned, cached or fastest. */
#include "variants.h"

#include "base/whole_file.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define SEPARATORS ", \t\r\n"
enum { KEY_LENGTH = 16 }; /* hexadecimal digits */

/* ---- Choices as text ---- */

static const char *key_of(const engine *e, arena *a) {
  return arena_printf(a, "%0*" PRIx64, KEY_LENGTH, e->source_digest);
}

static const char *choice_of(const engine *e, arena *a) {
  return arena_printf(a, "%s:%s", key_of(e, a), e->variants);
}

typedef enum { CHOICE_TAKEN, CHOICE_FOR_OTHER_KERNELS, CHOICE_MALFORMED } choice_verdict;

/* One digit, or "default", is a choice for any kernels. */
static choice_verdict take_choice(engine *e, arena *work, const char *choice) {
  const size_t n = e->kernel_list.n_kernels;
  const bool is_default = !strcasecmp(choice, "default");
  if (is_default || (strlen(choice) == 1 && strchr(VARIANTS, *choice))) {
    memset(e->variants, is_default ? DEFAULT_VARIANT : *choice, n);
    return CHOICE_TAKEN;
  }
  if (strspn(choice, "0123456789abcdefABCDEF") != KEY_LENGTH || choice[KEY_LENGTH] != ':')
    return CHOICE_MALFORMED;
  if (strncasecmp(choice, key_of(e, work), KEY_LENGTH))
    return CHOICE_FOR_OTHER_KERNELS;
  const char *digits = choice + KEY_LENGTH + 1;
  if (strlen(digits) != n || strspn(digits, VARIANTS) != n)
    return CHOICE_MALFORMED;
  memcpy(e->variants, digits, n);
  return CHOICE_TAKEN;
}

/* Takes the list's first choice that is for these kernels, if there is one. The list may be NULL. */
static bool take_pinned(engine *e, arena *work, const char *list, const char *origin) {
  char *rest = list ? arena_printf(work, "%s", list) : NULL;
  while (rest) {
    const char *choice = strsep(&rest, SEPARATORS);
    if (!*choice)
      continue;
    const choice_verdict verdict = take_choice(e, work, choice);
    if (verdict == CHOICE_TAKEN)
      return true;
    if (verdict == CHOICE_MALFORMED)
      fail(work, MLIP_BAD_ARGUMENT,
           "%s: \"%.200s\" is no choice of variants; give default, one of the digits " VARIANTS
           ", or a whole choice that an earlier run printed",
           origin, choice);
  }
  return false;
}

/* ---- The cache. It only saves time, so nothing fails if it cannot be read or written. ---- */

/* NULL if the user has no folder for caches. */
static char *cache_path(engine *e, arena *work) {
  const char *folder = getenv("XDG_CACHE_HOME");
  if (!folder || *folder != '/') {
    const char *home = getenv("HOME");
    if (!home || *home != '/')
      return NULL;
    folder = arena_printf(work, "%s/.cache", home);
  }
  struct cudaDeviceProp about;
  CUDA(&e->gpu, cudaGetDeviceProperties(&about, e->gpu.ordinal));
  return arena_printf(work, "%s/mlip/variants/%s-%016" PRIx64, folder, key_of(e, work),
                      digest_of_text(0, about.name));
}

static bool take_cached(engine *e, arena *work) {
  const int size = KEY_LENGTH + e->kernel_list.n_kernels + sizeof ":\n";
  char *line = NEW(work, char, size);
  const char *path = cache_path(e, work);
  FILE *file = path ? fopen(path, "r") : NULL;
  if (!file)
    return false;
  const bool has_line = fgets(line, size, file);
  fclose(file);
  line[strcspn(line, SEPARATORS)] = 0;
  /* A file that was cut short must not pass for one digit. */
  return has_line && strlen(line) > KEY_LENGTH && take_choice(e, work, line) == CHOICE_TAKEN;
}

static void make_folders_above(char *path) {
  for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = 0;
    mkdir(path, S_IRWXU);
    *slash = '/';
  }
}

static void write_cache(engine *e, arena *work) {
  const char *choice = choice_of(e, work);
  char *path = cache_path(e, work);
  if (!path)
    return;
  make_folders_above(path);
  whole_file file;
  if (!whole_file_open(&file, path))
    return;
  fprintf(file.stream, "%s\n", choice);
  whole_file_commit(&file);
}

/* ---- Loading ---- */

kernel find_variant(engine *e, CUmodule module, const char *name, int k, char variant) {
  const launch *l = e->kernel_list.examples[k];
  kernel found = {.function = gpu_find_kernel(&e->gpu, module, name)};
  if (l->kind != LAUNCH_ROWS && l->kind != LAUNCH_CENTRES)
    return found;
  arena work = {.parent = e->arena};
  found.split = split_channels(&work, e->graph, l, &l->tasks[0].step, variant - '0');
  arena_free(&work);
  return found;
}

void load_kernels(engine *e, const char *pinned) {
  gpu *g = &e->gpu;
  const kernel_list *list = &e->kernel_list;
  const int n = list->n_kernels;
  e->kernels = NEW(e->arena, kernel, n);
  e->rivals = NEW(e->arena, CUmodule, n);
  e->variants = memset(NEW(e->arena, char, n + 1), DEFAULT_VARIANT, n);
  arena *work = arena_temporary(e->arena);
  e->source_digest = digest_of_source(source_of(work, list, e->variants));
  e->has_chosen = take_pinned(e, work, pinned, "variants") ||
                  take_pinned(e, work, getenv("MLIP_CUDA_VARIANTS"), "MLIP_CUDA_VARIANTS") ||
                  take_cached(e, work);
  const compiled_source compiled = compile_source(work, source_of(work, list, e->variants), g->capability);
  LIBRARY(g, cuModuleLoadData(&e->module, compiled.image));
  for (int k = 0; k < n; k++)
    e->kernels[k] = find_variant(e, e->module, arena_printf(work, "kernel_%d", k), k, e->variants[k]);
  arena_free(work);
}

const char *tune_kernels(engine *e) {
  gpu_enter(&e->gpu);
  if (!e->has_chosen && time_variants(e)) {
    arena *work = arena_temporary(e->arena);
    for (int k = 0; k < e->kernel_list.n_kernels; k++)
      if (e->variants[k] != DEFAULT_VARIANT)
        e->kernels[k] =
            find_variant(e, e->rivals[k], name_of_rival(work, k, e->variants[k]), k, e->variants[k]);
    write_cache(e, work);
    arena_free(work);
  }
  return choice_of(e, e->arena);
}

void unload_kernels(engine *e) {
  if (!e->module)
    return;
  cuModuleUnload(e->module);
  for (int k = 0; k < e->kernel_list.n_kernels; k++)
    if (e->rivals[k])
      cuModuleUnload(e->rivals[k]);
}
