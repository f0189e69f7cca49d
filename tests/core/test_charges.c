/* Charges, dipoles, Born charges and the electric field, with random weights. */
#include "support.h"

#define FLOW                                                                                                 \
  "\"partial_charges\": true, \"channels\": 8, \"layers\": 2, \"r_max\": 4, \"coulomb\": \"ewald\", "        \
  "\"ewald_accuracy\": 1e-8"
#define FORMAL "\"formal_charges\": [1, -2, 0]"
static const char *const recipes[] = {
    "acenet {" FLOW ", " FORMAL ", \"hidden\": 16, \"permittivity\": 2}",
    "mace {" FLOW ", \"charge\": -1, \"radial_hidden\": 8, \"l_max\": 1, \"bound\": 3, \"intervals\": 0, "
    "\"flow_steps\": 1}",
    "nequip {" FLOW ", " FORMAL ", \"radial_hidden\": 8, \"l_max\": 1, \"intervals\": 0, \"flow_steps\": 3}",
    "aimnet2 {\"channels\": 2, \"radial_basis\": 8, \"vectors\": 4, \"hidden\": 16, \"last_hidden\": 16, "
    "\"coulomb\": \"dsf\", \"dsf_cutoff\": 6}"};

#define TOTAL (-1.0)
static const double FIELD[3] = {0.3, -0.2, 0.5};

static const char *recipe;
static mlip_potential *potential;
static mlip_context *context;

/* A structure, with the results that a sample has no place for. */
typedef struct {
  sample s;
  double dipole[3], born[MOST_ATOMS][3][3], carried[MOST_ATOMS];
} polarised;
static polarised a, b;

/* The weights of the charges start at zero, which would prove nothing. */
static int set_up(void **) {
  potential = random_potential(recipe);
  real *weights = potential->weights;
  uint64_t seed = 5;
  for (int k = 0; k < mlip_parameter_count(potential); k++) {
    const mlip_parameter part = mlip_parameter_at(potential, k);
    const bool is_of_dipoles = strstr(part.name, "dipole");
    if ((is_of_dipoles || strstr(part.name, "charge")) && weights[part.offset] == 0)
      for (int w = 0; w < part.rows * part.columns; w++)
        weights[part.offset + w] = (real)((is_of_dipoles ? 10 : 2.5) * random_normal(&seed));
  }
  context = context_of(potential, 2, false);
  return 0;
}

static int tear_down(void **) {
  mlip_context_free(context);
  mlip_potential_free(potential);
  return 0;
}

static void start(int n, const char *periodic) {
  a.s = random_sample(n, periodic, n);
  a.s.state = (mlip_state){.has_charge = true, .charge = TOTAL};
}

typedef enum { DIPOLE_ALONE, WITH_BORN_CHARGES } extent;

static void polarise(mlip_context *c, polarised *p, extent wanted) {
  const mlip_structure structure = structure_of(&p->s);
  mlip_results results = results_of(&p->s);
  results.dipole = p->dipole;
  results.carried_charges = p->carried;
  results.born_charges = wanted == WITH_BORN_CHARGES ? (double *)p->born : NULL;
  mlip_error error = {.message = ""};
  mlip_compute(c, &structure, 1, &results, &error);
  assert_string_equal(error.message, "");
}

static const char *widest_boundaries(void) {
  return mlip_has_cell_dipole(potential) ? "TTT" : "FFF";
}

static void derivatives(void **) {
  start(5, "TTF");
  assert_derivatives(potential, &a.s);
}

static void a_molecule_has_the_dipole_of_its_charges(void **) {
  start(12, "FFF");
  for (int i = 0; i < a.s.n; i++)
    a.s.x[i][1] += 30;
  polarise(context, &a, DIPOLE_ALONE);
  double total = 0;
  double dipole[3] = {0};
  for (int i = 0; i < a.s.n; i++) {
    total += a.s.charges[i];
    for (int c = 0; c < 3; c++)
      dipole[c] += a.s.charges[i] * a.s.x[i][c];
  }
  assert_close(&total, &(double){TOTAL}, 1, ROUNDING);
  assert_close(a.dipole, dipole, 3, ROUNDING);
}

/* A quarter turn about z, and a mirror in z. */
static void turn(double x[3]) {
  const double old_x = x[0];
  x[0] = -x[1];
  x[1] = old_x;
  x[2] = -x[2];
}

static void the_dipole_turns_with_the_molecule(void **) {
  start(12, "FFF");
  b = a;
  for (int i = 0; i < b.s.n; i++)
    turn(b.s.x[i]);
  polarise(context, &a, DIPOLE_ALONE);
  polarise(context, &b, DIPOLE_ALONE);
  turn(a.dipole);
  assert_close(b.dipole, a.dipole, 3, ROUNDING);
  assert_close(b.s.charges, a.s.charges, a.s.n, ROUNDING);
}

