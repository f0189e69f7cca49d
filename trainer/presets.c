/* The defaults that follow from the preset and from the amount of data. */
#include "base/ranks.h"
#include "settings.h"

enum { ONE_ELEMENT, SEVERAL_ELEMENTS }; /* indices of the pairs in a preset */

#define ACCURATE_MACE                                                                                        \
  "{\"hidden_l\": 2, \"hidden\": 32, \"radial_hidden\": [32, 32], "                                          \
  "\"radial_basis\": 4, \"envelope_power\": 3}"

/* With one element, `fast` spends on l_max what it saves by a bare start, a narrow network and fewer triple
 * products. */
static const preset presets[] = {
    [FAST] =
        {.model = "acenet",
         .settings =
             {"{\"layers\": 1, \"radial_gain\": 1, \"starts_bare\": true, \"hidden\": 16, \"degree_sum\": 8}",
              "{\"layers\": 1, \"radial_gain\": 1, \"l_max\": 3}"},
         .channels = {16, 16},
         .neighbours = 28,
         .learning_rate = 4e-3,
         .adaptive_decay = 0.1,
         .energy_weight = 3,
         .epochs = {250, 250}},
    [BALANCED] = {.model = "acenet",
                  .settings = {"{}", "{}"},
                  .channels = {16, 32},
                  .neighbours = 37,
                  .learning_rate = 1e-2,
                  .adaptive_decay = 0.15,
                  .energy_weight = 3,
                  .epochs = {100, 100}},
    [ACCURATE] = {.model = "mace",
                  .settings = {ACCURATE_MACE, ACCURATE_MACE},
                  .channels = {32, 64},
                  .neighbours = 45,
                  .learning_rate = 1.2e-2,
                  .weight_decay = 1e-3,
                  .energy_weight = 6,
                  .epochs = {150, 360}}};

#define USUAL_ATOMS 1e4 /* in the data that these are for */

static int variety(int n_elements) {
  return n_elements > 1 ? SEVERAL_ELEMENTS : ONE_ELEMENT;
}

preset chosen_preset(const train_settings *s) {
  preset chosen = presets[s->preset];
  if (s->model)
    chosen.model = s->model;
  return chosen;
}

const mlip_model_info *chosen_model(const train_settings *s) {
  const mlip_model_info *model;
  CHECKED(mlip_find_model, chosen_preset(s).model, &model);
  return model;
}

static bool has_own_model(const train_settings *s) {
  return !strcmp(chosen_preset(s).model, presets[s->preset].model);
}

json_t *preset_settings(const train_settings *s, int n_elements) {
  const preset chosen = chosen_preset(s);
  const char *advised = chosen_model(s)->training_settings;
  json_t *model = json_loads(advised ? advised : "{}", 0, NULL);
  if (!has_own_model(s))
    return model;
  json_object_update(model, json_loads(chosen.settings[variety(n_elements)], 0, NULL));
  json_object_set_new(model, "channels", json_integer(chosen.channels[variety(n_elements)]));
  return model;
}

bool suits_sizes(const train_settings *s, int n_elements) {
  return n_elements > 1 && !strcmp(chosen_preset(s).model, presets[BALANCED].model);
}

bool suits_kinship(const train_settings *s, int n_elements) {
  enum { MANY_ELEMENTS = 4 };
  return n_elements >= MANY_ELEMENTS && suits_sizes(s, n_elements);
}

#define FILL_IN(s, name, value)                                                                              \
  do {                                                                                                       \
    if (!(s)->has.name)                                                                                      \
      (s)->name = (value);                                                                                   \
    (s)->has.name = true;                                                                                    \
  } while (0)

/* Replay only holds a model at its own frames; elsewhere the noise of the steps moves it. So the steps are
 * short, and spare the radial functions and the read-outs, whose small weights act on all materials. */
#define FROZEN_FOR_REPLAY "*@(radial|readout)"

#define ADAMW_SLOWER 2.5 /* than a preset's learning rate, since no long momentum smooths its steps */

/* What differs between new fits and fine-tuning. */
typedef struct {
  double learning_rate, energy_weight;
  double shorter; /* by how much the epochs are fewer than the preset's */
} pace;

static pace pace_of(const train_settings *s) {
  if (s->replay.count)
    return (pace){.learning_rate = 1.25e-4, .energy_weight = 6, .shorter = 1.5};
  if (s->init)
    return (pace){.learning_rate = 1e-3, .energy_weight = 6, .shorter = 3};
  const preset chosen = chosen_preset(s);
  const double slower = s->optimiser == ADAMW ? ADAMW_SLOWER : 1;
  return (pace){
      .learning_rate = chosen.learning_rate / slower, .energy_weight = chosen.energy_weight, .shorter = 1};
}

void fill_in_rates(train_settings *s) {
  FILL_IN(s, learning_rate, pace_of(s).learning_rate);
  FILL_IN(s, energy_weight, pace_of(s).energy_weight);
  if (s->replay.count && !s->freeze && !s->is_resumed)
    s->freeze = FROZEN_FOR_REPLAY;
}

