/* Where a network hands over to the repulsive wall. */
#pragma once

/* Fractions of shortest[pair]. The network levels off between the first two, so it never sees less than their
 * mean: at 0.9, fits have had walls and holes of 70 eV/Å and more. An earlier bend spoils hotter MD than the
 * data's, so the setting `bend` moves it only for some pairs. The repulsion is switched on between the last
 * two. */
#define NETWORK_BENDS 0.96
#define NETWORK_FROZEN 0.92
#define TABLES_BEGIN 0.9
#define REPULSION_BEGINS 0.95
#define REPULSION_WHOLE 0.7
/* Between these, a matched repulsion becomes plain ZBL. */
#define OFFSET_FADES 0.75
#define OFFSET_GONE 0.35
