/* Checks arguments, drives a back end, and adds what is the same on every device. */
#include "context.h"

#include "base/clock.h"

#include <string.h>

/* The tensor with this role, if the plan uses it; else -1. */
static int copied_tensor(const mlip_context *c, role r) {
  int t = find_role(c->plan->graph, ON_ATOMS, r);
  return t >= 0 && c->plan->places[t].kept == KEPT_ATOMS ? t : -1;
}

static void set_state(mlip_context *c, int s, int first, int end, mlip_state given) {
  const mlip_potential *p = c->potential;
  const double usual[] = {mlip_number_setting(p, "charge", 0), mlip_number_setting(p, "multiplicity", 0)};
  const double charge = given.has_charge ? given.charge : usual[0],
               multiplicity = given.multiplicity ? given.multiplicity : usual[1];
  if (!mlip_has_charges(p) && fabs(charge - usual[0]) > 0.01)
    fail_structure(
        &c->arena, s, -1, -1,
        "has another total charge than the training data, which this model cannot take; use aimnet2");
  if (!p->graph->sees_spin && fabs(multiplicity - usual[1]) > 0.01)
    fail_structure(&c->arena, s, -1, -1,
                   "has another multiplicity than the training data, which this model cannot take; use an "
                   "aimnet2 that was trained on several");
  const int t = copied_tensor(c, ROLE_STATE);
  if (t < 0)
    return;
  if (mlip_has_charges(p) && !isfinite(charge))
    fail_structure(&c->arena, s, -1, -1, "has no total charge; give one, since it varied in training");
  if (p->graph->sees_spin && !(multiplicity >= 1 && isfinite(multiplicity)))
    fail_structure(&c->arena, s, -1, -1, "has no multiplicity; give one, since it varied in training");
  for (int atom = first; atom < end; atom++) {
    real *row = c->backend->atom_row(c->engine, t, atom);
    if (row)
      row[STATE_CHARGE] = (real)charge, row[STATE_UNPAIRED] = (real)(multiplicity - 1),
      row[STATE_REPLAY] = given.replay;
  }
}

static void copy_out(mlip_context *c, role r, int width, double *to) {
  const int t = to ? copied_tensor(c, r) : -1;
  for (size_t atom = 0; to && atom < (size_t)c->n_atoms; atom++) {
    const real *row = t < 0 ? NULL : c->backend->atom_row(c->engine, t, (int)atom);
    for (int k = 0; k < width; k++)
      to[atom * width + k] = row ? row[k] : 0;
  }
}

/* Adds the reference energies of structure s. Only an optimiser gets to see NaN, and it then skips the step.
 */
static void finish(mlip_context *c, int s, size_t first, size_t end, const int *elements,
                   const mlip_results *out) {
  const bool is_strict = !c->optimiser;
  double reference = 0;
  for (size_t atom = first; atom < end; atom++) {
    if (c->holds == HOLDS_DOMAIN && !c->present[atom])
      continue;
    double own = c->potential->reference_energies[elements[atom]];
    reference += own;
    if (out->atom_energies)
      out->atom_energies[atom] += own;
    const double *force = out->forces ? out->forces + 3 * atom : NULL;
    if (force && !isfinite(force[0] + force[1] + force[2]) && is_strict)
      fail_structure(&c->arena, s, (int)(atom - first), -1,
                     "has a force that is not finite: the potential is far outside its training data");
  }
  out->energy[s] += reference;
  if (!isfinite(out->energy[s]) && is_strict)
    fail_structure(&c->arena, s, -1, -1,
                   "has an energy that is not finite: the potential is far outside its training data");
}

/* A back end blames sites; the caller knows structures and their atoms. */
static mlip_status blame_atoms(mlip_context *c, mlip_error *error) {
  const batch_sites *b = &c->batch;
  const mlip_error *found = &c->arena.error;
  c->holds = HOLDS_NOTHING;
  if (c->arena.status != MLIP_BAD_STRUCTURE || found->atoms[0] < 0)
    return arena_report(&c->arena, error);
  int atom = b->site_atom[found->atoms[0]], other = found->atoms[1], s = 0;
  while (atom >= b->first_atom[s + 1])
    s++;
  describe_culprits(&c->arena.error, s, atom - b->first_atom[s],
                    other < 0 ? -1 : b->site_atom[other] - b->first_atom[s], found->cause);
  return arena_report(&c->arena, error);
}

static void find_sites(mlip_context *c, const mlip_structure *structures, int n) {
  const double reach = reach_of(c->potential->graph), skin = c->options.skin;
  if (n < 0)
    fail(&c->arena, MLIP_BAD_ARGUMENT, "the number of structures is negative");
  for (int s = 0; s < n; s++) {
    const bool *periodic = structures[s].periodic;
    if (structures[s].n_atoms < 0)
      fail_structure(&c->arena, s, -1, -1, "has a negative number of atoms");
    if (isinf(reach) && (periodic[0] || periodic[1] || periodic[2]))
      fail_structure(&c->arena, s, -1, -1,
                     "is periodic, but the potential sums Coulomb's energy over all pairs; convert it with "
                     "mlip-deploy --set coulomb=dsf");
    if (isinf(reach) && structures[s].n_atoms > MAX_NEIGHBOURS)
      fail_structure(&c->arena, s, -1, -1,
                     "has over 20000 atoms, too many for Coulomb's energy over all pairs; convert the "
                     "potential with mlip-deploy --set coulomb=dsf");
  }
  if (c->holds == HOLDS_BATCH && skin > 0 && sites_follow(&c->batch, structures, n, skin / 2))
    return;
  c->holds = HOLDS_NOTHING;
  sites_build(&c->arena, &c->batch, structures, n, reach + skin);
  c->n_atoms = c->batch.set.domain.n_atoms;
}

