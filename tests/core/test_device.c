/* What any device must do, and that it agrees with the CPU. */
#include "../emulation/toolkit.h"
#include "neighbours/neighbours.h"
#include "support.h"

#include <dlfcn.h>
#include <stdio.h>

static const char *const models[] = {
    "acenet {\"layers\": 2, \"channels\": 32, \"shortest\": 1.4}",
    "acenet {\"layers\": 3, \"channels\": 24, \"hidden\": 40, \"l_max\": 2}"};
#define MANY_COUPLINGS                                                                                       \
  "nequip {\"l_max\": 3, \"parity\": \"none\", \"r_max\": 3, \"irreps\": \"8x0e+32x2e 8x0e+8x2e+8x3e "       \
  "8x0e\"}"
static mlip_potential *potential;
static sample a, b;
static arena memory;

/* NULL but on the emulated GPU. */
static emulated_counts (*count)(void);
static void (*transfer)(void *, const void *, size_t);

static mlip_context *open_context(mlip_options options) {
  return context_with(potential, options);
}

static void evaluate_on_cpu(sample *s) {
  mlip_context *c = open_context((mlip_options){.device = "cpu"});
  evaluate(c, s);
  mlip_context_free(c);
}

/* The slopes of a real loss are small, since it is a mean, and the gradient must be as exact with them. */
static void results_and_gradients_match_the_cpu(void **) {
  static sample slopes;
  a = random_sample(90, "TTF", 4);
  add_close_pair(&a);
  b = a;
  slopes = random_slopes(a.n, 1e-6);
  real *gradients[2];
  for (int way = 0; way < 2; way++) {
    mlip_context *c = open_context(
        (mlip_options){.device = way ? test_device() : "cpu", .threads = 1 + way, .training = true});
    evaluate(c, way ? &b : &a);
    gradients[way] = gradient_of(potential, c, &slopes);
    mlip_context_free(c);
  }
  assert_same_results(&b, &a);
  assert_same_gradients(potential, gradients[1], gradients[0]);
  free(gradients[0]);
  free(gradients[1]);
}

static void moments_match_the_cpu(void **) {
  enum { N = 40 };
  double moments[2][N][9];
  a = random_sample(N, "FTF", 6);
  const mlip_structure structure = structure_of(&a);
  for (int way = 0; way < 2; way++) {
    mlip_context *c = open_context(
        (mlip_options){.device = way ? test_device() : "cpu", .threads = 1 + way, .moments = true});
    const mlip_results results = {.energy = &a.energy, .moments = (double *)moments[way]};
    assert_int_equal(mlip_compute(c, &structure, 1, &results, NULL), MLIP_OK);
    mlip_context_free(c);
  }
  assert_rows_close(moments[1], moments[0], N, 9, ROUNDING);
}

static void results_repeat_whatever_ran_before(void **) {
  mlip_context *c = context_of(potential, 2, false);
  static sample other;
  b = a = random_sample(150, "TTT", 1), other = random_sample(400, "TFT", 2);
  evaluate(c, &a);
  evaluate(c, &other);
  size_t bytes = mlip_memory(c);
  evaluate(c, &b);
  assert_memory_equal(&a.energy, &b.energy, sizeof a - offsetof(sample, energy));
  assert_int_equal(mlip_memory(c), bytes);
  mlip_context_free(c);
}

static void gradients_repeat_whatever_ran_before(void **) {
  mlip_context *c = context_of(potential, 2, true);
  a = random_sample(20, "FFF", 1);
  b = random_sample(50, "FFF", 2);
  evaluate(c, &a);
  real *first = gradient_of(potential, c, &a);
  evaluate(c, &b);
  free(gradient_of(potential, c, &b));
  evaluate(c, &a);
  real *again = gradient_of(potential, c, &a);
  assert_memory_equal(first, again, mlip_weight_count(potential) * sizeof(real));
  free(first);
  free(again);
  mlip_context_free(c);
}

/* As when atoms come and go between ranks, or batches vary: each call builds new lists, of another size. */
static void sizes_that_recur_need_no_new_graphs_or_memory(void **) {
  static const int sizes[] = {66, 31, 33, 64, 12};
  mlip_context *c = context_of(potential, 1, false);
  emulated_counts before;
  for (int round = 0; round < 2; round++) {
    before = count();
    for (int k = 0; k < COUNT(sizes); k++) {
      a = random_sample(sizes[k], "FFF", 1);
      evaluate(c, &a);
    }
  }
  assert_int_equal(count().captures, before.captures);
  assert_int_equal(count().allocations, before.allocations);
  mlip_context_free(c);
}

