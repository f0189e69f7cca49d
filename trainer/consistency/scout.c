/* Files may differ in the unit and sign of their labels, so each has a gain that divides them. The gains are
 * revised after each round of the fit. */
#include "consistency/scout.h"

#include "base/random.h"
#include "prepare/quantile.h"

#define MODEL                                                                                                \
  "{\"layers\": 1, \"channels\": 8, \"l_max\": 2, \"hidden\": 16, \"radial_hidden\": [16], "                 \
  "\"intervals\": 24, \"r_max\": 4.6, \"neighbours\": 20}"
#define PEAK_RATE 0.03
enum { STEP_ATOMS = 32, ROUNDS = 4 };

typedef struct {
  mlip_structure structure;
  double *labels; /* that the scout is fitted to */
  size_t n_labels;
  int source;
} lesson;

typedef struct {
  label teacher;
  lesson *lessons; /* by specimen */
  long count;
  mlip_potential *potential;
  mlip_context *context;
  double *gains;  /* by file */
  products *sums; /* likewise, in this round */
  int n_sources;
  double *forces; /* room for any frame's */
} scout;

void add_product(products *sums, double label, double predicted) {
  if (isnan(label) || isnan(predicted))
    return;
  sums->ll += label * label;
  sums->lp += label * predicted;
  sums->pp += predicted * predicted;
}

double correlation(products sums) {
  return sums.lp / sqrt(sums.ll * sums.pp);
}

static lesson lesson_of(const frame *f, label teacher, const int *element_of) {
  const size_t n = f->about.n_atoms;
  lesson l = {structure_of(f, element_of, NEW(double, 3 * n), NEW(int, n)),
              .n_labels = teacher == FORCES ? 3 * n : 6};
  l.structure.state = (mlip_state){0};
  l.labels = NEW(double, l.n_labels);
  for (size_t k = 0; k < l.n_labels; k++) {
    const double *label = teacher == FORCES ? f->atoms[k / 3].force : f->about.virial;
    l.labels[k] = isnan(*label) ? NAN : teacher == FORCES ? label[k % 3] : label[k] / n;
  }
  return l;
}

static void prepare_lessons(scout *sc, const dataset *data, sample s, int seed) {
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
    sc->lessons[k] = lesson_of(f, sc->teacher, element_of);
    sc->lessons[k].source = s.at[k].entry.source;
    GROW(sc->forces, 3 * (size_t)f->about.n_atoms);
  }
  CHECKED(mlip_create, "acenet", MODEL, atomic_numbers, n_elements, seed, &sc->potential);
}

/* The labels' root mean square in the livelier frames, since many may be relaxed. */
static double typical_label(const scout *sc) {
  double *sizes = NEW(double, sc->count);
  for (long k = 0; k < sc->count; k++) {
    products sums = {0};
    for (size_t c = 0; c < sc->lessons[k].n_labels; c++)
      add_product(&sums, sc->lessons[k].labels[c], 1);
    sizes[k] = sums.ll > 1e-12 ? sqrt(sums.ll / sums.pp) : NAN;
  }
  const double typical = quantile(sizes, sc->count, 0.8);
  free(sizes);
  return typical;
}

/* Gives the energy and the virial per atom, and returns the predictions for the lesson's labels. */
static double *predict(scout *sc, const lesson *l, double *energy, double virial[6]) {
  CHECKED(mlip_compute, sc->context, &l->structure, 1,
          (&(mlip_results){.energy = energy, .virial = virial, .forces = sc->forces}));
  *energy /= l->structure.n_atoms;
  for (int c = 0; c < 6; c++)
    virial[c] /= l->structure.n_atoms;
  return sc->teacher == FORCES ? sc->forces : virial;
}

/* The loss is the absolute error, rounded off near zero. */
static void learn(scout *sc, const lesson *l) {
  const double rounding = 0.1;
  double energy = 0;
  double virial[6] = {0};
  double *values = predict(sc, l, &energy, virial);
  for (size_t k = 0; k < l->n_labels; k++) {
    add_product(&sc->sums[l->source], l->labels[k], values[k]);
    const double error = values[k] - l->labels[k] / sc->gains[l->source];
    values[k] = isnan(error) ? 0 : error / hypot(error, rounding) / STEP_ATOMS;
  }
  const mlip_loss_slopes slopes = {.forces = sc->teacher == FORCES ? values : NULL,
                                   .virial = sc->teacher == FORCES ? NULL : values};
  CHECKED(mlip_accumulate, sc->context, &slopes);
}

