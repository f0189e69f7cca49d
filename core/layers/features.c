/* Lists of irreps, the tensors that hold them, and linear maps between those. */
#include "layers/equivariant.h"

irreps natural_irreps(int channels, int l_max) {
  irreps kinds = {0};
  for (int l = 0; l <= l_max; l++)
    kinds.at[kinds.n++] = (irrep){.channels = channels, .l = l, .parity = natural_parity(l)};
  return kinds;
}

irreps irreps_of_both_parities(int channels, int l_max) {
  irreps kinds = {0};
  for (int l = 0; l <= l_max; l++) {
    kinds.at[kinds.n++] = (irrep){.channels = channels, .l = l, .parity = EVEN};
    kinds.at[kinds.n++] = (irrep){.channels = channels, .l = l, .parity = ODD};
  }
  return kinds;
}

int find_irrep(const irreps *kinds, int l, int parity) {
  for (int k = 0; k < kinds->n; k++)
    if (kinds->at[k].l == l && kinds->at[k].parity == parity)
      return k;
  return -1;
}

const char *irrep_name(graph *g, irrep kind) {
  return NAMED(g, "%d%c", kind.l, kind.parity == EVEN ? 'e' : 'o');
}

/* The number of values in the irreps before `end`. */
static int width_before(const irreps *kinds, int end) {
  int width = 0;
  for (int k = 0; k < end; k++)
    width += (2 * kinds->at[k].l + 1) * kinds->at[k].channels;
  return width;
}

features features_new(graph *g, domain on, irreps kinds) {
  return (features){.kinds = kinds, .all = graph_tensor(g, on, 1, width_before(&kinds, kinds.n))};
}

features embedding_features(graph *g, const char *name, int channels) {
  return (features){.kinds = natural_irreps(channels, 0),
                    .all = graph_element_parameter(g, name, 1, channels, 0, 1)};
}

view block_of(features x, int k) {
  return part_of(x.all, width_before(&x.kinds, k), 2 * x.kinds.at[k].l + 1, x.kinds.at[k].channels);
}

void mix_channels(graph *g, const char *name, view x, view y, weight_sharing sharing, double gain) {
  switch (sharing) {
  case SHARED_WEIGHTS:
    dense_into(g, name, x, y, gain);
    break;
  case WEIGHTS_BY_ELEMENT:
    dense_by_element(g, name, x, y, gain);
    break;
  }
}

void linear_into(graph *g, const char *name, features x, features y, weight_sharing sharing, double gain) {
  for (int k = 0; k < x.kinds.n; k++) {
    const irrep kind = x.kinds.at[k];
    const int to = find_irrep(&y.kinds, kind.l, kind.parity);
    if (to >= 0)
      mix_channels(g, NAMED(g, "%s.%s", name, irrep_name(g, kind)), block_of(x, k), block_of(y, to), sharing,
                   gain);
  }
}