/* Without any decay, a long fit swings wildly between its rarest frames. More data needs less of it. */
void fill_in_decay(train_settings *s, long n_atoms) {
  const preset chosen = chosen_preset(s);
  const bool adapts = !s->init && !s->has.weight_decay && has_own_model(s);
  FILL_IN(s, adaptive_decay, adapts ? chosen.adaptive_decay * fmin(1, USUAL_ATOMS / n_atoms) : 0);
  FILL_IN(s, weight_decay, s->init ? 0 : chosen.weight_decay);
}

static int scaled_epochs(double for_ten_thousand, long n_atoms) {
  enum { LEAST = 10, MOST = 1000 };
  return (int)fmin(MOST, fmax(LEAST, round(for_ten_thousand * cbrt(USUAL_ATOMS / n_atoms))));
}

int usual_epochs(long n_atoms) {
  return scaled_epochs(presets[BALANCED].epochs[ONE_ELEMENT], n_atoms);
}

/* Each of several ranks gets two frames of the mean size, and no fewer atoms than the least batch. */
static double batch_for_ranks(int least, long n_frames, long n_atoms) {
  const double most = 1e9;
  if (ranks.count == 1)
    return 0;
  return fmin(most, ranks.count * fmax(least, ceil(2.0 * n_atoms / n_frames)));
}

#define ADAPTIVE_EPOCHS 2.6 /* times those of another schedule */

/* Who gives the epochs or the patience has chosen the length of the run. The model of `fast` is too small to
 * gain from teachers. */
void fill_in_schedule(train_settings *s, long n_judges) {
  enum { FEWEST_JUDGES = 5 };
  const bool is_open = !s->has.epochs && !s->patience && !s->init && s->preset != FAST;
  FILL_IN(s, schedule, is_open && n_judges >= FEWEST_JUDGES ? ADAPTIVE : LINEAR);
  const char *name = chosen_word(*s, "schedule");
  if (parts_of_run(s) > 1 && s->init)
    die("--schedule %s is for new fits; leave out either it or --init", name);
  if (parts_of_run(s) > 1 && s->patience)
    die("--patience would stop --schedule %s as a new round begins; leave out one of them", name);
  if (s->schedule == ADAPTIVE && !n_judges)
    die("--schedule adaptive needs validation frames with forces; give some, or choose another schedule");
  if (parts_of_run(s) > 1 && s->has.epochs && s->epochs < parts_of_run(s) && !s->is_resumed)
    die("--schedule %s needs at least %d epochs; give more, or choose another schedule", name,
        parts_of_run(s));
}

#define SMALL_DATA 2e4                           /* atoms; beyond them, the batch grows as their root */
#define LONGEST_WARM_UP 0.1                      /* a fraction of a round */
enum { STEP_PERIODS = 8, PLATEAU_PERIODS = 20 }; /* in a run */

/* A mean over many steps cancels the noise of the batches, but must be short beside a round. AdamW, and a
 * run from before this option, keep the optimiser's own. */
static void fill_in_momentum(train_settings *s, double steps_of_round) {
  enum { MEANS_IN_A_ROUND = 10, FEWEST_STEPS = 20, MOST_STEPS = 200 };
  const double steps = fmax(FEWEST_STEPS, fmin(steps_of_round / MEANS_IN_A_ROUND, MOST_STEPS));
  if (s->optimiser != ADAMW && !s->is_resumed)
    FILL_IN(s, momentum, round(1000 * (1 - 1 / steps)) / 1000);
}

/* A batch has at least one frame. */
double steps_of_epoch(const train_settings *s, long n_frames, long n_atoms) {
  return fmin(n_frames, (double)n_atoms / s->batch_atoms);
}

/* A batch that is larger for the ranks' sake makes fewer steps, and more epochs make up for that. */
void fill_in_sizes(train_settings *s, long n_frames, long n_atoms, int n_elements) {
  const double for_data = s->batch_atoms * floor(fmax(1, sqrt(n_atoms / SMALL_DATA)));
  const double batch = fmax(for_data, batch_for_ranks(s->batch_atoms, n_frames, n_atoms));
  const double longer = s->has.batch_atoms ? 1 : sqrt(batch / for_data);
  const double epochs = longer * chosen_preset(s).epochs[variety(n_elements)] / pace_of(s).shorter;
  FILL_IN(s, batch_atoms, (int)batch);
  const double for_rounds = s->schedule == ADAPTIVE ? ADAPTIVE_EPOCHS : parts_of_run(s);
  FILL_IN(s, epochs, (int)lround(for_rounds * scaled_epochs(epochs, n_atoms)));
  const int shortest_round = s->epochs / parts_of_run(s);
  FILL_IN(s, warm_up, (int)fmin(s->warm_up, LONGEST_WARM_UP * shortest_round * n_atoms / s->batch_atoms));
  fill_in_momentum(s, shortest_round * steps_of_epoch(s, n_frames, n_atoms));
  if (s->schedule == STEP)
    FILL_IN(s, period, MAX(1, s->epochs / STEP_PERIODS));
  if (s->schedule == PLATEAU)
    FILL_IN(s, period, MAX(1, s->epochs / PLATEAU_PERIODS));
}
