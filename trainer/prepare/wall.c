/* How steep the wall is just outside the data. Labels give the force that pushes the closest pairs apart, and
 * the setting `wall` is that force over ZBL's. */
#include "base/ranks.h"
#include "layers/zbl.h"
#include "prepare/prepare.h"

#define NEAR_THE_EDGE 1.05 /* times the shortest distance */
#define BALANCED 1e-3      /* eV/Å; symmetry hides the forces between the atoms of a perfect crystal */
#define USUAL_SHARE 0.6    /* where the labels do not tell */
#define LEAST_SHARE 0.1
#define GREATEST_SHARE 1.5 /* more than that comes from other neighbours, which the network still sees */

/* Along the line between them, or NaN if the labels do not show it. */
static double push_between(const frame *f, const mlip_nearest *pair) {
  double push = 0, size = 0;
  for (int k = 0; k < 3; k++) {
    const double difference = f->atoms[pair->atoms[1]].force[k] - f->atoms[pair->atoms[0]].force[k];
    push += difference * pair->direction[k] / 2;
    size += fabs(difference);
  }
  return size > BALANCED ? push : NAN;
}

/* By pair: the greatest share, since other neighbours mostly push back. It is -∞ where there is none. */
static double *measure_shares(const dataset *data, const statistics *s, const double *shortest) {
  const int n = s->n_elements, n_pairs = n * n;
  double *negated = NEW(double, n_pairs), reach = 1;
  for (int pair = 0; pair < n_pairs; pair++) {
    negated[pair] = INFINITY;
    reach = fmax(reach, NEAR_THE_EDGE * shortest[pair]);
  }
  int element_of[N_NUMBERS] = {0}, *elements = NULL;
  for (int k = 0; k < n; k++)
    element_of[s->atomic_numbers[k]] = k;
  double *positions = NULL;
  mlip_nearest *nearest = NEW(mlip_nearest, n_pairs);
  for (purpose use = TRAIN; use <= VALID; use++) {
    const frame_set own = own_slice(data->sets[use]);
    for (const entry *e = own.at; e < own.at + own.count; e++) {
      const frame *f = dataset_peek(data, e);
      GROW(positions, 3 * (size_t)e->n_atoms);
      GROW(elements, e->n_atoms);
      const mlip_structure structure = structure_of(f, element_of, positions, elements);
      mlip_error error;
      if (mlip_nearest_pairs(&structure, reach, n, nearest, &error))
        die_on_frame(f, &error);
      for (int pair = 0; pair < n_pairs; pair++) {
        const double r = nearest[pair].distance;
        if (r > NEAR_THE_EDGE * shortest[pair])
          continue;
        const double zbl = zbl_force(s->atomic_numbers[pair / n], s->atomic_numbers[pair % n], r);
        negated[pair] = fmin(negated[pair], -push_between(f, &nearest[pair]) / zbl);
      }
    }
  }
  ranks_min(negated, n_pairs);
  for (int pair = 0; pair < n_pairs; pair++)
    negated[pair] = -negated[pair];
  free(positions);
  free(elements);
  free(nearest);
  return negated;
}

void add_wall(json_t *model, const dataset *data, const statistics *s, const mlip_potential *parent) {
  const int n = s->n_elements;
  double *shortest = NEW(double, n *n);
  for (int pair = 0; pair < n * n; pair++)
    shortest[pair] = json_number_value(json_array_get(json_object_get(model, "shortest"), pair));
  double *shares = measure_shares(data, s, shortest);
  json_t *wall = json_array();
  for (int pair = 0; pair < n * n; pair++) {
    double share = fmax(shares[pair], shares[pair % n * n + pair / n]); /* ties may have parted them */
    const double inherited = parent ? mlip_number_setting(parent, "wall", pair) : NAN;
    if (isinf(share))
      share = inherited > 0 ? inherited : USUAL_SHARE;
    share = fmin(fmax(share, LEAST_SHARE), GREATEST_SHARE);
    /* Where close contacts reach below the rest of the data, the network is fitted on top of plain ZBL. */
    const json_t *handover = json_array_get(json_object_get(model, "handover"), pair);
    if (json_number_value(handover) > shortest[pair])
      share = 0;
    json_array_append_new(wall, json_real(round(100 * share) / 100));
  }
  json_object_set_new(model, "wall", wall);
  free(shortest);
  free(shares);
}
