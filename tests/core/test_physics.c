/* What any potential must obey, on each model with random weights. */
#include "support.h"

static const char *model;
static mlip_potential *potential;
static mlip_context *context;
static sample a, b;

/* Anew for each test, since one that fails may leave the weights changed. */
static int set_up(void **) {
  potential = random_potential(model);
  context = context_of(potential, 2, false);
  return 0;
}

static int tear_down(void **) {
  mlip_context_free(context);
  mlip_potential_free(potential);
  return 0;
}

static sample dimer(double r, int first, int second) {
  return (sample){.n = 2, .x[1] = {0.6 * r, 0, 0.8 * r}, .elements = {first, second}};
}

/* Beside atom 0 of a dimer. */
static void add_bonded_atom(sample *s) {
  s->x[s->n][0] = -2;
  s->n++;
}

static void derivatives(void **) {
  const char *const boundaries[] = {"TTT", "FTF", "FFF"};
  for (int k = 0; k < (mlip_on_gpu(context) ? 1 : 3); k++) { /* test_device.c has larger ones for a GPU */
    a = random_sample(k ? 17 : 3, boundaries[k], k);
    assert_derivatives(potential, &a);
  }
}

static void derivatives_where_repulsion_takes_over(void **) {
  for (int k = 0; k < 4; k++) {
    a = dimer(0.8 + 0.13 * k, 0, k % 2);
    add_bonded_atom(&a);
    assert_derivatives(potential, &a);
  }
}

static void assert_like_supercell(void) {
  b = a;
  for (int k = 0; k < 3; k++) {
    const int n = b.n;
    const int copies = b.periodic[k] ? 3 + k % 2 : 1;
    for (int i = n; i < n * copies; i++) {
      b.elements[b.n++] = b.elements[i % n];
      for (int c = 0; c < 3; c++)
        b.x[i][c] = b.x[i % n][c] + i / n * b.cell[k][c];
    }
    for (int c = 0; c < 3; c++)
      b.cell[k][c] *= copies;
  }
  evaluate(context, &a);
  evaluate(context, &b);
  for (int c = 0; c < 6; c++)
    b.virial[c] *= (double)a.n / b.n;
  b.energy *= (double)a.n / b.n;
  b.n = a.n;
  assert_same_results(&a, &b);
}

static void small_thin_and_sheared_cells_match_their_supercells(void **) {
  for (int n = 1; n <= 2; n++) {
    a = random_sample(n, n == 1 ? "TTT" : "TFT", n);
    assert_like_supercell();
  }
  a = (sample){.n = 3,
               .x = {{0, 0, 0}, {1.5, 1.2, 0.3}, {3.1, -0.4, 1}},
               .elements = {0, 1, 2},
               .cell = {{7, 0, 0}, {0, 6, 0}, {0.2, 0, 1.6}},
               .periodic = {true, true, true}};
  assert_like_supercell();
  a = random_sample(4, "TTT", 4);
  evaluate(context, &a);
  double energy = a.energy;
  for (int c = 0; c < 3; c++) { /* the same lattice */
    a.cell[1][c] += 9 * a.cell[0][c];
    a.cell[2][c] += 17 * a.cell[1][c];
  }
  assert_like_supercell();
  assert_close(&a.energy, &energy, 1, ROUNDING);
}

/* m = 1 - 2 n nᵀ / n², for a random normal n. */
static void random_reflection(uint64_t *state, double m[3][3]) {
  double n[3];
  for (int c = 0; c < 3; c++)
    n[c] = random_normal(state);
  const double square = n[0] * n[0] + n[1] * n[1] + n[2] * n[2];
  for (int i = 0; i < 3; i++)
    for (int j = 0; j < 3; j++)
      m[i][j] = (i == j) - 2 * n[i] * n[j] / square;
}

static void rotated_mirrored_shifted_and_reordered(void **) {
  for (uint64_t seed = 0; seed < 6; seed++) {
    a = random_sample(30, seed % 3 ? "TTT" : "FFT", seed);
    evaluate(context, &a);
    /* One reflection is a mirror, and two are a rotation. */
    static sample forces;
    b = a;
    forces = a;
    memcpy(forces.x, a.forces, sizeof a.x);
    uint64_t state = seed;
    const int n_reflections = 1 + seed % 2;
    for (int k = 0; k < n_reflections; k++) {
      double m[3][3];
      random_reflection(&state, m);
      transform(&b, m);
      transform(&forces, m);
    }
    static sample moved;
    moved = b;
    for (int i = 0; i < a.n; i++) {
      moved.elements[i * 7 % a.n] = b.elements[i];
      for (int c = 0; c < 3; c++)
        moved.x[i * 7 % a.n][c] = b.x[i][c] + 321.5 * (c - 0.7) + (i % 5 - 2) * b.cell[2][c];
    }
    evaluate(context, &moved);
    assert_close(&moved.energy, &a.energy, 1, ROUNDING);
    for (int i = 0; i < a.n; i++)
      memcpy(b.forces[i], moved.forces[i * 7 % a.n], sizeof b.forces[i]);
    assert_rows_close(b.forces, forces.x, a.n, 3, ROUNDING);
  }
}

