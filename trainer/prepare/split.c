/* Validation frames that tell the truth: in blocks, of every type, and with no twin in training. */
#include "base/random.h"
#include "prepare/prepare.h"

enum { LEAST_TO_SPLIT = 5, LEAST_BLOCKS = 10 };

typedef struct {
  uint64_t key;
  entry *entry;
} keyed;

static int by_key_then_place(const void *a, const void *b) {
  const keyed *x = a;
  const keyed *y = b;
  if (x->key != y->key)
    return x->key < y->key ? -1 : 1;
  return compare_places(x->entry, y->entry);
}

/* The labelled frames, with like structures together. Among those, training frames come first. */
static keyed *sorted_by_structure(const dataset *data, long *count) {
  keyed *all = NULL;
  for (purpose use = 0; use < N_PURPOSES; use++) {
    if (use == REPLAY)
      continue;
    for (entry *e = data->sets[use].at; e < data->sets[use].at + data->sets[use].count; e++)
      *APPEND(all, *count) = (keyed){.key = e->fingerprint, .entry = e};
  }
  qsort(all, *count, sizeof *all, by_key_then_place);
  return all;
}

void report_duplicates(dataset *data) {
  long n = 0;
  keyed *all = sorted_by_structure(data, &n);
  long counts[N_PURPOSES] = {0};
  const char *examples[N_PURPOSES] = {0};
  long first = 0; /* of those that are like frame k */
  for (long k = 1; k < n; k++) {
    if (all[k].key != all[first].key)
      first = k;
    entry *original = all[first].entry;
    entry *copy = all[k].entry;
    if (first == k || data->sources[original->source].purpose != TRAIN)
      continue;
    original->has_twin = true;
    copy->has_twin = true;
    const purpose use = data->sources[copy->source].purpose;
    counts[use]++;
    if (examples[use])
      continue;
    const char *place = printable(place_of(dataset_peek(data, copy)));
    examples[use] = text("%s is %s", place, printable(place_of(dataset_peek(data, original))));
  }
  for (purpose use = 0; use < N_PURPOSES; use++) {
    if (counts[use])
      printf("Duplicates %s frames that repeat a training structure: %ld\n%11ssuch as: %s\n",
             PURPOSE_NAMES[use], counts[use], "", examples[use]);
  }
  free(all);
}

/* The training frames that may be held out, with each config_type together. Types are in the order of their
 * first frames, so that frames which were left out have no say in it. */
static keyed *candidates_by_type(const dataset *data, long *count) {
  const frame_set train = data->sets[TRAIN];
  keyed *sorted = NEW(keyed, train.count);
  int *place_of_type = NEW(int, data->types.count);
  int n_types = 0;
  for (entry *e = train.at; e < train.at + train.count; e++) {
    if (!place_of_type[e->type]) {
      n_types++;
      place_of_type[e->type] = n_types;
    }
    if (!e->has_twin)
      sorted[(*count)++] = (keyed){.key = place_of_type[e->type], .entry = e};
  }
  free(place_of_type);
  qsort(sorted, *count, sizeof *sorted, by_key_then_place);
  return sorted;
}

/* Takes the frame out of the atoms that are left, by element, unless an element would be left without any. */
static bool take_if_spare(const frame *f, double *left) {
  bool is_spare = true;
  for (int atom = 0; atom < f->about.n_atoms; atom++) {
    left[f->atoms[atom].number]--;
    is_spare &= left[f->atoms[atom].number] > 0;
  }
  if (is_spare)
    return true;
  for (int atom = 0; atom < f->about.n_atoms; atom++)
    left[f->atoms[atom].number]++;
  return false;
}

/* By training frame. One block lies at a random place in each of equal stretches, so that every type gives
 * its part. Neighbouring frames of a trajectory are alike, so the longer the blocks, the more honest the
 * error. */
static bool *choose_held(const dataset *data, const train_settings *settings, const statistics *s) {
  const frame_set train = data->sets[TRAIN];
  bool *is_held = NEW(bool, train.count);
  long n = 0;
  keyed *sorted = candidates_by_type(data, &n);
  double left[N_NUMBERS];
  memcpy(left, s->atoms, sizeof left);
  const bool splits = settings->valid_fraction > 0 && n >= LEAST_TO_SPLIT;
  const long wanted = splits ? MAX(1, lround(settings->valid_fraction * n)) : 0;
  const long n_blocks = MIN(wanted, MAX(LEAST_BLOCKS, (long)sqrt(wanted)));
  uint64_t seed = settings->seed;
  for (long block = 0; block < n_blocks; block++) {
    const long start = n * block / n_blocks;
    const long stretch = n * (block + 1) / n_blocks - start;
    const long length = MIN(stretch, wanted * (block + 1) / n_blocks - wanted * block / n_blocks);
    const long first = start + (long)(random_bits(&seed) % (stretch - length + 1));
    for (long k = first; k < first + length; k++)
      is_held[sorted[k].entry - train.at] = take_if_spare(dataset_peek(data, sorted[k].entry), left);
  }
  free(sorted);
  return is_held;
}

/* Adds the frame's whole charge and multiplicity to the keys of `states`, and returns whether they were new.
 */
static bool note_state(json_t *states, const frame *f) {
  char key[64];
  snprintf(key, sizeof key, "%ld %ld", isnan(f->about.charge) ? 0 : lround(f->about.charge),
           lround(fmax(f->about.multiplicity, 1)));
  const bool is_new = !json_object_get(states, key);
  json_object_set_new(states, key, json_true());
  return is_new;
}

/* The potential would claim a state that only validation has, so training gets one of its frames back. */
static void keep_each_state(const dataset *data, bool *is_held) {
  const frame_set train = data->sets[TRAIN];
  json_t *states = json_object();
  for (long k = 0; k < train.count; k++)
    if (!is_held[k])
      note_state(states, dataset_peek(data, &train.at[k]));
  for (long k = 0; k < train.count; k++)
    if (is_held[k] && note_state(states, dataset_peek(data, &train.at[k])))
      is_held[k] = false;
  json_decref(states);
}

void hold_out(dataset *data, const train_settings *settings, const statistics *s) {
  frame_set *train = &data->sets[TRAIN];
  frame_set *valid = &data->sets[VALID];
  bool *is_held = choose_held(data, settings, s);
  if (s->charge.greatest > s->charge.least || s->multiplicity.greatest > s->multiplicity.least)
    keep_each_state(data, is_held);
  long kept = 0;
  for (long k = 0; k < train->count; k++) {
    if (is_held[k])
      *APPEND(valid->at, valid->count) = train->at[k];
    else
      train->at[kept++] = train->at[k];
  }
  train->count = kept;
  printf("Validation %ld frames held out; %ld remain\n", valid->count, train->count);
  free(is_held);
}
