/* Before a GPU is trusted with a potential, it must agree with the CPU on a small structure. */
#include "context.h"

#include "base/random.h"

enum { N_ATOMS = 8 };      /* the corners of a cube */
#define SPACING 2.6        /* Å, a distance that any potential should know */
#define MOST_OF_CUTOFF 0.7 /* the spacing is no more than this fraction of the cutoff */
#define DISTORTION 0.15    /* of the spacing */
#define LOSS_SCALE 1e-2    /* the size of the test loss's derivatives */
#define TOLERANCE 1e-3     /* of the relative difference */
#define LEAST_SQUARE 1e-6  /* keeps that finite where all results are zero */

/* The test structure, and the derivatives of a test loss by its results. */
typedef struct {
  double positions[3 * N_ATOMS];
  int elements[N_ATOMS];
  mlip_structure structure;
  double by_energy, by_virial[6], by_forces[3 * N_ATOMS];
} probe;

typedef struct {
  double energy; /* without the reference energies, which would hide a difference */
  double virial[6], forces[3 * N_ATOMS];
  real *gradient; /* on a training context */
} outcome;

/* A distorted cube, which repeats along x if the potential allows. */
static void make_probe(const graph *g, probe *test) {
  const double spacing = MIN(SPACING, MOST_OF_CUTOFF * g->cutoff);
  *test = (probe){.by_energy = LOSS_SCALE, .by_virial = {LOSS_SCALE}};
  uint64_t seed = 1;
  for (int atom = 0; atom < N_ATOMS; atom++) {
    for (int axis = 0; axis < 3; axis++) {
      const int corner = (atom >> axis) & 1;
      test->positions[3 * atom + axis] = spacing * (corner + DISTORTION * random_uniform(&seed));
      test->elements[atom] = (int)(random_bits(&seed) % g->n_elements);
      test->by_forces[3 * atom + axis] = LOSS_SCALE * random_normal(&seed);
    }
  }
  test->structure = (mlip_structure){
      .n_atoms = N_ATOMS,
      .positions = test->positions,
      .elements = test->elements,
      .cell = {{2 * spacing}},
      .periodic = {isfinite(reach_of(g))},
      /* A neutral singlet if the model takes any state, and else that of its training data. */
      .state = {.has_charge = g->has_charges, .charge = 0, .multiplicity = g->sees_spin ? 1 : 0},
  };
}

static mlip_status evaluate_probe(mlip_context *c, const probe *test, outcome *out, mlip_error *error) {
  const job work = {.structures = &test->structure, .n_structures = 1};
  const mlip_results results = {.energy = &out->energy, .virial = out->virial, .forces = out->forces};
  const mlip_status status = evaluate_member(c, &work, &results, error);
  for (int i = 0; i < N_ATOMS; i++)
    out->energy -= c->potential->reference_energies[test->elements[i]];
  if (status || !c->options.training)
    return status;
  const mlip_loss_slopes loss = {
      .energy = &test->by_energy, .virial = test->by_virial, .forces = test->by_forces};
  return mlip_gradient(c, &loss, out->gradient, error);
}

/* With a new context on the CPU, for the same member of a committee as `gpu`. */
static mlip_status evaluate_on_cpu(const mlip_context *gpu, const probe *test, outcome *out,
                                   mlip_error *error) {
  mlip_potential alone = *gpu->potential;
  alone.next = NULL;
  const mlip_options options = {
      .device = "cpu", .threads = 1, .no_forces = gpu->options.no_forces, .training = gpu->options.training};
  mlip_context *cpu;
  mlip_status status = mlip_context_create(&alone, &options, &cpu, error);
  if (!status)
    status = evaluate_probe(cpu, test, out, error);
  mlip_context_free(cpu);
  return status;
}

/* Sums of squares: of the differences, and of the values that were expected. */
typedef struct {
  double difference, expected;
} squares;

static void add_squares(squares *sum, double found, double expected) {
  sum->difference += pow(found - expected, 2);
  sum->expected += pow(expected, 2);
}

/* The relative norm of the difference. The results and the gradient are each relative to their own size. */
static double disagreement(const outcome *found, const outcome *expected, size_t n_weights) {
  squares results = {.expected = LEAST_SQUARE};
  add_squares(&results, found->energy, expected->energy);
  for (int k = 0; k < 6; k++)
    add_squares(&results, found->virial[k], expected->virial[k]);
  for (int k = 0; k < 3 * N_ATOMS; k++)
    add_squares(&results, found->forces[k], expected->forces[k]);
  squares gradient = {.expected = LEAST_SQUARE};
  for (size_t k = 0; k < n_weights; k++)
    add_squares(&gradient, found->gradient[k], expected->gradient[k]);
  return sqrt(results.difference / results.expected + gradient.difference / gradient.expected);
}

mlip_status check_against_cpu(mlip_context *gpu, mlip_error *error) {
  const graph *g = gpu->potential->graph;
  const size_t n_weights = gpu->options.training ? g->n_weights : 0;
  outcome on_cpu = {.gradient = NEW(&gpu->arena, real, n_weights)};
  outcome on_gpu = {.gradient = NEW(&gpu->arena, real, n_weights)};
  probe test;
  make_probe(g, &test);
  mlip_status status = evaluate_on_cpu(gpu, &test, &on_cpu, error);
  if (!status)
    status = evaluate_probe(gpu, &test, &on_gpu, error);
  if (status)
    return status;

  const double difference = disagreement(&on_gpu, &on_cpu, n_weights);
  if (difference < TOLERANCE)
    return MLIP_OK;
  if (FAILED(&gpu->arena))
    return arena_report(&gpu->arena, error);
  fail(&gpu->arena, MLIP_NO_DEVICE,
       "%s differs from the CPU by %.2g%% on a test structure; use the device cpu, and report this",
       mlip_device(gpu), 100 * difference);
}
