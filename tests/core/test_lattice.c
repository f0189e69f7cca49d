/* Lattice sums by each method, against sums that are written out here. */
#include "context.h"
#include "lattice/lattice.h"
#include "lattice/system.h"
#include "layers/coulomb.h"
#include "support.h"
#include "thread_ranks.h"

#define COULOMB 14.399645351950548
#define CUTOFF 4.5

static const double CHARGES[N_ELEMENTS] = {1, -1, 0.3};

/* ---- Potentials ---- */

static view by_element(graph *g, const double *values, int width) {
  const view x = graph_tensor(g, ON_ATOMS, 1, width);
  add_into(g, by(graph_constant(g, N_ELEMENTS, 1, width, values), ROW_ELEMENT), x);
  return x;
}

static mlip_potential *potential_of(void (*build)(graph *g, double accuracy), double accuracy) {
  mlip_potential *p = potential_new();
  if (FAILED(&p->arena))
    assert_string_equal(p->arena.error.message, "");
  graph *g = graph_new(&p->arena, N_ELEMENTS, CUTOFF);
  build(g, accuracy);
  potential_adopt(p, g);
  potential_randomise(p, 1);
  return p;
}

static void add_ewald(graph *g, view q, double accuracy) {
  add_coulomb_energy(g, q, (coulomb_method){.sum = COULOMB_EWALD, .ewald_accuracy = accuracy});
}

static void fixed_charges(graph *g, double accuracy) {
  add_ewald(g, by_element(g, CHARGES, 1), accuracy);
}

/* a[Z] + Σ_j b[Z_j] (1 - r²/cutoff²)³, in each channel */
static view varying_sources(graph *g, int channels) {
  const view x = graph_tensor(g, ON_ATOMS, 1, channels);
  add_into(g, graph_element_parameter(g, "a", 1, channels, 0, 0.5), x);
  formula *f = formula_new(g->arena);
  const expr square = times(f, 1 / (CUTOFF * CUTOFF), sum_of_squares(f, 0, 0, 3));
  store(f, 0, 0, mul(f, polynomial(f, square, (const double[]){1, -3, 3, -1}, 4), load(f, 1, 0)));
  const view b = by(graph_element_parameter(g, "b", 1, channels, 0, 0.2), ROW_NEIGHBOUR_ELEMENT);
  graph_formula(g, f, VIEWS(g->vector, b), VIEWS(by(x, ROW_CENTRE)));
  return x;
}

static void varying_charges(graph *g, double accuracy) {
  add_ewald(g, varying_sources(g, 1), accuracy);
}

/* A kernel with a range: exp(-r²/w²) for two widths. */
enum { N_GAUSSIANS = 2 };
static const double SPREADS[N_GAUSSIANS] = {2, 3};
static const double GAUSSIAN_SOURCES[N_ELEMENTS * N_GAUSSIANS] = {0.3, 0.1, -0.2, 0.2, 0.5, -0.1};

static void gaussians_in_space(const lattice_kernel *, double r2, double *values, double *slopes) {
  for (int c = 0; c < N_GAUSSIANS; c++) {
    values[c] = exp(-r2 / pow(SPREADS[c], 2));
    slopes[c] = -values[c] / pow(SPREADS[c], 2);
  }
}

static void gaussians_in_waves(const lattice_kernel *, double k2, double *values, double *slopes) {
  for (int c = 0; c < N_GAUSSIANS; c++) {
    values[c] = pow(sqrt(M_PI) * SPREADS[c], 3) * exp(-k2 * pow(SPREADS[c], 2) / 4);
    slopes[c] = -values[c] * pow(SPREADS[c], 2) / 4;
  }
}

static const lattice_kernel *gaussian_kernel(graph *g, double accuracy) {
  lattice_kernel *kernel = NEW(g->arena, lattice_kernel, 1);
  *kernel = (lattice_kernel){.channels = N_GAUSSIANS,
                             .in_space = gaussians_in_space,
                             .in_waves = gaussians_in_waves,
                             .k_max = 2 * sqrt(-log(accuracy)) / SPREADS[0],
                             .accuracy = accuracy,
                             .range = sqrt(-log(accuracy)) * SPREADS[1]};
  return kernel;
}

static void gaussian_energy(graph *g, double accuracy) {
  graph_lattice_energy(g, by_element(g, GAUSSIAN_SOURCES, N_GAUSSIANS), gaussian_kernel(g, accuracy));
}

