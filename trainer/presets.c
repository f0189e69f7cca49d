/* The defaults that follow from the preset and from the amount of data. */
#include "base/ranks.h"
#include "settings.h"

static const preset presets[] = {
    [FAST] = {"acenet", "{\"layers\": 1}", {16, 16}, 28, 2e-3, 0, {100, 100}},
    [BALANCED] = {"acenet", "{\"layers\": 3}", {16, 32}, 37, 4e-3, 0, {100, 100}},
    [ACCURATE] = {"mace",
                  "{\"hidden_l\": 2, \"hidden\": 32, \"radial_hidden\": [32, 32], \"radial_basis\": 4, "
                  "\"envelope_power\": 3}",
                  {32, 64},
                  45,
                  6e-3,
                  3e-3,
                  {150, 360}}};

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

json_t *preset_settings(const train_settings *s, int n_elements) {
  const preset chosen = chosen_preset(s);
  const char *advised = chosen_model(s)->training_settings;
  json_t *model = json_loads(advised ? advised : "{}", 0, NULL);
  if (strcmp(chosen.model, presets[s->preset].model))
    return model;
  json_object_update(model, json_loads(chosen.settings, 0, NULL));
  json_object_set_new(model, "channels", json_integer(chosen.channels[n_elements > 1]));
  return model;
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
enum { SLOWER_FOR_TUNING = 4, SLOWER_FOR_REPLAY = 32 };

void fill_in_rates(train_settings *s) {
  const preset chosen = chosen_preset(s);
  const int slower = s->replay.count ? SLOWER_FOR_REPLAY : s->init ? SLOWER_FOR_TUNING : 1;
  FILL_IN(s, learning_rate, chosen.learning_rate / slower);
  if (s->replay.count && !s->freeze && !s->is_resumed)
    s->freeze = FROZEN_FOR_REPLAY;
  FILL_IN(s, weight_decay, s->init ? 0 : chosen.weight_decay);
}

static int scaled_epochs(double for_ten_thousand, long n_atoms) {
  return (int)fmin(1000, fmax(10, round(for_ten_thousand * cbrt(1e4 / n_atoms))));
}

int usual_epochs(long n_atoms) {
  return scaled_epochs(presets[BALANCED].epochs[0], n_atoms);
}

/* Each of several ranks gets two frames of the mean size, and no fewer atoms than the least batch. */
static double batch_for_ranks(int least, long n_frames, long n_atoms) {
  return ranks.count > 1 ? fmin(1e9, ranks.count * fmax(least, ceil(2.0 * n_atoms / n_frames))) : 0;
}

/* A batch that is larger for the ranks' sake makes fewer steps, and more epochs make up for that. */
void fill_in_sizes(train_settings *s, long n_frames, long n_atoms, int n_elements) {
  const double for_data = s->batch_atoms * floor(fmax(1, sqrt(n_atoms / 2e4)));
  const double batch = fmax(for_data, batch_for_ranks(s->batch_atoms, n_frames, n_atoms));
  const double longer = s->has.batch_atoms ? 1 : sqrt(batch / for_data);
  const double shorter = s->replay.count ? 1.5 : s->init ? 3 : 1;
  FILL_IN(s, batch_atoms, (int)batch);
  FILL_IN(s, epochs, scaled_epochs(longer * chosen_preset(s).epochs[n_elements > 1] / shorter, n_atoms));
  FILL_IN(s, warm_up, (int)fmin(s->warm_up, 0.1 * s->epochs * n_atoms / s->batch_atoms));
  if (s->schedule == STEP)
    FILL_IN(s, period, MAX(1, s->epochs / 8));
  if (s->schedule == PLATEAU)
    FILL_IN(s, period, MAX(1, s->epochs / 20));
}
