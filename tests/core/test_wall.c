/* The repulsion that starts with the force that the data has at its edge. */
#include "layers/zbl.h"
#include "support.h"

#define SHORTEST 1.4
/* H-H has plain ZBL. */
#define FORCES 0, 0.1, 0.6, 0.1, 1, 1.5, 0.6, 1.5, 0.3
#define STIFFNESSES 1, 1.5, 0.5, 1.5, 1, 1.5, 0.5, 1.5, 0.5
#define SPELLED(...) #__VA_ARGS__
#define JSON_LIST(numbers) "[" SPELLED(numbers) "]"
#define RECIPE                                                                                               \
  "acenet {\"layers\": 1, \"channels\": 8, \"shortest\": 1.4, \"wall\": " JSON_LIST(                         \
      FORCES) ", \"wall_stiffness\": " JSON_LIST(STIFFNESSES) "}"
static const double forces[] = {FORCES};
static const double stiffnesses[] = {STIFFNESSES};
static const int atomic_numbers[] = {1, 6, 14};

static mlip_potential *potential;
static mlip_context *context;
static sample a;

static void evaluate_dimer(mlip_context *c, int pair, double r) {
  a = (sample){.n = 2, .x[1] = {0, 0, r}, .elements = {pair / N_ELEMENTS, pair % N_ELEMENTS}};
  evaluate(c, &a);
}

static double zbl_of(int pair, double r) {
  return zbl_force(atomic_numbers[pair / N_ELEMENTS], atomic_numbers[pair % N_ELEMENTS], r);
}

static void it_is_scaled_zbl_less_a_constant_attraction_and_then_zbl(void **) {
  const double by_lammps = 2615.591909; /* with pair_style zbl */
  assert_close(&(double){zbl_force(14, 14, 0.5)}, &by_lammps, 1, 1e-6);
  for (int pair = 1; pair < COUNT(forces); pair++) {
    const double attraction = (stiffnesses[pair] - forces[pair]) * zbl_of(pair, SHORTEST);
    for (double r = 0.76 * SHORTEST; r < 0.92 * SHORTEST; r += 0.05) {
      evaluate_dimer(context, pair, r);
      assert_close(&a.forces[1][2], &(double){stiffnesses[pair] * zbl_of(pair, r) - attraction}, 1, 1e-4);
    }
    evaluate_dimer(context, pair, 0.3 * SHORTEST);
    assert_close(&a.forces[1][2], &(double){zbl_of(pair, 0.3 * SHORTEST)}, 1, 1e-4);
  }
}

static void it_always_repels_and_never_reaches_into_the_data(void **) {
  mlip_potential *bare;
  assert_int_equal(mlip_derive(potential, "{\"wall\": null}", NULL, 0, &bare, NULL), MLIP_OK);
  mlip_context *plain = context_of(bare, 1, false);
  for (int pair = 0; pair < COUNT(forces); pair++) {
    double last = -INFINITY;
    for (double r = NETWORK_FROZEN * SHORTEST; r > 0.01; r *= 0.97) {
      evaluate_dimer(context, pair, r);
      assert_true(a.energy > last && a.forces[1][2] > 0);
      last = a.energy;
    }
    evaluate_dimer(plain, pair, 0.961 * SHORTEST);
    const double expected = a.energy;
    evaluate_dimer(context, pair, 0.961 * SHORTEST);
    assert_true(a.energy == expected);
  }
  mlip_context_free(plain);
  mlip_potential_free(bare);
}

static void an_early_bend_hands_over_at_the_edge_itself(void **) {
  mlip_potential *early;
  assert_int_equal(mlip_derive(potential, "{\"bend\": 1}", NULL, 0, &early, NULL), MLIP_OK);
  mlip_context *bent = context_of(early, 1, false);
  const int pair = COUNT(forces) - 1;
  evaluate_dimer(context, pair, 1.001 * SHORTEST);
  const double inside = a.energy;
  evaluate_dimer(bent, pair, 1.001 * SHORTEST);
  assert_close(&a.energy, &inside, 1, 1e-5);

  const double r = 0.955 * SHORTEST;
  const double wall =
      stiffnesses[pair] * (zbl_of(pair, r) - zbl_of(pair, SHORTEST)) + forces[pair] * zbl_of(pair, SHORTEST);
  evaluate_dimer(bent, pair, r);
  assert_close(&a.forces[1][2], &wall, 1, 1e-4);
  mlip_context_free(bent);
  mlip_potential_free(early);
}

static void its_forces_are_derivatives(void **) {
  const double fractions[] = {0.95, 0.93, 0.85, 0.6};
  for (int k = 0; k < COUNT(fractions); k++) {
    a = (sample){
        .n = 3, .x = {{0, 0, 0}, {0, 0, fractions[k] * SHORTEST}, {2, 0, 0}}, .elements = {1, k % 3, 2}};
    assert_derivatives(potential, &a);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(it_is_scaled_zbl_less_a_constant_attraction_and_then_zbl),
      cmocka_unit_test(it_always_repels_and_never_reaches_into_the_data),
      cmocka_unit_test(an_early_bend_hands_over_at_the_edge_itself),
      cmocka_unit_test(its_forces_are_derivatives)};
  potential = random_potential(RECIPE);
  context = context_of(potential, 1, false);
  const int failed = cmocka_run_group_tests(tests, NULL, NULL);
  mlip_context_free(context);
  mlip_potential_free(potential);
  return failed;
}
