/* The GPU benchmarks, with random weights: bench [DEVICE [FRACTION of the full sizes]]. A step includes the
 * transfers of positions and forces, and in training the neighbour lists and the optimiser. */
#include "base/clock.h"
#include "base/portable.h"
#include "base/random.h"

#include <stdio.h>
#include <stdlib.h>

#define MACE_MEDIUM                                                                                          \
  "{\"r_max\": 6, \"channels\": 128, \"radial_basis\": 10, \"first_interaction\": \"density\", "             \
  "\"interaction\": \"density_residual\", \"agnesi\": [1.08, 0.92, 4.58]}"
#define L3 "128x0e+64x1e+32x2e+32x3e "
#define SEVENNET                                                                                             \
  "{\"parity\": \"none\", \"skip\": \"shared\", \"l_max\": 3, \"irreps\": \"" L3 L3 L3 L3 "128x0e\"}"

typedef struct {
  double side;
  int n_sites, n_elements, numbers[4];
  double sites[8][4]; /* fractions, and the element */
} lattice;

static const lattice perovskite = {
    3.905,
    5,
    3,
    {8, 22, 38},
    {{0, 0, 0, 2}, {.5, .5, .5, 1}, {.5, .5, 0, 0}, {.5, 0, .5, 0}, {0, .5, .5, 0}}};
static const lattice diamond = {5.47,
                                8,
                                1,
                                {14},
                                {{0},
                                 {0, .5, .5},
                                 {.5, 0, .5},
                                 {.5, .5, 0},
                                 {.25, .25, .25},
                                 {.25, .75, .75},
                                 {.75, .25, .75},
                                 {.75, .75, .25}}};
/* Blocks of it have the density and the neighbours of small organic molecules. */
static const lattice organic = {
    2.9, 5, 4, {1, 6, 7, 8}, {{0, 0, 0, 1}, {.5, .5, 0, 3}, {.5, 0, .3, 0}, {0, .4, .5, 0}, {.6, .6, .6, 2}}};

typedef struct {
  const char *name, *target, *model, *settings;
  const lattice *lattice;
  int cells[3];
  int batch, epoch; /* molecules, if it trains */
  bool no_forces;
} benchmark;

static const benchmark benchmarks[] = {
    {"MACE medium, SrTiO3",
     "0.65 µs an atom; 20 KB an atom",
     "mace",
     MACE_MEDIUM,
     &perovskite,
     {16, 16, 16},
     .batch = 0},
    {"MACE medium, SrTiO3", "0.4 ms a step", "mace", MACE_MEDIUM, &perovskite, {3, 2, 2}, .batch = 0},
    {"SevenNet-l3i5, Si", "3 µs an atom", "nequip", SEVENNET, &diamond, {14, 14, 14}, .batch = 0},
    {"balanced, Si",
     "0.08 µs an atom",
     "acenet",
     "{\"r_max\": 5.7, \"channels\": 16, \"shortest\": 1.9}",
     &diamond,
     {24, 24, 24},
     .batch = 0},
    {"training SchNet", "3 s an epoch", "schnet", "{}", &organic, {2, 2, 1}, 512, 110000, true},
    {"training AIMNet2", "15 s an epoch", "aimnet2", "{}", &organic, {3, 3, 1}, 256, 175000, false}};

static mlip_error error;
static void check(mlip_status status) {
  if (status)
    fprintf(stderr, "bench: %s\n", error.message), exit(1);
}

static mlip_structure build(const benchmark *b, const int cells[3]) {
  const lattice *l = b->lattice;
  const int n = l->n_sites * cells[0] * cells[1] * cells[2];
  double *positions = calloc(3 * n, sizeof *positions);
  int *elements = calloc(n, sizeof *elements);
  if (!positions || !elements)
    abort();
  mlip_structure s = {.n_atoms = n, .positions = positions, .elements = elements};
  uint64_t seed = 1;
  for (int i = 0; i < n; i++) {
    elements[i] = (int)l->sites[i % l->n_sites][3];
    for (int c = 0, cell = i / l->n_sites; c < 3; cell /= cells[c++])
      positions[3 * i + c] =
          l->side * (cell % cells[c] + l->sites[i % l->n_sites][c]) + 0.03 * random_normal(&seed);
  }
  for (int c = 0; c < 3; c++)
    s.cell[c][c] = l->side * cells[c], s.periodic[c] = !b->batch;
  return s;
}

static void run(const benchmark *b, const char *device, double fraction) {
  int cells[3];
  for (int c = 0; c < 3; c++)
    cells[c] = b->cells[c] < 4 ? b->cells[c] : (int)ceil(b->cells[c] * cbrt(fraction));
  const mlip_structure one = build(b, cells);
  const int n = b->batch ? (int)ceil(b->batch * fraction) : 1, atoms = n * one.n_atoms;
  mlip_structure *all = calloc(n, sizeof *all);
  double *energy = calloc(n + 3 * atoms, sizeof *energy), best = INFINITY;
  if (!all || !energy)
    abort();
  for (int k = 0; k < n; k++)
    all[k] = one;
  mlip_potential *p;
  mlip_context *c;
  const mlip_optimiser adam = {.adam = true};
  const mlip_options options = {.device = device,
                                .skin = b->batch ? 0 : 1,
                                .no_forces = b->no_forces,
                                .training = b->batch,
                                .optimiser = b->batch ? &adam : NULL};
  const mlip_results results = {.energy = energy, .forces = b->no_forces ? NULL : energy + n};
  const double opened = seconds_now();
  check(mlip_create(b->model, b->settings, b->lattice->numbers, b->lattice->n_elements, 1, &p, &error));
  check(mlip_context_create(p, &options, &c, &error));
  const double started = seconds_now();
  for (int step = 0; step < 4 || seconds_now() - started < 3 * fraction; step++) {
    const double before = seconds_now();
    check(mlip_compute(c, all, n, &results, &error));
    if (b->batch)
      check(mlip_accumulate(c, &(mlip_loss_slopes){.energy = energy, .forces = results.forces}, &error)),
          check(mlip_descend(c, 1, 1e-6, 1, &error));
    if (step)
      best = fmin(best, seconds_now() - before); /* a step waits for the gradient of the one before */
  }
  printf("| %s | %d | %.3f | %.3f | %.1f | %.1f | %.1f | %s |\n", b->name, atoms, 1e3 * best,
         1e6 * best / atoms, best * b->epoch / n, 1e-3 * mlip_memory(c) / atoms, started - opened, b->target);
  if (b == benchmarks + COUNT(benchmarks) - 1)
    printf("\nOn %s\n", mlip_device(c));
  fflush(stdout);
  mlip_context_free(c), mlip_potential_free(p);
  free(all), free(energy), free((void *)one.positions), free((void *)one.elements);
}

int main(int argc, char **argv) {
  puts("| Case | Atoms | ms a step | µs an atom | s an epoch | KB an atom | Start, s | Target on an H100 "
       "|\n|---|---|---|---|---|---|---|---|");
  for (int k = 0; k < COUNT(benchmarks); k++)
    run(&benchmarks[k], argc > 1 ? argv[1] : "cuda", argc > 2 ? atof(argv[2]) : 1);
  return 0;
}
