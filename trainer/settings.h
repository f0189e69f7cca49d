/* The settings of mlip-train. They come from the defaults, a checkpoint, a YAML file and the command line. */
#pragma once
#include "data/reader.h"

/* The values of the options that are choices, each in the order of its words in settings.c. */
enum { FAST, BALANCED, ACCURATE };
enum { SOAP, ADAMW };
typedef enum { LINEAR, COSINE, ONE_CYCLE, STEP, PLATEAU, ADAPTIVE, TEACHERS } schedule_kind;
enum { NORM, L2, HUBER };
enum { D3_INCLUDED, D3_EXCLUDED };

/* The range of the default cutoff, in Å. */
#define SHORTEST_CUTOFF 5.0
#define LONGEST_CUTOFF 6.0

/* The epochs of a run over those of its shortest round, for the schedules that have rounds. */
enum { ADAPTIVE_PARTS = 8, TEACHERS_PARTS = 6 };

typedef struct {
  words data, valid, test;
  const char *config, *out;
  bool is_resumed; /* `out` has a checkpoint */
  double valid_fraction;
  int memory;
  json_t *reference_energies, *type_weights;
  reading how;
  bool trusts_labels;
  const char *d3;

  const char *model;
  int preset, layers, channels, l_max;
  double cutoff;
  json_t *model_settings;
  bool coulomb;
  json_t *formal_charges;

  const char *init, *freeze, *elements;
  words replay;
  int dispersion;

  int epochs, batch_atoms, seed, committee, optimiser, schedule, warm_up, period, patience, loss;
  double learning_rate, momentum, decay, weight_decay, adaptive_decay, clip, averaging, huber_delta,
      energy_weight, virial_weight, charge_weight, dipole_weight;

  mlip_options device;
  int precision, shard, pass_atoms;
  const char *max_time;
  double checkpoint_seconds;

  /* Of the settings that may be left open: which have been given, inherited or worked out. */
  struct {
    bool layers, channels, l_max, cutoff, dispersion, pass_atoms;
    bool schedule, epochs, batch_atoms, warm_up, period, learning_rate, momentum, weight_decay,
        adaptive_decay, energy_weight;
  } has;
} train_settings;

/* With --epochs 0, a run only gives the potential of --init its spreads. */
static inline bool only_calibrates(const train_settings *s) {
  return s->has.epochs && !s->epochs;
}

static inline int parts_of_run(const train_settings *s) {
  if (s->schedule == ADAPTIVE)
    return ADAPTIVE_PARTS;
  return s->schedule == TEACHERS ? TEACHERS_PARTS : 1;
}

/* Its options point into `settings`. */
command train_command(train_settings *settings);
/* The word that stands for the value of a choice, such as "soap" for "optimizer". */
const char *chosen_word(train_settings settings, const char *name);
void write_settings(train_settings settings, const char *path);

/* What a checkpoint records. */
json_t *settings_json(train_settings settings);
/* Takes from a checkpoint's record the options that are not among those `given`. */
void inherit_settings(train_settings *settings, const json_t *given, const json_t *recorded,
                      const char *folder);
/* Dies if a setting that may not change differs from the record. */
void require_same_settings(train_settings settings, json_t *recorded, const char *folder);

/* ---- presets.c ---- */

typedef struct {
  const char *model;
  const char *settings[2]; /* for one element, and for several */
  int channels[2];         /* likewise */
  double neighbours;       /* that the cutoff should reach */
  double learning_rate, weight_decay, adaptive_decay, energy_weight;
  int epochs[2]; /* likewise, for 10,000 atoms; eight times the data gets half as many */
} preset;

/* Its model is that of --model, if that is given. */
preset chosen_preset(const train_settings *settings);
const mlip_model_info *chosen_model(const train_settings *settings);
/* The model's settings. A preset's only apply to its own model. */
json_t *preset_settings(const train_settings *settings, int n_elements);
bool suits_sizes(const train_settings *settings, int n_elements);   /* see add_sizes */
bool suits_kinship(const train_settings *settings, int n_elements); /* see prepare/kinship.c */
int usual_epochs(long n_atoms);                                     /* of a fit with no options */
/* The defaults that follow from the preset, and those that follow from the amount of data. */
void fill_in_rates(train_settings *settings);
void fill_in_decay(train_settings *settings, long n_atoms);
/* `n_judges` is the number of validation frames with forces. This comes before the sizes. */
void fill_in_schedule(train_settings *settings, long n_judges);
double steps_of_epoch(const train_settings *settings, long n_frames, long n_atoms);
void fill_in_sizes(train_settings *settings, long n_frames, long n_atoms, int n_elements);
