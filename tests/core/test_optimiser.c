/* mlip_descend, on the squared error of a structure's forces against those of another potential. */
#include "support.h"

#define RATE 2e-3

static mlip_potential *potential;
static mlip_context *context;
static sample target, fitted;

static bool frozen[100];

/* The state is whether to use AdamW. */
static int set_up(void **state) {
  potential = random_potential("acenet {\"layers\": 2, \"channels\": 8, \"hidden\": 16}");
  frozen[0] = true;
  context = context_with(potential,
                         (mlip_options){.threads = 2,
                                        .training = true,
                                        .optimiser = &(mlip_optimiser){.adam = *state, .frozen = frozen}});
  target = random_sample(20, "TTT", 1);
  fitted = target;
  evaluate(context, &target);
  for (int k = 0; k < 3 * target.n; k++)
    target.forces[k / 3][k % 3] *= -0.5;
  return 0;
}

static int tear_down(void **) {
  mlip_context_free(context);
  mlip_potential_free(potential);
  return 0;
}

/* Returns the error before the step. */
static double step(double scale) {
  evaluate(context, &fitted);
  double square = 0;
  double *force = (double *)fitted.forces;
  for (int k = 0; k < 3 * target.n; k++) {
    force[k] -= target.forces[k / 3][k % 3];
    square += force[k] * force[k];
    force[k] *= scale;
  }
  assert_int_equal(mlip_accumulate(context, &(mlip_loss_slopes){.forces = force}, NULL), MLIP_OK);
  assert_int_equal(mlip_descend(context, 1, RATE, 0.25, NULL), MLIP_OK);
  return square;
}

static real *part_of_state(mlip_part part) {
  real *values = calloc(mlip_part_size(context, part) + 1, sizeof(real));
  assert_non_null(values);
  assert_int_equal(mlip_read_part(context, part, values, NULL), MLIP_OK);
  return values;
}

static real *averaged(int expected_skips) {
  real *counters = part_of_state(MLIP_COUNTERS);
  assert_int_equal(counters[MLIP_SKIPPED_STEPS], expected_skips);
  free(counters);
  return part_of_state(MLIP_AVERAGE);
}

static void it_descends(void **) {
  double first = step(1);
  for (int k = 0; k < 40; k++)
    step(1);
  assert_true(step(1) < 0.1 * first);
}

/* After one step, the momentum is (1 - β₁) g, and the variance (1 - β₂) g². */
static void the_momentum_is_the_given_one(void **state) {
  const mlip_optimiser given = {.adam = *state, .momentum = 0.75};
  mlip_context_free(context);
  context = context_with(potential, (mlip_options){.training = true, .optimiser = &given});
  step(1);
  real *momentum = part_of_state(MLIP_MOMENTUM);
  real *variance = part_of_state(MLIP_VARIANCE);
  double of_momentum = 0;
  double of_variance = 0;
  for (size_t k = 0; k < mlip_weight_count(potential); k++) {
    of_momentum += momentum[k] * momentum[k];
    of_variance += variance[k] / (given.adam ? 0.001 : 0.01);
  }
  assert_close(&(double){sqrt(of_momentum / of_variance)}, &(double){0.25}, 1, 1e-3);
  free(momentum);
  free(variance);
}

/* Two steps without a gradient leave SOAP's bases as they are. The third then moves each weight by
 * rate × ((1 - damping) (1 - β₁) / (1 - β₁³) + damping) / √((1 - β₂) / (1 - β₂³)). */
static void only_soap_gives_the_newest_gradient_a_share(void **state) {
  const mlip_optimiser given = {.adam = *state, .momentum = 0.9};
  mlip_context_free(context);
  context = context_with(potential, (mlip_options){.training = true, .optimiser = &given});
  step(0);
  step(0);
  step(1);
  real *raw = part_of_state(MLIP_RAW);
  double longest = 0;
  for (size_t k = 0; k < mlip_weight_count(potential); k++)
    longest = fmax(longest, fabs(raw[k] - mlip_weights(potential)[k]));
  assert_close(&(double){longest / RATE}, &(double){given.adam ? 0.6388 : 0.9622}, 1, 1e-3);
  free(raw);
}

static void a_momentum_that_never_forgets_is_refused(void **) {
  static const double bad[] = {1, -0.1, NAN};
  for (const double *momentum = bad; momentum < bad + COUNT(bad); momentum++) {
    const mlip_options options = {.training = true, .optimiser = &(mlip_optimiser){.momentum = *momentum}};
    mlip_context *c;
    mlip_error error;
    assert_int_equal(mlip_context_create(potential, &options, &c, &error), MLIP_BAD_ARGUMENT);
    assert_contains(error.message, "momentum must be from 0 to below 1");
  }
}

