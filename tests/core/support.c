/* Random structures and potentials, comparisons, and finite differences; see support.h. */
#include "support.h"

#include "cpu/tile.h"

#include <stdio.h>

/* ---- Structures ---- */

#define ATOM_VOLUME 14     /* Å³ */
#define LEAST_DISTANCE 1.5 /* Å */
#define SKEW 0.3           /* the range of the cell's random part, relative to its side */

/* From x to the first n atoms, and to their images in the 26 cells around. */
static double distance_to_nearest(const sample *s, const double *x, int n) {
  double least = INFINITY;
  for (int j = 0; j < n; j++) {
    for (int image = 0; image < 27; image++) {
      const int shift[3] = {image % 3 - 1, image / 3 % 3 - 1, image / 9 - 1};
      double square = 0;
      for (int c = 0; c < 3; c++) {
        double d = s->x[j][c] - x[c];
        for (int k = 0; k < 3; k++)
          d += shift[k] * s->cell[k][c];
        square += d * d;
      }
      least = fmin(least, sqrt(square));
    }
  }
  return least;
}

sample random_sample(int n, const char *periodic, uint64_t seed) {
  sample s = {.n = n};
  for (int k = 0; k < 3; k++) {
    s.periodic[k] = periodic[k] == 'T';
    for (int c = 0; c < 3; c++)
      s.cell[k][c] = cbrt(ATOM_VOLUME * n) * ((k == c) + SKEW * (random_uniform(&seed) - 0.5));
  }
  for (int i = 0; i < n; i++) {
    s.elements[i] = (int)(random_bits(&seed) % N_ELEMENTS);
    do {
      double fraction[3];
      for (int k = 0; k < 3; k++)
        fraction[k] = random_uniform(&seed);
      for (int c = 0; c < 3; c++)
        s.x[i][c] = fraction[0] * s.cell[0][c] + fraction[1] * s.cell[1][c] + fraction[2] * s.cell[2][c];
    } while (distance_to_nearest(&s, s.x[i], i) < LEAST_DISTANCE);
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
                        .atom_virials = (double *)s->atom_virials,
                        .charges = s->charges};
}

void add_close_pair(sample *s) {
  memcpy(s->x[1], s->x[0], sizeof s->x[0]);
  s->x[1][0] += 0.8;
}

static void transform_vector(double r[3], const double m[3][3]) {
  const double old[3] = {r[0], r[1], r[2]};
  for (int c = 0; c < 3; c++)
    r[c] = m[c][0] * old[0] + m[c][1] * old[1] + m[c][2] * old[2];
}

void transform(sample *s, const double m[3][3]) {
  for (int i = 0; i < s->n; i++)
    transform_vector(s->x[i], m);
  for (int k = 0; k < 3; k++)
    transform_vector(s->cell[k], m);
}

/* ---- Potentials and contexts ---- */

#define SMALL "\"shortest\": 1.4, \"channels\": 8, \"layers\": 2"
#define RADIAL SMALL ", \"radial_hidden\": 8, \"l_max\": 2"
const char *const small_models[] = {
    "acenet {\"shortest\": 1.4, \"layers\": 3, \"channels\": 8, \"hidden\": 16, \"later_l_max\": 2, "
    "\"state_l_max\": 2, \"angular_decay\": 0.8}",
    "mace {" RADIAL ", \"interaction\": \"density_residual\", \"first_interaction\": \"plain\", "
    "\"neighbours\": 150, \"bound\": 3, \"radial_decay\": 1, \"agnesi\": [1.08, 0.92, 4.58]}",
    "nequip {" RADIAL ", \"layer_norm\": true, \"intervals\": 0, \"tables\": false}",
    "allegro {" RADIAL ", \"scalars\": 8, \"embedding\": 8, \"hidden\": 16, \"intervals\": 192}",
    "schnet {" SMALL "}",
    "painn {" SMALL "}",
    "aimnet2 {\"shortest\": 1.4, \"channels\": 2, \"radial_basis\": 8, \"vectors\": 4, \"hidden\": 16, "
    "\"last_hidden\": 16, \"coulomb\": \"dsf\", \"dsf_cutoff\": 6}",
    "cgcnn {" SMALL ", \"readout_hidden\": 8}",
    "nep {\"shortest\": 1.4, \"channels\": 3, \"radial_channels\": 4, \"hidden\": 8, \"five_body\": true, "
    "\"angular_cutoffs\": [4, 3, 4, 3, 3.5, 4, 4, 4, 4.5]}",
    "dpa4c {\"shortest\": 1.4, \"channels\": 4, \"l_max\": 2, \"vectors\": 2, \"tensors\": 1, "
    "\"radial_modes\": 2, \"radial_basis\": 4, \"radial_hidden\": 4, \"pair_hidden\": 4, \"hidden\": [8, 8]}",
    "mace {" SMALL ", \"radial_hidden\": [8, 8], \"l_max\": 1, \"first_interaction\": \"nonlinear\", "
    "\"interaction\": \"nonlinear\", \"edge_channels\": [4, 4], \"shared_product\": true, \"bound\": 3, "
    "\"radial_decay\": 1, \"charge_classes\": [-2, 2], \"multiplicity_classes\": [1, 3], \"intervals\": 0, "
    "\"tables\": false}",
    NULL};

