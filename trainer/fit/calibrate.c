/* Two passes over the frames. The first finds where the training atoms' features lie. The second finds how
 * far from there the data reach, and how the validation errors grow with the distance. core/layers/novelty.c
 * and core/spread.c use what is stored, and docs/uncertainty.md explains it. */
#include "fit/calibrate.h"

#include "base/ranks.h"
#include "fit/laws.h"
#include "fit/whitening.h"

#include <fnmatch.h>

/* The limit of the squared distance is MARGIN times that which all but RARE of the atoms are within. It rises
 * to take in the rest, but no further than WIDEST_MARGIN, so that a few odd frames do not hide all else. */
#define RARE 1e-3
#define MARGIN 2.5
#define WIDEST_MARGIN 10
#define UNSEEN 4 /* the least squared novelty of an element that the data lack */

/* For labels that the data lack: an atom's share of these errors over the error of its force, in Å. */
#define ENERGY_BY_FORCE 0.02
#define VIRIAL_BY_FORCE 0.2

enum { SAMPLED_ATOMS = 10000 }; /* of each set, for a fit that is not finished */
enum { MOST_BLOCKS = 32, N_BINS = 1024, BINS_IN_OCTAVE = 16 };

/* Errors of which a frame has one. */
typedef struct {
  error_tally all, of_training;
} frame_errors;

typedef struct {
  mlip_potential *potential;
  evaluator evaluator;
  const preparation *prepared;
  const frame_set *sets; /* by purpose: the frames that it goes by */
  float *weights;
  int n_elements, n_features;
  batch *batch;

  int n_blocks; /* one for each read-out */
  feature_sums blocks[MOST_BLOCKS];

  double training_weight; /* of an error; see tally_frame */
  struct {
    double histogram[N_BINS]; /* of the squared distances, by their logarithm */
    error_tally force[MLIP_MAX_ATOMIC_NUMBER];
    frame_errors energy, virial;
  } sums;
} calibration;

mlip_potential *with_blank_spread(mlip_potential *fitted) {
  mlip_potential *bare, *p;
  CHECKED(mlip_derive, fitted, "{\"spread\": null}", NULL, 0, &bare);
  CHECKED(mlip_derive, bare, "{\"spread\": true}", NULL, 0, &p);
  mlip_potential_free(fitted);
  mlip_potential_free(bare);
  return p;
}

size_t count_model_weights(const mlip_potential *p) {
  size_t count = 0;
  for (int k = 0; k < mlip_parameter_count(p); k++) {
    const mlip_parameter parameter = mlip_parameter_at(p, k);
    if (fnmatch("spread.*", parameter.name, 0))
      count += (size_t)parameter.rows * parameter.columns;
  }
  return count;
}

/* It has no columns if there is none of this name. */
static mlip_parameter parameter_named(const mlip_potential *p, const char *name) {
  for (int k = 0; k < mlip_parameter_count(p); k++)
    if (!strcmp(mlip_parameter_at(p, k).name, name))
      return mlip_parameter_at(p, k);
  return (mlip_parameter){0};
}

static float *values_of(const calibration *c, const char *name) {
  return c->weights + parameter_named(c->potential, name).offset;
}

/* `first_atom` is the frame's place in the batch. */
typedef void frame_visitor(calibration *c, const entry *e, purpose use, int k, size_t first_atom);

static void visit_frames(calibration *c, purpose use, bool wants_features, frame_visitor *visit) {
  const dataset *data = &c->prepared->data;
  const frame_set own = own_slice(c->sets[use]);
  batch *b = c->batch;
  for (long first = 0; first < own.count; first += b->n_frames) {
    dataset_load(data, own.at + first, own.count - first, EVALUATION_ATOMS, b);
    if (wants_features)
      GROW(b->results.features, b->n_atoms * c->n_features);
    else
      GROW(b->results.novelty, b->n_atoms);
    batch_evaluate(b, &c->evaluator);
    size_t first_atom = 0;
    for (int k = 0; k < b->n_frames; k++) {
      visit(c, &own.at[first + k], use, k, first_atom);
      first_atom += b->frames[k].about.n_atoms;
    }
  }
  free(b->results.features);
  free(b->results.novelty);
  b->results.features = NULL;
  b->results.novelty = NULL;
}

/* ---- Where the features lie ---- */

