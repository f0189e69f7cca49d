/* Lets the pairs of elements share what the data shows, since most have few frames. The network sees
 * distances by the sizes of the atoms, and with many elements, a rare pair's wall begins where the others
 * suggest. */
#include "prepare/prepare.h"
#include "prepare/quantile.h"

#define CLOSE_PAIRS 0.1 /* the fraction of the pairs that come closer, for their sizes, than the guess */
#define GUESS_FRAMES 10 /* the guess counts as this many frames of a pair */

void add_sizes(json_t *model, const statistics *s) {
  double mean = 0;
  for (int k = 0; k < s->n_elements; k++)
    mean += mlip_covalent_radius(s->atomic_numbers[k]) / s->n_elements;
  json_t *sizes = json_array();
  for (int k = 0; k < s->n_elements; k++) {
    const double size = mlip_covalent_radius(s->atomic_numbers[k]) / mean;
    json_array_append_new(sizes, json_real(round(100 * size) / 100));
  }
  json_object_set_new(model, "sizes", sizes);
}

/* Most pairs are then seen in few arrangements, so far neighbours and fine angles count for less. */
void add_kinship(json_t *model) {
  json_object_update(
      model, json_pack("{s:b, s:i, s:f}", "periodic_table", true, "envelope_power", 2, "angular_decay", 0.5));
}

static double bond_of(const statistics *s, int pair) {
  return mlip_covalent_radius(s->atomic_numbers[pair / s->n_elements]) +
         mlip_covalent_radius(s->atomic_numbers[pair % s->n_elements]);
}

void lower_for_rare_pairs(const statistics *s, double *least) {
  const int n_pairs = s->n_elements * s->n_elements;
  double *ratios = NEW(double, n_pairs);
  for (int pair = 0; pair < n_pairs; pair++)
    ratios[pair] = s->meetings[pair] ? s->shortest_ordinary[pair] / bond_of(s, pair) : NAN;
  const double ratio = quantile(ratios, n_pairs, CLOSE_PAIRS);
  for (int pair = 0; pair < n_pairs; pair++) {
    const double beyond = fmax(0, least[pair] - ratio * bond_of(s, pair));
    least[pair] -= beyond * GUESS_FRAMES / (GUESS_FRAMES + s->meetings[pair]);
  }
  free(ratios);
}
