/* Normalises each atom's features by their size, which does not change as the structure turns. */
#pragma once
#include "layers/equivariant.h"

/* It has a weight for each channel, named NAME.1o and so on. */
features layer_norm(graph *g, const char *name, features x);