mlip_potential *random_potential(const char *recipe) {
  mlip_potential *p;
  mlip_error error = {.message = ""};
  char model[64];
  snprintf(model, sizeof model, "%.*s", (int)strcspn(recipe, " "), recipe);
  const unsigned long long seed = 7;
  mlip_create(model, recipe + strlen(model), (const int[]){1, 6, 14}, N_ELEMENTS, seed, &p, &error);
  assert_string_equal(error.message, "");
  mlip_set_reference_energies(p, (const double[]){-0.5, -1.25, -2});
  return p;
}

/* So that no test times a GPU's kernels unasked, or touches the user's cache. */
__attribute__((constructor)) static void pin_variants(void) {
  setenv("MLIP_CUDA_VARIANTS", "default", true);
}

const char *test_device(void) {
  return getenv("MLIP_TEST_DEVICE") ? getenv("MLIP_TEST_DEVICE") : "cpu";
}

mlip_context *context_with(const mlip_potential *p, mlip_options options) {
  mlip_context *c;
  mlip_error error = {.message = ""};
  if (!options.device)
    options.device = test_device();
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

void require_instruction_set(const char *simd) {
  static arena memory;
  const instruction_set *sets[4];
  if (FAILED(&memory))
    assert_string_equal(memory.error.message, "");
  setenv("MLIP_SIMD", simd, 1);
  usable_instruction_sets(&memory, sets);
  if (strcmp(sets[0]->name, simd))
    skip();
}

/* ---- Losses ---- */

sample random_slopes(int n, double size) {
  sample slopes = {.n = n, .energy = 0.7 * size};
  uint64_t seed = 3;
  for (int k = 0; k < 6; k++)
    slopes.virial[k] = 0.1 * size * random_normal(&seed);
  for (int k = 0; k < 3 * n; k++)
    slopes.forces[k / 3][k % 3] = size * random_normal(&seed);
  for (int i = 0; i < n; i++)
    slopes.charges[i] = 0.1 * size * random_normal(&seed);
  return slopes;
}

mlip_loss_slopes slopes_of(const sample *slopes) {
  return (mlip_loss_slopes){.energy = &slopes->energy,
                            .virial = slopes->virial,
                            .forces = (const double *)slopes->forces,
                            .charges = slopes->charges};
}

real *gradient_of(const mlip_potential *p, mlip_context *c, const sample *slopes) {
  real *gradient = calloc(mlip_weight_count(p), sizeof(real));
  const mlip_loss_slopes by_results = slopes_of(slopes);
  assert_int_equal(mlip_gradient(c, &by_results, gradient, NULL), MLIP_OK);
  return gradient;
}

/* ---- Comparisons ---- */

static void check_value(double a, double b, double allowed, const char *what, size_t index, const char *file,
                        int line) {
  if (fabs(a - b) <= allowed)
    return;
  print_error("%s[%zu] is %.12g, not %.12g within %g\n", what, index, a, b, allowed);
  _fail(file, line);
}

static double largest_of(const double *values, int count) {
  double largest = 0;
  for (int k = 0; k < count; k++)
    largest = fmax(largest, fabs(values[k]));
  return largest;
}

static int compare_numbers(const void *a, const void *b) {
  const double *first = a;
  const double *second = b;
  return (*first > *second) - (*first < *second);
}

void check_close(const double *a, const double *b, int count, double tolerance, const char *what,
                 const char *file, int line) {
  const double scale = fmax(1, largest_of(b, count));
  for (int k = 0; k < count; k++)
    check_value(a[k], b[k], tolerance * scale, what, k, file, line);
}

/* What the errors of a part are relative to. Its terms cancel, so they may be some times larger than it. */
static double scale_of_part(double part, double whole) {
  enum { CANCELLATION = 5 };
  return fmin(CANCELLATION * part, whole);
}

void check_rows(const double *a, const double *b, int rows, int width, double tolerance, const char *what,
                const char *file, int line) {
  const double least_size = 0.01; /* for where symmetry cancels every row */
  double sizes[MOST_ATOMS] = {0};
  assert_true(rows <= MOST_ATOMS);
  for (int row = 0; row < rows; row++)
    sizes[row] = largest_of(b + row * width, width);
  qsort(sizes, rows, sizeof *sizes, compare_numbers);
  const double usual = fmax(least_size, sizes[rows / 2]);
  const double whole = fmax(1, largest_of(b, rows * width));
  for (int k = 0; k < rows * width; k++) {
    const double own = largest_of(b + k / width * width, width);
    check_value(a[k], b[k], tolerance * scale_of_part(fmax(own, usual), whole), what, k, file, line);
  }
}

void check_contains(const char *text, const char *part, const char *file, int line) {
  if (strstr(text, part))
    return;
  print_error("\"%s\" lacks \"%s\"\n", text, part);
  _fail(file, line);
}

void assert_same_results(const sample *a, const sample *b) {
  assert_close(&a->energy, &b->energy, 1, ROUNDING);
  assert_close(a->virial, b->virial, 6, ROUNDING);
  assert_rows_close(a->forces, b->forces, b->n, 3, ROUNDING);
  assert_rows_close(a->atom_energies, b->atom_energies, b->n, 1, ROUNDING);
  assert_rows_close(a->atom_virials, b->atom_virials, b->n, 6, ROUNDING);
  assert_rows_close(a->charges, b->charges, b->n, 1, ROUNDING);
}

static size_t size_of(mlip_parameter part) {
  return (size_t)part.rows * part.columns;
}

static double largest_weight(const real *values, size_t count) {
  double largest = 0;
  for (size_t k = 0; k < count; k++)
    largest = fmax(largest, fabs(values[k]));
  return largest;
}

void assert_same_gradients(const mlip_potential *p, const real *a, const real *b) {
  const double whole = largest_weight(b, mlip_weight_count(p));
  assert_true(whole > 0);
  for (int k = 0; k < mlip_parameter_count(p); k++) {
    const mlip_parameter part = mlip_parameter_at(p, k);
    const double scale = scale_of_part(largest_weight(b + part.offset, size_of(part)), whole);
    for (size_t w = 0; w < size_of(part); w++)
      check_value(a[part.offset + w], b[part.offset + w], ROUNDING * scale, part.name, w, __FILE__, __LINE__);
  }
}

/* ---- Finite differences ---- */

/* A line through the space of positions, cells and weights, and a loss along it. */
typedef struct line {
  mlip_potential *potential;
  mlip_context *context;
  const sample *start, *slopes;
  void (*move)(const struct line *along, double step, sample *s);
  int index; /* of the coordinate, strain or parameter */
  const real *weights, *direction;
} line;

typedef struct {
  double value;
  double noise; /* how far rounding may have moved it */
} loss;
enum { ULPS = 8 }; /* that a result may be off by */

static void add_terms(loss *sum, const double *slopes, const double *results, int count) {
  for (int k = 0; k < count; k++) {
    sum->value += slopes[k] * results[k];
    sum->noise += ULPS * EPSILON * fabs(slopes[k] * results[k]);
  }
}

static loss loss_at(const line *along, double step) {
  static sample s;
  const sample *slopes = along->slopes;
  s = *along->start;
  along->move(along, step, &s);
  evaluate(along->context, &s);
  loss sum = {.value = slopes->energy * s.energy};
  for (int i = 0; i < s.n; i++) {
    const double reference = mlip_reference_energies(along->potential)[s.elements[i]]; /* always float64 */
    sum.noise += ULPS * slopes->energy *
                 (EPSILON * fabs(s.atom_energies[i] - reference) + DBL_EPSILON * fabs(reference));
  }
  add_terms(&sum, slopes->virial, s.virial, 6);
  add_terms(&sum, (const double *)slopes->forces, (const double *)s.forces, 3 * s.n);
  add_terms(&sum, slopes->charges, s.charges, s.n);
  return sum;
}

/* Each derivative is judged by its own size. Rounding would hide a small one from a short step, so the step
 * starts long, and is halved as long as the difference neither agrees nor has converged. */
static void assert_derivative(double derived, const line *along, double step, const char *what) {
  enum { CONVERGED = 2 }; /* halvings in a row that change nothing */
  double expected = INFINITY;
  double allowed = 0;
  int n_unchanged = 0;
  while (n_unchanged < CONVERGED && fabs(expected - derived) > allowed) {
    const loss behind = loss_at(along, -step);
    const loss ahead = loss_at(along, step);
    const double last = expected;
    expected = (ahead.value - behind.value) / (2 * step);
    allowed = TOLERANCE * fabs(expected) + (ahead.noise + behind.noise) / (2 * step);
    n_unchanged = fabs(expected - last) <= allowed ? n_unchanged + 1 : 0;
    step /= 2;
  }
  check_value(derived, expected, allowed, what, along->index, __FILE__, __LINE__);
}

static void move_atom(const line *along, double step, sample *s) {
  s->x[along->index / 3][along->index % 3] += step;
}

static void strain_cell(const line *along, double step, sample *s) {
  static const int row[] = {0, 1, 2, 1, 0, 0}; /* of each component of a virial */
  static const int column[] = {0, 1, 2, 2, 2, 1};
  double strain[3][3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
  strain[row[along->index]][column[along->index]] += step;
  transform(s, strain);
}

static real *copy_of_weights(const mlip_potential *p, const real *weights) {
  const size_t bytes = mlip_weight_count(p) * sizeof(real);
  real *copy = malloc(bytes);
  assert_non_null(copy);
  return memcpy(copy, weights, bytes);
}

static void move_parameter(const line *along, double step, sample *) {
  const mlip_parameter part = mlip_parameter_at(along->potential, along->index);
  real *moved = copy_of_weights(along->potential, along->weights);
  for (size_t w = part.offset; w < part.offset + size_of(part); w++)
    moved[w] += (real)(step * along->direction[w]);
  mlip_set_weights(along->potential, moved);
  free(moved);
}

static void assert_forces(line along) {
  along.move = move_atom;
  for (int k = 0; k < 3 * along.start->n; k++) {
    along.index = k;
    assert_derivative(-along.start->forces[k / 3][k % 3], &along, 16 * STEP, "-forces");
  }
}

static void assert_virial(line along) {
  const sample *s = along.start;
  double by_atom[6] = {0};
  along.move = strain_cell;
  for (int k = 0; k < 6; k++) {
    along.index = k;
    assert_derivative(-s->virial[k], &along, 4 * STEP, "-virial");
    for (int i = 0; i < s->n; i++)
      by_atom[k] += s->atom_virials[i][k];
  }
  assert_close(by_atom, s->virial, 6, ROUNDING);
}

static real *gradient_at(const line *along) {
  static sample trained;
  trained = *along->start;
  mlip_context *trainer = context_of(along->potential, 2, true);
  evaluate(trainer, &trained);
  /* Training has other tables, so small rows need not agree to their own size. */
  assert_close(&trained.energy, &along->start->energy, 1, ROUNDING);
  assert_close(trained.virial, along->start->virial, 6, ROUNDING);
  assert_close((double *)trained.forces, (const double *)along->start->forces, 3 * trained.n, ROUNDING);
  real *gradient = gradient_of(along->potential, trainer, along->slopes);
  mlip_context_free(trainer);
  return gradient;
}

/* Each parameter moves in a random direction, though each weight uphill, so that their terms do not cancel.
 */
static void assert_gradient(line along) {
  static sample slopes;
  slopes = random_slopes(along.start->n, 1);
  along.slopes = &slopes;
  mlip_potential *p = along.potential;
  real *gradient = gradient_at(&along);
  real *weights = copy_of_weights(p, mlip_weights(p));
  real *direction = calloc(mlip_weight_count(p), sizeof(real));
  assert_non_null(direction);
  along.weights = weights;
  along.direction = direction;
  along.move = move_parameter;
  uint64_t seed = 1;
  int n_felt = 0;
  for (int k = 0; k < mlip_parameter_count(p); k++) {
    const mlip_parameter part = mlip_parameter_at(p, k);
    double derivative = 0;
    for (size_t w = part.offset; w < part.offset + size_of(part); w++) {
      direction[w] = (real)(random_normal(&seed) / sqrt(part.rows));
      if (direction[w] * gradient[w] < 0)
        direction[w] *= -1;
      derivative += direction[w] * gradient[w];
    }
    along.index = k;
    assert_derivative(derivative, &along, 32 * STEP, part.name);
    n_felt += derivative != 0;
  }
  /* Most parameters must matter to the loss, or the test would prove little. */
  assert_true(n_felt >= 0.8 * mlip_parameter_count(p));
  mlip_set_weights(p, weights);
  free(gradient);
  free(weights);
  free(direction);
}

void assert_derivatives(mlip_potential *p, const sample *given) {
  static sample s;
  s = *given;
  mlip_context *c = context_of(p, 1, false);
  evaluate(c, &s);
  assert_true(fabs(s.virial[0]) + fabs(s.virial[1]) + fabs(s.virial[2]) > 1e-3);
  static const sample energy_alone = {.energy = 1};
  const line along = {.potential = p, .context = c, .start = &s, .slopes = &energy_alone};
  assert_forces(along);
  assert_virial(along);
  assert_gradient(along);
  mlip_context_free(c);
}
