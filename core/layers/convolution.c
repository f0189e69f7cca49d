/* Coupling and harmonics are the same in all channels, so they are contracted once an edge, into
 * T[m_in][m_out] = Σ_m coupling[m_in][m][m_out] Y[m]. A path then costs a multiply-add for each entry of T.
 */
#include "layers/equivariant.h"

#include <math.h>
#include <stdlib.h>

bool couples(filter harmonics, irrep from, int l, irrep to) {
  return l <= harmonics.l_max && abs(from.l - l) <= to.l && to.l <= from.l + l &&
         from.parity * (harmonics.has_parity && l % 2 ? -1 : 1) == to.parity;
}

void keep_coupled(irreps *kinds, const irreps *others, filter harmonics) {
  int kept = 0;
  for (int k = 0; k < kinds->n; k++) {
    bool is_coupled = false;
    for (int other = 0; other < others->n * (harmonics.l_max + 1); other++)
      is_coupled |= couples(harmonics, kinds->at[k], other / others->n, others->at[other % others->n]);
    if (is_coupled)
      kinds->at[kept++] = kinds->at[k];
  }
  kinds->n = kept;
}

/* The distinct entries of T for one irrep of the features, up to their sign. */
typedef struct {
  const distances *at;
  expr Y[MAX_HARMONICS], *entries;
  int count;
} couplings;

enum { FEATURES, RADIAL, WEIGHTS, COUPLINGS };

/* sum + T[m_in][m_out] × x */
static expr add_coupled(formula *f, couplings *T, const int l[3], int m_in, int m_out, expr x, expr sum) {
  formula *geometry = T->at->geometry;
  expr entry = constant(geometry, 0);
  double sign = 0;
  for (int m = 0; m <= 2 * l[1]; m++) {
    double c = mlip_coupling(l[0], l[1], l[2], m_in, m, m_out);
    if (c == 0)
      continue;
    if (sign == 0)
      sign = copysign(1, c);
    entry = add(geometry, entry, times(geometry, sign * c, T->Y[l[1] * l[1] + m]));
  }
  if (sign == 0)
    return sum;
  if (l[1] > 0) {
    int k = 0;
    while (k < T->count && T->entries[k] != entry)
      k++;
    if (k == T->count)
      GROW(f->arena, T->entries, ++T->count)[k] = entry;
    x = mul(f, x, load(f, COUPLINGS, k));
  }
  return sign > 0 ? add(f, sum, x) : sub(f, sum, x);
}

static int count_paths(filter harmonics, irrep from, irrep to) {
  int count = 0;
  for (int l = 0; l <= harmonics.l_max; l++)
    count += couples(harmonics, from, l, to);
  return count;
}

static formula *formula_for(graph *g, couplings *T, view radial, irrep from, filter harmonics,
                            const irreps *targets) {
  formula *f = formula_new(g->arena);
  int path = 0, first = 0;
  for (const irrep *to = targets->at; to < targets->at + targets->n; to++) {
    const int n_paths = count_paths(harmonics, from, *to);
    for (int l = 0, k = 0; l <= harmonics.l_max; l++) {
      if (!couples(harmonics, from, l, *to))
        continue;
      expr R = radial_value(f, T->at, radial, RADIAL, path++), weighted[2 * L_LIMIT + 1];
      for (int m = 0; m <= 2 * from.l; m++)
        weighted[m] = mul(f, R, load(f, FEATURES, m));
      for (int m_out = 0; m_out <= 2 * to->l; m_out++) {
        expr sum = constant(f, 0);
        for (int m = 0; m <= 2 * from.l; m++)
          sum = add_coupled(f, T, (const int[]){from.l, l, to->l}, m, m_out, weighted[m], sum);
        store(f, 0, first + m_out * n_paths + k, sum);
      }
      k++;
    }
    first += (2 * to->l + 1) * n_paths;
  }
  return f;
}

messages convolve(graph *g, const char *name, const distances *at, view hidden, features x, filter harmonics,
                  irreps to) {
  messages m = {.from = x.kinds, .to = to};
  couplings T = {.at = at};
  spherical_harmonics(at->geometry, at->unit, harmonics.l_max, T.Y);
  for (int i = 0; i < x.kinds.n; i++) {
    const irrep from = x.kinds.at[i];
    const int channels = from.channels;
    int n_paths = 0;
    for (int k = 0; k < to.n; k++)
      n_paths += count_paths(harmonics, from, to.at[k]);
    if (!n_paths)
      continue;
    const view radial =
        on_edges(g, at,
                 reshaped(dense(g, NAMED(g, "%s.%s", name, irrep_name(g, from)), hidden, n_paths * channels),
                          n_paths, channels));
    T.count = 0;
    formula *f = formula_for(g, &T, radial, from, harmonics, &to);
    const view entries = T.count ? edge_scalars(g, at, T.entries, T.count) : g->vector;
    m.whole[i] = graph_tensor(g, ON_ATOMS, f->n_results, channels);
    graph_formula(g, f, VIEWS(block_of(x, i), radial, at->weights, entries),
                  VIEWS(by(m.whole[i], ROW_CENTRE)));
    for (int k = 0, offset = 0; k < to.n; k++) {
      const int width = count_paths(harmonics, x.kinds.at[i], to.at[k]) * channels;
      if (width)
        m.of[i][k] = part_of(m.whole[i], offset, 2 * to.at[k].l + 1, width);
      offset += m.of[i][k].dim * width;
    }
  }
  return m;
}

void mix_messages(graph *g, const char *name, const messages *m, features y, bool per_element, double gain) {
  for (int k = 0; k < m->to.n; k++) {
    double total = 0;
    for (int i = 0; i < m->from.n; i++)
      total += m->of[i][k].channels;
    for (int i = 0; i < m->from.n; i++)
      if (m->of[i][k].dim)
        (per_element ? dense_by_element : dense_into)(
            g, NAMED(g, "%s.%s.%s", name, irrep_name(g, m->from.at[i]), irrep_name(g, m->to.at[k])),
            m->of[i][k], block_of(y, k), gain * sqrt(m->of[i][k].channels / total));
  }
}
