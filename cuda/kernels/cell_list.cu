/* The cell list of neighbours/cubes.h, for all structures of a batch at once. */
#include "device.cuh"
#include "kernels.h"

DEVICE sorted_site describe_site(const cell_list_args &args, int site, cube *in) {
  const double *x = args.positions + 3 * (size_t)site;
  const int structure = args.row_structure[args.site_row[site]];
  *in = cube_of(x, 1 / args.reach);
  return {{x[0], x[1], x[2]}, line_of(in->y, in->z), structure, site};
}

/* Molecules all lie near the origin, so each structure gets other bins. */
DEVICE uint32_t bin_in(int structure, uint32_t x, uint32_t line, uint32_t mask) {
  return bin_of(x, line + (uint32_t)structure * 0xc2b2ae35u, mask);
}

/* The bin of this thread's site, or -1. */
DEVICE int own_bin(const cell_list_args &args, sorted_site *own) {
  const int site = row_index();
  if (site >= args.n_sites || args.site_row[site] < 0)
    return -1;
  cube in;
  *own = describe_site(args, site, &in);
  return (int)bin_in(own->structure, in.x, own->line, args.mask);
}

KERNEL(count_bins) {
  sorted_site own;
  const int bin = own_bin(args, &own);
  if (bin >= 0)
    args.slot[own.site] = atomicAdd(&args.bin_count[bin], 1);
}

KERNEL(fill_bins) {
  sorted_site own;
  const int bin = own_bin(args, &own);
  if (bin >= 0)
    args.unordered[args.bin_start[bin] + args.slot[own.site]] = own.site;
}

/* Slots were taken in any order. Ranking a bin's sites makes the lists, and so all sums, repeat. */
KERNEL(order_bins) {
  sorted_site own;
  const int bin = own_bin(args, &own);
  if (bin < 0)
    return;
  const int first = args.bin_start[bin];
  const int end = args.bin_start[bin + 1];
  const bool crowded = end - first > 8 * MAX_NEIGHBOURS; /* it will be refused, so do not take long */
  int rank = 0;
  if (crowded)
    rank = args.slot[own.site];
  else
    for (int k = first; k < end; k++)
      rank += args.unordered[k] < own.site;
  args.sorted[first + rank] = own;
}

/* Returns the count, which stops just beyond MAX_NEIGHBOURS. Without `listed`, it only counts. */
DEVICE int list_neighbours(const cell_list_args &args, int site, int *listed) {
  constexpr int CUBES_AROUND = 27;
  cube in;
  const sorted_site own = describe_site(args, site, &in);
  int count = 0;
  for (int k = 0; k < CUBES_AROUND; k++) {
    const uint32_t line = line_of(in.y + k / 3 % 3 - 1, in.z + k / 9 - 1);
    const uint32_t bin = bin_in(own.structure, in.x + k % 3 - 1, line, args.mask);
    const int end = args.bin_start[bin + 1];
    for (int at = args.bin_start[bin]; at < end; at++) {
      const sorted_site other = args.sorted[at];
      if (other.line != line || other.structure != own.structure || other.site == own.site)
        continue;
      if (square_distance(own.x, other.x) >= args.reach * args.reach)
        continue;
      if (listed)
        listed[count] = other.site;
      count++;
      if (count > MAX_NEIGHBOURS)
        return count;
    }
  }
  return count;
}

KERNEL(search_bins) {
  const int row = row_index();
  if (row >= args.n_rows)
    return;
  const int site = args.row_site[row];
  int *listed = args.listed ? args.listed + args.list_start[row] : nullptr;
  args.n_listed[row] = site < 0 ? 0 : list_neighbours(args, site, listed);
}
