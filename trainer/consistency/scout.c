/* Fits a scout. Files may differ in the unit and sign of their labels, so each has a gain that divides them.
 * The gains are revised after each round of the fit. */
#include "consistency/scout.h"

#include "base/random.h"
#include "prepare/quantile.h"

#define SCOUT_SETTINGS                                                                                       \
  "{\"layers\": 1, \"channels\": 8, \"l_max\": 2, \"hidden\": 16, \"radial_hidden\": [16], "                 \
  "\"intervals\": 24, \"r_max\": 4.6, \"neighbours\": 20}"
#define PEAK_RATE 0.03
enum { STEP_ATOMS = 32, ROUNDS = 4 };

/* A frame of the sample, as the scout is trained on it. */
typedef struct {
  mlip_structure structure;
  double *labels; /* that the scout is fitted to */
  size_t n_labels;
  int source;
} example;

typedef struct {
  label target;
  example *examples; /* by sampled_frame */
  long count;
  mlip_potential *potential;
  mlip_context *context;
  double *gains;  /* by file */
  products *sums; /* likewise, in this round */
  int n_sources;
  double *forces; /* with capacity for any frame's */
} scout;

static example example_of(const frame *f, label target, const int *element_of) {
  const size_t n = f->about.n_atoms;
  example ex = {.structure = structure_of(f, element_of, NEW(double, 3 * n), NEW(int, n)),
                .n_labels = target == FORCES ? 3 * n : 6};
  ex.structure.state = (mlip_state){0};
  ex.labels = NEW(double, ex.n_labels);
  for (size_t k = 0; k < ex.n_labels; k++) {
    if (target == FORCES) {
      const double *force = f->atoms[k / 3].force;
      ex.labels[k] = isnan(force[0]) ? NAN : force[k % 3];
    } else {
      ex.labels[k] = isnan(f->about.virial[0]) ? NAN : f->about.virial[k] / n;
    }
  }
  return ex;
}

static void prepare_examples(scout *sc, const dataset *data, sample s, int seed) {
  int element_of[MLIP_MAX_ATOMIC_NUMBER + 1];
  int atomic_numbers[MLIP_MAX_ATOMIC_NUMBER] = {0};
  int n_elements = 0;
  memset(element_of, -1, sizeof element_of);
  for (long k = 0; k < s.count; k++) {
    const frame *f = dataset_peek(data, &s.at[k].entry);
    for (const atom_record *atom = f->atoms; atom < f->atoms + f->about.n_atoms; atom++) {
      if (element_of[atom->number] >= 0)
        continue;
      element_of[atom->number] = n_elements;
      atomic_numbers[n_elements++] = atom->number;
    }
    sc->examples[k] = example_of(f, sc->target, element_of);
    sc->examples[k].source = s.at[k].entry.source;
    GROW(sc->forces, 3 * (size_t)f->about.n_atoms);
  }
  CHECKED(mlip_create, "acenet", SCOUT_SETTINGS, atomic_numbers, n_elements, seed, &sc->potential);
}

/* The labels' root mean square in the livelier frames, since many may be relaxed. */
static double typical_label(const scout *sc) {
  const double rounding_noise = 1e-12; /* a sum of squares that is as good as zero */
  const double lively_quantile = 0.8;
  double *sizes = NEW(double, sc->count);
  for (long k = 0; k < sc->count; k++) {
    products sums = {0};
    for (size_t c = 0; c < sc->examples[k].n_labels; c++)
      add_product(&sums, sc->examples[k].labels[c], 1);
    sizes[k] = sums.ll > rounding_noise ? sqrt(sums.ll / sums.pp) : NAN;
  }
  const double typical = quantile(sizes, sc->count, lively_quantile);
  free(sizes);
  return typical;
}

/* Gives the energy and the virial per atom, and returns the predictions for the example's labels. */
static double *predict(scout *sc, const example *ex, double *energy, double virial[6]) {
  CHECKED(mlip_compute, sc->context, &ex->structure, 1,
          (&(mlip_results){.energy = energy, .virial = virial, .forces = sc->forces}));
  *energy /= ex->structure.n_atoms;
  for (int c = 0; c < 6; c++)
    virial[c] /= ex->structure.n_atoms;
  return sc->target == FORCES ? sc->forces : virial;
}

/* Adds one frame to the gradient. The loss is the absolute error, rounded off near zero: √(error² +
 * rounding²). */
static void learn(scout *sc, const example *ex) {
  const double rounding = 0.1;
  double energy = 0;
  double virial[6] = {0};
  double *values = predict(sc, ex, &energy, virial);
  for (size_t k = 0; k < ex->n_labels; k++) {
    add_product(&sc->sums[ex->source], ex->labels[k], values[k]);
    const double error = values[k] - ex->labels[k] / sc->gains[ex->source];
    values[k] = isnan(error) ? 0 : error / hypot(error, rounding) / STEP_ATOMS;
  }
  const mlip_loss_slopes slopes = {.forces = sc->target == FORCES ? values : NULL,
                                   .virial = sc->target == FORCES ? NULL : values};
  CHECKED(mlip_accumulate, sc->context, &slopes);
}