static void assert_born_charges(const char *periodic) {
  start(6, periodic);
  polarise(context, &a, WITH_BORN_CHARGES);
  static double expected[MOST_ATOMS][3][3];
  double sum[9] = {0};
  double asymmetry = 0;
  for (int i = 0; i < a.s.n; i++) {
    for (int beta = 0; beta < 3; beta++) {
      b = a;
      b.s.x[i][beta] += STEP;
      polarise(context, &b, DIPOLE_ALONE);
      for (int alpha = 0; alpha < 3; alpha++)
        expected[i][alpha][beta] = b.dipole[alpha] / (2 * STEP);
      b.s.x[i][beta] -= 2 * STEP;
      polarise(context, &b, DIPOLE_ALONE);
      for (int alpha = 0; alpha < 3; alpha++) {
        expected[i][alpha][beta] -= b.dipole[alpha] / (2 * STEP);
        sum[3 * alpha + beta] += a.born[i][alpha][beta];
        asymmetry = fmax(asymmetry, fabs(a.born[i][alpha][beta] - a.born[i][beta][alpha]));
      }
    }
  }
  assert_true(asymmetry > 0.02); /* so the order of the axes counts */
  assert_close((double *)a.born, (double *)expected, 9 * a.s.n, TOLERANCE);
  assert_close(sum, ((double[9]){[0] = TOTAL, [4] = TOTAL, [8] = TOTAL}), 9, ROUNDING);
}

static void born_charges_differentiate_the_dipole_and_sum_to_the_total(void **) {
  assert_born_charges("FFF");
  if (mlip_has_cell_dipole(potential))
    assert_born_charges("TTT");
}

static void assert_no_dipole_in_a_cell(void) {
  assert_true(isnan(a.dipole[0]) && isnan(a.born[0][0][0]));
  const mlip_structure structure = structure_of(&a.s);
  const mlip_results results = results_of(&a.s);
  mlip_error error;
  assert_int_equal(mlip_set_field(context, FIELD, NULL), MLIP_OK);
  assert_int_equal(mlip_compute(context, &structure, 1, &results, &error), MLIP_BAD_STRUCTURE);
  assert_contains(error.message, "no dipole");
}

static void wrapping_only_moves_the_carried_charges(void **) {
  start(7, "TTT");
  polarise(context, &a, WITH_BORN_CHARGES);
  if (!mlip_has_cell_dipole(potential)) {
    assert_no_dipole_in_a_cell();
    return;
  }
  b = a;
  for (int i = 0; i < a.s.n; i++) {
    for (int c = 0; c < 3; c++) {
      const double shift = (i % 3 - 1) * a.s.cell[0][c] + 2 * (i % 2) * a.s.cell[2][c];
      b.s.x[i][c] += shift;
      a.dipole[c] += a.carried[i] * shift;
    }
  }
  polarise(context, &b, WITH_BORN_CHARGES);
  assert_close((double *)b.born, (double *)a.born, 9 * a.s.n, ROUNDING);
  assert_close(b.dipole, a.dipole, 3, ROUNDING);
}

static void a_supercell_has_the_same_born_charges(void **) {
  enum { N = 3, COPIES = 4 };
  if (!mlip_has_cell_dipole(potential) || isnan(mlip_number_setting(potential, "formal_charges", 0)))
    return; /* it has no such charges, or takes only one total */
  start(N, "TTT");
  b = a;
  b.s.n *= COPIES;
  b.s.state.charge *= COPIES;
  for (int i = 0; i < b.s.n; i++) {
    b.s.elements[i] = a.s.elements[i % N];
    for (int c = 0; c < 3; c++)
      b.s.x[i][c] = a.s.x[i % N][c] + i / N * a.s.cell[1][c];
  }
  for (int c = 0; c < 3; c++)
    b.s.cell[1][c] *= COPIES;
  polarise(context, &a, WITH_BORN_CHARGES);
  polarise(context, &b, WITH_BORN_CHARGES);
  for (int copy = 0; copy < COPIES; copy++)
    assert_close((double *)b.born[copy * N], (double *)a.born, 9 * N, ROUNDING);
}

static void a_field_acts_on_the_dipole(void **) {
  start(9, widest_boundaries());
  polarise(context, &a, WITH_BORN_CHARGES);
  b = a;
  assert_int_equal(mlip_set_field(context, FIELD, NULL), MLIP_OK);
  polarise(context, &b, WITH_BORN_CHARGES);
  double by_atom = 0;
  for (int i = 0; i < a.s.n; i++) {
    by_atom += b.s.atom_energies[i];
    for (int k = 0; k < 9; k++)
      a.s.forces[i][k % 3] += FIELD[k / 3] * a.born[i][k / 3][k % 3];
  }
  for (int c = 0; c < 3; c++)
    a.s.energy -= FIELD[c] * a.dipole[c];
  assert_close(&b.s.energy, &a.s.energy, 1, ROUNDING);
  assert_close(&by_atom, &a.s.energy, 1, ROUNDING);
  assert_close((double *)b.s.forces, (double *)a.s.forces, 3 * a.s.n, ROUNDING);
  assert_close((double *)b.born, (double *)a.born, 9 * a.s.n, ROUNDING);
}