static void a_batch_matches_its_structures(void **) {
  enum { N = 7 };
  mlip_context *c = context_of(potential, 2, false);
  static sample each[N];
  mlip_structure structures[N];
  double energies[N], virials[N][6];
  for (int k = 0; k < N; k++) {
    each[k] = random_sample(k * k, k % 2 ? "TTT" : "FFF", k);
    evaluate(c, &each[k]);
    structures[k] = structure_of(&each[k]);
  }
  assert_int_equal(
      mlip_compute(
          c, structures, N,
          &(mlip_results){.energy = energies, .virial = (double *)virials, .forces = (double *)a.forces},
          NULL),
      MLIP_OK);
  for (int k = 0, first = 0; k < N; first += each[k++].n) {
    assert_close(&energies[k], &each[k].energy, 1, ROUNDING);
    assert_close(virials[k], each[k].virial, 6, ROUNDING);
    assert_rows_close(a.forces + first, each[k].forces, each[k].n, 3, ROUNDING);
  }
  mlip_context_free(c);
}

static void lists_are_kept_within_the_skin(void **) {
  mlip_context *c = open_context((mlip_options){.device = test_device(), .skin = 1});
  a = random_sample(40, "TTT", 5);
  uint64_t seed = 1;
  for (int step = 0; step < 12; step++) {
    for (int k = 0; k < 3 * a.n; k++)
      a.x[k / 3][k % 3] += 0.15 * (random_uniform(&seed) - 0.5);
    if (step == 5)
      a.x[3][1] += 2;
    if (step == 7)
      a.cell[0][0] -= 0.7;
    if (step == 9)
      a.n--;
    a.elements[step] = (a.elements[step] + 1) % N_ELEMENTS;
    b = a;
    const emulated_counts before = count ? count() : (emulated_counts){0};
    evaluate(c, &b);
    if (count && step > 0 &&
        step < 4) { /* though the edges change: one graph and one wait, and nothing new */
      const emulated_counts after = count();
      assert_true(after.allocations == before.allocations && after.captures == before.captures);
      assert_true(after.graph_launches == before.graph_launches + 1 && after.waits == before.waits + 1);
    }
    evaluate_on_cpu(&a);
    assert_same_results(&b, &a);
  }
  mlip_context_free(c);
}

typedef struct {
  mlip_domain domain;
  int exchanges, overlapped;
} self_link;

static void loop_back(void *user, bool reverse, void *exported, void *halo, size_t bytes) {
  self_link *link = user;
  void *to = reverse ? exported : halo, *from = reverse ? halo : exported;
  link->exchanges++;
  link->overlapped += count && count().queued > 0;
  if (link->domain.takes_gpu_memory)
    transfer(to, from, bytes * link->domain.n_halo);
  else
    memcpy(to, from, bytes * link->domain.n_halo);
}

/* One rank that treats its periodic images as another rank's atoms, with lists that reach too far. */
static void a_domain_with_a_halo_matches_its_structure(void **) {
  mlip_context *c = context_of(potential, 2, false);
  a = random_sample(150, "TFF", 3);
  transform(&a, (const double[3][3]){{2, 0, 0}, {0, 0.8, 0}, {0, 0, 0.8}});
  add_close_pair(&a);
  evaluate_on_cpu(&a);
  batch_sites sites = {0};
  neighbour_list list = {0};
  const mlip_structure structure = structure_of(&a);
  const mlip_results results = results_of(&b);
  sites_build(&memory, &sites, &structure, 1, mlip_cutoff(potential) + 1);
  assert_int_equal(mlip_compute_domain(c, sites.positions, sites.elements, &results, NULL),
                   MLIP_BAD_ARGUMENT);

  self_link link = {.domain = neighbours_search(&memory, &list, &sites.set, sites.positions)};
  mlip_domain *d = &link.domain;
  int *exports = NEW(&memory, int, a.n), *slot = NEW(&memory, int, a.n);
  for (int site = a.n; site < d->n_sites; site++) {
    int atom = sites.site_atom[site];
    if (!slot[atom])
      exports[d->n_exports++] = atom, slot[atom] = a.n + d->n_halo++;
    sites.site_atom[site] = slot[atom];
  }
  assert_true(d->n_exports < a.n * 3 / 4);
  d->exports = exports, d->exchange = loop_back, d->user = &link;
  for (int way = 0; way < 2; way++) {
    d->reach = way ? sites.set.domain.reach : 0;
    d->takes_gpu_memory = way && transfer;
    b = (sample){.n = a.n};
    link.exchanges = link.overlapped = 0;
    assert_int_equal(mlip_set_domain(c, d, sites.positions, NULL), MLIP_OK);
    assert_int_equal(mlip_compute_domain(c, sites.positions, sites.elements, &results, NULL), MLIP_OK);
    assert_same_results(&b, &a);
    /* All but the atoms' virials; where a stage needs several tensors, the first. */
    if (count && !strcmp(mlip_model(potential), "acenet"))
      assert_int_equal(link.overlapped, link.exchanges - 1);
    if (count)
      assert_true(link.overlapped > 0);
  }
  mlip_context_free(c);
}