/* The same energy, from the general sum. */
static void gaussian_sum(graph *g, double accuracy) {
  const view x = by_element(g, GAUSSIAN_SOURCES, N_GAUSSIANS);
  const view y = graph_lattice_sum(g, x, gaussian_kernel(g, accuracy));
  add_into(g, product(g, product(g, x, y), one_number(g, 0.5)), g->energy);
}

/* One sum gives the sources of the next. */
static void sums_in_a_row(graph *g, double accuracy) {
  const lattice_kernel *kernel = gaussian_kernel(g, accuracy);
  const view counts = graph_lattice_sum(g, varying_sources(g, N_GAUSSIANS), kernel);
  graph_lattice_energy(g, activated(g, counts, TANH), kernel);
}

/* ---- Methods ---- */

static const char *method_of(const mlip_context *c) {
  const lattice_system *s = lattice_system_at(c->plan->lattice, 0, 0);
  const char *names[2][3] = {{"", "ewald", "mesh"}, {"pairs", "pairs and ewald", "pairs and mesh"}};
  return names[s->has_pairs][s->waves.method];
}

typedef struct {
  int n_atoms;
  const char *periodic;
  double vacuum; /* the cell is this many times as long as the atoms need */
  double accuracy;
  const char *method;
} example;

/* The charges sum to zero. Atoms lie up to two cells away. */
static sample sample_for(example e) {
  sample s = random_sample(e.n_atoms, e.periodic, 5);
  for (int a = 0; a < 3; a++)
    for (int c = 0; c < 3; c++)
      s.cell[a][c] *= e.vacuum;
  for (int i = 0; i < s.n; i++) {
    s.elements[i] = i % 2;
    if (s.periodic[i % 3] && i % 5 == 0)
      for (int c = 0; c < 3; c++)
        s.x[i][c] += (i % 2 ? 2 : -1) * s.cell[i % 3][c];
  }
  return s;
}

/* ---- The sums, written out ---- */

/* Adds to the energies, forces and virials what atom j, which is at d from atom i, gives that atom. */
static void add_pair(sample *s, int i, const double d[3], double energy, double slope_by_r2) {
  s->energy += energy / 2;
  s->atom_energies[i] += energy / 2;
  for (int c = 0; c < 3; c++)
    s->forces[i][c] += 2 * slope_by_r2 * d[c];
  for (int v = 0; v < 6; v++) {
    const double term = -slope_by_r2 * d[VIRIAL_AXES[v][0]] * d[VIRIAL_AXES[v][1]];
    s->virial[v] += term;
    s->atom_virials[i][v] += term;
  }
}

static arena memory;

static lattice cell_of(const sample *s) {
  const mlip_structure structure = structure_of(s);
  return lattice_of(&memory, &structure, 0, 1);
}

typedef void pair_term(sample *s, int i, int j, const double d[3]);

static void add_images(sample *s, const lattice *cell, int i, int j, double reach, pair_term *term) {
  double d[3] = {s->x[j][0] - s->x[i][0], s->x[j][1] - s->x[i][1], s->x[j][2] - s->x[i][2]};
  int low[3] = {0};
  int high[3] = {0};
  for (int a = 0; a < cell->n; a++) {
    const double cells = reach * sqrt(dot3(cell->dual[a], cell->dual[a]));
    low[a] = (int)ceil(-cells - dot3(d, cell->dual[a]));
    high[a] = (int)floor(cells - dot3(d, cell->dual[a]));
  }
  for (int n0 = low[0]; n0 <= high[0]; n0++) {
    for (int n1 = low[1]; n1 <= high[1]; n1++) {
      for (int n2 = low[2]; n2 <= high[2]; n2++) {
        double image[3];
        for (int c = 0; c < 3; c++)
          image[c] = d[c] + n0 * cell->vectors[0][c] + n1 * cell->vectors[1][c] + n2 * cell->vectors[2][c];
        if (dot3(image, image) > 0 && dot3(image, image) < reach * reach)
          term(s, i, j, image);
      }
    }
  }
}

/* `s` has no results yet. */
static sample summed_in_space(sample s, double reach, pair_term *term) {
  const lattice cell = cell_of(&s);
  for (int i = 0; i < s.n; i++)
    for (int j = 0; j < s.n; j++)
      add_images(&s, &cell, i, j, reach, term);
  return s;
}