/* by_dipole · μ, with the weights moved by `step` times `direction`. */
static double loss_after_step(const double by_dipole[3], const real *direction, double step) {
  mlip_potential *moved;
  assert_int_equal(mlip_derive(potential, NULL, NULL, 0, &moved, NULL), MLIP_OK);
  for (size_t w = 0; w < mlip_weight_count(moved); w++)
    moved->weights[w] += (real)(step * direction[w]);
  mlip_context *c = context_with(moved, (mlip_options){.device = "cpu", .threads = 1});
  polarise(c, &a, DIPOLE_ALONE);
  mlip_context_free(c);
  mlip_potential_free(moved);
  return by_dipole[0] * a.dipole[0] + by_dipole[1] * a.dipole[1] + by_dipole[2] * a.dipole[2];
}

static void a_loss_on_the_dipole_has_its_gradient(void **) {
  const double by_dipole[3] = {0.7, -0.4, 0.2};
  start(8, widest_boundaries());
  mlip_context *trainer = context_of(potential, 2, true);
  polarise(trainer, &a, DIPOLE_ALONE);
  real *gradient = calloc(mlip_weight_count(potential), sizeof(real));
  assert_non_null(gradient);
  assert_int_equal(mlip_gradient(trainer, &(mlip_loss_slopes){.dipole = by_dipole}, gradient, NULL), MLIP_OK);
  double square = 0;
  for (size_t w = 0; w < mlip_weight_count(potential); w++)
    square += gradient[w] * gradient[w];
  assert_true(square > 0.1);
  const double step = STEP / sqrt(square);
  const double change =
      loss_after_step(by_dipole, gradient, step) - loss_after_step(by_dipole, gradient, -step);
  assert_close(&(double){change / (2 * step * square)}, &(double){1}, 1, TOLERANCE);
  free(gradient);
  mlip_context_free(trainer);
}

static void the_device_matches_one_thread_of_the_cpu(void **) {
  start(40, widest_boundaries());
  b = a;
  mlip_context *cpu = context_with(potential, (mlip_options){.device = "cpu", .threads = 1});
  mlip_set_field(cpu, FIELD, NULL);
  mlip_set_field(context, FIELD, NULL);
  polarise(cpu, &a, WITH_BORN_CHARGES);
  polarise(context, &b, WITH_BORN_CHARGES);
  assert_same_results(&b.s, &a.s);
  assert_close(b.dipole, a.dipole, 3, ROUNDING);
  assert_close((double *)b.born, (double *)a.born, 9 * a.s.n, ROUNDING);
  mlip_context_free(cpu);
}

static void a_potential_without_charges_refuses(void **) {
  mlip_potential *p = random_potential(small_models[0]);
  mlip_context *c = context_of(p, 1, false);
  mlip_error error;
  assert_int_equal(mlip_set_field(c, FIELD, &error), MLIP_BAD_ARGUMENT);
  assert_contains(error.message, "--coulomb");
  assert_int_equal(mlip_set_field(c, (double[3]){NAN}, &error), MLIP_BAD_ARGUMENT);
  assert_contains(error.message, "not finite");
  a.s = random_sample(2, "FFF", 1);
  const mlip_structure structure = structure_of(&a.s);
  const mlip_results results = {.energy = &a.s.energy, .dipole = a.dipole};
  assert_int_equal(mlip_compute(c, &structure, 1, &results, &error), MLIP_BAD_ARGUMENT);
  assert_contains(error.message, "--coulomb");
  mlip_context_free(c);
  mlip_potential_free(p);
}

#define OF_A_MODEL(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
  const struct CMUnitTest of_any_device[] = {OF_A_MODEL(the_device_matches_one_thread_of_the_cpu),
                                             OF_A_MODEL(a_loss_on_the_dipole_has_its_gradient)};
  const struct CMUnitTest of_the_cpu[] = {
      OF_A_MODEL(derivatives),
      OF_A_MODEL(a_molecule_has_the_dipole_of_its_charges),
      OF_A_MODEL(the_dipole_turns_with_the_molecule),
      OF_A_MODEL(born_charges_differentiate_the_dipole_and_sum_to_the_total),
      OF_A_MODEL(wrapping_only_moves_the_carried_charges),
      OF_A_MODEL(a_supercell_has_the_same_born_charges),
      OF_A_MODEL(a_field_acts_on_the_dipole)};
  const struct CMUnitTest once[] = {cmocka_unit_test(a_potential_without_charges_refuses)};
  if (strcmp(test_device(), "cpu")) { /* emulation is slow */
    recipe = recipes[0];
    return cmocka_run_group_tests(of_any_device, NULL, NULL);
  }
  int failed = cmocka_run_group_tests(once, NULL, NULL);
  for (int k = 0; k < COUNT(recipes); k++) {
    recipe = recipes[k];
    failed += cmocka_run_group_tests_name(recipe, of_any_device, NULL, NULL);
    failed += cmocka_run_group_tests_name(recipe, of_the_cpu, NULL, NULL);
  }
  return failed;
}
