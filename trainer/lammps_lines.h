/* The lines of a LAMMPS deck that run a potential. */
#pragma once
#include "mlip.h"

void print_lammps_lines(const mlip_potential *p, const char *path);