static void gaussian_pair(sample *s, int i, int j, const double d[3]) {
  double values[N_GAUSSIANS];
  double slopes[N_GAUSSIANS];
  gaussians_in_space(NULL, dot3(d, d), values, slopes);
  for (int c = 0; c < N_GAUSSIANS; c++) {
    const double sources = GAUSSIAN_SOURCES[s->elements[i] * N_GAUSSIANS + c] *
                           GAUSSIAN_SOURCES[s->elements[j] * N_GAUSSIANS + c];
    add_pair(s, i, d, sources * values[c], sources * slopes[c]);
  }
}

static void coulomb_pair(sample *s, int i, int j, const double d[3]) {
  const double energy = COULOMB * CHARGES[s->elements[i]] * CHARGES[s->elements[j]] / sqrt(dot3(d, d));
  add_pair(s, i, d, energy, -energy / (2 * dot3(d, d)));
}

static double largest_difference(const double *a, const double *b, int count) {
  double largest = 0;
  for (int k = 0; k < count; k++)
    largest = isnan(a[k] - b[k]) ? INFINITY : fmax(largest, fabs(a[k] - b[k]));
  return largest;
}

/* `allowed` is for an atom, in eV and Å. */
#define assert_within(a, b, count, allowed)                                                                  \
  assert_close((double[]){largest_difference((const double *)(a), (const double *)(b), count)},              \
               (double[]){0}, 1, allowed)

static void assert_forces_and_energy(const sample *a, const sample *b, double allowed) {
  assert_within(a->forces, b->forces, 3 * a->n, allowed);
  assert_within(&a->energy, &b->energy, 1, allowed * a->n / 4);
}

static void assert_all_results(const sample *a, const sample *b, double allowed) {
  assert_forces_and_energy(a, b, allowed);
  assert_within(a->atom_energies, b->atom_energies, a->n, allowed);
  assert_within(a->atom_virials, b->atom_virials, 6 * a->n, 5 * allowed);
  assert_within(a->virial, b->virial, 6, 5 * allowed * a->n);
}

static sample evaluated(void (*build)(graph *, double), example e, sample s) {
  mlip_potential *p = potential_of(build, e.accuracy);
  mlip_context *c = context_of(p, 2, false);
  evaluate(c, &s);
  if (e.method)
    assert_string_equal(method_of(c), e.method);
  mlip_context_free(c);
  mlip_potential_free(p);
  return s;
}

/* The largest error of any force between unit charges. Their root mean square is some times less. */
static double coulomb_error(double accuracy) {
  return 3 * COULOMB * (accuracy + 8 * EPSILON);
}

static void kernels_with_a_range_match_their_sums_in_space(void **) {
  static const example examples[] = {{4, "TTT", 1, 1e-6, "ewald"},  {4, "TFT", 1, 1e-6, "ewald"},
                                     {4, "FTF", 1, 1e-6, "ewald"},  {20, "FFF", 1, 1e-6, "pairs"},
                                     {20, "TTT", 4, 1e-6, "pairs"}, {100, "TTT", 1, 1e-6, "mesh"},
                                     {100, "FTT", 1, 1e-4, "mesh"}, {300, "FFF", 1, 1e-3, "mesh"}};
  for (const example *e = examples; e < examples + COUNT(examples); e++) {
    const sample s = sample_for(*e);
    const sample expected = summed_in_space(s, 5 * SPREADS[1], gaussian_pair);
    const sample of_energy = evaluated(gaussian_energy, *e, s);
    const sample of_sum = evaluated(gaussian_sum, *e, s);
    assert_all_results(&of_energy, &expected, 3 * e->accuracy + 4 * EPSILON);
    assert_all_results(&of_sum, &expected, 3 * e->accuracy + 4 * EPSILON);
  }
}

static void charged_molecules_get_the_plain_sum(void **) {
  static const example examples[] = {{30, "FFF", 1, 1e-5, "pairs"}, {600, "FFF", 1, 1e-2, "mesh"}};
  for (const example *e = examples; e < examples + COUNT(examples); e++) {
    sample s = sample_for(*e);
    s.elements[0] = 2;
    const sample expected = summed_in_space(s, INFINITY, coulomb_pair);
    const sample found = evaluated(fixed_charges, *e, s);
    const bool is_exact = !strcmp(e->method, "pairs");
    assert_all_results(&found, &expected, coulomb_error(is_exact ? 1e-13 : e->accuracy));
  }
}

