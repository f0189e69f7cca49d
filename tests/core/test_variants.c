/* The variants of a GPU's kernels: that each is right, and how one is chosen, cached and pinned. */
#include "../../cuda/source.h"
#include "../emulation/toolkit.h"
#include "support.h"

#include <dlfcn.h>
#include <ftw.h>
#include <glob.h>

#define TINY "schnet {\"shortest\": 1.4, \"channels\": 8, \"layers\": 1}"
#define MACE_OF(channels)                                                                                    \
  "mace {\"shortest\": 1.4, \"layers\": 2, \"l_max\": 1, \"correlation\": 1, \"radial_hidden\": 8, "         \
  "\"r_max\": 4, \"channels\": " #channels "}"
static mlip_potential *potential;
static sample expected, found; /* too large for the stack */
static arena memory;
static emulated_counts (*count)(void); /* NULL but on the emulated GPU */

static void use_potential(const char *recipe) {
  mlip_potential_free(potential);
  potential = random_potential(recipe);
}

static mlip_context *pinned_context(const char *variants, mlip_options options) {
  mlip_context *c;
  mlip_error error = {.message = ""};
  options.device = test_device();
  mlip_context_create_pinned(potential, &options, variants, &c, &error);
  assert_string_equal(error.message, "");
  return c;
}

/* After the key. */
static const char *digits_of(const char *choice) {
  return strchr(choice, ':') + 1;
}

static bool has_only(const char *choice, char variant) {
  return strspn(digits_of(choice), (char[]){variant, 0}) == strlen(digits_of(choice));
}

/* ---- Each variant is right ---- */

/* On the emulated GPU, this many atoms have enough edges for long runs, and for a launch for each slab. */
enum { MANY_ATOMS = 90 };

static void compare_variants_with_the_cpu(bool training) {
  static sample slopes;
  expected = random_sample(MANY_ATOMS, "TTF", 4);
  slopes = random_slopes(expected.n, 1e-6);
  mlip_context *cpu =
      context_with(potential, (mlip_options){.device = "cpu", .threads = 1, .training = training});
  evaluate(cpu, &expected);
  real *of_cpu = training ? gradient_of(potential, cpu, &slopes) : NULL;
  mlip_context_free(cpu);
  for (const char *variant = VARIANTS; *variant; variant++) {
    mlip_context *c = pinned_context((char[]){*variant, 0}, (mlip_options){.training = training});
    assert_true(has_only(mlip_variants(c), *variant));
    found = random_sample(MANY_ATOMS, "TTF", 4);
    evaluate(c, &found);
    assert_same_results(&found, &expected);
    if (training) {
      real *gradient = gradient_of(potential, c, &slopes);
      assert_same_gradients(potential, gradient, of_cpu);
      free(gradient);
    }
    mlip_context_free(c);
  }
  free(of_cpu);
}

static void each_variant_matches_the_cpu_in_training(void **) {
  compare_variants_with_the_cpu(true);
}

static void each_variant_matches_the_cpu_in_md(void **) {
  compare_variants_with_the_cpu(false);
}

static long count_launches(int n_atoms) {
  mlip_context *c = context_of(potential, 1, false);
  found = random_sample(n_atoms, "FFF", 4);
  const long before = count().launches;
  evaluate(c, &found);
  mlip_context_free(c);
  return count().launches - before;
}

static void many_atoms_get_a_launch_for_each_slab(void **) {
  enum { FEW_ATOMS = 20 }; /* but more than were checked on loading, so that they too get a new recording */
  assert_true(count_launches(MANY_ATOMS) > count_launches(FEW_ATOMS));
}

/* ---- Choosing, on the emulated GPU, whose times follow from a seed ---- */

static char *cache_folder;

