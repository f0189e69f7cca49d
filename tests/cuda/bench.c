/* The GPU benchmarks, with random weights.
 *
 *   bench                     lists the cases, one a line
 *   bench NUMBER DEVICE       runs one, counting from 1, and prints its row of the table in run.sh
 *   bench NUMBER DEVICE tiny  likewise, but a small model on a few atoms stands in for it
 *
 * A step includes the neighbour lists, the transfers of positions and forces, and in training the optimiser.
 */
#include "base/clock.h"
#include "base/portable.h"
#include "base/random.h"

#include <stdio.h>
#include <stdlib.h>

/* ---- The cases ---- */

typedef struct {
  double fractions[3];
  int element;
} site;

typedef struct {
  double side;
  bool periodic;
  int n_elements, atomic_numbers[4];
  int n_sites;
  site sites[8];
} lattice;

static const lattice perovskite = {
    .side = 3.905,
    .periodic = true,
    .n_elements = 3,
    .atomic_numbers = {8, 22, 38},
    .n_sites = 5,
    .sites = {{{0, 0, 0}, 2}, {{.5, .5, .5}, 1}, {{.5, .5, 0}, 0}, {{.5, 0, .5}, 0}, {{0, .5, .5}, 0}}};
static const lattice diamond = {.side = 5.47,
                                .periodic = true,
                                .n_elements = 1,
                                .atomic_numbers = {14},
                                .n_sites = 8,
                                .sites = {{{0, 0, 0}, 0},
                                          {{0, .5, .5}, 0},
                                          {{.5, 0, .5}, 0},
                                          {{.5, .5, 0}, 0},
                                          {{.25, .25, .25}, 0},
                                          {{.25, .75, .75}, 0},
                                          {{.75, .25, .75}, 0},
                                          {{.75, .75, .25}, 0}}};
/* Blocks of it have the density and the neighbours of small organic molecules. */
static const lattice organic = {
    .side = 2.9,
    .n_elements = 4,
    .atomic_numbers = {1, 6, 7, 8},
    .n_sites = 5,
    .sites = {{{0, 0, 0}, 1}, {{.5, .5, 0}, 3}, {{.5, 0, .3}, 0}, {{0, .4, .5}, 0}, {{.6, .6, .6}, 2}}};

typedef struct {
  const char *name, *settings;
  const lattice *lattice;
} model;

#define FOUR(irreps) irreps " " irreps " " irreps " " irreps " "
static const model mace_medium = {
    "mace",
    "{\"r_max\": 6, \"channels\": 128, \"radial_basis\": 10, \"first_interaction\": \"density\", "
    "\"interaction\": \"density_residual\", \"agnesi\": [1.08, 0.92, 4.58]}",
    &perovskite};
static const model sevennet_l3i5 = {"nequip",
                                    "{\"parity\": \"none\", \"skip\": \"shared\", \"l_max\": 3, "
                                    "\"irreps\": \"" FOUR("128x0e+64x1e+32x2e+32x3e") "128x0e\"}",
                                    &diamond};
#define NEQUIX_LAYER "128x0e+64x1o+32x2e+32x3o "
static const model like_nequix = {"nequip",
                                  "{\"r_max\": 6, \"skip\": \"shared\", \"l_max\": 3, "
                                  "\"irreps\": \"" NEQUIX_LAYER NEQUIX_LAYER NEQUIX_LAYER "128x0e\"}",
                                  &diamond};
static const model balanced = {"acenet",
                               "{\"r_max\": 5.7, \"layers\": 2, \"l_max\": 4, \"later_l_max\": 3, "
                               "\"state_l_max\": 2, \"channels\": 16, \"shortest\": 1.9}",
                               &diamond};
static const model schnet = {"schnet", "{}", &organic};
static const model aimnet2 = {"aimnet2", "{}", &organic};
static const model with_ewald = {"aimnet2", "{\"coulomb\": \"ewald\"}", &organic};
static const model d3 = {"d3", "{\"functional\": \"pbe\"}", &perovskite};
static const model stand_in = {"acenet", "{\"r_max\": 3, \"layers\": 1, \"channels\": 8, \"hidden\": 8}",
                               &perovskite};

typedef struct {
  const char *name;
  const model *model;
  int cells[3];
  const char *target; /* on an H100 */
  bool periodic;      /* even if its lattice is a molecule's */
  bool breathes;      /* the cell changes in each step, as under a barostat */
  /* For training. */
  int batch, epoch; /* in structures */
  bool adam, no_forces;
} benchmark;