/* Each image of the neutral cell is taken whole, so the rest falls as 1 / (their number)². */
static void wires_match_a_long_row_of_cells(void **) {
  static const example examples[] = {
      {4, "TFF", 1, 1e-6, "ewald"}, {30, "FFT", 1, 1e-5, "mesh"}, {6, "FTF", 6, 1e-6, "pairs and ewald"}};
  enum { N_CELLS = 3000 };
  for (const example *e = examples; e < examples + COUNT(examples); e++) {
    sample expected = sample_for(*e);
    const sample found = evaluated(fixed_charges, *e, expected);
    const lattice cell = cell_of(&expected);
    for (int pair = 0; pair < expected.n * expected.n; pair++) {
      const int i = pair / expected.n;
      const int j = pair % expected.n;
      for (int n = -N_CELLS; n <= N_CELLS; n++) {
        double d[3];
        for (int c = 0; c < 3; c++)
          d[c] = expected.x[j][c] - expected.x[i][c] + n * cell.vectors[0][c];
        if (i != j || n != 0)
          coulomb_pair(&expected, i, j, d);
      }
    }
    assert_forces_and_energy(&found, &expected, coulomb_error(e->accuracy));
    assert_within(found.virial, expected.virial, 6, found.n * coulomb_error(e->accuracy));
  }
}

/* A stack of neutral slabs differs from one slab by the field of their dipoles (Yeh and Berkowitz 1999). */
static void slabs_match_a_stack_without_its_dipole_field(void **) {
  static const example examples[] = {
      {4, "TTF", 1, 1e-6, "ewald"}, {100, "TFT", 1, 1e-5, "mesh"}, {6, "FTT", 5, 1e-6, "pairs and ewald"}};
  for (const example *e = examples; e < examples + COUNT(examples); e++) {
    sample stack = sample_for(*e);
    const sample found = evaluated(fixed_charges, *e, stack);
    const int open = (int)(strchr(e->periodic, 'F') - e->periodic);
    stack.periodic[open] = true;
    for (int c = 0; c < 3; c++)
      stack.cell[open][c] *= 5;
    sample expected = evaluated(fixed_charges, (example){.accuracy = e->accuracy / 30}, stack);

    const double *u = stack.cell[(open + 1) % 3];
    const double *v = stack.cell[(open + 2) % 3];
    const double normal[] = {u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]};
    const double factor = 2 * M_PI * COULOMB / fabs(dot3(normal, stack.cell[open])) / dot3(normal, normal);
    double dipole = 0;
    for (int i = 0; i < stack.n; i++)
      dipole += CHARGES[stack.elements[i]] * dot3(normal, stack.x[i]);
    expected.energy += factor * dipole * dipole;
    for (int k = 0; k < 3 * stack.n; k++)
      expected.forces[k / 3][k % 3] -= 2 * factor * dipole * CHARGES[stack.elements[k / 3]] * normal[k % 3];
    assert_forces_and_energy(&found, &expected, coulomb_error(e->accuracy));
  }
}

/* ---- Crystals ---- */

typedef struct {
  int n_atoms;
  double cell[3][3], x[2][3]; /* in units of the distance that the constant is for */
  double madelung;
} crystal;

static sample supercell(const crystal *unit, int repeats, double distance) {
  sample s = {.periodic = {true, true, true}};
  for (int k = 0; k < 9; k++)
    s.cell[k / 3][k % 3] = unit->cell[k / 3][k % 3] * distance * repeats;
  for (int image = 0; image < repeats * repeats * repeats; image++) {
    const int n[] = {image % repeats, image / repeats % repeats, image / repeats / repeats};
    for (int i = 0; i < unit->n_atoms; i++) {
      s.elements[s.n] = i;
      for (int c = 0; c < 3; c++)
        s.x[s.n][c] = distance * (unit->x[i][c] + n[0] * unit->cell[0][c] + n[1] * unit->cell[1][c] +
                                  n[2] * unit->cell[2][c]);
      s.n++;
    }
  }
  return s;
}