static void a_gradient_that_is_not_finite_is_skipped(void **) {
  double first = step(1);
  real *before = averaged(0);
  step(NAN);
  real *after = averaged(1);
  assert_memory_equal(before, after, mlip_weight_count(potential) * sizeof(real));
  for (int k = 0; k < 10; k++)
    step(1);
  assert_true(step(1) < first);
  free(before);
  free(after);
}

static void frozen_weights_stay_and_the_average_follows(void **) {
  step(1);
  real *raw = part_of_state(MLIP_RAW);
  real *average = averaged(0);
  const real *start = mlip_weights(potential);
  const size_t n_frozen = mlip_parameter_at(potential, 1).offset;
  const size_t n = mlip_weight_count(potential);
  assert_memory_equal(raw, start, n_frozen * sizeof(real));
  assert_memory_not_equal(raw, start, n * sizeof(real));
  for (size_t k = 0; k < n; k++)
    assert_close(&(double){average[k]}, &(double){start[k] + 0.25 * (raw[k] - start[k])}, 1, 2e-7);
  free(raw);
  free(average);
}

static void a_restored_state_goes_on_exactly(void **) {
  real *saved[MLIP_N_PARTS];
  double errors[2];
  for (int k = 0; k < 7; k++)
    step(1);
  for (mlip_part part = 0; part < MLIP_N_PARTS; part++)
    saved[part] = part_of_state(part);
  for (int turn = 0; turn < 2; turn++) {
    for (int k = 0; k < 25; k++)
      errors[turn] = step(1);
    for (mlip_part part = 0; part < MLIP_N_PARTS; part++)
      assert_int_equal(mlip_write_part(context, part, saved[part], NULL), MLIP_OK);
  }
  assert_true(errors[0] == errors[1]);
  for (mlip_part part = 0; part < MLIP_N_PARTS; part++)
    free(saved[part]);
}

/* The norm of each part of the gradient that rank 0 of two would send. Nothing comes back. */
typedef struct {
  double norms[100];
  int count;
} outbox;

static void note_norm(void *user, const real *values, const int *counts, int total, real *sums) {
  outbox *sent = user;
  double *norm = &sent->norms[sent->count++];
  for (int k = 0; k < total; k++)
    *norm = hypot(*norm, values[k]);
  memcpy(sums, values, counts[0] * sizeof(real));
}

static void give_first_weights(void *, real *values, const int *) {
  memcpy(values, mlip_weights(potential), mlip_weight_count(potential) * sizeof(real));
}

static void wait_for_nothing(void *) {
}

/* Training could not show a wrong factor, since both optimisers divide it out. */
static void a_sharded_gradient_matches_the_cpu(void **) {
  static sample slopes;
  slopes = random_slopes(fitted.n, 1e-6);
  const mlip_loss_slopes by_results = slopes_of(&slopes);
  outbox sent[2] = {0};
  for (int way = 0; way < 2; way++) {
    const mlip_optimiser sharded = {.sharding = MLIP_SHARD_GRADIENTS,
                                    .n_ranks = 2,
                                    .gather = give_first_weights,
                                    .start_sum = note_norm,
                                    .finish_sum = wait_for_nothing,
                                    .user = &sent[way]};
    mlip_context *c = context_with(potential, (mlip_options){.device = way ? test_device() : "cpu",
                                                             .threads = 1 + way,
                                                             .training = true,
                                                             .optimiser = &sharded});
    evaluate(c, &fitted);
    assert_int_equal(mlip_accumulate(c, &by_results, NULL), MLIP_OK);
    mlip_context_free(c);
  }
  assert_true(sent[0].count >= mlip_parameter_count(potential));
  assert_int_equal(sent[1].count, sent[0].count);
  for (int k = 0; k < sent[0].count; k++)
    assert_true(fabs(sent[1].norms[k] - sent[0].norms[k]) <= ROUNDING * sent[0].norms[k]);
}

#define WITH_BOTH(test)                                                                                      \
  cmocka_unit_test_setup_teardown(test, set_up, tear_down),                                                  \
      cmocka_unit_test_prestate_setup_teardown(test, set_up, tear_down, "adam")

int main(void) {
  const struct CMUnitTest tests[] = {
      WITH_BOTH(it_descends),
      WITH_BOTH(the_momentum_is_the_given_one),
      WITH_BOTH(only_soap_gives_the_newest_gradient_a_share),
      cmocka_unit_test_setup_teardown(a_momentum_that_never_forgets_is_refused, set_up, tear_down),
      WITH_BOTH(a_gradient_that_is_not_finite_is_skipped),
      WITH_BOTH(frozen_weights_stay_and_the_average_follows),
      WITH_BOTH(a_restored_state_goes_on_exactly),
      cmocka_unit_test_setup_teardown(a_sharded_gradient_matches_the_cpu, set_up, tear_down)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
