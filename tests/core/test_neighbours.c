/* The cell list against a search of every pair and image. */
#include "neighbours/neighbours.h"
#include "support.h"

static arena memory;

/* Each atom's count of neighbours, and a sum that changes with any of their vectors or elements. */
typedef struct {
  double count[MOST_ATOMS], sum[MOST_ATOMS];
} census;

static void note(census *c, int i, const double d[3], int element) {
  c->count[i]++;
  c->sum[i] += (1 + element) * sin(d[0] + 2 * d[1] + 3 * d[2] + 1);
}

static census by_brute_force(const sample *s, double cutoff) {
  enum { FAR = 6, SIDE = 2 * FAR + 1 };
  census found = {0};
  for (int image = 0; image < SIDE * SIDE * SIDE; image++) {
    const int shift[3] = {image % SIDE - FAR, image / SIDE % SIDE - FAR, image / SIDE / SIDE - FAR};
    if ((shift[0] && !s->periodic[0]) || (shift[1] && !s->periodic[1]) || (shift[2] && !s->periodic[2]))
      continue;
    for (int pair = 0; pair < s->n * s->n; pair++) {
      int i = pair / s->n;
      int j = pair % s->n;
      double d[3];
      for (int c = 0; c < 3; c++)
        d[c] = s->x[j][c] - s->x[i][c] + shift[0] * s->cell[0][c] + shift[1] * s->cell[1][c] +
               shift[2] * s->cell[2][c];
      double square = d[0] * d[0] + d[1] * d[1] + d[2] * d[2];
      if (square > 0 && square < cutoff * cutoff)
        note(&found, i, d, s->elements[j]);
    }
  }
  return found;
}

static void random_cells(void **) {
  static sample s;
  neighbour_list list = {0};
  batch_sites sites = {0};
  for (uint64_t seed = 0; seed < 64; seed++) {
    const char periodic[] = {"FT"[seed & 1], "FT"[seed >> 1 & 1], "FT"[seed >> 2 & 1], 0};
    uint64_t state = seed;
    s = random_sample(1 + (int)(random_bits(&state) % (seed < 48 ? 6 : 60)), periodic, seed);
    double cutoff = 2 + 3 * random_uniform(&state);
    double shear = random_uniform(&state);
    transform(&s, (const double[3][3]){{1, shear, 0}, {0, 1, -shear}, {0, 0, 1}});
    for (int c = 0; c < 3; c++)
      s.x[0][c] -= s.cell[seed % 3][c];
    const mlip_structure structure = structure_of(&s);
    sites_build(&memory, &sites, &structure, 1, cutoff);
    neighbours_search(&memory, &list, &sites.set, sites.positions);
    census found = {0};
    census expected = by_brute_force(&s, cutoff);
    for (int i = 0; i < s.n; i++)
      for (int k = 0; k < list.n_neighbours[i]; k++) {
        int site = list.neighbours[i][k];
        const double *x = sites.positions + 3 * i;
        const double *y = sites.positions + 3 * site;
        note(&found, i, (double[]){y[0] - x[0], y[1] - x[1], y[2] - x[2]}, s.elements[sites.site_atom[site]]);
      }
    assert_close(found.count, expected.count, s.n, 0);
    assert_close(found.sum, expected.sum, s.n, 1e-10);
  }
}

static void vacuum_costs_no_memory(void **) {
  static sample s = {.n = 3,
                     .x = {{0, 0, 0}, {-1, 0, 0}, {3e7, 3e7, 3e7}},
                     .cell = {{1e8, 0, 0}, {0, 1e8, 0}},
                     .periodic = {true, true}};
  neighbour_list list = {0};
  batch_sites sites = {0};
  const mlip_structure structure = structure_of(&s);
  size_t before = memory.bytes;
  sites_build(&memory, &sites, &structure, 1, 5);
  neighbours_search(&memory, &list, &sites.set, sites.positions);
  assert_memory_equal(list.n_neighbours, ((int[]){1, 1, 0}), 3 * sizeof(int));
  assert_true(memory.bytes - before < 4096);
}

static mlip_contact middle_of_three(double x) {
  const mlip_structure row = {
      .n_atoms = 3, .positions = (double[]){x, 0, 0, -1, 0, 0, 1.5, 0, 0}, .elements = (int[]){14, 14, 8}};
  mlip_contact contacts[3];
  assert_int_equal(mlip_contacts(&row, 5, contacts, NULL), MLIP_OK);
  return contacts[0];
}

static void contacts_follow_the_repulsion(void **) {
  const double step = 1e-5;
  const mlip_contact middle = middle_of_three(0);
  const double slope = (middle_of_three(step).energy - middle_of_three(-step).energy) / (2 * step);
  assert_close(middle.force, ((double[]){-slope, 0, 0}), 3, 1e-6);
  assert_true(middle.nearest == 1 && middle.n_neighbours == 2);
  assert_true(middle.force[0] > 0 && middle.squeeze > middle.force[0]);
}

int main(void) {
  if (FAILED(&memory))
    return 1;
  const struct CMUnitTest tests[] = {cmocka_unit_test(random_cells), cmocka_unit_test(vacuum_costs_no_memory),
                                     cmocka_unit_test(contacts_follow_the_repulsion)};
  int failed = cmocka_run_group_tests(tests, NULL, NULL);
  arena_free(&memory);
  return failed;
}