static void madelung_constants_come_out_to_a_millionth(void **) {
  const double third = 1 / sqrt(3);
  const crystal crystals[] = {
      {2, {{0, 1, 1}, {1, 0, 1}, {1, 1, 0}}, {{0, 0, 0}, {1, 0, 0}}, 1.747564594633}, /* rock salt */
      {2,
       {{2 * third, 0, 0}, {0, 2 * third, 0}, {0, 0, 2 * third}},
       {{0, 0, 0}, {third, third, third}},
       1.762674773071}, /* CsCl */
      {2,
       {{0, 2 * third, 2 * third}, {2 * third, 0, 2 * third}, {2 * third, 2 * third, 0}},
       {{0, 0, 0}, {third, third, third}},
       1.638055053389}, /* zinc blende */
      {1,
       {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}},
       {{0, 0, 0}},
       2.837297479481 / 2}}; /* one ion in its background */
  static const struct {
    int repeats;
    double distance;
    const char *method;
  } sizes[] = {{1, 2.8, "ewald"}, {6, 2, "mesh"}, {1, 40, "pairs and ewald"}};
  for (const crystal *unit = crystals; unit < crystals + COUNT(crystals); unit++) {
    for (int k = 0; k < COUNT(sizes); k++) {
      const sample s = evaluated(fixed_charges, (example){.accuracy = 1e-7, .method = sizes[k].method},
                                 supercell(unit, sizes[k].repeats, sizes[k].distance));
      const double found = -s.energy * sizes[k].distance / COULOMB * unit->n_atoms / s.n;
      assert_within(&found, &unit->madelung, 1, 1e-6 + 8 * EPSILON);
      const double trace = s.virial[0] + s.virial[1] + s.virial[2]; /* E is of degree -1 in the lengths */
      assert_close(&trace, &s.energy, 1, 3e-5);
    }
  }
}

static void each_accuracy_is_kept_in_a_charged_triclinic_cell(void **) {
  for (int n_atoms = 6; n_atoms < 400; n_atoms *= 7) {
    sample s = sample_for((example){.n_atoms = n_atoms, .periodic = "TTT", .vacuum = 1});
    s.elements[0] = 2;
    const sample expected = evaluated(fixed_charges, (example){.accuracy = 1e-9}, s);
    for (double accuracy = 1e-2; accuracy > 1e-7; accuracy /= 10) {
      const sample found = evaluated(fixed_charges, (example){.accuracy = accuracy}, s);
      assert_forces_and_energy(&found, &expected, coulomb_error(accuracy));
    }
  }
}

/* One context follows a cell through several meshes, and its table must not go stale. */
static void a_changing_cell_gives_what_a_new_context_does(void **) {
  const example e = {60, "TTT", 1, 1e-5, "mesh"};
  mlip_potential *p = potential_of(fixed_charges, e.accuracy);
  mlip_context *c = context_of(p, 2, false);
  sample s = sample_for(e);
  for (int k = 0; k < 6; k++) {
    const mlip_structure structure = structure_of(&s);
    assert_int_equal(mlip_compute(c, &structure, 1, &(mlip_results){.energy = &s.energy}, NULL), MLIP_OK);
    evaluate(c, &s);
    const sample anew = evaluated(fixed_charges, e, s);
    assert_same_results(&s, &anew);
    transform(&s, (const double[3][3]){{1.05, 0.02, 0}, {0, 1, 0}, {0, 0, 0.99}});
  }
  mlip_context_free(c);
  mlip_potential_free(p);
}

static const example MIXED[] = {{4, "TTT", 1, 1e-8, "ewald"},
                                {300, "TTT", 1, 1e-7, "mesh"},
                                {200, "TTF", 1, 1e-7, "pairs and mesh"},
                                {4, "TFT", 1, 1e-8, "ewald"},
                                {4, "FTF", 1, 1e-8, "ewald"},
                                {6, "FFF", 1, 1e-8, "pairs"},
                                {4, "TTT", 5, 1e-8, "pairs and ewald"}};

