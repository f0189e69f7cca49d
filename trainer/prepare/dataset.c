/* Opens the files of a run, in memory while that lasts and then as streams, and fetches their frames. */
#include "prepare/dataset.h"

#include "base/hash.h"
#include "base/output.h"
#include "base/ranks.h"
#include "prepare/dispersion.h"
#include "run_folder.h"

#include <sys/stat.h>

#define GAS_WEIGHT 0.05 /* its energy per atom would otherwise count as much as that of a whole cell */

/* Changes when the file or the way to read it does. */
static const char *origin_of(const char *path, const struct stat *status, const reading *how) {
  return printable(text("%s %ld %ld.%ld %s", path, (long)status->st_size, (long)status->st_mtim.tv_sec,
                        status->st_mtim.tv_nsec, reading_text(how)));
}

/* Unless an earlier job has. */
static void pack_copy(const train_settings *settings, const char *path, const char *copy,
                      const char *origin) {
  claim_folder(settings->out);
  store earlier = {0};
  const bool is_data_set = store_open(&earlier, copy);
  struct stat status;
  if (!stat(copy, &status)) {
    if (!is_data_set || !*earlier.origin)
      die("%s: it would be overwritten; choose another folder with --out", copy);
    for (int k = 0; k < settings->data.count; k++)
      if (holds(settings->data.at[k], &status))
        die("%s: it is an input, and would be overwritten; choose another folder with --out", copy);
  }
  const bool is_fresh = is_data_set && !strcmp(earlier.origin, origin);
  if (is_data_set)
    store_close(&earlier);
  if (!is_fresh)
    store_pack(path, &settings->how, copy, origin);
}

/* Text cannot be streamed, so rank 0 packs it into the run folder. */
static void open_packed_copy(store *s, const train_settings *settings, const char *path,
                             const struct stat *status, int number) {
  const char *copy = text("%s/packed%d.h5", settings->out, number);
  if (!ranks.rank)
    pack_copy(settings, path, copy, origin_of(path, status, &settings->how));
  ranks_wait();
  if (!store_open(s, copy))
    die("%s: rank %d cannot see it; give --out a folder that all nodes share", copy, ranks.rank);
  s->path = path;
}

/* Replay frames get their labels from the parent, so they are read without any. */
static reading without_labels(const reading *how) {
  reading bare = {.length_unit = how->length_unit,
                  .declares_length_unit = how->declares_length_unit,
                  .may_lack_labels = true};
  for (int k = 0; k < COUNT(bare.keys); k++)
    bare.keys[k] = "none";
  return bare;
}

/* In memory, frames take about as much as their text. */
static double size_in_memory(const char *path, const struct stat *status) {
  enum { COMPRESSION = 4 };
  return (double)status->st_size * (has_ending(path, ".gz") ? COMPRESSION : 1);
}

/* `spare_bytes` is the memory that is left for data. */
static void open_source(dataset *data, const train_settings *settings, const char *path, purpose use,
                        double *spare_bytes) {
  source *s = APPEND(data->sources, data->n_sources);
  struct stat status;
  const double size = stat(path, &status) ? 0 : size_in_memory(path, &status);
  const reading how = use == REPLAY ? without_labels(&settings->how) : settings->how;
  if (size <= *spare_bytes || use == REPLAY || !S_ISREG(status.st_mode)) {
    store_read(&s->store, path, &how);
    *spare_bytes = fmax(0, *spare_bytes - size);
  } else if (store_open(&s->store, path)) {
    store_ignore(&s->store, &how);
  } else {
    open_packed_copy(&s->store, settings, path, &status, data->n_sources);
  }
  if (!s->store.frames && !ranks.rank)
    store_verify(&s->store);

  s->purpose = use;
  s->type_of = NEW(int, s->store.types.count);
  for (int k = 0; k < s->store.types.count; k++)
    s->type_of[k] = intern_name(&data->types, s->store.types.at[k]);
  frame_set *set = &data->sets[use];
  if (set->count + s->store.n_frames > INT32_MAX)
    die("%s: there are over two billion frames; use fewer", path);
  GROW(set->at, set->count + s->store.n_frames);
  for (int k = 0; k < s->store.n_frames; k++)
    set->at[set->count++] = (entry){.source = data->n_sources - 1, .index = k};
}

