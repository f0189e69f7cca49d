/* The settings by which a potential says that it is meant to be used with D3. */
#include "models/model.h"

void record_dispersion(settings *s) {
  if (!has_setting(s, "dispersion")) return;
  choice_setting(s, "dispersion", "d3bj");
  text_setting(s, "dispersion_functional", "");
  fixed_list_setting(s, "dispersion_parameters", 4, (double[4]){0}, -100, 100);
}