static void atoms_beyond_the_cutoff_are_alone(void **) {
  double lone[2];
  for (int k = 0; k < 2; k++) {
    a = (sample){.n = 1, .elements = {k}};
    evaluate(context, &a);
    lone[k] = a.energy;
  }
  a = dimer(mlip_cutoff(potential) + 1e-3, 0, 1);
  evaluate(context, &a);
  if (!mlip_model_of(potential)->has_global_sums)
    assert_close(a.atom_energies, lone, 2, 1e-6); /* charge flows over any distance */
  assert_close((double *)a.forces, (double[6]){0}, 6, 0);
  a.n = 0;
  evaluate(context, &a);
  assert_true(a.energy == 0);
}

static void a_pair_crosses_the_cutoff_smoothly(void **) {
  for (int k = 0; k < 16; k++) {
    const double gap = pow(10, -6 - k / 2);
    const double cutoff = k % 2 ? 5 : mlip_cutoff(potential);
    a = dimer(cutoff - gap, 1, 2);
    b = dimer(cutoff + gap, 1, 2);
    add_bonded_atom(&a); /* so that the pair's term is of first order */
    add_bonded_atom(&b);
    evaluate(context, &a);
    evaluate(context, &b);
    assert_close(&a.energy, &b.energy, 1, 1e-7);
    assert_close((double *)a.forces, (double *)b.forces, 9, 1e-6);
  }
}

/* The middle atom has 599 neighbours, and moving any of them must change its energy. */
static void every_neighbour_counts(void **) {
  mlip_potential *p =
      random_potential("acenet {\"layers\": 1, \"channels\": 8, \"r_max\": 20, \"neighbours\": 500}");
  mlip_context *c = context_of(p, 2, false);
  a = random_sample(MOST_ATOMS, "FFF", 8);
  for (int k = 0; k < 3; k++)
    a.x[0][k] = (a.cell[0][k] + a.cell[1][k] + a.cell[2][k]) / 2;
  transform(&a, (const double[3][3]){{0.7, 0, 0}, {0, 0.7, 0}, {0, 0, 0.7}});
  evaluate(c, &a);
  for (int j = a.n - 1; j > 0; j -= 120) {
    b = a;
    b.x[j][0] += 100;
    evaluate(c, &b);
    assert_true(fabs(b.atom_energies[0] - a.atom_energies[0]) > 1e-6);
  }
  mlip_context_free(c);
  mlip_potential_free(p);
}

/* Once the network is frozen only repulsion is left, whatever the weights. */
static void close_atoms_repel(void **) {
  for (int pair = 0; pair < N_ELEMENTS * N_ELEMENTS; pair++) {
    double last = -INFINITY;
    for (double r = NETWORK_FROZEN * 1.4; r > 0.01; r *= 0.9) {
      a = dimer(r, pair / N_ELEMENTS, pair % N_ELEMENTS);
      evaluate(context, &a);
      assert_true(a.energy > last && a.forces[1][2] > 0);
      last = a.energy;
    }
    assert_true(last > 1000);
  }
}

static void zbl_has_its_published_value(void **) {
  a = dimer(0.5, 2, 2);
  b = dimer(0.25, 2, 2);
  evaluate(context, &a);
  evaluate(context, &b);
  /* Si-Si by LAMMPS's pair_style zbl. The frozen network cancels. */
  assert_close(&(double){b.energy - a.energy}, &(double){2564.74213602 - 470.49308581}, 1, 1e-5);
}

/* Adds column c of the moments of atom j of `a`, by central differences. */
static void add_moments_by_differences(int j, int c, double moments[3][3]) {
  for (int sign = -1; sign <= 1; sign += 2) {
    b = a;
    b.x[j][c] += sign * STEP;
    evaluate(context, &b);
    for (int i = 0; i < a.n; i++)
      for (int axis = 0; axis < 3; axis++)
        moments[axis][c] += sign * (a.x[i][axis] - a.x[j][axis]) * b.atom_energies[i] / (2 * STEP);
  }
}

