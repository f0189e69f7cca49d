/* A scout is a tiny potential, fitted for a moment to one kind of derivative in a sample of the frames. What
 * it then predicts for the other labels is what they must be, but for its own errors. */
#pragma once
#include "consistency/sample.h"

/* Fits a scout to the FORCES or the VIRIAL, in steps that have `work` atoms in all, and fills in its
 * predictions for the sample. Returns false if there is nothing to fit. */
bool run_scout(const dataset *data, sample s, label target, double work, int seed);
