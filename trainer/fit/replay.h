/* Replay frames have the parent's labels. Most are trained on; the rest show how far the fit has drifted. */
#pragma once
#include "fit/fit.h"

/* How many of so many replay frames a new run holds out. */
int frames_to_watch(long n_frames);
/* Divides them into t->replayed and t->watched. */
void split_replay(trainer *t);
