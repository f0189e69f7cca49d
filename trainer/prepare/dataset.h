/* All the frames of a run. Every rank has the same index of them, and fetches those that it works on. */
#pragma once
#include "batch.h"
#include "data/store.h"
#include "settings.h"

typedef enum { TRAIN, VALID, TEST, REPLAY, N_PURPOSES } purpose;
#define PURPOSE_NAMES ((const char *const[]){"Training", "Validation", "Test", "Replay"})

/* Whether frames of this purpose are screened, and say where the data ends. */
static inline bool shapes_the_fit(purpose use) {
  return use == TRAIN || use == VALID;
}

/* What is known of a frame without fetching it. */
typedef struct {
  int32_t source, index; /* in that source */
  int32_t n_atoms, type;
  uint64_t fingerprint; /* of its structure */
  uint32_t formula;     /* a hash of its atoms' elements, its charge and its spin */
  float volume;         /* of its cell, or 0 */
  float edges;          /* within the cutoff */
  float residual;       /* its energy above the references, an atom */
  float discount;       /* the fraction that is taken off its weight */
  bool is_isolated;     /* one atom that gives a reference energy */
  bool is_weightless;
  bool has_twin;      /* another frame has its structure */
  bool has_lone_atom; /* one that is far from all others */
  bool is_gas;        /* a dimer or a trimer among dense frames */
  bool is_extreme;    /* true, but far from the rest */
} entry;

typedef struct {
  entry *at;
  long count;
} frame_set;

/* An input file. */
typedef struct {
  store store;
  purpose purpose;
  int *type_of; /* its config_types among the data set's */
} source;

typedef struct {
  source *sources;
  int n_sources;
  name_table types;
  double *type_weights;
  frame_set sets[N_PURPOSES];
  const evaluator *d3; /* to take off the labels of streamed frames, or NULL */
} dataset;

/* Opens the files that the settings name. Entries get their source and index; a census does the rest. */
void dataset_open(dataset *data, const train_settings *settings);
const char *dataset_name(const dataset *data); /* for messages: its first file */
void dataset_get(const dataset *data, const entry *e, frame *f);
/* The frame holds until the next call. */
const frame *dataset_peek(const dataset *data, const entry *e);
/* Makes a batch of the first entries, up to `atoms`, and returns how many: at least one, if there is one. */
long dataset_load(const dataset *data, const entry *entries, long count, size_t atoms, batch *b);
uint64_t state_hash(const frame_record *about); /* of the charge and the multiplicity */
/* Orders frames as the files have them, for qsort. */
int compare_places(const entry *a, const entry *b);
long count_atoms(frame_set set);
/* A copy, which the caller frees. */
frame_set joined_sets(frame_set first, frame_set second);
/* This rank's part. */
frame_set own_slice(frame_set set);
/* By purpose, what a resumed run must find unchanged; or what 0.1.0 would have recorded of it. */
json_t *dataset_digests(const dataset *data, bool as_first_released);
