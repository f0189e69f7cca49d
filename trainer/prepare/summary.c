/* What the frames that will be trained on have in common. */
#include "base/ranks.h"
#include "prepare/prepare.h"
#include "prepare/quantile.h"

/* In the scale, a frame's forces count as at most LOUDEST times those at this quantile, or 1 eV/Å. */
#define LOUD_FRAMES 0.9
#define LOUDEST 1.5

/* Ratios of volumes: one that shows the pressure, and one to another kind of cell, such as a slab. */
#define OTHER_VOLUME 1.01
#define OTHER_CELL 1.5

/* Of one frame. */
typedef struct {
  double force_square; /* the mean over the components that are labelled */
  double n_components;
  double volume; /* 0 unless it is periodic in all directions */
  int n_atoms;
  bool has_virial, is_periodic;
} sketch;

static sketch sketch_of(const frame *f) {
  enum { ALL_DIRECTIONS = 7 };
  sketch found = {.volume = f->about.periodic == ALL_DIRECTIONS ? volume_of(&f->about) : 0,
                  .n_atoms = f->about.n_atoms,
                  .has_virial = !isnan(f->about.virial[0]),
                  .is_periodic = f->about.periodic};
  for (const atom_record *atom = f->atoms; atom < f->atoms + f->about.n_atoms; atom++) {
    if (isnan(atom->force[0]))
      continue;
    for (int k = 0; k < 3; k++)
      found.force_square += atom->force[k] * atom->force[k];
    found.n_components += 3;
  }
  found.force_square /= found.n_components;
  return found;
}

static double force_scale_of(frame_set set, const sketch *sketches) {
  double *squares = NEW(double, set.count);
  for (long k = 0; k < set.count; k++)
    squares[k] = set.at[k].is_extreme ? NAN : sketches[k].force_square;
  const double most = fmax(1, LOUDEST * LOUDEST * quantile(squares, set.count, LOUD_FRAMES));
  free(squares);
  double sum = 0;
  double count = 0;
  for (long k = 0; k < set.count; k++) {
    if (set.at[k].is_extreme)
      continue;
    sum += sketches[k].n_components * fmin(sketches[k].force_square, most);
    count += sketches[k].n_components;
  }
  return count ? sqrt(sum / count) : 0;
}

static int by_atoms_then_volume(const void *a, const void *b) {
  const sketch *x = a;
  const sketch *y = b;
  if (x->n_atoms != y->n_atoms)
    return x->n_atoms - y->n_atoms;
  return (x->volume > y->volume) - (x->volume < y->volume);
}

/* Whether like cells of equally many atoms come in different volumes. It sorts the sketches. */
static bool volume_varies(sketch *sketches, long count) {
  qsort(sketches, count, sizeof *sketches, by_atoms_then_volume);
  const sketch *first = sketches;
  for (const sketch *next = first + 1; next < sketches + count; next++) {
    if (next->n_atoms != first->n_atoms || next->volume > OTHER_CELL * next[-1].volume)
      first = next;
    if (next->volume > OTHER_VOLUME * first->volume)
      return true;
  }
  return false;
}

void count_elements(const frame *f, double by_number[N_NUMBERS]) {
  for (int atom = 0; atom < f->about.n_atoms; atom++)
    by_number[f->atoms[atom].number]++;
}

element_list elements_of(const frame *f) {
  double atoms[N_NUMBERS] = {0};
  count_elements(f, atoms);
  element_list elements = {0};
  for (int z = 0; z < N_NUMBERS; z++)
    if (atoms[z])
      elements.at[elements.count++] = z;
  return elements;
}

void count_together(const element_list *elements, double amount, double together[N_NUMBERS][N_NUMBERS]) {
  for (int a = 0; a < elements->count; a++)
    for (int b = 0; b < elements->count; b++)
      together[elements->at[a]][elements->at[b]] += amount;
}

/* `usual` stands for a value that is not given. */
static void widen(value_range *range, double value, double usual) {
  const double known = isnan(value) ? usual : value;
  range->least = fmin(range->least, known);
  range->greatest = fmax(range->greatest, known);
}

static void widen_over_ranks(value_range *range) {
  ranks_min(&range->least, 1);
  ranks_max(&range->greatest, 1);
}

void summarise(const dataset *data, const train_settings *settings, statistics *s) {
  const frame_set train = data->sets[TRAIN];
  const frame_set own = own_slice(train);
  sketch *sketches = NEW(sketch, train.count);
  const value_range empty = {.least = INFINITY, .greatest = -INFINITY};
  s->charge = empty;
  s->multiplicity = empty;
  for (const entry *e = own.at; e < own.at + own.count; e++) {
    const frame *f = dataset_peek(data, e);
    sketches[e - train.at] = sketch_of(f);
    count_elements(f, s->atoms);
    const element_list elements = elements_of(f);
    count_together(&elements, 1, s->together);
    if (e->has_lone_atom)
      count_elements(f, s->with_lone_atom);
    widen(&s->charge, f->about.charge, 0);
    widen(&s->multiplicity, f->about.multiplicity, 1);
  }
  const frame_set replay = own_slice(data->sets[REPLAY]);
  for (long k = 0; k < replay.count; k++)
    count_elements(dataset_peek(data, &replay.at[k]), s->replayed_atoms);
  ranks_gather_slices(sketches, train.count, sizeof *sketches);
  SUM_OVER_RANKS(s->atoms);
  SUM_OVER_RANKS(s->together);
  SUM_OVER_RANKS(s->with_lone_atom);
  SUM_OVER_RANKS(s->replayed_atoms);
  widen_over_ranks(&s->charge);
  widen_over_ranks(&s->multiplicity);

  bool has_virials = false;
  bool has_volumes = false;
  for (const sketch *each = sketches; each < sketches + train.count; each++) {
    has_virials |= each->has_virial;
    has_volumes |= each->volume > 0;
    s->needs_forces |= each->n_components > 0;
    s->is_periodic |= each->is_periodic;
  }
  s->needs_forces |= has_virials || settings->replay.count;
  s->force_scale = force_scale_of(train, sketches);
  s->lacks_pressure =
      has_volumes && !(has_virials && settings->virial_weight > 0) && !volume_varies(sketches, train.count);
  free(sketches);
}
