/* Forces and virials are derivatives of the energy, so a wrong sign or unit in one of them shows in the data.
 */
#pragma once
#include "prepare/dataset.h"

/* Dies if the training or validation labels clearly contradict each other. Only rank 0 need call it. */
void require_consistent_labels(const dataset *data, const train_settings *settings);
