/* Gives a fitted potential its record of the training data, from which come its novelty and spreads. */
#pragma once
#include "prepare/prepare.h"

/* A copy with the parameters spread.*, which are zero. It frees `fitted`. */
mlip_potential *with_blank_spread(mlip_potential *fitted);
/* Fills those in. `e` evaluates `p`, with forces. This is collective. */
void calibrate_spread(mlip_potential *p, const evaluator *e, const preparation *prepared);
/* Both of these, by a bounded sample of the frames, so that it is quick enough to do during a fit. */
mlip_potential *with_sampled_spread(mlip_potential *fitted, const preparation *prepared);
/* Those that its spreads have are left out. */
size_t count_model_weights(const mlip_potential *p);
