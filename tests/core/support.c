#include "support.h"

#include <stdio.h>

static double distance_to_nearest(const sample *s, const double *x, int n) {
  double least = INFINITY;
  for (int j = 0; j < n; j++)
    for (int image = 0; image < 27; image++) {
      const int shift[3] = {image % 3 - 1, image / 3 % 3 - 1, image / 9 - 1};
      double square = 0;
      for (int c = 0; c < 3; c++) {
        double d = s->x[j][c] - x[c];
        for (int k = 0; k < 3; k++) d += shift[k] * s->cell[k][c];
        square += d * d;
      }
      least = fmin(least, sqrt(square));
    }
  return least;
}

sample random_sample(int n, const char *periodic, uint64_t seed) {
  sample s = {.n = n};
  for (int k = 0; k < 3; k++) {
    s.periodic[k] = periodic[k] == 'T';
    for (int c = 0; c < 3; c++)
      s.cell[k][c] = cbrt(14 * n) * ((k == c) + 0.3 * (random_uniform(&seed) - 0.5));
  }
  for (int i = 0; i < n; i++) {
    s.elements[i] = (int)(random_bits(&seed) % N_ELEMENTS);
    do {
      double fraction[3];
      for (int k = 0; k < 3; k++) fraction[k] = random_uniform(&seed);
      for (int c = 0; c < 3; c++)
        s.x[i][c] = fraction[0] * s.cell[0][c] + fraction[1] * s.cell[1][c] + fraction[2] * s.cell[2][c];
    } while (distance_to_nearest(&s, s.x[i], i) < 1.5);
  }
  return s;
}

mlip_structure structure_of(const sample *s) {
  mlip_structure structure = {
      .n_atoms = s->n, .positions = (const double *)s->x, .elements = s->elements, .state = s->state};
  memcpy(structure.cell, s->cell, sizeof structure.cell);
  memcpy(structure.periodic, s->periodic, sizeof structure.periodic);
  return structure;
}

mlip_results results_of(sample *s) {
  return (mlip_results){.energy = &s->energy,
                        .virial = s->virial,
                        .forces = (double *)s->forces,
                        .atom_energies = s->atom_energies,
                        .atom_virials = (double *)s->atom_virials};
}

void transform(sample *s, const double m[3][3]) {
  for (int i = 0; i < s->n + 3; i++) {
    double *r = i < s->n ? s->x[i] : s->cell[i - s->n];
    const double old[3] = {r[0], r[1], r[2]};
    for (int c = 0; c < 3; c++) r[c] = m[c][0] * old[0] + m[c][1] * old[1] + m[c][2] * old[2];
  }
}

#define SMALL "\"shortest\": 1.4, \"channels\": 8, \"layers\": 2"
#define RADIAL SMALL ", \"radial_hidden\": 8, \"l_max\": 2"
const char *const small_models[] = {
    "acenet {\"shortest\": 1.4, \"layers\": 3, \"channels\": 8, \"hidden\": 16}",
    "mace {" RADIAL ", \"interaction\": \"density_residual\", \"first_interaction\": \"plain\", "
    "\"neighbours\": 150, \"bound\": 3, \"radial_decay\": 1, \"agnesi\": [1.08, 0.92, 4.58]}",
    "nequip {" RADIAL ", \"intervals\": 0, \"tables\": false}",
    "allegro {" RADIAL ", \"scalars\": 8, \"embedding\": 8, \"hidden\": 16, \"intervals\": 192}",
    "schnet {" SMALL "}",
    "painn {" SMALL "}",
    "aimnet2 {\"shortest\": 1.4, \"channels\": 2, \"radial_basis\": 8, \"vectors\": 4, \"hidden\": 16, "
    "\"last_hidden\": 16, \"coulomb\": \"dsf\", \"dsf_cutoff\": 6}",
    "cgcnn {" SMALL ", \"readout_hidden\": 8}",
    NULL};

mlip_potential *random_potential(const char *recipe) {
  mlip_potential *p;
  mlip_error error;
  char model[16];
  snprintf(model, sizeof model, "%.*s", (int)strcspn(recipe, " "), recipe);
  if (mlip_create(model, recipe + strlen(model), (const int[]){1, 6, 14}, N_ELEMENTS, 7, &p, &error))
    check_contains(error.message, "\n", __FILE__, __LINE__);
  mlip_set_reference_energies(p, (const double[]){-0.5, -1.25, -2});
  return p;
}

const char *test_device(void) { return getenv("MLIP_TEST_DEVICE") ? getenv("MLIP_TEST_DEVICE") : "cpu"; }

mlip_context *context_with(const mlip_potential *p, mlip_options options) {
  mlip_context *c;
  mlip_error error = {.message = ""};
  if (!options.device) options.device = test_device();
  mlip_context_create(p, &options, &c, &error);
  assert_string_equal(error.message, "");
  return c;
}

mlip_context *context_of(const mlip_potential *p, int threads, bool training) {
  return context_with(p, (mlip_options){.threads = threads, .training = training});
}

void evaluate(mlip_context *c, sample *s) {
  const mlip_structure structure = structure_of(s);
  const mlip_results results = results_of(s);
  mlip_error error = {.message = ""};
  mlip_compute(c, &structure, 1, &results, &error);
  assert_string_equal(error.message, "");
}

void check_close(const double *a, const double *b, int count, double tolerance, const char *what,
                 const char *file, int line) {
  double scale = 1;
  for (int k = 0; k < count; k++) scale = fmax(scale, fabs(b[k]));
  for (int k = 0; k < count; k++)
    if (!(fabs(a[k] - b[k]) <= tolerance * scale)) {
      print_error("%s[%d] is %.12g, not %.12g within %g\n", what, k, a[k], b[k], tolerance * scale);
      _fail(file, line);
    }
}