/* Without whitening, the features are the read-outs' own. With a limit of 1, the novelty is the distance. */
static void start_blocks(calibration *c) {
  while (c->n_blocks < MOST_BLOCKS) {
    const mlip_parameter matrices = parameter_named(c->potential, text("spread.%d.whitening", c->n_blocks));
    const int width = matrices.columns;
    if (!width)
      break;
    for (size_t row = 0; row < (size_t)matrices.rows; row++)
      c->weights[matrices.offset + row * width + row % width] = 1;
    c->blocks[c->n_blocks++] = feature_sums_new(c->n_elements, width);
    c->n_features += width;
  }
  *values_of(c, "spread.limit") = 1;
  mlip_set_weights(c->potential, c->weights);
}

static void sum_features(calibration *c, const entry *e, purpose, int, size_t first_atom) {
  const double *x = c->batch->results.features + first_atom * c->n_features;
  for (int atom = 0; atom < e->n_atoms; atom++) {
    for (feature_sums *block = c->blocks; block < c->blocks + c->n_blocks; block++) {
      add_features(block, c->batch->elements[first_atom + atom], x);
      x += block->width;
    }
  }
}

/* The matrices are scaled so that each element's mean squared distance is about 1. */
static void whiten_blocks(calibration *c) {
  double directions[MLIP_MAX_ATOMIC_NUMBER] = {0};
  float *matrices[MOST_BLOCKS];
  for (int t = 0; t < c->n_blocks; t++) {
    matrices[t] = values_of(c, text("spread.%d.whitening", t));
    sum_features_over_ranks(&c->blocks[t]);
    whiten(&c->blocks[t], values_of(c, text("spread.%d.mean", t)), matrices[t], directions);
  }
  for (int t = 0; t < c->n_blocks; t++) {
    const size_t size = (size_t)c->blocks[t].width * c->blocks[t].width;
    for (size_t k = 0; k < c->n_elements * size; k++)
      matrices[t][k] /= (float)sqrt(fmax(directions[k / size], 1));
  }
  mlip_set_weights(c->potential, c->weights);
}

/* ---- How far the data reach, and how the errors grow ---- */

static int bin_of(double d) {
  return (int)fmax(0, fmin(N_BINS - 1, N_BINS / 2.0 + BINS_IN_OCTAVE * log2(d)));
}

static double end_of_bin(int bin) {
  return exp2((bin + 1 - N_BINS / 2.0) / BINS_IN_OCTAVE);
}

/* The squared distance beyond which at most this share of the atoms lie. */
static double reach_without(const double histogram[N_BINS], double share) {
  double total = 0;
  for (int bin = 0; bin < N_BINS; bin++)
    total += histogram[bin];
  int bin = N_BINS - 1;
  double beyond = histogram[bin];
  while (bin > 0 && beyond <= share * total) {
    bin--;
    beyond += histogram[bin];
  }
  return end_of_bin(bin);
}

/* The training atoms' mean is 1, unless they are all alike. */
static double limit_of(const double histogram[N_BINS]) {
  const double usual = fmax(1, reach_without(histogram, RARE));
  return fmax(MARGIN * usual, fmin(reach_without(histogram, 0), WIDEST_MARGIN * usual));
}

static double squared_difference(const double *a, const double *b, int n) {
  double sum = 0;
  for (int k = 0; k < n; k++)
    sum += (a[k] - b[k]) * (a[k] - b[k]);
  return sum;
}

static void tally_total(frame_errors *errors, purpose use, double weight, double square, const shapes *g) {
  tally_error(&errors->all, weight, square, g);
  if (use == TRAIN)
    tally_error(&errors->of_training, weight, square, g);
}

/* All training frames together count as one validation frame, which matters only where those are few or none.
 * A potential that saw no forces is taken to be wrong by as much as it predicts. */
static void tally_frame(calibration *c, const entry *e, purpose use, int k, size_t first_atom) {
  static const double no_force[3];
  frame *f = &c->batch->frames[k];
  forget_unweighted_labels(f);
  const mlip_results predicted = results_at(c->batch, k, first_atom);
  const double of_purpose = use == TRAIN ? c->training_weight : 1;
  const double weight = e->is_extreme ? 0 : of_purpose;
  shapes mean = {0};
  for (size_t atom = 0; atom < (size_t)e->n_atoms; atom++) {
    const double d = pow(predicted.novelty[atom], 2);
    const shapes own = shapes_at(d);
    const double *label = c->prepared->stats.force_scale > 0 ? f->atoms[atom].force : no_force;
    c->sums.histogram[bin_of(d)]++;
    tally_error(&c->sums.force[c->batch->elements[first_atom + atom]], weight,
                squared_difference(predicted.forces + 3 * atom, label, 3), &own);
    for (int shape = 0; shape < N_SHAPES; shape++)
      mean.at[shape] += own.at[shape] / e->n_atoms;
  }
  const double per_atom = 1 / pow(e->n_atoms, 2);
  tally_total(&c->sums.energy, use, weight,
              per_atom * squared_difference(predicted.energy, &f->about.energy, 1), &mean);
  tally_total(&c->sums.virial, use, weight,
              per_atom * squared_difference(predicted.virial, f->about.virial, 6) / 6, &mean);
}

