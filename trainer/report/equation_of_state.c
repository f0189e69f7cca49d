/* The report's section on energy against volume. For each of the commonest compositions, it scales the lowest
 * frame uniformly. A frame that lies well below the curves so far is another phase, and gets a curve too. */
#include "report/page.h"
#include "report/plot.h"
#include "report/sections.h"

enum { MOST_COMPOSITIONS = 3, MOST_CURVES = 3, MOST_READ = 100000, CURVE_POINTS = 36 };
#define LEAST_VOLUME 0.65 /* of the lowest frame's */
#define GREATEST_VOLUME 1.35
#define WELL_BELOW 0.03     /* eV an atom */
#define MOSTLY_VACUUM 150.0 /* Å³ an atom; caesium has 117 */
#define VACUUM 6.0          /* Å between planes of atoms */

/* A training frame. Here all volumes and energies are for one atom, and energies are above the references. */
typedef struct {
  const entry *entry;
  uint64_t composition;
  double volume, energy;
} point;

typedef struct {
  point *at; /* of one composition, the lowest first */
  int count;
} family;

typedef struct {
  const entry *entry;
  const char *formula;
  double volume, bulk_modulus; /* at the least energy; NaN if that is at an end of the curve */
} phase;

/* It is the same for a supercell. */
static uint64_t composition_of(const frame *f) {
  double fractions[N_NUMBERS] = {0};
  count_elements(f, fractions);
  for (int z = 0; z < N_NUMBERS; z++)
    fractions[z] /= f->about.n_atoms;
  return digest_of(state_hash(&f->about), fractions, sizeof fractions);
}

static int common_divisor(int a, int b) {
  return b ? common_divisor(b, a % b) : a;
}

static const char *reduced_formula(const frame *f) {
  double counts[N_NUMBERS] = {0};
  count_elements(f, counts);
  int divisor = 0;
  for (int z = 0; z < N_NUMBERS; z++)
    divisor = common_divisor(divisor, (int)counts[z]);
  const char *formula = "";
  for (int z = 0; z < N_NUMBERS; z++)
    if (counts[z])
      formula = text("%s%s%s", formula, mlip_symbol(z),
                     counts[z] > divisor ? text("%.0f", counts[z] / divisor) : "");
  return formula;
}

static int compare_points(const void *first, const void *second) {
  const point *a = first;
  const point *b = second;
  if (a->composition != b->composition)
    return a->composition < b->composition ? -1 : 1;
  if (a->energy != b->energy)
    return a->energy < b->energy ? -1 : 1;
  return compare_places(a->entry, b->entry);
}

