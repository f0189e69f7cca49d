/* Reference energies: the least change to them that best explains the energies per atom. */
#include "base/ranks.h"
#include "prepare/prepare.h"

#include <lapacke.h>

/* No substance is bound by more than 9 eV an atom, and few data sets are mostly unbound. */
#define MOST_BOUND 12
#define MOST_UNBOUND 3

static double reference_of(const frame *f, const double *by_number) {
  double sum = 0;
  for (int atom = 0; atom < f->about.n_atoms; atom++) sum += by_number[f->atoms[atom].number];
  return sum;
}

/* Of this rank's frames: the energies, less the parent's above its own references. */
static double *unexplained_energies(const dataset *data, frame_set own, const evaluator *parent) {
  double *energies = NEW(double, own.count), references[N_NUMBERS] = {0};
  for (int k = 0; parent && k < mlip_element_count(parent->potential); k++)
    references[mlip_element_number(parent->potential, k)] = mlip_reference_energies(parent->potential)[k];
  static batch b;
  for (long first = 0; first < own.count; first += b.n_frames) {
    dataset_load(data, own.at + first, own.count - first, EVALUATION_ATOMS, &b);
    if (parent) batch_evaluate(&b, parent);
    for (int k = 0; k < b.n_frames; k++)
      energies[first + k] = b.frames[k].about.energy -
                            (parent ? b.results.energy[k] - reference_of(&b.frames[k], references) : 0);
  }
  return energies;
}

/* normal[n][n] and right[n] of the least-squares problem; rows of given elements stay zero. */
static void add_equation(const frame *f, double energy, const statistics *s, double *normal, double *right) {
  double fractions[N_NUMBERS] = {0};
  for (int atom = 0; atom < f->about.n_atoms; atom++)
    fractions[f->atoms[atom].number] += !s->is_given[f->atoms[atom].number] / (double)f->about.n_atoms;
  const double residual = (energy - reference_of(f, s->reference)) / f->about.n_atoms;
  for (int i = 0, n = s->n_elements; i < n; i++) {
    const double own = fractions[s->atomic_numbers[i]];
    for (int j = 0; j < n && own; j++) normal[i * n + j] += own * fractions[s->atomic_numbers[j]];
    right[i] += own * residual;
  }
}

static void solve_and_print(const dataset *data, statistics *s, double *normal, const double *right,
                            bool has_parent) {
  const int n = s->n_elements;
  double values[MLIP_MAX_ATOMIC_NUMBER], freedom[MLIP_MAX_ATOMIC_NUMBER] = {0};
  if (LAPACKE_dsyev(LAPACK_COL_MAJOR, 'V', 'U', n, normal, n, values))
    die("%s: no reference energies fit these energies; check them", dataset_name(data));
  for (int k = 0; k < n; k++) {
    const double *vector = normal + k * n;
    double along = 0;
    for (int i = 0; i < n; i++) along += vector[i] * right[i];
    for (int i = 0; i < n; i++)
      if (values[k] > 1e-11 * values[n - 1])
        s->reference[s->atomic_numbers[i]] += vector[i] * along / values[k];
      else
        freedom[i] += vector[i] * vector[i];
  }
  for (int i = 0, n_printed = 0; i < n; i++) {
    const int z = s->atomic_numbers[i];
    const char *open = has_parent ? "undetermined by these compositions; the least shift"
                                  : "undetermined by these compositions; only sums are fitted";
    if (s->atoms[z])
      printf("%-11s%-2s reference energy %.6f eV (%s)\n", n_printed++ ? "" : "Elements", mlip_symbol(z),
             s->reference[z],
             s->is_given[z]      ? "its lone atom"
             : freedom[i] > 1e-9 ? open
                                 : "fitted");
  }
}

static int ascending(const void *a, const void *b) {
  return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

/* Of the residuals, or of the largest forces; NaN without any. */
static void find_quantiles(frame_set set, bool of_forces, double deciles[11]) {
  float *values = NEW(float, set.count);
  long n = 0;
  for (const entry *e = set.at; e < set.at + set.count; e++)
    if (of_forces || !isnan(e->residual)) values[n++] = of_forces ? e->top_force : e->residual;
  qsort(values, n, sizeof *values, ascending);
  for (int k = 0; k <= 10; k++) deciles[k] = n ? values[(n - 1) * k / 10] : NAN;
  free(values);
}

static void report_outliers(const dataset *data, const statistics *s, bool has_parent) {
  enum { MOST_SHOWN = 5 };
  const frame_set train = data->sets[TRAIN];
  double energy[11], force[11];
  find_quantiles(train, false, energy), find_quantiles(train, true, force);
  bool any_given = false;
  for (int z = 0; z < N_NUMBERS; z++) any_given |= s->is_given[z] && s->atoms[z];
  if (any_given && (energy[5] < -MOST_BOUND || energy[5] > MOST_UNBOUND))
    die("%s: the given reference energies contradict the data, whose frames lie %.4g eV/atom %s; take them "
        "from the same method and unit, or leave out --reference-energy and the isolated atoms",
        dataset_name(data), fabs(energy[5]),
        has_parent      ? "off the potential with them"
        : energy[5] < 0 ? "below them"
                        : "above them");
  long count = 0;
  for (const entry *e = train.at; e < train.at + train.count; e++) {
    const bool in_energy = fabs(e->residual - energy[5]) > 1 + 5 * (energy[9] - energy[1]),
               in_force = e->top_force > 20 + 10 * force[9];
    if (!(in_energy || in_force) || count++ >= MOST_SHOWN) continue;
    printf("%-11s%s: ", count > 1 ? "" : "Outliers", printable(place_of(dataset_peek(data, e))));
    printf(in_energy ? "%+.3g eV/atom from the median\n" : "a force of %.3g eV/Å\n",
           in_energy ? e->residual - energy[5] : e->top_force);
  }
  if (count > MOST_SHOWN) printf("%11sand %ld more\n", "", count - MOST_SHOWN);
}

void fit_references(dataset *data, statistics *s, const evaluator *parent) {
  const int n = s->n_elements;
  const frame_set own = own_slice(data->sets[TRAIN]);
  double *energies = unexplained_energies(data, own, parent), *normal = NEW(double, n *n + n);
  for (long k = 0; k < own.count; k++)
    if (!isnan(energies[k]))
      add_equation(dataset_peek(data, &own.at[k]), energies[k], s, normal, normal + n * n);
  ranks_sum(normal, n * n + n);
  solve_and_print(data, s, normal, normal + n * n, parent);
  for (long k = 0; k < own.count; k++)
    own.at[k].residual = (float)((energies[k] - reference_of(dataset_peek(data, &own.at[k]), s->reference)) /
                                 own.at[k].n_atoms);
  ranks_gather_slices(data->sets[TRAIN].at, data->sets[TRAIN].count, sizeof(entry));
  report_outliers(data, s, parent);
  free(energies), free(normal);
}

double energy_spread(const dataset *data) {
  double square = 0, count = 0;
  for (const entry *e = data->sets[TRAIN].at; e < data->sets[TRAIN].at + data->sets[TRAIN].count; e++)
    if (!isnan(e->residual)) square += (double)e->residual * e->residual, count++;
  return sqrt(square / fmax(count, 1));
}