void check_contains(const char *text, const char *part, const char *file, int line) {
  if (strstr(text, part)) return;
  print_error("\"%s\" lacks \"%s\"\n", text, part);
  _fail(file, line);
}

void assert_same_results(const sample *a, const sample *b) {
  assert_close(&a->energy, &b->energy, 1, ROUNDING);
  assert_close(a->virial, b->virial, 6, ROUNDING);
  assert_close((const double *)a->forces, (const double *)b->forces, 3 * b->n, ROUNDING);
  assert_close(a->atom_energies, b->atom_energies, b->n, ROUNDING);
  assert_close((const double *)a->atom_virials, (const double *)b->atom_virials, 6 * b->n, ROUNDING);
}

/* ---- Finite differences ---- */

static void assert_forces(mlip_context *c, const sample *s) {
  static sample moved;
  double expected[MOST_ATOMS][3] = {{0}};
  for (int k = 0; k < 3 * s->n; k++)
    for (int sign = -1; sign <= 1; sign += 2) {
      moved = *s;
      moved.x[k / 3][k % 3] += sign * STEP;
      evaluate(c, &moved);
      expected[k / 3][k % 3] -= sign * moved.energy / (2 * STEP);
    }
  assert_close((const double *)s->forces, (const double *)expected, 3 * s->n, TOLERANCE);
}

static void assert_virial(mlip_context *c, const sample *s) {
  static const int row[] = {0, 1, 2, 1, 0, 0}, column[] = {0, 1, 2, 2, 2, 1};
  static sample moved;
  double expected[6] = {0}, by_atom[6] = {0}, step = STEP / 2;
  for (int k = 0; k < 6; k++) {
    for (int sign = -1; sign <= 1; sign += 2) {
      double strain[3][3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
      strain[row[k]][column[k]] += sign * step;
      moved = *s;
      transform(&moved, strain);
      evaluate(c, &moved);
      expected[k] -= sign * moved.energy / (2 * step);
    }
    for (int i = 0; i < s->n; i++) by_atom[k] += s->atom_virials[i][k];
  }
  assert_close(s->virial, expected, 6, TOLERANCE);
  assert_close(by_atom, s->virial, 6, ROUNDING);
}

/* A loss that is linear in the results, with the results of `slopes` as its coefficients. */
static double loss_of(mlip_context *c, sample *s, const sample *slopes) {
  evaluate(c, s);
  double loss = slopes->energy * s->energy;
  for (int k = 0; k < 6; k++) loss += slopes->virial[k] * s->virial[k];
  for (int k = 0; k < 3 * s->n; k++) loss += slopes->forces[k / 3][k % 3] * s->forces[k / 3][k % 3];
  return loss;
}

/* Each parameter is moved along a random direction of its own. */
static void assert_gradient(mlip_potential *p, mlip_context *c, sample *s) {
  static sample slopes = {.energy = 0.7};
  uint64_t seed = 3;
  for (int k = 0; k < 6; k++) slopes.virial[k] = 0.1 * random_normal(&seed);
  for (int k = 0; k < 3 * s->n; k++) slopes.forces[k / 3][k % 3] = random_normal(&seed);
  size_t n = mlip_weight_count(p);
  real *gradient = test_calloc(3 * n, sizeof(real)), *start = gradient + n, *moved = start + n;
  memcpy(start, mlip_weights(p), n * sizeof(real));
  mlip_context *trainer = context_of(p, 2, true);
  static sample trained;
  trained = *s;
  evaluate(trainer, &trained);
  assert_same_results(&trained, s);
  assert_int_equal(
      mlip_gradient(trainer,
                    &(mlip_loss_slopes){&slopes.energy, slopes.virial, (double *)slopes.forces, NULL},
                    gradient, NULL),
      MLIP_OK);

  int n_felt = 0;
  double derived[200] = {0}, expected[200] = {0};
  for (int k = 0; k < mlip_parameter_count(p); k++) {
    mlip_parameter part = mlip_parameter_at(p, k);
    size_t size = (size_t)part.rows * part.columns;
    for (int sign = -1; sign <= 1; sign += 2) {
      uint64_t direction = k;
      memcpy(moved, start, n * sizeof(real));
      for (size_t w = part.offset; w < part.offset + size; w++) {
        double along = random_normal(&direction) / sqrt(part.rows);
        moved[w] += (real)(sign * STEP * along);
        derived[k] += gradient[w] * along / 2;
      }
      mlip_set_weights(p, moved);
      expected[k] += sign * loss_of(c, s, &slopes) / (2 * STEP);
    }
    n_felt += expected[k] != 0;
  }
  assert_true(n_felt >= 0.8 * mlip_parameter_count(p));
  assert_close(derived, expected, mlip_parameter_count(p), TOLERANCE);
  mlip_set_weights(p, start);
  mlip_context_free(trainer);
  test_free(gradient);
}

void assert_derivatives(mlip_potential *p, const sample *given) {
  static sample s;
  s = *given;
  mlip_context *c = context_of(p, 1, false);
  evaluate(c, &s);
  assert_true(fabs(s.virial[0]) + fabs(s.virial[1]) + fabs(s.virial[2]) > 1e-3);
  assert_forces(c, &s);
  assert_virial(c, &s);
  assert_gradient(p, c, &s);
  mlip_context_free(c);
}
