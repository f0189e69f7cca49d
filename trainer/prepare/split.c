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

/* What training must keep a frame of. */
typedef enum { EACH_PAIR, EACH_ELEMENT } guarantee;

typedef struct {
  const dataset *data;
  bool *is_held;             /* by training frame */
  double (*left)[N_NUMBERS]; /* as statistics.together, of the frames that are not held */
} split;

static bool is_spare(const split *so_far, const element_list *elements, guarantee keeps) {
  for (int a = 0; a < elements->count; a++)
    for (int b = 0; b < elements->count; b++)
      if ((keeps == EACH_PAIR || a == b) && so_far->left[elements->at[a]][elements->at[b]] < 2)
        return false;
  return true;
}

/* Holds up to `wanted` spare frames of a stretch, from `first` on and round to its start. Returns how many.
 */
static long hold_spare(split *so_far, const keyed *stretch, long length, long first, long wanted,
                       guarantee keeps) {
  long n_held = 0;
  for (long k = 0; k < length; k++) {
    if (n_held == wanted)
      break;
    const entry *e = stretch[(first + k) % length].entry;
    bool *is_held = &so_far->is_held[e - so_far->data->sets[TRAIN].at];
    const element_list elements = elements_of(dataset_peek(so_far->data, e));
    if (*is_held || !is_spare(so_far, &elements, keeps))
      continue;
    *is_held = true;
    count_together(&elements, -1, so_far->left);
    n_held++;
  }
  return n_held;
}

/* By training frame. One block lies at a random place in each of equal stretches, so that every type gives
 * its part. Neighbouring frames of a trajectory are alike, so the longer the blocks, the more honest the
 * error. Without the only frame of two elements, a fit can be off by an eV/atom on their compounds. So such
 * a frame is held only if its stretch has no others. */
static bool *choose_held(const dataset *data, const train_settings *settings, const statistics *s) {
  split so_far = {.data = data,
                  .is_held = NEW(bool, data->sets[TRAIN].count),
                  .left = copy_of(s->together, sizeof s->together)};
  long n = 0;
  keyed *sorted = candidates_by_type(data, &n);
  const bool splits = settings->valid_fraction > 0 && n >= LEAST_TO_SPLIT;
  const long wanted = splits ? MAX(1, lround(settings->valid_fraction * n)) : 0;
  const long n_blocks = MIN(wanted, MAX(LEAST_BLOCKS, (long)sqrt(wanted)));
  uint64_t seed = settings->seed;
  for (long block = 0; block < n_blocks; block++) {
    const long start = n * block / n_blocks;
    const long stretch = n * (block + 1) / n_blocks - start;
    const long length = MIN(stretch, wanted * (block + 1) / n_blocks - wanted * block / n_blocks);
    const long first = (long)(random_bits(&seed) % (stretch - length + 1));
    const long n_held = hold_spare(&so_far, sorted + start, stretch, first, length, EACH_PAIR);
    hold_spare(&so_far, sorted + start, stretch, first, length - n_held, EACH_ELEMENT);
  }
  free(sorted);
  free(so_far.left);
  return so_far.is_held;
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
