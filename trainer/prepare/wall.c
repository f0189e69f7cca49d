/* How steep the wall is just outside the data. Labels give the force that pushes the closest pairs apart, and
 * the setting `wall` is that force over ZBL's. */
#include "base/ranks.h"
#include "layers/zbl.h"
#include "prepare/prepare.h"

#define USUAL_SHARE 0.6 /* where the labels do not tell */
#define LEAST_SHARE 0.1
#define GREATEST_SHARE 1.5 /* more than that comes from other neighbours, which the network still sees */

/* By pair: the greatest share, since other neighbours mostly push back. It is -∞ where there is none. */
static double *measure_shares(const statistics *s, const double *shortest) {
  const int n = s->n_elements;
  double *shares = NEW(double, n *n);
  for (int pair = 0; pair < n * n; pair++)
    shares[pair] = -INFINITY;
  for (const encounter *e = s->encounters; e < s->encounters + s->n_encounters; e++) {
    if (e->distance > NEAR_THE_EDGE * shortest[e->pair])
      continue;
    const double zbl = zbl_force(s->atomic_numbers[e->pair / n], s->atomic_numbers[e->pair % n], e->distance);
    shares[e->pair] = fmax(shares[e->pair], e->force / zbl);
  }
  ranks_max(shares, n * n);
  return shares;
}

void add_wall(json_t *model, const statistics *s, const mlip_potential *parent) {
  const int n = s->n_elements;
  double *shortest = NEW(double, n *n);
  for (int pair = 0; pair < n * n; pair++)
    shortest[pair] = json_number_value(json_array_get(json_object_get(model, "shortest"), pair));
  double *shares = measure_shares(s, shortest);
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