static double apparent_gain(products sums) {
  return copysign(sqrt(sums.ll / sums.pp), sums.lp);
}

/* The file that is fitted best sets the scale. Another only gets its own gain if it clearly has one. */
static void revise_gains(scout *sc) {
  int best = 0;
  for (int k = 0; k < sc->n_sources; k++)
    if (!(fabs(correlation(sc->sums[k])) <= fabs(correlation(sc->sums[best]))) && sc->sums[k].lp)
      best = k;
  const double usual = copysign(sc->gains[best], sc->sums[best].lp);
  for (int k = 0; k < sc->n_sources; k++) {
    const double ratio = apparent_gain(sc->sums[k]) / apparent_gain(sc->sums[best]);
    const bool is_clear = fabs(correlation(sc->sums[k])) > 0.5 && (ratio < 0.5 || ratio > 2);
    sc->gains[k] = is_clear ? ratio * usual : usual;
  }
  memset(sc->sums, 0, sc->n_sources * sizeof *sc->sums);
}

static void fit_scout(scout *sc, double work, uint64_t seed) {
  const double warm_up = 0.05;
  double done = 0;
  for (int round = 1; round <= ROUNDS; round++) {
    while (done < work * round / ROUNDS) {
      for (const double end = done + STEP_ATOMS; done < end;) {
        const lesson *l = &sc->lessons[random_bits(&seed) % sc->count];
        learn(sc, l);
        done += l->structure.n_atoms;
      }
      const double progress = fmin(1, done / work);
      CHECKED(mlip_descend, sc->context, 1, PEAK_RATE * fmin(progress / warm_up, 1 - progress), 1);
    }
    revise_gains(sc);
  }
}

/* δ·(F(x) - F(x + δ)) for a random δ, which is about δ² times the trace of the Hessian. `forces` are F(x).
 * It spoils the lesson. */
static double shake(scout *sc, const lesson *l, const double *forces, uint64_t seed) {
  const double step = 0.02; /* Å */
  double *positions = (double *)l->structure.positions;
  double *shifts = NEW(double, l->n_labels);
  double stiffness = 0;
  for (size_t k = 0; k < l->n_labels; k++) {
    shifts[k] = random_bits(&seed) & 1 ? step : -step;
    positions[k] += shifts[k];
    stiffness += shifts[k] * forces[k];
  }
  double energy = 0;
  double virial[6] = {0};
  const double *shaken = predict(sc, l, &energy, virial);
  for (size_t k = 0; k < l->n_labels; k++)
    stiffness -= shifts[k] * shaken[k];
  free(shifts);
  return stiffness;
}

static void free_scout(scout *sc) {
  for (lesson *l = sc->lessons; l < sc->lessons + sc->count; l++) {
    free((void *)l->structure.positions);
    free((void *)l->structure.elements);
    free(l->labels);
  }
  mlip_context_free(sc->context);
  mlip_potential_free(sc->potential);
  free(sc->lessons);
  free(sc->gains);
  free(sc->sums);
  free(sc->forces);
}

bool send_scout(const dataset *data, sample s, label teacher, double work, int seed) {
  if (!s.count)
    return false;
  scout sc = {teacher,
              NEW(lesson, s.count),
              s.count,
              .gains = NEW(double, data->n_sources),
              .sums = NEW(products, data->n_sources),
              .n_sources = data->n_sources};
  prepare_lessons(&sc, data, s, seed);
  const double scale = typical_label(&sc);
  if (!isnan(scale)) {
    for (int k = 0; k < sc.n_sources; k++)
      sc.gains[k] = scale;
    /* On one thread of the CPU, so that the verdict is the same wherever the run is started. */
    const mlip_options options = {
        .device = "cpu", .threads = 1, .training = true, .optimiser = &(mlip_optimiser){0}};
    CHECKED(mlip_context_create, sc.potential, &options, &sc.context);
    fit_scout(&sc, work, seed);
    for (long k = 0; k < s.count; k++) {
      const lesson *l = &sc.lessons[k];
      const double *values = predict(&sc, l, &s.at[k].predicted.energy, s.at[k].predicted.virial);
      s.at[k].taught = (products){0};
      for (size_t c = 0; c < l->n_labels; c++)
        add_product(&s.at[k].taught, l->labels[c], values[c]);
      s.at[k].stiffness = teacher == FORCES ? shake(&sc, l, values, seed + k) : NAN;
    }
  }
  free_scout(&sc);
  return !isnan(scale);
}
