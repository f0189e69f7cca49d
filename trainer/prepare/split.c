/* Validation frames that tell the truth: in blocks, of every type, and with no twin in training. */
#include "base/random.h"
#include "prepare/prepare.h"

typedef struct {
  uint64_t key;
  entry *entry;
} keyed;

static int by_key_then_place(const void *a, const void *b) {
  const keyed *x = a, *y = b;
  if (x->key != y->key)
    return x->key < y->key ? -1 : 1;
  return x->entry->source != y->entry->source ? x->entry->source - y->entry->source
                                              : x->entry->index - y->entry->index;
}

void report_duplicates(dataset *data) {
  long n = 0, counts[REPLAY] = {0};
  keyed *all = NEW(keyed, 1);
  for (purpose use = TRAIN; use < REPLAY; use++)
    for (entry *e = data->sets[use].at; e < data->sets[use].at + data->sets[use].count; e++)
      *APPEND(all, n) = (keyed){e->fingerprint, e};
  qsort(all, n, sizeof *all, by_key_then_place);
  const char *examples[REPLAY] = {0};
  for (long k = 1, first = 0; k < n; k++) {
    if (all[k].key != all[first].key)
      first = k;
    entry *original = all[first].entry, *copy = all[k].entry;
    if (first == k || data->sources[original->source].purpose != TRAIN)
      continue;
    const purpose use = data->sources[copy->source].purpose;
    original->has_twin = copy->has_twin = true;
    if (counts[use]++)
      continue;
    const char *place = printable(place_of(dataset_peek(data, copy)));
    examples[use] = text("%s is %s", place, printable(place_of(dataset_peek(data, original))));
  }
  for (purpose use = TRAIN; use < REPLAY; use++)
    if (counts[use])
      printf("Duplicates %s frames that repeat a training structure: %ld\n%11ssuch as: %s\n",
             PURPOSE_NAMES[use], counts[use], "", examples[use]);
  free(all);
}

/* Takes the frame out of the counts, unless an element would be left without atoms. */
static bool can_spare(const frame *f, double *counts) {
  bool spare = true;
  for (int atom = 0; atom < f->about.n_atoms; atom++)
    spare &= --counts[f->atoms[atom].number] > 0;
  for (int atom = 0; atom < f->about.n_atoms && !spare; atom++)
    counts[f->atoms[atom].number]++;
  return spare;
}

void hold_out(dataset *data, const train_settings *settings, const statistics *s) {
  frame_set *train = &data->sets[TRAIN], *valid = &data->sets[VALID];
  double counts[N_NUMBERS];
  memcpy(counts, s->atoms, sizeof counts);
  long n = 0;
  keyed *sorted = NEW(keyed, train->count);
  bool *is_held = NEW(bool, train->count);
  int n_types = 0;
  int *place_of_type = NEW(int, data->types.count); /* frames that were left out have no say in the order */
  for (entry *e = train->at; e < train->at + train->count; e++) {
    if (!place_of_type[e->type])
      place_of_type[e->type] = ++n_types;
    if (!e->has_twin)
      sorted[n++] = (keyed){place_of_type[e->type], e};
  }
  free(place_of_type);
  qsort(sorted, n, sizeof *sorted, by_key_then_place);

  /* One run at a random place in each of equal stretches, so that every type gives its share. Neighbouring
   * frames of a trajectory are alike, so the longer the runs, the more honest the error. */
  uint64_t seed = settings->seed;
  const long wanted =
                 settings->valid_fraction > 0 && n >= 5 ? MAX(1, lround(settings->valid_fraction * n)) : 0,
             runs = MIN(wanted, MAX(10, (long)sqrt(wanted)));
  for (long run = 0; run < runs; run++) {
    long first = n * run / runs, end = n * (run + 1) / runs,
         length = MIN(end - first, wanted * (run + 1) / runs - wanted * run / runs);
    first += (long)(random_bits(&seed) % (end - first - length + 1));
    for (long k = first; k < first + length; k++)
      is_held[sorted[k].entry - train->at] = can_spare(dataset_peek(data, sorted[k].entry), counts);
  }
  n = train->count, train->count = 0;
  for (long k = 0; k < n; k++)
    *(is_held[k] ? APPEND(valid->at, valid->count) : &train->at[train->count++]) = train->at[k];
  printf("Validation %ld frames held out; %ld remain\n", valid->count, train->count);
  free(sorted), free(is_held);
}