static int unpin(void **) {
  cache_folder = mkdtemp(arena_printf(&memory, "%s/mlip-XXXXXX", getenv("TMPDIR") ?: P_tmpdir));
  setenv("XDG_CACHE_HOME", cache_folder, true);
  setenv("MLIP_CUDA_TUNING_SECONDS", "1e6", true);
  unsetenv("MLIP_CUDA_VARIANTS");
  return !cache_folder;
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *) {
  return remove(path);
}

static void remove_cache(void) {
  enum { OPEN_FOLDERS = 4 };
  nftw(cache_folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

static int pin_again(void **) {
  remove_cache();
  unsetenv("EMULATED_IDLE_BLOCK");
  unsetenv("EMULATED_SPILLS");
  unsetenv("EMULATED_MEMORY");
  return setenv("MLIP_CUDA_VARIANTS", "default", true);
}

/* NULL if there is none. It fails if there are several. */
static const char *cache_file(void) {
  glob_t files;
  if (glob(arena_printf(&memory, "%s/mlip/variants/*", cache_folder), 0, NULL, &files))
    return NULL;
  assert_int_equal(files.gl_pathc, 1);
  const char *path = arena_printf(&memory, "%s", files.gl_pathv[0]);
  globfree(&files);
  return path;
}

static void set_timing(int seed) {
  setenv("EMULATED_TIMING", arena_printf(&memory, "%d", seed), true);
}

static const char *choice_with(int seed, const char *pinned) {
  set_timing(seed);
  mlip_context *c = pinned_context(pinned, (mlip_options){0});
  const char *choice = arena_printf(&memory, "%s", mlip_variants(c));
  assert_contains(mlip_device(c), choice);
  mlip_context_free(c);
  return choice;
}

static const char *fresh_choice(int seed) {
  remove_cache();
  return choice_with(seed, NULL);
}

enum { MOST_SEEDS = 20 };

/* Under which a kernel gets this variant; or any kernel, if k is -1. */
static int seed_that_favours(char variant, int k) {
  for (int seed = 1;; seed++) {
    assert_true(seed <= MOST_SEEDS);
    const char *digits = digits_of(fresh_choice(seed));
    if (k < 0 ? strchr(digits, variant) != NULL : digits[k] == variant)
      return seed;
  }
}

static void a_wrong_variant_is_dropped(void **) {
  const int seed = seed_that_favours('2', -1);
  setenv("EMULATED_IDLE_BLOCK", "*variant_2", true);
  assert_null(strchr(digits_of(fresh_choice(seed)), '2'));
}

static void a_wrong_default_is_dropped(void **) {
  const int k = (int)strcspn(digits_of(fresh_choice(seed_that_favours('2', -1))), "2");
  const int seed = seed_that_favours(DEFAULT_VARIANT, k);
  setenv("EMULATED_IDLE_BLOCK", arena_printf(&memory, "kernel_%d", k), true);
  assert_int_not_equal(digits_of(fresh_choice(seed))[k], DEFAULT_VARIANT);
}

static void a_variant_that_spills_is_dropped_unless_all_do(void **) {
  const int seed = seed_that_favours('2', -1);
  const char *fastest = choice_with(seed, NULL);
  setenv("EMULATED_SPILLS", "variant_2", true);
  assert_null(strchr(digits_of(fresh_choice(seed)), '2'));
  setenv("EMULATED_SPILLS", "kernel", true);
  assert_string_equal(fresh_choice(seed), fastest);
}

static void timing_leaves_no_trace(void **) {
  const mlip_options options = {.training = true, .precision = MLIP_BF16};
  set_timing(1);
  const char *choice = NULL;
  sample *results[] = {&expected, &found};
  real *gradients[COUNT(results)];
  long device_bytes[COUNT(results)];
  for (int turn = 0; turn < COUNT(results); turn++) {
    mlip_context *c = pinned_context(choice, options);
    choice = arena_printf(&memory, "%s", mlip_variants(c));
    *results[turn] = random_sample(30, "TTT", 1);
    evaluate(c, results[turn]);
    gradients[turn] = gradient_of(potential, c, &expected);
    device_bytes[turn] = count().device_bytes;
    mlip_context_free(c);
  }
  assert_false(has_only(choice, DEFAULT_VARIANT));
  assert_memory_equal(&found.energy, &expected.energy, sizeof(sample) - offsetof(sample, energy));
  assert_memory_equal(gradients[0], gradients[1], mlip_weight_count(potential) * sizeof(real));
  assert_int_equal(device_bytes[0], device_bytes[1]);
  free(gradients[0]);
  free(gradients[1]);
}

static void without_memory_to_time_them_the_default_runs(void **) {
  enum { FOR_ONE_ENGINE = 40 << 20 };
  const long allocations = count().live_allocations;
  setenv("EMULATED_MEMORY", arena_printf(&memory, "%ld", count().device_bytes + FOR_ONE_ENGINE), true);
  assert_true(has_only(choice_with(1, NULL), DEFAULT_VARIANT));
  assert_null(cache_file());
  assert_int_equal(count().live_allocations, allocations);
}

static void a_short_time_limit_leaves_only_the_heaviest_kernel(void **) {
  setenv("MLIP_CUDA_TUNING_SECONDS", "1e-12", true);
  int n_changed = 0;
  for (const char *digit = digits_of(fresh_choice(1)); *digit; digit++)
    n_changed += *digit != DEFAULT_VARIANT;
  assert_true(n_changed <= 1);
}

static void write_text(const char *path, const char *text) {
  FILE *file = fopen(path, "w");
  if (!file)
    abort();
  fputs(text, file);
  fclose(file);
}

static void the_choice_is_cached_and_a_bad_cache_is_replaced(void **) {
  const char *second = fresh_choice(2);
  const char *first = fresh_choice(1);
  assert_string_not_equal(first, second);
  assert_string_equal(choice_with(2, NULL), first);
  const int all_but_last = (int)strlen(first) - 1;
  const char *damaged[] = {"",
                           "1",
                           "\xff\xfe\n",
                           arena_printf(&memory, "%.*s", all_but_last, first),
                           arena_printf(&memory, "%.*s7\n", all_but_last, first),
                           arena_printf(&memory, "%s1111\n", first)};
  for (int k = 0; k < COUNT(damaged); k++) {
    write_text(cache_file(), damaged[k]);
    assert_string_equal(choice_with(2, NULL), second);
  }
  assert_string_equal(choice_with(1, NULL), second);

  const char *no_folder = cache_file();
  setenv("XDG_CACHE_HOME", no_folder, true);
  assert_string_equal(choice_with(1, NULL), first);
}

static void a_pinned_choice_comes_before_the_cache(void **) {
  const char *second = fresh_choice(2);
  const char *first = fresh_choice(1);
  const char *of_other_kernels = "0123456789abcdef:12";
  assert_string_equal(choice_with(1, second), second);
  assert_string_equal(choice_with(2, of_other_kernels), first);
  setenv("MLIP_CUDA_VARIANTS", arena_printf(&memory, " %s, %s,1\r\n", of_other_kernels, second), true);
  assert_string_equal(choice_with(1, NULL), second);
  assert_string_equal(choice_with(1, first), first);
  setenv("MLIP_CUDA_VARIANTS", "Default", true);
  assert_true(has_only(fresh_choice(1), DEFAULT_VARIANT));
  assert_null(cache_file());

  const char *malformed[] = {"3", "12", "fast", arena_printf(&memory, "%s1", first)};
  for (int k = 0; k < COUNT(malformed); k++) {
    setenv("MLIP_CUDA_VARIANTS", malformed[k], true);
    mlip_context *c;
    mlip_error error;
    assert_int_equal(mlip_context_create(potential, NULL, &c, &error), MLIP_BAD_ARGUMENT);
    assert_contains(error.message, arena_printf(&memory, "MLIP_CUDA_VARIANTS: \"%s\" is no", malformed[k]));
  }
}

static void a_committee_has_a_choice_for_each_kind_of_member(void **) {
  const char *of_first = fresh_choice(1);
  assert_int_equal(mlip_join(potential, random_potential(TINY), NULL), MLIP_OK);
  assert_string_equal(choice_with(2, NULL), of_first);
  const char *narrower = "schnet {\"shortest\": 1.4, \"channels\": 2, \"layers\": 1}";
  assert_int_equal(mlip_join(potential, random_potential(narrower), NULL), MLIP_OK);
  const char *of_all = choice_with(1, NULL);
  assert_contains(of_all, arena_printf(&memory, "%s,", of_first));
  remove_cache();
  assert_string_equal(choice_with(2, of_all), of_all);
  assert_null(cache_file());
}

static void the_cpu_has_no_variants(void **) {
  mlip_context *c = pinned_context("1", (mlip_options){0});
  assert_string_equal(mlip_variants(c), "");
  assert_null(strstr(mlip_device(c), "variants"));
  mlip_context_free(c);
}

/* ---- Which tests run on which potentials ---- */

#define UNPINNED(test) cmocka_unit_test_setup_teardown(test, unpin, pin_again)
static const struct CMUnitTest of_choosing[] = {UNPINNED(a_wrong_variant_is_dropped),
                                                UNPINNED(a_wrong_default_is_dropped),
                                                UNPINNED(a_variant_that_spills_is_dropped_unless_all_do),
                                                UNPINNED(timing_leaves_no_trace),
                                                UNPINNED(without_memory_to_time_them_the_default_runs),
                                                UNPINNED(a_short_time_limit_leaves_only_the_heaviest_kernel),
                                                UNPINNED(the_choice_is_cached_and_a_bad_cache_is_replaced),
                                                UNPINNED(a_pinned_choice_comes_before_the_cache),
                                                UNPINNED(a_committee_has_a_choice_for_each_kind_of_member)};
static const struct CMUnitTest in_training[] = {cmocka_unit_test(each_variant_matches_the_cpu_in_training)};
static const struct CMUnitTest in_md[] = {cmocka_unit_test(each_variant_matches_the_cpu_in_md)};
static const struct CMUnitTest of_slabs[] = {cmocka_unit_test(many_atoms_get_a_launch_for_each_slab)};
static const struct CMUnitTest of_the_cpu[] = {cmocka_unit_test(the_cpu_has_no_variants)};

static int test_a_gpu(void) {
  int failed = 0;
  if (count)
    failed += cmocka_run_group_tests(of_choosing, NULL, NULL);
  for (const char *const *model = small_models; *model; model++) {
    use_potential(*model);
    failed += cmocka_run_group_tests_name(mlip_model(potential), in_training, NULL, NULL);
  }
  /* The first ends in a slab that is not full, and 4 does not divide it. The second has several of the
   * widest. */
  static const char *const widths[] = {MACE_OF(38), MACE_OF(128)};
  for (int k = 0; k < COUNT(widths); k++) {
    use_potential(widths[k]);
    failed += cmocka_run_group_tests(in_training, NULL, NULL);
  }
  failed += cmocka_run_group_tests(in_md, NULL, NULL);
  if (count)
    failed += cmocka_run_group_tests(of_slabs, NULL, NULL);
  return failed;
}

int main(void) {
  if (FAILED(&memory))
    return 1;
  const char *path = getenv("MLIP_CUDA_LIBRARY");
  void *library = path ? dlopen(path, RTLD_NOW) : NULL;
  count = library ? dlsym(library, "emulated_count") : NULL;
  use_potential(TINY);
  const bool on_cpu = !strcmp(test_device(), "cpu");
  const int failed = on_cpu ? cmocka_run_group_tests(of_the_cpu, NULL, NULL) : test_a_gpu();
  mlip_potential_free(potential);
  arena_free(&memory);
  return failed;
}
