/* The lone atom, where the data has none. Left to itself it would have the mean energy of a bound atom, and a
 * melt would boil. So it is held higher, at an energy that follows from the data alone. */
#include "base/ranks.h"
#include "prepare/prepare.h"

#include <fnmatch.h>
#include <lapacke.h>

#define COHESION_LENGTH 4.5 /* cohesive energies are about this many Å times the forces in hot data */
#define MOST_COHESION 7     /* eV; few solids have more */
#define RIDGE 1e-4          /* times the trace of the Gram matrix */
#define ENOUGH_LEARNING 4   /* steps times learning rate, in which a network learns the whole gap */

enum { MOST_FRAMES = 32, MOST_ATOMS = 2048 }; /* of the sample that the read-outs start from */

/* Molecules do not boil apart, and are fitted a little better without a gap. */
double assumed_cohesion(const preparation *p) {
  const statistics *s = &p->stats;
  bool lacks_one = false;
  for (int k = 0; k < s->n_elements; k++)
    lacks_one |= !s->is_given[s->atomic_numbers[k]];
  if (!lacks_one || !s->is_periodic || p->settings.energy_weight == 0)
    return 0;
  return fmin(COHESION_LENGTH * s->force_scale, MOST_COHESION);
}

/* Frames at even intervals, and as many as are cheap. */
static frame_set sample_of(frame_set set) {
  frame_set sample = {.at = NEW(entry, MOST_FRAMES)};
  const long wanted = MIN(MIN(MOST_FRAMES, set.count), 1 + MOST_ATOMS * set.count / count_atoms(set));
  for (long k = 0; k < wanted; k++) {
    const entry *e = &set.at[k * set.count / wanted];
    if (!e->is_extreme && !isnan(e->residual))
      sample.at[sample.count++] = *e;
  }
  return sample;
}

/* The energies per atom of a sample, which are linear in the weights of the read-outs. */
typedef struct {
  int n_frames, n_weights;
  size_t *places;             /* of those weights among all */
  double *gradients;          /* by frame, then weight */
  double misses[MOST_FRAMES]; /* label less prediction */
} linear_model;

static linear_model linearise(const evaluator *e, const dataset *data, frame_set sample) {
  linear_model m = {.n_frames = (int)sample.count};
  for (int index = 0; index < mlip_parameter_count(e->potential); index++) {
    const mlip_parameter parameter = mlip_parameter_at(e->potential, index);
    if (fnmatch("*readout", parameter.name, 0))
      continue;
    for (int k = 0; k < parameter.rows * parameter.columns; k++)
      *APPEND(m.places, m.n_weights) = parameter.offset + k;
  }
  const size_t n_gradients = (size_t)m.n_frames * m.n_weights;
  m.gradients = NEW(double, n_gradients);
  float *gradient = NEW(float, mlip_weight_count(e->potential));
  static batch b;
  for (int k = 0; k < m.n_frames; k++) {
    dataset_load(data, &sample.at[k], 1, 0, &b);
    batch_evaluate(&b, e);
    m.misses[k] = (b.frames->about.energy - *b.results.energy) / b.n_atoms;
    /* The results now hold the derivative of the energy per atom by the energy. */
    *b.results.energy = 1.0 / b.n_atoms;
    batch_complete_slopes(&b);
    CHECKED(mlip_gradient, e->context, &(mlip_loss_slopes){.energy = b.results.energy}, gradient);
    for (int w = 0; w < m.n_weights; w++)
      m.gradients[k * m.n_weights + w] = gradient[m.places[w]];
  }
  free(gradient);
  return m;
}

/* Ridge regression: change = Gᵀ (G Gᵀ + λ)⁻¹ misses, with G the gradients. */
static void find_change(linear_model *m, double *change) {
  const int n = m->n_weights;
  double gram[MOST_FRAMES][MOST_FRAMES] = {0};
  double trace = 0;
  for (int i = 0; i < m->n_frames; i++) {
    for (int j = 0; j < m->n_frames; j++)
      for (int w = 0; w < n; w++)
        gram[i][j] += m->gradients[i * n + w] * m->gradients[j * n + w];
    trace += gram[i][i];
  }
  for (int i = 0; i < m->n_frames; i++)
    gram[i][i] += RIDGE * trace;
  if (LAPACKE_dposv(LAPACK_COL_MAJOR, 'U', m->n_frames, 1, *gram, MOST_FRAMES, m->misses, MOST_FRAMES))
    return;
  for (int i = 0; i < m->n_frames; i++)
    for (int w = 0; w < n; w++)
      change[m->places[w]] += m->misses[i] * m->gradients[i * n + w];
}

void hold_lone_atoms(evaluator *e, const statistics *s, double cohesion) {
  for (int k = 0; k < s->n_elements; k++) {
    const int z = s->atomic_numbers[k];
    if (!s->is_given[z] && (isnan(cohesion) || s->with_lone_atom[z]))
      continue;
    e->lone[e->n_lone] = k;
    e->n_lone++;
    e->lone_targets[k] = s->is_given[z] ? 0 : cohesion;
  }
}

static void fit_read_out(const mlip_potential *potential, const preparation *p, double *change) {
  const frame_set sample = sample_of(p->data.sets[TRAIN]);
  evaluator e = evaluator_new(
      potential, &(mlip_options){.device = "cpu", .threads = 1, .no_forces = true, .training = true});
  hold_lone_atoms(&e, &p->stats, assumed_cohesion(p));
  linear_model m = linearise(&e, &p->data, sample);
  find_change(&m, change);
  mlip_context_free(e.context);
  free(m.places);
  free(m.gradients);
  free(sample.at);
}

/* The fraction of the gap that the run is too short to learn. A network that learns it ends up the smoother.
 */
static double head_start(const preparation *p) {
  const train_settings *settings = &p->settings;
  const frame_set train = p->data.sets[TRAIN];
  const double steps = settings->epochs * steps_of_epoch(settings, train.count, count_atoms(train));
  const double progress = fmin(1, steps * settings->learning_rate / ENOUGH_LEARNING);
  return 1 - progress * progress * fmin(1, settings->energy_weight);
}

/* The shift lifts every atom by the cohesion, and the read-outs then bring the bound ones down again. */
void start_bound(mlip_potential *potential, const preparation *p) {
  const double cohesion = assumed_cohesion(p);
  if (cohesion == 0)
    return;
  const size_t n = mlip_weight_count(potential);
  float *weights = memcpy(NEW(float, n), mlip_weights(potential), n * sizeof(float));
  for (int k = 0; k < p->stats.n_elements; k++)
    weights[shift_offset(potential) + k] = (float)cohesion;
  mlip_set_weights(potential, weights);

  const double fraction = head_start(p);
  double *change = NEW(double, n);
  if (!ranks.rank && fraction > 0)
    fit_read_out(potential, p, change);
  ranks_sum(change, n);
  for (size_t w = 0; w < n; w++)
    weights[w] += (float)(fraction * change[w]);
  mlip_set_weights(potential, weights);
  free(weights);
  free(change);
}
