/* Forces and virials are derivatives of the energy, so a wrong sign or unit in one of them shows in the data.
 */
#pragma once
#include "prepare/prepare.h"

/* Only rank 0 need call these. `unscreened` has the training and validation frames, wild ones included. */

/* lengths.c: dies if the positions of a file are clearly in bohr. */
void require_angstroms(const dataset *data, frame_set unscreened, const reading *how);
/* Dies if the labels clearly contradict each other, and says so if the data cannot tell. */
void require_consistent_labels(const dataset *data, const train_settings *settings, frame_set unscreened,
                               const screening *screened);
/* parent.c: dies if the forces of a file are the reverse of those that the potential of --init predicts. */
void require_forces_like_parent(const dataset *data, const train_settings *settings,
                                const mlip_potential *parent);