static mlip_status compute_batch(mlip_context *c, const job *work, const mlip_results *results,
                                 double started, mlip_error *error) {
  if (FAILED(&c->arena))
    return blame_atoms(c, error);
  const batch_sites *b = &c->batch;
  if (c->holds != HOLDS_BATCH)
    c->backend->set_sites(c->engine, &b->set, b->positions);
  c->holds = HOLDS_BATCH;
  c->costs.list_seconds += seconds_now() - started;
  for (int s = 0; s < work->n_structures; s++)
    set_state(c, s, b->first_atom[s], b->first_atom[s + 1], work->structures[s].state);
  c->backend->compute(c->engine, b->positions, b->elements, results);
  return MLIP_OK;
}

mlip_status evaluate_member(mlip_context *c, const job *work, const mlip_results *results,
                            mlip_error *error) {
  if (FAILED(&c->arena))
    return arena_report(&c->arena, error);
  c->has_activations = false;
  c->n_close_pairs = 0;
  update_weights(c);
  if (work->structures) {
    double started = seconds_now();
    find_sites(c, work->structures, work->n_structures);
    mlip_status status = compute_batch(c, work, results, started, error);
    if (status)
      return status;
    if (FAILED(&c->arena))
      return arena_report(&c->arena, error);
    for (int s = 0; s < work->n_structures; s++)
      finish(c, s, c->batch.first_atom[s], c->batch.first_atom[s + 1], c->batch.elements, results);
  } else {
    if (c->holds != HOLDS_DOMAIN)
      fail(&c->arena, MLIP_BAD_ARGUMENT,
           "call mlip_set_domain before mlip_compute_domain, and again after a change of weights that needs "
           "finer tables");
    set_state(c, 0, 0, c->n_atoms, c->state);
    c->backend->compute(c->engine, work->positions, work->elements, results);
    finish(c, 0, 0, c->n_atoms, work->elements, results);
  }
  copy_out(c, ROLE_CHARGE, 1, results->charges);
  copy_out(c, ROLE_OVERLAP, 1, results->overlaps);
  const int overlaps = copied_tensor(c, ROLE_OVERLAP);
  if (overlaps >= 0)
    find_close_pairs(c, overlaps, work);
  copy_out(c, ROLE_MOMENTS, 9, results->moments);
  c->has_activations = work->structures;
  return MLIP_OK;
}

static void check_domain(mlip_context *c, const mlip_domain *d) {
  if (d->n_atoms < 0 || d->n_halo < 0 || d->n_exports < 0 || d->n_sites < d->n_atoms ||
      (!d->exchange && (d->n_halo || d->n_exports)))
    fail(&c->arena, MLIP_BAD_ARGUMENT, "the domain's counts are inconsistent, or its halo has no exchange");
  if (d->reach != 0 && !(d->reach >= reach_of(c->potential->graph)))
    fail(&c->arena, MLIP_BAD_ARGUMENT, "the domain's reach is less than the cutoff");
  for (int k = 0; k < d->n_exports; k++)
    if (d->exports[k] < 0 || d->exports[k] >= d->n_atoms || !is_present(d, d->exports[k]))
      fail(&c->arena, MLIP_BAD_ARGUMENT, "export %d is no atom of the domain", k);
}

mlip_status set_member_domain(mlip_context *c, const mlip_domain *d, const double *positions,
                              mlip_error *error) {
  if (FAILED(&c->arena))
    return arena_report(&c->arena, error);
  if (!c->optimiser)
    update_weights(c);
  double started = seconds_now();
  c->holds = HOLDS_NOTHING;
  c->has_activations = false;
  check_domain(c, d);
  c->backend->set_sites(
      c->engine, &(site_set){*d, 1, (int[]){0, d->n_atoms}, (int[]){d->n_atoms, d->n_sites}}, positions);
  RESERVE(&c->arena, c->present, c->n_atoms = d->n_atoms);
  for (int i = 0; i < d->n_atoms; i++)
    c->present[i] = is_present(d, i);
  c->n_sites = d->n_sites;
  c->state = d->state;
  c->holds = HOLDS_DOMAIN;
  c->costs.list_seconds += seconds_now() - started;
  return MLIP_OK;
}

real *gradient_on_device(mlip_context *c, const mlip_loss_slopes *slopes) {
  if (!c->options.training || !c->has_activations || has_stale_weights(c))
    fail(&c->arena, MLIP_BAD_ARGUMENT,
         "a gradient must follow mlip_compute on a training context, with the same weights");
  c->has_activations = false;
  const int t = copied_tensor(c, ROLE_CHARGE_SLOPE);
  for (int atom = 0; atom < c->n_atoms && t >= 0; atom++)
    *c->backend->atom_row(c->engine, t, atom) = slopes->charges ? (real)slopes->charges[atom] : 0;
  return c->backend->gradient(c->engine, slopes);
}

mlip_status mlip_gradient(mlip_context *c, const mlip_loss_slopes *slopes, mlip_real *gradient,
                          mlip_error *error) {
  if (FAILED(&c->arena))
    return arena_report(&c->arena, error);
  if (c->plan->shares_gradients)
    fail(&c->arena, MLIP_BAD_ARGUMENT, "no rank has the whole of a sharded gradient");
  c->backend->algebra->copy(c->engine, gradient, gradient_on_device(c, slopes),
                            c->potential->graph->n_weights * sizeof(real));
  return MLIP_OK;
}
