/* By what factor a sample's labels differ from a scout's predictions. */
#pragma once
#include "consistency/sample.h"

#define LEAST_CORRELATION 0.7 /* of a frame's labels with their predictions, if those are to count */

typedef struct {
  double factor;  /* label / prediction; NaN if the frames do not agree on one */
  double scatter; /* three quarters of them are within exp(±scatter) of it */
} ratio;

typedef struct {
  ratio target, energy, virial;
} ratios;

/* `target` is the label that the scout was fitted to. This also marks the frames that it has learned, since
 * the others do not count. A factor is only given if unrelated numbers agree as well with less than
 * `most_chance`. */
ratios compare(sample s, label target, double most_chance);
