/* Orders of a tile's rows. The sort is stable, so an order follows from the keys alone. */
#include "device.cuh"
#include "kernels.h"

/* Edges whose centres lie close together have many neighbours in common, and their centres' rows fit in L1.
 * So the key for neighbours begins with the cube that holds the centre. Keys that clash only cost speed. */
DEVICE unsigned neighbour_key(const key_sources &args, int edge) {
  constexpr int AXIS_BITS = 4;
  constexpr int ROW_BITS = KEY_BITS - 1 - 3 * AXIS_BITS; /* the highest bit is for the spare rows */
  constexpr float SPHERE = 4.19f;                        /* the volume of one with radius 1 */
  const float edges_an_atom = (float)args.first_edge[args.n_atoms] / args.n_atoms;
  const float side = (float)args.cutoff * cbrtf(args.cube_atoms * SPHERE / edges_an_atom);
  const double *x = args.positions + 3 * (size_t)args.site[args.centre[edge]];
  unsigned key = 0;
  for (int c = 0; c < 3; c++)
    key = key << AXIS_BITS | ((unsigned)(long long)floorf((float)x[c] / side) & ((1u << AXIS_BITS) - 1));
  return key << ROW_BITS | (args.targets[edge] & ((1u << ROW_BITS) - 1));
}

KERNEL(make_keys) {
  const int row = row_index();
  if (row >= args.n_rows)
    return;
  args.rows[row] = row;
  if (args.first_edge && row >= args.first_edge[args.n_atoms])
    args.keys[row] = ~0u;
  else
    args.keys[row] = args.centre ? neighbour_key(args, row) : args.targets[row];
}
