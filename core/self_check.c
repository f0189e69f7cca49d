/* Before a GPU is trusted with a potential, it must agree with the CPU on a small structure. */
#include "context.h"

#include "base/random.h"

#include <string.h>

enum { N = 8 };

typedef struct {
  double energy, virial[6], forces[3 * N];
  real *gradient;
} outcome;

static mlip_status evaluate(mlip_context *c, const mlip_structure *s, const outcome *slopes, outcome *out,
                            mlip_error *error) {
  mlip_status status = evaluate_member(
      c, &(job){.structures = s, .n_structures = 1},
      &(mlip_results){.energy = &out->energy, .virial = out->virial, .forces = out->forces}, error);
  for (int i = 0; i < N; i++)
    out->energy -= c->potential->reference_energies[s->elements[i]];
  if (status || !c->options.training)
    return status;
  return mlip_gradient(
      c, &(mlip_loss_slopes){.energy = &slopes->energy, .virial = slopes->virial, .forces = slopes->forces},
      out->gradient, error);
}

/* The relative norm of the difference. */
static double disagreement(const outcome *a, const outcome *b, size_t n_weights) {
  double square[2][2] = {{pow(a->energy - b->energy, 2), 1e-6 + b->energy * b->energy}, {0, 1e-6}};
  for (int k = 0; k < 6; k++)
    square[0][0] += pow(a->virial[k] - b->virial[k], 2), square[0][1] += pow(b->virial[k], 2);
  for (int k = 0; k < 3 * N; k++)
    square[0][0] += pow(a->forces[k] - b->forces[k], 2), square[0][1] += pow(b->forces[k], 2);
  for (size_t k = 0; k < n_weights; k++)
    square[1][0] += pow(a->gradient[k] - b->gradient[k], 2), square[1][1] += pow(b->gradient[k], 2);
  return sqrt(square[0][0] / square[0][1] + square[1][0] / square[1][1]);
}

mlip_status check_against_cpu(mlip_context *gpu, mlip_error *error) {
  const mlip_potential *p = gpu->potential;
  const size_t n_weights = gpu->options.training ? p->graph->n_weights : 0;
  outcome slopes = {.energy = 1e-2, .virial = {1e-2}}, found[2] = {{0}};
  for (int k = 0; k < 2; k++)
    found[k].gradient = NEW(&gpu->arena, real, n_weights);

  /* A distorted simple cubic lattice, with distances that any potential should know. */
  double x[3 * N], spacing = MIN(2.6, 0.7 * p->graph->cutoff);
  int elements[N];
  uint64_t seed = 1;
  for (int k = 0; k < 3 * N; k++) {
    x[k] = spacing * ((k / 3 >> k % 3 & 1) + 0.15 * random_uniform(&seed));
    elements[k / 3] = (int)(random_bits(&seed) % p->graph->n_elements);
    slopes.forces[k] = 1e-2 * random_normal(&seed);
  }
  const mlip_structure s = {.n_atoms = N,
                            .positions = x,
                            .elements = elements,
                            .cell = {{2 * spacing}},
                            .periodic = {isfinite(reach_of(p->graph))},
                            .state = {p->graph->has_charges, 0, p->graph->sees_spin, false}};

  mlip_context *cpu;
  mlip_potential alone = *p;
  alone.next = NULL;
  mlip_status status = mlip_context_create(&alone,
                                           &(mlip_options){.device = "cpu",
                                                           .threads = 1,
                                                           .no_forces = gpu->options.no_forces,
                                                           .training = gpu->options.training},
                                           &cpu, error);
  if (!status)
    status = evaluate(cpu, &s, &slopes, &found[0], error);
  mlip_context_free(cpu);
  if (!status)
    status = evaluate(gpu, &s, &slopes, &found[1], error);
  double difference = disagreement(&found[1], &found[0], n_weights);
  if (status || difference < 1e-3)
    return status;
  if (FAILED(&gpu->arena))
    return arena_report(&gpu->arena, error);
  fail(&gpu->arena, MLIP_NO_DEVICE,
       "%s differs from the CPU by %.2g%% on a test structure; use the device cpu, and report this",
       mlip_device(gpu), 100 * difference);
}
