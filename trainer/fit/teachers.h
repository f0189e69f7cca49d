/* Makes one potential as good as the mean of several, by having them label rattled copies of the frames. */
#pragma once
#include "fit/fit.h"

/* As a round begins that follows a teacher's: keeps that teacher, and sets the round's first weights.
 * This is collective. */
void keep_teacher(trainer *t);
/* Whether the next step is on copies. The others keep the student to the true labels. */
bool steps_on_copies(const trainer *t);
/* Rattles and strains the frames of t->batch, and gives them the teachers' mean labels. */
void turn_into_copies(trainer *t);
void dismiss_teachers(trainer *t);