static double apparent_gain(products sums) {
  return copysign(sqrt(sums.ll / sums.pp), sums.lp);
}

/* The file that is fitted best sets the scale. Another only gets its own gain if it clearly has one. */
static void revise_gains(scout *sc) {
  const double clear_correlation = 0.5;
  const double clear_factor = 2;
  int best = 0;
  for (int k = 0; k < sc->n_sources; k++) {
    const bool is_no_better = fabs(correlation(sc->sums[k])) <= fabs(correlation(sc->sums[best]));
    if (sc->sums[k].lp != 0 && !is_no_better) /* also if the best so far has no correlation */
      best = k;
  }
  const double usual = copysign(sc->gains[best], sc->sums[best].lp);
  for (int k = 0; k < sc->n_sources; k++) {
    const double ratio = apparent_gain(sc->sums[k]) / apparent_gain(sc->sums[best]);
    const bool is_clear = fabs(correlation(sc->sums[k])) > clear_correlation &&
                          (ratio < 1 / clear_factor || ratio > clear_factor);
    sc->gains[k] = is_clear ? ratio * usual : usual;
  }
  memset(sc->sums, 0, sc->n_sources * sizeof *sc->sums);
}

static void fit_scout(scout *sc, double work, uint64_t seed) {
  const double warm_up = 0.05; /* the fraction of the work in which the learning rate rises */
  double done = 0;
  for (int round = 1; round <= ROUNDS; round++) {
    while (done < work * round / ROUNDS) {
      const double step_end = done + STEP_ATOMS;
      while (done < step_end) {
        const example *ex = &sc->examples[random_bits(&seed) % sc->count];
        learn(sc, ex);
        done += ex->structure.n_atoms;
      }
      const double progress = fmin(1, done / work);
      CHECKED(mlip_descend, sc->context, 1, PEAK_RATE * fmin(progress / warm_up, 1 - progress), 1);
    }
    revise_gains(sc);
  }
}

/* δ·(F(x) - F(x + δ)) for a random δ, which is about δ² times the trace of the Hessian. `forces` are F(x).
 It leaves the atoms displaced. */
static double stiffness_of(scout *sc, const example *ex, const double *forces, uint64_t seed) {
  const double step = 0.02; /* Å */
  double *positions = (double *)ex->structure.positions;
  double *shifts = NEW(double, ex->n_labels);
  double stiffness = 0;
  for (size_t k = 0; k < ex->n_labels; k++) {
    shifts[k] = random_bits(&seed) & 1 ? step : -step;
    positions[k] += shifts[k];
    stiffness += shifts[k] * forces[k];
  }
  double energy = 0;
  double virial[6] = {0};
  const double *shaken = predict(sc, ex, &energy, virial);
  for (size_t k = 0; k < ex->n_labels; k++)
    stiffness -= shifts[k] * shaken[k];
  free(shifts);
  return stiffness;
}

static void note_predictions(scout *sc, const example *ex, sampled_frame *x, uint64_t seed) {
  const double *values = predict(sc, ex, &x->predicted.energy, x->predicted.virial);
  x->fitted = (products){0};
  for (size_t c = 0; c < ex->n_labels; c++)
    add_product(&x->fitted, ex->labels[c], values[c]);
  x->stiffness = sc->target == FORCES ? stiffness_of(sc, ex, values, seed) : NAN;
}

static void free_scout(scout *sc) {
  for (example *ex = sc->examples; ex < sc->examples + sc->count; ex++) {
    free((void *)ex->structure.positions);
    free((void *)ex->structure.elements);
    free(ex->labels);
  }
  mlip_context_free(sc->context);
  mlip_potential_free(sc->potential);
  free(sc->examples);
  free(sc->gains);
  free(sc->sums);
  free(sc->forces);
}

bool run_scout(const dataset *data, sample s, label target, double work, int seed) {
  if (!s.count)
    return false;
  scout sc = {.target = target,
              .examples = NEW(example, s.count),
              .count = s.count,
              .gains = NEW(double, data->n_sources),
              .sums = NEW(products, data->n_sources),
              .n_sources = data->n_sources};
  prepare_examples(&sc, data, s, seed);
  const double scale = typical_label(&sc);
  if (isnan(scale)) {
    free_scout(&sc);
    return false;
  }
  for (int k = 0; k < sc.n_sources; k++)
    sc.gains[k] = scale;
  /* On one thread of the CPU, so that the verdict is the same wherever the run is started. */
  const mlip_options options = {
      .device = "cpu", .threads = 1, .training = true, .optimiser = &(mlip_optimiser){0}};
  CHECKED(mlip_context_create, sc.potential, &options, &sc.context);
  fit_scout(&sc, work, seed);
  for (long k = 0; k < s.count; k++)
    note_predictions(&sc, &sc.examples[k], &s.at[k], seed + k);
  free_scout(&sc);
  return true;
}