/* The widest empty layer that is parallel to the cell's other two vectors. */
static double widest_gap(const frame *f, int axis) {
  const double *a = f->about.cell[(axis + 1) % 3];
  const double *b = f->about.cell[(axis + 2) % 3];
  const double normal[] = {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
  const double volume = volume_of(&f->about);
  const int n = f->about.n_atoms;
  double *fractions = NEW(double, n);
  for (int atom = 0; atom < n; atom++) {
    const double *r = f->atoms[atom].position;
    const double fraction = (normal[0] * r[0] + normal[1] * r[1] + normal[2] * r[2]) / volume;
    fractions[atom] = fraction - floor(fraction);
  }
  qsort(fractions, n, sizeof *fractions, compare_doubles);
  double widest = fractions[0] + 1 - fractions[n - 1];
  for (int atom = 1; atom < n; atom++)
    widest = fmax(widest, fractions[atom] - fractions[atom - 1]);
  free(fractions);
  return widest * volume / hypot(normal[0], hypot(normal[1], normal[2]));
}

/* Plane-wave codes make slabs, wires and molecules periodic too. */
static bool is_bulk(const frame *f) {
  enum { ALL_PERIODIC = 7 };
  if (f->about.periodic != ALL_PERIODIC)
    return false;
  return fmax(widest_gap(f, 0), fmax(widest_gap(f, 1), widest_gap(f, 2))) < VACUUM;
}

/* The bulk frames that have energies, sorted. */
static family read_points(const evaluator *e, const dataset *data) {
  const frame_set train = data->sets[TRAIN];
  family all = {0};
  for (long k = 0; k < train.count; k += 1 + train.count / MOST_READ) {
    const double volume = train.at[k].volume / train.at[k].n_atoms;
    if (volume == 0 || volume > MOSTLY_VACUUM)
      continue;
    const frame *f = dataset_peek(data, &train.at[k]);
    if (!is_bulk(f) || isnan(f->about.energy))
      continue;
    *APPEND(all.at, all.count) = (point){.entry = &train.at[k],
                                         .composition = composition_of(f),
                                         .volume = volume,
                                         .energy = above_references(e, f, f->about.energy)};
  }
  if (all.count)
    qsort(all.at, all.count, sizeof *all.at, compare_points);
  return all;
}

/* Fills in those with most frames, of which the last may be empty. */
static void find_commonest(family all, family commonest[MOST_COMPOSITIONS]) {
  int first = 0;
  while (first < all.count) {
    family next = {.at = all.at + first};
    while (first + next.count < all.count && next.at[next.count].composition == next.at->composition)
      next.count++;
    first += next.count;
    for (int k = 0; k < MOST_COMPOSITIONS; k++) {
      if (next.count > commonest[k].count) {
        const family displaced = commonest[k];
        commonest[k] = next;
        next = displaced;
      }
    }
  }
}

typedef struct {
  double energy, pressure;
} response;

/* NaN where the potential refuses the structure. */
static response response_at(const evaluator *e, const frame *f, double volume) {
  const size_t n = f->about.n_atoms;
  const double scale = cbrt(volume * n / volume_of(&f->about));
  double *positions = NEW(double, 3 * n);
  int *elements = NEW(int, n);
  mlip_structure scaled = structure_of(f, e->element_of, positions, elements);
  for (size_t k = 0; k < 3 * n; k++)
    positions[k] *= scale;
  for (int k = 0; k < 9; k++)
    scaled.cell[k / 3][k % 3] *= scale;
  double energy = 0;
  double virial[6] = {0};
  double *forces = NEW(double, 3 * n);
  const mlip_results results = {.energy = &energy, .forces = forces, .virial = virial};
  response found = {NAN, NAN};
  if (!mlip_compute(e->context, &scaled, 1, &results, NULL)) {
    found.energy = above_references(e, f, energy);
    found.pressure = (virial[0] + virial[1] + virial[2]) / (3 * volume * n);
  }
  free(positions);
  free(elements);
  free(forces);
  return found;
}

static series curve_of(const evaluator *e, const frame *f, value_range volumes) {
  series curve = {.name = strcmp(f->type, DEFAULT_TYPE) ? f->type : text("frame %ld", f->index)};
  for (int k = 0; k < CURVE_POINTS; k++) {
    const double volume = volumes.least + (volumes.greatest - volumes.least) * k / (CURVE_POINTS - 1);
    add_point(&curve, volume, response_at(e, f, volume).energy);
  }
  return curve;
}

/* Newton's method from the curve's lowest point, to zero pressure. The bulk modulus is -V dP/dV. */
static void find_minimum(const evaluator *e, const frame *f, const series *curve, phase *found) {
  enum { STEPS = 4 };
  found->volume = NAN;
  found->bulk_modulus = NAN;
  int lowest = 0;
  for (int k = 1; k < curve->count; k++)
    if (curve->points[k][1] < curve->points[lowest][1])
      lowest = k;
  if (lowest == 0 || lowest == curve->count - 1)
    return;
  found->volume = curve->points[lowest][0];
  for (int step = 0; step < STEPS; step++) {
    const double strain = 0.002;
    const double squeezed = response_at(e, f, (1 - strain) * found->volume).pressure;
    const double stretched = response_at(e, f, (1 + strain) * found->volume).pressure;
    found->bulk_modulus = (squeezed - stretched) / (2 * strain);
    found->volume *= 1 + (squeezed + stretched) / (2 * found->bulk_modulus);
  }
}

/* By linear interpolation. The volume must lie within the curve. */
static double height_of(const series *curve, double volume) {
  const double place = (volume - curve->points[0][0]) / (curve->points[1][0] - curve->points[0][0]);
  const int k = MIN((int)place, curve->count - 2);
  return curve->points[k][1] + (place - k) * (curve->points[k + 1][1] - curve->points[k][1]);
}

static bool is_below_all(const point *p, const series *curves, int n_curves) {
  for (int k = 0; k < n_curves; k++)
    if (!(p->energy < height_of(&curves[k], p->volume) - WELL_BELOW))
      return false;
  return true;
}

/* Fills in a phase for each curve, and returns how many those are. */
static int plot_family(FILE *out, const evaluator *e, const evaluator *deployed, const dataset *data,
                       family kin, phase *phases) {
  const value_range volumes = {LEAST_VOLUME * kin.at->volume, GREATEST_VOLUME * kin.at->volume};
  const char *formula = reduced_formula(dataset_peek(data, kin.at->entry));
  series all[1 + MOST_CURVES] = {{.name = "training frames", .as_dots = true}};
  series *curves = all + 1;
  int n_curves = 0;
  for (int k = 0; k < kin.count; k++) {
    const point *p = &kin.at[k];
    if (p->volume < volumes.least || p->volume > volumes.greatest)
      continue;
    if (k % (1 + kin.count / SAMPLES) == 0)
      add_point(all, p->volume, p->energy);
    if (n_curves == MOST_CURVES || !is_below_all(p, curves, n_curves))
      continue;
    const frame *f = dataset_peek(data, p->entry);
    curves[n_curves] = curve_of(e, f, volumes);
    phases[n_curves] = (phase){.entry = p->entry, .formula = formula};
    const series whole = deployed == e ? curves[n_curves] : curve_of(deployed, f, volumes);
    find_minimum(deployed, f, &whole, &phases[n_curves]);
    n_curves++;
  }
  write_plot(out, PLAIN, formula, "Å³/atom", "eV/atom, above the references", all, 1 + n_curves);
  return n_curves;
}

static void write_phases(FILE *out, const dataset *data, const phase *phases, int count) {
  fputs(
      "<table><tr><th>Formula<th>Place<th>config_type<th>Volume at the minimum, Å³/atom<th>Bulk modulus, GPa",
      out);
  for (const phase *p = phases; p < phases + count; p++) {
    const frame *f = dataset_peek(data, p->entry);
    begin_row(out, p->formula);
    write_text_cell(out, place_of(f));
    write_text_cell(out, f->type);
    write_cell(out, p->volume, 3);
    write_cell(out, GPA * p->bulk_modulus, 1);
  }
  fputs("</table>", out);
}

void write_equations_of_state(FILE *out, const evaluator *e, const preparation *p) {
  const dataset *data = &p->data;
  const family all = read_points(e, data);
  if (!all.count)
    return;
  family commonest[MOST_COMPOSITIONS] = {0};
  find_commonest(all, commonest);
  fputs(
      "<h2>Equations of state</h2><p>Each curve scales one of the lowest training frames uniformly, without "
      "relaxing it. Where there are no frames, the curve is a guess.</p><section>",
      out);
  /* The curves lack D3, as the labels here do. The table has it, since it moves the minimum. */
  mlip_options options = p->settings.device;
  options.no_dispersion = false;
  const bool has_d3 = mlip_dispersion(e->potential);
  const evaluator with_d3 = has_d3 ? evaluator_new(e->potential, &options) : (evaluator){0};
  phase phases[MOST_COMPOSITIONS * MOST_CURVES] = {0};
  int n_phases = 0;
  for (int k = 0; k < MOST_COMPOSITIONS; k++)
    if (commonest[k].count)
      n_phases += plot_family(out, e, has_d3 ? &with_d3 : e, data, commonest[k], phases + n_phases);
  fputs("</section>", out);
  if (has_d3) {
    fputs("<p>Unlike the curves, this table includes D3.</p>", out);
    mlip_context_free(with_d3.context);
  }
  write_phases(out, data, phases, n_phases);
  free(all.at);
}
