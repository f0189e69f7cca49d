/* What mlip-deploy says of a potential. */
#pragma once
#include "mlip.h"

/* Prints its model, settings and errors, and the lines that run it in LAMMPS from `path`. */
void describe_potential(const mlip_potential *p, const char *path);
