/* Evaluates a set of frames, and keeps what the report shows of them. */
#include "report/assess.h"

#include "base/ranks.h"

#define ENERGY_SCORE 10 /* an error of 1 eV/atom is as bad as one of this many eV/Å */

/* Inserts it in order, and pushes the least bad one out. */
static void note_bad_frame(struct bad_frame *worst, struct bad_frame next) {
  for (int k = 0; k < N_WORST; k++) {
    if (next.score > worst[k].score) {
      const struct bad_frame displaced = worst[k];
      worst[k] = next;
      next = displaced;
    }
  }
}

/* The samples are divided evenly among the frames. Each takes one force component, and a frame's first also
 * its energy. */
static void add_samples(assessment *a, const evaluator *e, const frame *f, long index,
                        const mlip_results *predicted) {
  enum { PRIME_STRIDE = 7919 }; /* which scatters the components over a frame's atoms */
  const int n = f->about.n_atoms;
  double reference = 0;
  for (int atom = 0; atom < n; atom++)
    reference += mlip_reference_energies(e->potential)[e->element_of[f->atoms[atom].number]];
  const long first = index * SAMPLES / a->n_frames;
  const long end = (index + 1) * SAMPLES / a->n_frames;
  for (long sample = first; sample < end; sample++) {
    const size_t component = (size_t)sample * PRIME_STRIDE % (3 * (size_t)n);
    const double *force = f->atoms[component / 3].force;
    a->energies[sample][0] = sample == first ? (f->about.energy - reference) / n : NAN;
    a->energies[sample][1] = (*predicted->energy - reference) / n;
    a->forces[sample][0] = isnan(force[0]) ? NAN : force[component % 3];
    a->forces[sample][1] = predicted->forces[component];
  }
}

static void add_frame(assessment *a, const evaluator *e, const frame *f, long index,
                      const mlip_results *predicted) {
  for (size_t atom = 0; atom < (size_t)f->about.n_atoms; atom++) {
    const atom_record *given = &f->atoms[atom];
    if (isnan(given->force[0]))
      continue;
    for (int c = 0; c < 3; c++)
      add_error(&a->by_element[given->number], predicted->forces[3 * atom + c] - given->force[c]);
  }
  add_samples(a, e, f, index, predicted);
  errors own = {0};
  errors_add_frame(&own, f, predicted);
  struct bad_frame rated = {.index = (double)index,
                            .energy_error = (*predicted->energy - f->about.energy) / f->about.n_atoms,
                            .force_error = root_mean_square(own.force)};
  rated.score = fmax(ENERGY_SCORE * fabs(rated.energy_error), rated.force_error);
  note_bad_frame(a->worst, rated);
}

static void combine_ranks(assessment *a) {
  error_table_fill(&a->table);
  SUM_OVER_RANKS(a->table.all);
  SUM_OVER_RANKS(a->by_element);
  SUM_OVER_RANKS(a->energies); /* each sample is zero on all ranks but one */
  SUM_OVER_RANKS(a->forces);
  ranks_sum((double *)a->table.by_type, a->table.n_types * (sizeof(errors) / sizeof(double)));
  struct bad_frame *all = NEW(struct bad_frame, ranks.count * N_WORST);
  memcpy(all + ranks.rank * N_WORST, a->worst, sizeof a->worst);
  ranks_gather_slices(all, ranks.count, sizeof a->worst);
  memset(a->worst, 0, sizeof a->worst);
  for (int k = 0; k < ranks.count * N_WORST; k++)
    note_bad_frame(a->worst, all[k]);
  free(all);
}

void assess(assessment *a, const evaluator *e, const dataset *data, frame_set set) {
  *a = (assessment){.n_frames = set.count, .table.types = &data->types};
  const frame_set own = own_slice(set);
  static batch b;
  for (long first = 0; first < own.count; first += b.n_frames) {
    dataset_load(data, own.at + first, own.count - first, EVALUATION_ATOMS, &b);
    batch_evaluate(&b, e);
    error_table_add(&a->table, &b);
    size_t first_atom = 0;
    for (int k = 0; k < b.n_frames; k++) {
      const mlip_results predicted = results_at(&b, k, first_atom);
      first_atom += b.frames[k].about.n_atoms;
      add_frame(a, e, &b.frames[k], own.at - set.at + first + k, &predicted);
    }
  }
  combine_ranks(a);
}
