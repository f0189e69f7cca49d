/* What the geometry of a structure says, without a potential. */
#include "layers/zbl.h"
#include "neighbours/neighbours.h"

#define REPULSION_REACH 3.5 /* Å; beyond it, no pair has as much as 0.5 eV */

typedef struct {
  batch_sites sites;
  neighbour_list list;
} neighbourhood;

static void search(arena *a, const mlip_structure *s, double cutoff, int n_elements, neighbourhood *found) {
  if (!(cutoff >= 1))
    fail(a, MLIP_BAD_ARGUMENT, "the cutoff must be at least 1 Å");
  for (int i = 0; i < s->n_atoms; i++)
    if (s->elements[i] < 0 || s->elements[i] >= n_elements)
      fail_structure(a, 0, i, -1, BAD_ELEMENT_CAUSE);
  *found = (neighbourhood){0};
  sites_build(a, &found->sites, s, 1, cutoff);
  neighbours_search(a, &found->list, &found->sites.set, found->sites.positions);
}

static double distance(arena *a, const batch_sites *sites, size_t atom, size_t site) {
  const double r = sqrt(square_distance(sites->positions + 3 * atom, sites->positions + 3 * site));
  if (r < SAME_SPOT)
    fail_structure(a, 0, (int)atom, sites->site_atom[site], SAME_SPOT_CAUSE);
  return r;
}

/* Returns the number of ordered pairs of neighbours. */
static size_t find_nearest(arena *a, const mlip_structure *s, double cutoff, int n_elements,
                           mlip_nearest *nearest) {
  neighbourhood near;
  search(a, s, cutoff, n_elements, &near);
  const double *x = near.sites.positions;
  for (int pair = 0; pair < n_elements * n_elements; pair++)
    nearest[pair] = (mlip_nearest){.distance = INFINITY};
  size_t n_pairs = 0;
  for (size_t i = 0; i < (size_t)s->n_atoms; i++) {
    n_pairs += near.list.n_neighbours[i];
    for (int k = 0; k < near.list.n_neighbours[i]; k++) {
      const size_t site = near.list.neighbours[i][k];
      const double r = distance(a, &near.sites, i, site);
      mlip_nearest *pair = &nearest[s->elements[i] * n_elements + near.sites.elements[site]];
      if (r >= pair->distance)
        continue;
      *pair = (mlip_nearest){.distance = r, .atoms = {(int)i, near.sites.site_atom[site]}};
      for (int c = 0; c < 3; c++)
        pair->direction[c] = (x[3 * site + c] - x[3 * i + c]) / r;
    }
  }
  return n_pairs;
}

mlip_status mlip_nearest_pairs(const mlip_structure *structure, double cutoff, int n_elements,
                               mlip_nearest *nearest, size_t *n_pairs, mlip_error *error) {
  arena a = {0};
  if (FAILED(&a))
    arena_report(&a, error);
  else
    *n_pairs = find_nearest(&a, structure, cutoff, n_elements, nearest);
  arena_free(&a);
  return a.status;
}

static size_t lower_shortest(arena *a, const mlip_structure *s, double cutoff, int n_elements,
                             double *shortest) {
  mlip_nearest *nearest = NEW(a, mlip_nearest, (size_t)n_elements * n_elements);
  const size_t n_pairs = find_nearest(a, s, cutoff, n_elements, nearest);
  for (int pair = 0; pair < n_elements * n_elements; pair++)
    shortest[pair] = MIN(shortest[pair], nearest[pair].distance);
  return n_pairs;
}

mlip_status mlip_survey(const mlip_structure *structure, double cutoff, int n_elements, double *shortest,
                        size_t *n_pairs, mlip_error *error) {
  arena a = {0};
  if (FAILED(&a))
    arena_report(&a, error);
  else
    *n_pairs = lower_shortest(&a, structure, cutoff, n_elements, shortest);
  arena_free(&a);
  return a.status;
}

/* The force is along the line from the other atom, which is r away. */
static void add_repulsion(mlip_contact *contact, zbl_value pair, double r, const double *own,
                          const double *other) {
  contact->energy += pair.energy;
  contact->squeeze += pair.force;
  for (int k = 0; k < 3; k++)
    contact->force[k] += pair.force * (own[k] - other[k]) / r;
}

static void find_contacts(arena *a, const mlip_structure *s, double cutoff, mlip_contact *contacts) {
  neighbourhood near;
  search(a, s, cutoff, MLIP_MAX_ATOMIC_NUMBER + 1, &near);
  double *screening = NEW(a, double, s->n_atoms);
  for (int i = 0; i < s->n_atoms; i++)
    screening[i] = zbl_screening(s->elements[i]);
  for (size_t i = 0; i < (size_t)s->n_atoms; i++) {
    contacts[i] = (mlip_contact){.nearest = cutoff, .n_neighbours = near.list.n_neighbours[i]};
    for (int k = 0; k < near.list.n_neighbours[i]; k++) {
      const size_t site = near.list.neighbours[i][k];
      const int j = near.sites.site_atom[site];
      const double r = distance(a, &near.sites, i, site);
      if (r < contacts[i].nearest) {
        contacts[i].nearest = r;
        contacts[i].nearest_atom = j;
      }
      if (r >= REPULSION_REACH)
        continue;
      const zbl_value pair = zbl_at(s->elements[i] * s->elements[j], screening[i] + screening[j], r);
      add_repulsion(&contacts[i], pair, r, near.sites.positions + 3 * i, near.sites.positions + 3 * site);
    }
  }
}

mlip_status mlip_contacts(const mlip_structure *structure, double cutoff, mlip_contact *contacts,
                          mlip_error *error) {
  arena a = {0};
  if (FAILED(&a))
    arena_report(&a, error);
  else
    find_contacts(&a, structure, cutoff, contacts);
  arena_free(&a);
  return a.status;
}