static void find_type_weights(dataset *data, json_t *given) {
  data->type_weights = NEW(double, data->types.count);
  for (int k = 0; k < data->types.count; k++)
    data->type_weights[k] = 1;
  const char *name;
  json_t *weight;
  json_object_foreach(given, name, weight) {
    const json_t *index = json_object_get(data->types.index, name);
    if (!index)
      die("--type-weight: no frame has the config_type %s; check its spelling and letter case, as in %s",
          name, data->types.at[0]);
    if (!json_is_number(weight) || json_number_value(weight) < 0 || json_number_value(weight) > 1e12)
      die("--type-weight: give %s a number from 0 to 1e12", name);
    data->type_weights[json_integer_value(index)] = json_number_value(weight);
  }
}

void dataset_open(dataset *data, const train_settings *settings) {
  const words files[N_PURPOSES] = {[TRAIN] = settings->data,
                                   [VALID] = settings->valid,
                                   [TEST] = settings->test,
                                   [REPLAY] = settings->replay};
  words labelled = {0};
  for (purpose use = 0; use < N_PURPOSES; use++) {
    if (use == REPLAY)
      continue;
    for (int k = 0; k < files[use].count; k++)
      *APPEND(labelled.at, labelled.count) = files[use].at[k];
  }
  check_reading(&settings->how, labelled);
  double spare_bytes = 1e6 * settings->memory;
  for (purpose use = 0; use < N_PURPOSES; use++)
    for (int k = 0; k < files[use].count; k++)
      open_source(data, settings, files[use].at[k], use, &spare_bytes);
  find_type_weights(data, settings->type_weights);
}

const char *dataset_name(const dataset *data) {
  return data->sources[0].store.path;
}

void dataset_get(const dataset *data, const entry *e, frame *f) {
  const source *s = &data->sources[e->source];
  store_get(&s->store, e->index, f);
  f->replay = s->purpose == REPLAY;
  if (data->d3 && !s->store.frames && !f->replay)
    take_off_frame(data->d3, f);
  f->about.type = s->type_of[f->about.type];
  f->about.weight *= 1 - e->discount;
  if (e->is_gas) {
    f->about.label_weights[ENERGY_WEIGHT] *= GAS_WEIGHT;
    f->about.label_weights[VIRIAL_WEIGHT] *= GAS_WEIGHT;
  }
}

const frame *dataset_peek(const dataset *data, const entry *e) {
  static frame f;
  dataset_get(data, e, &f);
  return &f;
}

long dataset_load(const dataset *data, const entry *entries, long count, size_t atoms, batch *b) {
  batch_clear(b);
  for (const entry *e = entries; e < entries + count; e++) {
    if (b->n_frames && b->n_atoms + e->n_atoms > atoms)
      break;
    dataset_get(data, e, batch_next(b));
    batch_add(b);
  }
  return b->n_frames;
}

uint64_t state_hash(const frame_record *about) {
  const long state[] = {isnan(about->charge) ? 0 : lround(about->charge),
                        isnan(about->multiplicity) ? 1 : lround(about->multiplicity)};
  return digest_of(HASH_START, state, sizeof state);
}

int compare_places(const entry *a, const entry *b) {
  return a->source != b->source ? a->source - b->source : a->index - b->index;
}

long count_atoms(frame_set set) {
  long atoms = 0;
  for (long k = 0; k < set.count; k++)
    atoms += set.at[k].n_atoms;
  return atoms;
}

frame_set joined_sets(frame_set first, frame_set second) {
  frame_set both = {.at = NEW(entry, first.count + second.count)};
  for (long k = 0; k < first.count; k++)
    both.at[both.count++] = first.at[k];
  for (long k = 0; k < second.count; k++)
    both.at[both.count++] = second.at[k];
  return both;
}

frame_set own_slice(frame_set set) {
  const long first = slice_start(set.count, ranks.rank);
  return (frame_set){.at = set.at + first, .count = slice_start(set.count, ranks.rank + 1) - first};
}

json_t *dataset_digests(const dataset *data, bool as_first_released) {
  /* Test frames may change. */
  static const char *const names[N_PURPOSES] = {
      [TRAIN] = "training data", [VALID] = "validation data", [REPLAY] = "replay data"};
  json_t *digests = json_object();
  for (purpose use = 0; use < N_PURPOSES; use++) {
    uint64_t hash = HASH_START;
    for (const source *s = data->sources; s < data->sources + data->n_sources; s++) {
      if (s->purpose != use)
        continue;
      const uint64_t digest = as_first_released ? store_first_digest(&s->store) : s->store.digest;
      hash = hash_bytes(hash, &digest, sizeof digest);
    }
    if (names[use])
      json_object_set_new(digests, names[use], json_sprintf("%016lx", hash));
  }
  return digests;
}
