#include "layers/equivariant.h"

irreps natural_irreps(int channels, int l_max) {
  irreps kinds = {l_max + 1, {{0}}};
  for (int l = 0; l <= l_max; l++)
    kinds.at[l] = (irrep){channels, l, l % 2 ? -1 : 1};
  return kinds;
}

int find_irrep(const irreps *kinds, int l, int parity) {
  for (int k = 0; k < kinds->n; k++)
    if (kinds->at[k].l == l && kinds->at[k].parity == parity)
      return k;
  return -1;
}

static int width_before(const irreps *kinds, int end) {
  int width = 0;
  for (int k = 0; k < end; k++)
    width += (2 * kinds->at[k].l + 1) * kinds->at[k].channels;
  return width;
}

features features_new(graph *g, domain on, irreps kinds) {
  return (features){kinds, graph_tensor(g, on, 1, width_before(&kinds, kinds.n))};
}

view block_of(features x, int k) {
  return part_of(x.all, width_before(&x.kinds, k), 2 * x.kinds.at[k].l + 1, x.kinds.at[k].channels);
}

const char *irrep_name(graph *g, irrep kind) {
  return NAMED(g, "%d%c", kind.l, kind.parity > 0 ? 'e' : 'o');
}

void linear_into(graph *g, const char *name, features x, features y, bool per_element, double gain) {
  for (int k = 0; k < x.kinds.n; k++) {
    int to = find_irrep(&y.kinds, x.kinds.at[k].l, x.kinds.at[k].parity);
    if (to >= 0)
      (per_element ? dense_by_element : dense_into)(g, NAMED(g, "%s.%s", name, irrep_name(g, x.kinds.at[k])),
                                                    block_of(x, k), block_of(y, to), gain);
  }
}
