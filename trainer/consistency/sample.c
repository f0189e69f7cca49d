/* Draws a sample in short runs of frames that are alike, so that their differences can be compared. */
#include "consistency/sample.h"

enum { RUN = 6 };        /* frames */
enum { MOST_RUNS = 32 }; /* from one file */
enum { SMALL_FILE = 8 }; /* frames */
enum { MOST_FILES = 256 };
#define ALIKE_VOLUMES 1.2 /* the greatest ratio */

#define ORDER(a, b) ((a) < (b) ? -1 : 1)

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

/* Each file is a part of the data to draw from. But the small files make one part, so that their frames can
 * be compared. */
static int part_of(const dataset *data, const entry *e) {
  return data->sources[e->source].store.n_frames < SMALL_FILE ? data->n_sources : e->source;
}

/* A scout knows small changes of a structure far better than it knows another phase or volume. */
static int by_likeness(const void *a, const void *b, void *data) {
  const entry *x = a;
  const entry *y = b;
  if (part_of(data, x) != part_of(data, y))
    return ORDER(part_of(data, x), part_of(data, y));
  if (x->formula != y->formula)
    return ORDER(x->formula, y->formula);
  if (x->type != y->type)
    return ORDER(x->type, y->type);
  if (x->volume != y->volume)
    return ORDER(x->volume, y->volume);
  return x->source != y->source ? ORDER(x->source, y->source) : ORDER(x->index, y->index);
}

static bool are_alike(const entry *a, const entry *b) {
  return a->formula == b->formula && a->type == b->type && b->volume <= ALIKE_VOLUMES * a->volume;
}

/* All of it, or runs of frames at even intervals. */
static void draw_from(sample *s, frame_set part, double atoms) {
  const double mean_size = (double)count_atoms(part) / part.count;
  const long affordable_runs = (long)fmin(MOST_RUNS, fmax(1, atoms / mean_size / RUN));
  const bool takes_all = part.count <= affordable_runs * RUN;
  const long n_runs = takes_all ? 1 : affordable_runs;
  const long length = takes_all ? part.count : RUN;
  for (long run = 0; run < n_runs; run++) {
    const entry *first = part.at + (2 * run + 1) * (part.count - length) / (2 * n_runs);
    const entry *last = first + length - 1;
    for (const entry *e = first; e <= last; e++)
      *APPEND(s->at, s->count) =
          (sampled_frame){.entry = *e, .is_like_next = e < last && are_alike(e, e + 1)};
  }
}

sample draw_sample(const dataset *data, frame_set frames, double atoms) {
  const frame_set all = {.at = copy_of(frames.at, frames.count * sizeof *frames.at), .count = frames.count};
  long count = 0;
  for (long k = 0; k < all.count; k++)
    if (!all.at[k].is_extreme && all.at[k].n_atoms < atoms)
      all.at[count++] = all.at[k];
  qsort_r(all.at, count, sizeof *all.at, by_likeness, (void *)data);

  frame_set *parts = NULL;
  int n_parts = 0;
  for (long k = 0; k < count; k++) {
    if (!k || part_of(data, &all.at[k]) != part_of(data, &all.at[k - 1]))
      *APPEND(parts, n_parts) = (frame_set){&all.at[k], 0};
    parts[n_parts - 1].count++;
  }
  sample s = {0};
  const long n_drawn = MIN(n_parts, MOST_FILES);
  for (long k = 0; k < n_drawn; k++)
    draw_from(&s, parts[k * n_parts / n_drawn], atoms / n_drawn);
  free(parts);
  free(all.at);
  return s;
}

void note_labels(const dataset *data, sample s, bool uses_energies, bool uses_virials) {
  for (sampled_frame *x = s.at; x < s.at + s.count; x++) {
    const frame_record *about = &dataset_peek(data, &x->entry)->about;
    const bool has_virial = uses_virials && !isnan(about->virial[0]);
    x->label.energy = uses_energies ? about->energy / about->n_atoms : NAN;
    for (int c = 0; c < 6; c++)
      x->label.virial[c] = has_virial ? about->virial[c] / about->n_atoms : NAN;
  }
}

sample subsample(sample s, bool (*is_wanted)(const sampled_frame *x, int source), int source) {
  sample part = {0};
  for (const sampled_frame *x = s.at; x < s.at + s.count; x++) {
    if (!is_wanted(x, source))
      continue;
    sampled_frame *copy = APPEND(part.at, part.count);
    *copy = *x;
    copy->is_like_next = x->is_like_next && is_wanted(x + 1, source);
  }
  return part;
}

/* Counts the different sizes among the components, in per cent of the largest. */
bool has_many_forces(const frame *f) {
  enum { MANY = 16, PER_CENT = 100 };
  double largest = 0;
  for (int k = 0; k < 3 * f->about.n_atoms; k++)
    largest = fmax(largest, fabs(f->atoms[k / 3].force[k % 3]));
  bool is_seen[PER_CENT + 1] = {0};
  int n_sizes = 0;
  for (int k = 0; k < 3 * f->about.n_atoms; k++) {
    const double fraction = fabs(f->atoms[k / 3].force[k % 3]) / largest;
    if (isnan(fraction))
      continue;
    const long size = lround(PER_CENT * fraction);
    n_sizes += !is_seen[size];
    is_seen[size] = true;
  }
  return n_sizes >= MANY;
}

frame_set next_file(frame_set *rest) {
  frame_set file = {rest->at, 0};
  while (file.count < rest->count && file.at[file.count].source == file.at->source)
    file.count++;
  rest->at += file.count;
  rest->count -= file.count;
  return file;
}