static const benchmark benchmarks[] = {
    {"MACE medium, SrTiO3", &mace_medium, {16, 16, 16}, .target = "0.65 µs an atom"},
    {"MACE medium, a small cell", &mace_medium, {3, 2, 2}, .target = "0.4 ms a step"},
    {"balanced, Si", &balanced, {24, 24, 24}, .target = "0.08 µs an atom"},
    {"Training balanced, by SOAP", &balanced, {2, 2, 2}, .target = "", .batch = 1, .epoch = 1000},
    {"Training SchNet on energies",
     &schnet,
     {2, 2, 1},
     .target = "3 s an epoch",
     .batch = 512,
     .epoch = 110000,
     .adam = true,
     .no_forces = true},
    {"Training AIMNet2",
     &aimnet2,
     {3, 3, 1},
     .target = "15 s an epoch",
     .batch = 256,
     .epoch = 175000,
     .adam = true},
    {"D3 alone, SrTiO3", &d3, {27, 27, 27}, .target = ""},
    {"AIMNet2 with Ewald's sum, a changing cell",
     &with_ewald,
     {20, 20, 20},
     .target = "",
     .periodic = true,
     .breathes = true},
    {"Training AIMNet2 with Ewald's sum, on cells",
     &with_ewald,
     {3, 2, 2},
     .target = "",
     .periodic = true,
     .breathes = true,
     .batch = 32,
     .epoch = 10000,
     .adam = true},
    {"SevenNet-l3i5, Si", &sevennet_l3i5, {14, 14, 14}, .target = "1.5 µs an atom"},
    {"NequIP of Nequix's shape, Si", &like_nequix, {14, 14, 14}, .target = "1 µs an atom"},
    {"MACE medium, a large cell", &mace_medium, {37, 37, 37}, .target = "20 KB an atom"}};

/* ---- A system and its steps ---- */

#define SKIN 1.0          /* Å */
#define DISPLACEMENT 0.15 /* Å along each axis, as in a hot crystal */
enum {
  STEPS_TO_REBUILD = 20, /* of the lists, as in hot MD */
  SOAP_PERIOD = 100      /* steps between eigenproblems, after as many steps that have more of them */
};

typedef struct {
  const benchmark *b;
  int period; /* in steps; each has one rebuild of the lists, or one round of eigenproblems */
  mlip_context *context;
  mlip_structure whole;
  double *positions;
  int n_structures;
  mlip_structure *structures;
  mlip_results results;
  uint64_t seed;
} job;

static mlip_error error;

static _Noreturn void die(const char *message) {
  fprintf(stderr, "bench: %s\n", message);
  exit(1);
}

static void check(mlip_status status) {
  if (status)
    die(error.message);
}

static void *allocate(size_t count, size_t size) {
  void *memory = calloc(count, size);
  if (!memory)
    die("out of memory");
  return memory;
}

static void build_structure(job *j) {
  const lattice *l = j->b->model->lattice;
  const int *cells = j->b->cells;
  const int n_atoms = l->n_sites * cells[0] * cells[1] * cells[2];
  int *elements = allocate(n_atoms, sizeof *elements);
  j->positions = allocate(n_atoms, 3 * sizeof(double));
  for (int atom = 0; atom < n_atoms; atom++) {
    const site *own = &l->sites[atom % l->n_sites];
    int cell = atom / l->n_sites;
    elements[atom] = own->element;
    for (int axis = 0; axis < 3; axis++) {
      j->positions[3 * atom + axis] =
          l->side * (cell % cells[axis] + own->fractions[axis]) + DISPLACEMENT * random_normal(&j->seed);
      cell /= cells[axis];
    }
  }
  j->whole = (mlip_structure){.n_atoms = n_atoms, .positions = j->positions, .elements = elements};
  for (int axis = 0; axis < 3; axis++) {
    j->whole.cell[axis][axis] = l->side * cells[axis];
    j->whole.periodic[axis] = l->periodic || j->b->periodic;
  }
}

static mlip_potential *create_potential(const model *m) {
  mlip_potential *p;
  check(mlip_create(m->name, m->settings, m->lattice->atomic_numbers, m->lattice->n_elements, 1, &p, &error));
  return p;
}

