#include "report/assess.h"

#include "base/ranks.h"

static void note_culprit(struct culprit *worst, struct culprit c) {
  for (int k = 0; k < N_WORST; k++)
    if (c.score > worst[k].score) {
      const struct culprit displaced = worst[k];
      worst[k] = c, c = displaced;
    }
}

static void add_frame(assessment *a, const evaluator *e, const frame *f, long index,
                      const mlip_results *predicted) {
  const int n = f->about.n_atoms;
  double reference = 0;
  for (int atom = 0; atom < n; atom++) {
    const atom_record *given = &f->atoms[atom];
    reference += mlip_reference_energies(e->potential)[e->element_of[given->number]];
    for (int c = 0; c < 3 && !isnan(given->force[0]); c++)
      add_error(&a->by_element[given->number], predicted->forces[3 * (size_t)atom + c] - given->force[c]);
  }
  for (long slot = index * SAMPLES / a->n_frames, first = slot; slot < (index + 1) * SAMPLES / a->n_frames;
       slot++) {
    const size_t at = (size_t)slot * 7919 % (3 * (size_t)n);
    const double *force = f->atoms[at / 3].force;
    a->energies[slot][0] = slot == first ? (f->about.energy - reference) / n : NAN,
    a->energies[slot][1] = (*predicted->energy - reference) / n;
    a->forces[slot][0] = isnan(*force) ? NAN : force[at % 3], a->forces[slot][1] = predicted->forces[at];
  }
  errors own = {0};
  errors_add_frame(&own, f, predicted);
  const double energy = (*predicted->energy - f->about.energy) / n, force = root_mean_square(own.force);
  note_culprit(a->worst, (struct culprit){fmax(10 * fabs(energy), force), (double)index, energy, force});
}

static void combine_ranks(assessment *a) {
  error_table_fill(&a->table);
  SUM_OVER_RANKS(a->table.all), SUM_OVER_RANKS(a->by_element), SUM_OVER_RANKS(a->energies),
      SUM_OVER_RANKS(a->forces);
  ranks_sum((double *)a->table.by_type, a->table.n_types * (sizeof(errors) / sizeof(double)));
  struct culprit *all = NEW(struct culprit, ranks.count * N_WORST);
  memcpy(all + ranks.rank * N_WORST, a->worst, sizeof a->worst);
  ranks_gather_slices(all, ranks.count, sizeof a->worst);
  memset(a->worst, 0, sizeof a->worst);
  for (int k = 0; k < ranks.count * N_WORST; k++)
    note_culprit(a->worst, all[k]);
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
    size_t atom = 0;
    for (int k = 0; k < b.n_frames; atom += b.frames[k++].about.n_atoms) {
      const mlip_results predicted = results_at(&b, k, atom);
      add_frame(a, e, &b.frames[k], own.at - set.at + first + k, &predicted);
    }
  }
  combine_ranks(a);
}
