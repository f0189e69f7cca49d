/* The defaults that follow from the preset and from the amount of data. */
#include "settings.h"

static const preset presets[] = {
    [FAST] = {"acenet", "{\"layers\": 1}", {16, 16}, 28, 2e-3, 0, {100, 100}},
    [BALANCED] = {"acenet", "{\"layers\": 3}", {16, 32}, 37, 4e-3, 0, {100, 100}},
    [ACCURATE] = {"mace",
                  "{\"hidden_l\": 2, \"hidden\": 32, \"bound\": 10, \"radial_hidden\": [32, 32], "
                  "\"radial_basis\": 4, \"radial_decay\": 1, \"envelope_power\": 3}",
                  {32, 64},
                  45,
                  6e-3,
                  3e-3,
                  {150, 360}}};

preset chosen_preset(const train_settings *s) {
  preset chosen = presets[s->preset];
  if (s->model && strcmp(s->model, chosen.model)) {
    chosen.model = s->model;
    chosen.settings = NULL;
  }
  return chosen;
}

#define FILL_IN(s, name, value)                                                                              \
  do {                                                                                                       \
    if (!(s)->has.name) (s)->name = (value);                                                                 \
    (s)->has.name = true;                                                                                    \
  } while (0)

void fill_in_rates(train_settings *s) {
  const preset chosen = chosen_preset(s);
  FILL_IN(s, learning_rate, chosen.learning_rate / (s->init ? 4 : 1));
  FILL_IN(s, weight_decay, s->init ? 0 : chosen.weight_decay);
}

void fill_in_sizes(train_settings *s, long n_atoms, int n_elements) {
  const double epochs = chosen_preset(s).epochs[n_elements > 1] / (s->init ? 3.0 : 1) * cbrt(1e4 / n_atoms);
  FILL_IN(s, epochs, (int)fmin(1000, fmax(10, round(epochs))));
  FILL_IN(s, batch_atoms, s->batch_atoms * (int)fmax(1, sqrt(n_atoms / 2e4)));
  FILL_IN(s, warm_up, (int)fmin(s->warm_up, 0.1 * s->epochs * n_atoms / s->batch_atoms));
  if (s->schedule == STEP) FILL_IN(s, period, MAX(1, s->epochs / 8));
  if (s->schedule == PLATEAU) FILL_IN(s, period, MAX(1, s->epochs / 20));
}
