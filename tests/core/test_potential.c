/* Settings and the potential file. */
#include "support.h"

#include <stdio.h>
#include <unistd.h>

#define TINY "acenet {\"layers\": 1, \"channels\": 8, \"hidden\": 8, \"radial_hidden\": 8, \"l_max\": 1}"
static char path[] = "/tmp/mlip-test-XXXXXX";
static char bytes[1 << 16]; /* of a file */
static sample a, b;

/* Fills `bytes` with the file of a TINY potential, and returns its size. */
static size_t saved_bytes(void) {
  mlip_potential *p = random_potential(TINY);
  assert_int_equal(mlip_save(p, path, NULL), MLIP_OK);
  mlip_potential_free(p);
  FILE *file = fopen(path, "rb");
  assert_non_null(file);
  size_t size = fread(bytes, 1, sizeof bytes, file);
  fclose(file);
  return size;
}

static mlip_status load_bytes(size_t size, mlip_potential **p, mlip_error *error) {
  FILE *file = fopen(path, "wb");
  assert_non_null(file);
  fwrite(bytes, 1, size, file);
  fclose(file);
  return mlip_load(path, p, error);
}

/* It frees the potential. */
static void evaluate_with(mlip_potential *p, sample *s) {
  mlip_context *c = context_of(p, 1, false);
  evaluate(c, s);
  mlip_context_free(c);
  mlip_potential_free(p);
}

static void a_saved_potential_is_the_same(void **) {
  mlip_potential *p = random_potential("acenet {\"r_max\": 4.3}");
  mlip_potential *loaded;
  assert_int_equal(mlip_set_provenance(p, "{\"note\": \"Å\"}", NULL), MLIP_OK);
  assert_int_equal(mlip_save(p, path, NULL), MLIP_OK);
  assert_int_equal(mlip_load(path, &loaded, NULL), MLIP_OK);
  assert_string_equal(mlip_provenance(loaded), "{\"note\": \"Å\"}");
  assert_string_equal(mlip_element_list(loaded), "H C Si");
  a = random_sample(10, "TTT", 1);
  b = a;
  evaluate_with(p, &a);
  evaluate_with(loaded, &b);
  assert_memory_equal(&a.energy, &b.energy, sizeof a - offsetof(sample, energy));
}

static void settings_that_would_drop_weights_are_refused(void **) {
  static const char *const changes[] = {"{\"periodic_table\": false}", "{\"state_l_max\": 0}",
                                        "{\"layers\": 1}"};
  mlip_potential *p = random_potential(
      "acenet {\"layers\": 2, \"channels\": 8, \"state_l_max\": 1, \"periodic_table\": true}");
  for (size_t k = 0; k < COUNT(changes); k++) {
    mlip_potential *child;
    mlip_error error;
    assert_int_equal(mlip_derive(p, changes[k], NULL, 0, &child, &error), MLIP_BAD_ARGUMENT);
    assert_contains(error.message, "have no place for");
  }
  mlip_potential_free(p);
}

static void a_trimmed_potential_is_the_same(void **) {
  for (const char *const *model = small_models; *model; model++) {
    mlip_potential *p = random_potential(*model);
    mlip_potential *trimmed;
    assert_int_equal(mlip_derive(p, NULL, (const int[]){14, 1}, 2, &trimmed, NULL), MLIP_OK);
    a = random_sample(12, "TTT", 1);
    b = a;
    for (int i = 0; i < a.n; i++) {
      const bool is_silicon = i % 2;
      const int atomic_number = is_silicon ? 14 : 1;
      a.elements[i] = mlip_element_index(p, atomic_number);
      b.elements[i] = is_silicon ? 0 : 1;
    }
    evaluate_with(p, &a);
    evaluate_with(trimmed, &b);
    assert_same_results(&b, &a);
  }
}

static void a_saved_committee_gives_its_mean_and_spread(void **) {
  enum { MEMBERS = 3, N = 10 };
  static sample each[MEMBERS];
  mlip_potential *committee = random_potential(small_models[0]);
  for (int k = 0; k < MEMBERS; k++) {
    each[k] = random_sample(N, "TTT", 1);
    evaluate_with(random_potential(small_models[k]), &each[k]);
    if (k)
      assert_int_equal(mlip_join(committee, random_potential(small_models[k]), NULL), MLIP_OK);
  }
  assert_int_equal(mlip_save(committee, path, NULL), MLIP_OK);
  mlip_potential_free(committee);
  assert_int_equal(mlip_load(path, &committee, NULL), MLIP_OK);

  const double mean_energy = (each[0].energy + each[1].energy + each[2].energy) / MEMBERS;
  double mean[3 * N] = {0};
  double spread[N] = {0};
  double found[N] = {0};
  for (int c = 0; c < 3 * N; c++) {
    for (int k = 0; k < MEMBERS; k++)
      mean[c] += each[k].forces[c / 3][c % 3] / MEMBERS;
    for (int k = 0; k < MEMBERS; k++)
      spread[c / 3] += pow(each[k].forces[c / 3][c % 3] - mean[c], 2) / (MEMBERS - 1);
  }
  for (int i = 0; i < N; i++)
    spread[i] = sqrt(spread[i]);
  for (int is_first = 0; is_first < 2; is_first++) {
    mlip_context *c = context_with(committee, (mlip_options){.first_member = is_first});
    const mlip_structure structure = structure_of(each);
    const mlip_results results = {.energy = &a.energy, .forces = (double *)a.forces, .force_spread = found};
    assert_int_equal(mlip_compute(c, &structure, 1, &results, NULL), MLIP_OK);
    assert_close(&a.energy, is_first ? &each[0].energy : &mean_energy, 1, ROUNDING);
    assert_rows_close(a.forces, is_first ? (double *)each[0].forces : mean, N, 3, ROUNDING);
    assert_rows_close(found, spread, N, 1, ROUNDING);
    mlip_context_free(c);
  }
  mlip_potential_free(committee);
}