/* W[j][a][b] = Σ_i (r_i - r_j)[a] ∂U_i/∂r_j[b], atom by atom on a cluster. */
static void moments_meet_their_definition(void **) {
  mlip_context *c;
  if (!mlip_model_of(potential)->has_local_heat_flux) {
    mlip_error error;
    assert_int_equal(mlip_context_create(potential, &(mlip_options){.moments = true}, &c, &error),
                     MLIP_BAD_ARGUMENT);
    assert_contains(error.message, "heat flux");
    return;
  }
  enum { N = 18 };
  double found[N][3][3];
  double expected[N][3][3] = {{{0}}};
  c = context_with(potential, (mlip_options){.threads = 2, .moments = true});
  a = random_sample(N, "FFF", 6);
  transform(&a, (const double[3][3]){{1.6, 0, 0}, {0, 0.9, 0}, {0, 0, 0.9}});
  const mlip_structure structure = structure_of(&a);
  assert_int_equal(
      mlip_compute(c, &structure, 1, &(mlip_results){.energy = &a.energy, .moments = (double *)found}, NULL),
      MLIP_OK);
  for (int j = 0; j < N; j++)
    for (int column = 0; column < 3; column++)
      add_moments_by_differences(j, column, expected[j]);
  assert_close((double *)found, (double *)expected, 9 * N, TOLERANCE);
  mlip_context_free(c);
}

static mlip_error failure_of(sample *s) {
  mlip_error error;
  b = dimer(2, 0, 0);
  double energies[2];
  assert_int_equal(mlip_compute(context, (mlip_structure[]){structure_of(&b), structure_of(s)}, 2,
                                &(mlip_results){.energy = energies}, &error),
                   MLIP_BAD_STRUCTURE);
  assert_int_equal(error.structure, 1);
  evaluate(context, &b); /* the context still works */
  return error;
}

static void bad_structures_are_named(void **) {
  a = random_sample(40, "TTT", 1);
  for (int c = 0; c < 3; c++)
    a.x[31][c] = a.x[7][c] + a.cell[1][c];
  mlip_error error = failure_of(&a);
  assert_contains(error.message, "same spot");
  assert_true(MIN(error.atoms[0], error.atoms[1]) == 7 && MAX(error.atoms[0], error.atoms[1]) == 31);
  for (int k = 0; k < 3; k++) {
    a.x[31][k] = (double[]){NAN, -INFINITY, 1e30}[k];
    assert_contains(failure_of(&a).message, "atom 31 (counting from 0) has a position that is not finite");
    a.x[31][k] = 0;
  }
  a = random_sample(5, "TTT", 1);
  a.elements[3] = N_ELEMENTS;
  assert_contains(failure_of(&a).message, "atom 3 (counting from 0) has no valid element");
  a.elements[3] = 0;
  memcpy(a.cell[2], a.cell[1], sizeof a.cell[1]);
  assert_contains(failure_of(&a).message, "flat or tiny");
  a.cell[0][0] = NAN;
  assert_contains(failure_of(&a).message, "cell that is not finite");
}

#define OF_A_MODEL(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
  const struct CMUnitTest tests[] = {OF_A_MODEL(derivatives_where_repulsion_takes_over),
                                     OF_A_MODEL(small_thin_and_sheared_cells_match_their_supercells),
                                     OF_A_MODEL(rotated_mirrored_shifted_and_reordered),
                                     OF_A_MODEL(atoms_beyond_the_cutoff_are_alone),
                                     OF_A_MODEL(a_pair_crosses_the_cutoff_smoothly),
                                     OF_A_MODEL(moments_meet_their_definition),
                                     OF_A_MODEL(close_atoms_repel),
                                     OF_A_MODEL(zbl_has_its_published_value),
                                     OF_A_MODEL(bad_structures_are_named)};
  int failed = cmocka_run_group_tests(((const struct CMUnitTest[]){cmocka_unit_test(every_neighbour_counts)}),
                                      NULL, NULL);
  const struct CMUnitTest on_any_device[] = {OF_A_MODEL(derivatives)};
  for (int k = 0; small_models[k]; k++) {
    model = small_models[k];
    failed += cmocka_run_group_tests_name(model, on_any_device, NULL, NULL);
    /* Emulation is slow, and test_device.c compares the other models with the CPU. */
    if (k == 0 || !strcmp(test_device(), "cpu"))
      failed += cmocka_run_group_tests_name(model, tests, NULL, NULL);
  }
  return failed;
}