static void a_batch_gives_what_its_structures_do_alone(void **) {
  enum { N = COUNT(MIXED) };
  mlip_potential *p = potential_of(varying_charges, 1e-5);
  mlip_context *c = context_of(p, 2, false);
  sample *samples = calloc(N, sizeof *samples);
  assert_non_null(samples);
  mlip_structure structures[N + 1] = {0}; /* the last is empty */
  for (int k = 0; k < N; k++) {
    samples[k] = sample_for(MIXED[k]);
    structures[k] = structure_of(&samples[k]);
    evaluate(c, &samples[k]);
  }
  double energies[N + 1];
  double virials[N + 1][6];
  double forces[MOST_ATOMS][3];
  const mlip_results results = {.energy = energies, .virial = *virials, .forces = *forces};
  assert_int_equal(mlip_compute(c, structures, N + 1, &results, NULL), MLIP_OK);
  int first = 0;
  for (int k = 0; k < N; k++) {
    assert_close(&energies[k], &samples[k].energy, 1, ROUNDING);
    assert_close(virials[k], samples[k].virial, 6, ROUNDING);
    assert_close(forces[first], *samples[k].forces, 3 * samples[k].n, ROUNDING);
    first += samples[k].n;
  }
  free(samples);
  mlip_context_free(c);
  mlip_potential_free(p);
}

/* ---- Derivatives ---- */

/* The sums cancel by far more than a model's do, so their differences need a longer step than STEP. */
static const double LONG_STEP = sizeof(real) == sizeof(double) ? 3e-5 : 3e-3;
static const double SLOPE_TOLERANCE = sizeof(real) == sizeof(double) ? 1e-6 : 1e-2;

/* Three coordinates, and then the six strains. */
enum { N_MOVES = 3, N_CHANGES = N_MOVES + 6 };

