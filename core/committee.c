/* The public calls that evaluate: a committee gives its members' mean, and the spread of their forces. */
#include "context.h"

#include <string.h>

enum { N_AVERAGED = 7, FORCES = 2 };

/* The results that are averaged, and their lengths. */
static void list_results(mlip_results *r, size_t n_structures, size_t n, double **arrays[N_AVERAGED],
                         size_t sizes[N_AVERAGED]) {
  memcpy(arrays,
         (double **[]){&r->energy, &r->virial, &r->forces, &r->atom_energies, &r->atom_virials, &r->charges,
                       &r->moments},
         N_AVERAGED * sizeof *arrays);
  memcpy(sizes, (size_t[]){n_structures, 6 * n_structures, 3 * n, n, 6 * n, n, 9 * n},
         N_AVERAGED * sizeof *sizes);
}

/* By Welford's recurrence, from the first member's results. */
static mlip_status add_members(mlip_context *c, const job *work, mlip_results results, mlip_error *error) {
  const size_t n = c->n_atoms, n_structures = work->structures ? work->n_structures : 1;
  mlip_results own = {0};
  double **means[N_AVERAGED], **values[N_AVERAGED],
      *next = RESERVE(&c->arena, c->member_results, 7 * n_structures + 23 * n + 1);
  size_t sizes[N_AVERAGED];
  list_results(&results, n_structures, n, means, sizes);
  list_results(&own, n_structures, n, values, sizes);
  for (int k = 0; k < N_AVERAGED; next += sizes[k++])
    if (*means[k])
      *values[k] = next;
  if (c->options.first_member) {
    memcpy(next, results.forces, 3 * n * sizeof(double));
    results = (mlip_results){.forces = next, .force_spread = results.force_spread};
  }

  int count = 1;
  for (mlip_context *member = c->next; member; member = member->next) {
    mlip_status status = evaluate_member(member, work, &own, error);
    if (status)
      return status;
    count++;
    for (int k = 0; k < N_AVERAGED; k++)
      for (size_t at = 0; *means[k] && at < sizes[k]; at++) {
        double step = (*values[k])[at] - (*means[k])[at];
        (*means[k])[at] += step / count;
        if (k == FORCES && results.force_spread)
          results.force_spread[at / 3] += step * step * (count - 1) / count;
      }
  }
  for (size_t atom = 0; atom < n && results.force_spread; atom++)
    results.force_spread[atom] = sqrt(results.force_spread[atom] / (count - 1));
  return MLIP_OK;
}

static mlip_status evaluate(mlip_context *c, const job *work, const mlip_results *results,
                            mlip_error *error) {
  if (FAILED(&c->arena))
    return arena_report(&c->arena, error);
  if (!results->energy || (results->force_spread && !results->forces) ||
      (results->moments && !c->options.moments))
    fail(&c->arena, MLIP_BAD_ARGUMENT,
         "results need room for the energy; a spread needs the forces, and moments their option");
  mlip_status status = evaluate_member(c, work, results, error);
  if (status)
    return status;
  if (results->force_spread)
    memset(results->force_spread, 0, c->n_atoms * sizeof(double));
  if (!c->next || (c->options.first_member && !results->force_spread))
    return MLIP_OK;
  if (FAILED(&c->arena))
    return arena_report(&c->arena, error);
  return add_members(c, work, *results, error);
}

mlip_status mlip_compute(mlip_context *c, const mlip_structure *structures, int n,
                         const mlip_results *results, mlip_error *error) {
  return evaluate(c, &(job){.structures = structures ? structures : &(mlip_structure){0}, .n_structures = n},
                  results, error);
}

mlip_status mlip_compute_domain(mlip_context *c, const double *positions, const int *elements,
                                const mlip_results *results, mlip_error *error) {
  return evaluate(c, &(job){.positions = positions, .elements = elements}, results, error);
}

mlip_status mlip_set_domain(mlip_context *c, const mlip_domain *d, const double *positions,
                            mlip_error *error) {
  mlip_status status = MLIP_OK;
  for (; c && !status; c = c->next)
    status = set_member_domain(c, d, positions, error);
  return status;
}
