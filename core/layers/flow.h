/* Partial charges that are conserved locally, so that a periodic cell has a dipole and Born charges. */
#pragma once
#include "layers/transfers.h"

/* The channels that the network gives each atom: the charge that it wants, and then how strongly it draws
 * charge through each radial function. */
enum { FLOW_DRIVES = 1 + BOND_FUNCTIONS };

/* Each atom starts with its formal charge, and an even share of what those lack of the structure's total. It
 * then draws more from the atoms that edges connect it to, in this many steps. `formal` is by element, or
 * NULL for zeros. `dipoles` are those that the atoms want, unless their dim is 0. */
atom_charges charges_by_flow(graph *g, view drives, view dipoles, const double *formal, int steps);