/* A few validation frames may well lack the hard ones, but new frames fare no better than those of training.
 */
static law law_of_totals(const frame_errors *errors, law of_force, double by_force) {
  law found = fit_law(&errors->all, 1, &(float){0});
  if (errors->of_training.count)
    found.scale = fmax(found.scale, scale_of(&errors->of_training, found.shape));
  of_force.scale *= by_force;
  return found.scale ? found : of_force;
}

static void store_findings(calibration *c) {
  law of_force = fit_law(c->sums.force, c->n_elements, values_of(c, "spread.gains"));
  /* A poor fit to energies alone predicts hardly any force, and only its energies show how wrong that is. */
  if (!(c->prepared->stats.force_scale > 0) && c->sums.energy.all.count)
    of_force.scale = fmax(of_force.scale, scale_of(&c->sums.energy.all, of_force.shape) / ENERGY_BY_FORCE);
  const law laws[] = {of_force, law_of_totals(&c->sums.energy, of_force, ENERGY_BY_FORCE),
                      law_of_totals(&c->sums.virial, of_force, VIRIAL_BY_FORCE)};
  float *row = values_of(c, "spread.laws");
  for (int k = 0; k < COUNT(laws); k++) {
    *row++ = (float)laws[k].scale;
    *row++ = (float)laws[k].floor;
    *row++ = (float)laws[k].power;
  }
  const float limit = (float)limit_of(c->sums.histogram);
  *values_of(c, "spread.limit") = limit;
  for (int element = 0; element < c->n_elements; element++)
    if (!count_of_element(c->blocks, element))
      values_of(c, "spread.least")[element] = UNSEEN * limit;
  mlip_set_weights(c->potential, c->weights);
}

static void calibrate_on(const frame_set sets[N_PURPOSES], mlip_potential *p, const evaluator *e,
                         const preparation *prepared) {
  static batch reused;
  calibration *c = NEW(calibration, 1);
  c->batch = &reused;
  c->sets = sets;
  c->potential = p;
  c->evaluator = *e;
  c->evaluator.born_charges = BORN_NEVER;
  c->prepared = prepared;
  c->weights = copy_of(mlip_weights(p), mlip_weight_count(p) * sizeof(float));
  c->n_elements = mlip_element_count(p);
  c->training_weight = 1.0 / sets[TRAIN].count;

  start_blocks(c);
  visit_frames(c, TRAIN, true, sum_features);
  visit_frames(c, REPLAY, true, sum_features);
  whiten_blocks(c);
  visit_frames(c, TRAIN, false, tally_frame);
  visit_frames(c, VALID, false, tally_frame);
  SUM_OVER_RANKS(c->sums);
  store_findings(c);

  for (int t = 0; t < c->n_blocks; t++)
    free(c->blocks[t].sums);
  free(c->weights);
  free(c);
}

void calibrate_spread(mlip_potential *p, const evaluator *e, const preparation *prepared) {
  calibrate_on(prepared->data.sets, p, e, prepared);
}

/* Frames at even intervals. The caller frees them. */
static frame_set sample_of(frame_set all) {
  const long stride = 1 + count_atoms(all) / SAMPLED_ATOMS;
  frame_set some = {0};
  for (long k = 0; k < all.count; k += stride)
    *APPEND(some.at, some.count) = all.at[k];
  return some;
}

mlip_potential *with_sampled_spread(mlip_potential *fitted, const preparation *prepared) {
  mlip_potential *p = with_blank_spread(fitted);
  /* On the CPU, since the fit may need all of a GPU's memory. */
  const mlip_options options = {
      .device = "cpu", .threads = prepared->settings.device.threads, .no_dispersion = true};
  const evaluator e = evaluator_new(p, &options);
  frame_set samples[N_PURPOSES];
  for (purpose use = 0; use < N_PURPOSES; use++)
    samples[use] = sample_of(prepared->data.sets[use]);
  calibrate_on(samples, p, &e, prepared);
  for (purpose use = 0; use < N_PURPOSES; use++)
    free(samples[use].at);
  mlip_context_free(e.context);
  return p;
}
