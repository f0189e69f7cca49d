/* Charge that moves along one edge, and so no further than the cutoff. */
#pragma once
#include "layers/charges.h"

enum { BOND_FUNCTIONS = 6 };

/* u says how strongly an atom draws charge through each of those radial functions. */
void add_bond_transfers(graph *g, view u, atom_charges q);
/* Moves the charge that gives each atom's surroundings about the dipole m, which has x, y and z. */
void add_dipole_transfers(graph *g, view m, atom_charges q);