static double energy_after(mlip_context *c, sample s, int change, double step) {
  double strain[3][3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
  if (change < N_MOVES)
    s.x[change][change] += step;
  else
    strain[VIRIAL_AXES[change - N_MOVES][0]][VIRIAL_AXES[change - N_MOVES][1]] += step;
  transform(&s, strain);
  evaluate(c, &s);
  return s.energy;
}

static void assert_forces_and_virials(const mlip_potential *p, example e) {
  mlip_context *c = context_of(p, 2, false);
  sample s = sample_for(e);
  evaluate(c, &s);
  assert_string_equal(method_of(c), e.method);
  double expected[N_CHANGES];
  for (int k = 0; k < N_CHANGES; k++)
    expected[k] = (energy_after(c, s, k, -LONG_STEP) - energy_after(c, s, k, LONG_STEP)) / (2 * LONG_STEP);
  const double forces[N_MOVES] = {s.forces[0][0], s.forces[1][1], s.forces[2][2]};
  assert_close(forces, expected, N_MOVES, SLOPE_TOLERANCE);
  assert_close(s.virial, expected + N_MOVES, 6, SLOPE_TOLERANCE);
  mlip_context_free(c);
}

static double loss_after(mlip_potential *p, mlip_context *c, sample s, const sample *slopes, size_t weight,
                         double step) {
  real weights[2 * N_ELEMENTS];
  memcpy(weights, mlip_weights(p), sizeof weights);
  const real original = weights[weight];
  weights[weight] += (real)step;
  mlip_set_weights(p, weights);
  evaluate(c, &s);
  weights[weight] = original;
  mlip_set_weights(p, weights);
  double loss = slopes->energy * s.energy;
  for (int v = 0; v < 6; v++)
    loss += slopes->virial[v] * s.virial[v];
  for (int i = 0; i < s.n; i++)
    loss += dot3(slopes->forces[i], s.forces[i]);
  return loss;
}

/* The loss is quadratic in the weights, so a long step is exact. */
static void assert_gradient(mlip_potential *p, example e) {
  const double step = 0.125;
  mlip_context *c = context_of(p, 2, true);
  sample s = sample_for(e);
  const sample slopes = random_slopes(s.n, 1e-3);
  evaluate(c, &s);
  real *gradient = gradient_of(p, c, &slopes);
  for (size_t w = 0; w < mlip_weight_count(p); w++) {
    const double expected =
        (loss_after(p, c, s, &slopes, w, step) - loss_after(p, c, s, &slopes, w, -step)) / (2 * step);
    assert_close((double[]){1e3 * gradient[w]}, (double[]){1e3 * expected}, 1, 100 * ROUNDING);
  }
  free(gradient);
  mlip_context_free(c);
}

static void varying_charges_have_the_right_derivatives(void **) {
  for (const example *e = MIXED; e < MIXED + COUNT(MIXED); e++) {
    mlip_potential *p = potential_of(varying_charges, e->accuracy);
    assert_forces_and_virials(p, *e);
    assert_gradient(p, *e);
    mlip_potential_free(p);
  }
}

static void sums_in_a_row_have_the_right_forces_and_virials(void **) {
  static const example examples[] = {
      {4, "TTT", 1, 1e-8, "ewald"}, {200, "TTT", 1, 1e-7, "mesh"}, {6, "FFF", 1, 1e-8, "pairs"}};
  for (const example *e = examples; e < examples + COUNT(examples); e++) {
    mlip_potential *p = potential_of(sums_in_a_row, e->accuracy);
    assert_forces_and_virials(p, *e);
    mlip_potential_free(p);
  }
}

/* ---- Ranks ---- */

static void any_division_among_ranks_gives_the_same(void **) {
  static const example examples[] = {{4, "TTT", 1, 1e-6, "ewald"},
                                     {20, "FFF", 1, 1e-6, "pairs"},
                                     {400, "TTT", 1, 1e-4, "mesh"},
                                     {100, "TFT", 1, 1e-4, "mesh"},
                                     {300, "FFF", 1, 1e-3, "mesh"}};
  for (const example *e = examples; e < examples + COUNT(examples); e++) {
    mlip_potential *p = potential_of(gaussian_sum, e->accuracy);
    const sample start = random_sample(e->n_atoms, e->periodic, 3);
    const sample expected = evaluated(gaussian_sum, *e, start);
    for (int n_ranks = 3; n_ranks <= MOST_RANKS; n_ranks += 4) {
      for (int in_layers = 0; in_layers < 2; in_layers++) {
        sample found = start;
        evaluate_on_ranks(p, CUTOFF, &found, n_ranks, in_layers);
        assert_all_results(&found, &expected, ROUNDING);
      }
    }
    mlip_potential_free(p);
  }
}

/* ---- Refusals ---- */

static void what_cannot_be_summed_is_refused(void **) {
  mlip_potential *p = potential_of(fixed_charges, 1e-5);
  mlip_potential *untrainable = potential_of(sums_in_a_row, 1e-3);
  mlip_context *c;
  mlip_error error;
  mlip_context_create(p, &(mlip_options){.device = "cpu", .moments = true}, &c, &error);
  assert_contains(error.message, "no local heat flux");
  mlip_context_create(untrainable, &(mlip_options){.device = "cpu", .training = true}, &c, &error);
  assert_contains(error.message, "only an energy can be trained");

  c = context_of(p, 1, false);
  mlip_set_domain(c, &(mlip_domain){.reach = CUTOFF}, NULL, &error);
  assert_contains(error.message, "the domain needs its `cell`");
  mlip_set_domain(c, &(mlip_domain){.reach = CUTOFF, .cell = &(mlip_cell){.periodic = {false}}, .n_ranks = 2},
                  NULL, &error);
  assert_contains(error.message, "`all_to_all`");

  sample s = random_sample(4, "TTF", 1);
  s.x[0][2] = 1e8;
  const mlip_structure structure = structure_of(&s);
  assert_int_equal(mlip_compute(c, &structure, 1, &(mlip_results){.energy = &s.energy}, &error),
                   MLIP_BAD_STRUCTURE);
  assert_contains(error.message, "has an atom flown far away?");
  mlip_context_free(c);
  mlip_potential_free(untrainable);
  mlip_potential_free(p);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(kernels_with_a_range_match_their_sums_in_space),
                                     cmocka_unit_test(charged_molecules_get_the_plain_sum),
                                     cmocka_unit_test(wires_match_a_long_row_of_cells),
                                     cmocka_unit_test(slabs_match_a_stack_without_its_dipole_field),
                                     cmocka_unit_test(madelung_constants_come_out_to_a_millionth),
                                     cmocka_unit_test(each_accuracy_is_kept_in_a_charged_triclinic_cell),
                                     cmocka_unit_test(a_changing_cell_gives_what_a_new_context_does),
                                     cmocka_unit_test(a_batch_gives_what_its_structures_do_alone),
                                     cmocka_unit_test(varying_charges_have_the_right_derivatives),
                                     cmocka_unit_test(sums_in_a_row_have_the_right_forces_and_virials),
                                     cmocka_unit_test(any_division_among_ranks_gives_the_same),
                                     cmocka_unit_test(what_cannot_be_summed_is_refused)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