static void every_truncation_is_refused(void **) {
  mlip_potential *p;
  mlip_error error;
  enum { NEAR_END = 40, STRIDE = 37, FIRST_BRACE = 8 };
  const size_t size = saved_bytes();
  for (size_t kept = 0; kept < size; kept++) {
    if (kept >= NEAR_END && kept + NEAR_END < size && kept % STRIDE != 0)
      continue;
    assert_int_equal(load_bytes(kept, &p, &error), MLIP_BAD_FILE);
    assert_contains(error.message, path);
    assert_contains(error.message, kept <= FIRST_BRACE ? "not an mlip potential" : "truncated");
  }
}

/* A flip may fall where it means nothing, as in a tensor's shape. */
static void a_flipped_bit_is_refused_or_harmless(void **) {
  size_t size = saved_bytes();
  a = random_sample(4, "TTT", 1);
  b = a;
  evaluate_with(random_potential(TINY), &a);
  uint64_t seed = 1;
  int refused = 0;
  for (int trial = 0; trial < 1000; trial++) {
    enum { HEADER_BYTES = 1500 }; /* about; every other flip falls among them */
    const size_t bit = random_bits(&seed) % (8 * (trial % 2 ? size : HEADER_BYTES));
    mlip_potential *p;
    mlip_error error;
    bytes[bit / 8] ^= (char)(1 << bit % 8);
    if (load_bytes(size, &p, &error)) {
      assert_contains(error.message, path);
      refused++;
    } else {
      evaluate_with(p, &b);
      assert_true(b.energy == a.energy);
    }
    bytes[bit / 8] ^= (char)(1 << bit % 8);
  }
  assert_true(refused > 900);
}

static void a_newer_format_asks_for_an_upgrade(void **) {
  size_t size = saved_bytes();
  strstr(bytes + 8, "format_version")[strlen("format_version\":\"")] = '9';
  mlip_potential *p;
  mlip_error error;
  assert_int_equal(load_bytes(size, &p, &error), MLIP_BAD_FILE);
  assert_contains(error.message, "format version 9");
  assert_contains(error.message, "upgrade mlip");
}

static void bad_settings_are_named(void **) {
  static const struct {
    const char *model, *settings, *message;
  } cases[] = {
      {"gap", "{}", "no model \"gap\""},
      {"acenet", "{\"layer\": 2}", "no setting layer"},
      {"acenet", "{\"layers\": 1.5}", "whole number"},
      {"nequip", "{\"irreps\": \"8x1o\"}", "0e first"},
      {"acenet", "{\"r_max\": \"5\"}", "from 1 to 20"},
      {"acenet", "{\"shortest\": [1, 1]}", "shortest"},
      {"acenet", "{\"zbl\": 1}", "true or false"},
      {"mace", "{\"interaction\": \"x\"}", "one of: residual density_residual plain density"},
      {"acenet", "{", "bad JSON"},
  };
  for (int k = 0; k < COUNT(cases); k++) {
    mlip_potential *p;
    mlip_error error;
    assert_int_equal(mlip_create(cases[k].model, cases[k].settings, (const int[]){14}, 1, 0, &p, &error),
                     MLIP_BAD_ARGUMENT);
    assert_contains(error.message, cases[k].message);
    assert_null(p);
  }
}

int main(void) {
  close(mkstemp(path));
  const struct CMUnitTest tests[] = {cmocka_unit_test(a_saved_potential_is_the_same),
                                     cmocka_unit_test(a_trimmed_potential_is_the_same),
                                     cmocka_unit_test(settings_that_would_drop_weights_are_refused),
                                     cmocka_unit_test(a_saved_committee_gives_its_mean_and_spread),
                                     cmocka_unit_test(every_truncation_is_refused),
                                     cmocka_unit_test(a_flipped_bit_is_refused_or_harmless),
                                     cmocka_unit_test(a_newer_format_asks_for_an_upgrade),
                                     cmocka_unit_test(bad_settings_are_named)};
  int failed = cmocka_run_group_tests(tests, NULL, NULL);
  unlink(path);
  return failed;
}