static void assert_refused(mlip_status expected, const char *words) {
  mlip_context *c;
  mlip_error error;
  const long allocations = count().live_allocations;
  assert_int_equal(mlip_context_create(potential, &(mlip_options){0}, &c, &error), expected);
  assert_contains(error.message, words);
  assert_int_equal(count().live_allocations, allocations);
}

/* Beyond what a test that failed may still hold. */
static void leave_free(long bytes) {
  char limit[32];
  snprintf(limit, sizeof limit, "%ld", count().device_bytes + bytes);
  setenv("EMULATED_MEMORY", limit, 1);
}

static int repair_the_gpu(void **) {
  static const char *const faults[] = {"EMULATED_FAULT", "EMULATED_GPUS", "EMULATED_MEMORY",
                                       "SLURM_JOB_GPUS"};
  for (int k = 0; k < COUNT(faults); k++)
    unsetenv(faults[k]);
  return 0;
}

static void failures_of_the_gpu_are_named(void **) {
  setenv("EMULATED_FAULT", "1", 1);
  assert_refused(MLIP_NO_DEVICE, "differs from the CPU");
  repair_the_gpu(NULL);
  setenv("EMULATED_GPUS", "0", 1);
  setenv("SLURM_JOB_GPUS", "0", 1);
  assert_refused(MLIP_NO_DEVICE, "SLURM_JOB_GPUS gives this job a GPU, but");
  repair_the_gpu(NULL);
  leave_free(33600000);
  assert_refused(MLIP_NO_MEMORY, "GPU 0: out of memory");

  leave_free(35000000);
  mlip_context *c = context_of(potential, 1, false);
  a = random_sample(MOST_ATOMS, "TTT", 1);
  const mlip_structure structure = structure_of(&a);
  assert_int_equal(mlip_compute(c, (mlip_structure[]){structure, structure, structure}, 3,
                                &(mlip_results){.energy = a.virial}, NULL),
                   MLIP_NO_MEMORY);
  repair_the_gpu(NULL);
  b = a = random_sample(9, "TTT", 1); /* the context still works */
  evaluate(c, &b);
  evaluate_on_cpu(&a);
  assert_same_results(&b, &a);
  mlip_context_free(c);
}

int main(void) {
  if (FAILED(&memory))
    return 1;
  void *emulation = getenv("MLIP_CUDA_LIBRARY") ? dlopen(getenv("MLIP_CUDA_LIBRARY"), RTLD_NOW) : NULL;
  if (emulation)
    count = dlsym(emulation, "emulated_count"), transfer = dlsym(emulation, "emulated_transfer");
  const struct CMUnitTest of_each_model[] = {cmocka_unit_test(results_and_gradients_match_the_cpu),
                                             cmocka_unit_test(gradients_repeat_whatever_ran_before),
                                             cmocka_unit_test(a_domain_with_a_halo_matches_its_structure)};
  const struct CMUnitTest of_acenet[] = {
      cmocka_unit_test(results_repeat_whatever_ran_before), cmocka_unit_test(moments_match_the_cpu),
      cmocka_unit_test(a_batch_matches_its_structures), cmocka_unit_test(lists_are_kept_within_the_skin)};
  const struct CMUnitTest of_the_emulation[] = {
      cmocka_unit_test(sizes_that_recur_need_no_new_graphs_or_memory),
      cmocka_unit_test_teardown(failures_of_the_gpu_are_named, repair_the_gpu)};
  int failed = 0;
  for (int k = 0; k < COUNT(models); k++) {
    if (k)
      setenv("MLIP_CUDA_TILE", "37", 1);
    potential = random_potential(models[k]);
    failed += cmocka_run_group_tests(of_each_model, NULL, NULL);
    failed += cmocka_run_group_tests(of_acenet, NULL, NULL);
    if (count)
      failed += cmocka_run_group_tests(of_the_emulation, NULL, NULL);
    mlip_potential_free(potential);
  }
  for (const char *const *model = small_models + 1; *model; model++) {
    potential = random_potential(*model);
    failed += cmocka_run_group_tests_name(mlip_model(potential), of_each_model, NULL, NULL);
    mlip_potential_free(potential);
  }
  potential = random_potential(MANY_COUPLINGS);
  failed += cmocka_run_group_tests_name("many couplings", ((const struct CMUnitTest[]){of_each_model[0]}),
                                        NULL, NULL);
  mlip_potential_free(potential);
  arena_free(&memory);
  return failed;
}