static job open_job(const benchmark *b, const mlip_potential *p, const char *device) {
  job j = {.b = b, .n_structures = MAX(b->batch, 1), .seed = 1};
  build_structure(&j);
  j.structures = allocate(j.n_structures, sizeof *j.structures);
  j.results.energy = allocate(j.n_structures, sizeof(double));
  if (!b->no_forces)
    j.results.forces = allocate((size_t)j.n_structures * j.whole.n_atoms, 3 * sizeof(double));
  const mlip_optimiser optimiser = {.adam = b->adam};
  const bool trains = b->batch > 0;
  const mlip_options options = {.device = device,
                                .skin = trains ? 0 : SKIN,
                                .no_forces = b->no_forces,
                                .training = trains,
                                .optimiser = trains ? &optimiser : NULL};
  check(mlip_context_create(p, &options, &j.context, &error));
  if (!mlip_on_gpu(j.context))
    die("there is no GPU");
  return j;
}

/* Random weights hold no crystal together. So the atoms keep their disorder and drift, just fast enough to
 * leave half the skin once in each period. */
static void md_step(job *j) {
  const double drift = SKIN / 2 / (j->period - 0.5);
  for (int atom = 0; atom < j->whole.n_atoms; atom++)
    j->positions[3 * atom] += drift;
  check(mlip_compute(j->context, &j->whole, 1, &j->results, &error));
}

/* The loss is the square of the results. Molecules lack an atom or two, so that batches differ as real ones
 * do. */
static void training_step(job *j) {
  const double rate = 1e-6;
  for (int k = 0; k < j->n_structures; k++) {
    j->structures[k] = j->whole;
    if (!j->whole.periodic[0])
      j->structures[k].n_atoms -= random_bits(&j->seed) % 3;
  }
  check(mlip_compute(j->context, j->structures, j->n_structures, &j->results, &error));
  const mlip_loss_slopes loss = {.energy = j->results.energy, .forces = j->results.forces};
  check(mlip_accumulate(j->context, &loss, &error));
  check(mlip_descend(j->context, 1, rate, 1, &error));
}

/* Returns the seconds that they took. A step of training waits for the gradient of the step before. */
static double take_steps(job *j, int count) {
  const double started = seconds_now();
  for (int k = 0; k < count; k++) {
    if (j->b->breathes)
      j->whole.cell[0][0] += 1e-4 * random_normal(&j->seed);
    if (j->b->batch)
      training_step(j);
    else
      md_step(j);
  }
  return seconds_now() - started;
}

/* ---- Timing ---- */

static benchmark shrunk(benchmark b) {
  b.model = &stand_in;
  b.batch = MIN(b.batch, 2);
  b.no_forces = false; /* so that the cases share their kernels */
  for (int axis = 0; axis < 3; axis++)
    b.cells[axis] = 1;
  return b;
}

static int period_of(const benchmark *b, bool is_tiny) {
  if (is_tiny)
    return 2;
  return b->batch && !b->adam ? SOAP_PERIOD : STEPS_TO_REBUILD;
}

/* The mean is over whole periods. */
static void run(const benchmark *b, const char *device, bool is_tiny) {
  const double least_seconds = is_tiny ? 0 : 2;
  const double opened = seconds_now();
  mlip_potential *p = create_potential(b->model);
  job j = open_job(b, p, device);
  j.period = period_of(b, is_tiny);
  take_steps(&j, 1);
  const double start_seconds = seconds_now() - opened;
  take_steps(&j, b->batch ? j.period : 1); /* to warm up */

  double seconds = 0;
  int n_steps = 0;
  do {
    seconds += take_steps(&j, j.period);
    n_steps += j.period;
  } while (seconds < least_seconds);

  const double step = seconds / n_steps;
  const int n_atoms = j.n_structures * j.whole.n_atoms;
  printf("| %s | %d | %.1f | %.3f | %.3f | %.1f |", b->name, n_atoms, start_seconds, 1e3 * step,
         1e6 * step / n_atoms, 1e-3 * mlip_memory(j.context) / n_atoms);
  if (b->batch)
    printf(" %.1f", step * b->epoch / b->batch);
  printf(" | %s |\n", b->target);
  mlip_context_free(j.context); /* which writes the profile */
  mlip_potential_free(p);
}

int main(int argc, char **argv) {
  if (argc == 1) {
    for (int k = 0; k < COUNT(benchmarks); k++)
      puts(benchmarks[k].name);
    return 0;
  }
  const int number = atoi(argv[1]);
  if (argc < 3 || number < 1 || number > COUNT(benchmarks))
    die("give the number of a case, and a device");
  benchmark b = benchmarks[number - 1];
  const bool is_tiny = argc > 3;
  if (is_tiny) {
    mlip_potential_free(create_potential(b.model)); /* its settings are checked all the same */
    b = shrunk(b);
  }
  run(&b, argv[2], is_tiny);
  return 0;
}
