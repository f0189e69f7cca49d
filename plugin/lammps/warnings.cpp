// SPDX-License-Identifier: GPL-2.0-only
// Warns of what may take a run beyond the potential's data: masses, a changing box, and close pairs. Each
// rank notes its own news, and the first rank says what is still news among them all.
#include "pair_mlip.h"

#include "atom.h"
#include "comm.h"
#include "domain.h"
#include "error.h"
#include "update.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

using namespace LAMMPS_NS;

void PairMlipNative::warn_of_masses() {
  constexpr double SAME_MASS = 0.1; // daltons
  if (told.of_masses || comm->me || !atom->mass)
    return;
  told.of_masses = true;
  for (int type = 1; type <= atom->ntypes; type++) {
    if (type_map[type] == NO_ELEMENT || !atom->mass_setflag[type])
      continue;
    const int own = mlip_element_number(potential.get(), type_map[type]);
    if (std::abs(atom->mass[type] - mlip_mass(own)) <= SAME_MASS)
      continue;
    for (int z = 1; z <= MLIP_MAX_ATOMIC_NUMBER; z++)
      if (std::abs(atom->mass[type] - mlip_mass(z)) < SAME_MASS)
        error->warning(
            FLERR, "pair_coeff makes type {} {}, but its mass is that of {}; check the order of the elements",
            type, mlip_symbol(own), mlip_symbol(z));
  }
}

void PairMlipNative::warn_of_volume() {
  constexpr double SAME_VOLUME = 1e-6; // relative
  const char *warning = mlip_pressure_warning(potential.get());
  if (!warning || told.of_volume || comm->me)
    return;
  double volume = 1;
  for (int axis = 0; axis < 3; axis++)
    if (domain->periodicity[axis])
      volume *= domain->prd[axis];
  if (told.first_volume == 0 || atom->natoms != told.first_natoms) { // as after `replicate`
    told.first_volume = volume;
    told.first_natoms = atom->natoms;
  }
  told.of_volume = std::abs(volume / told.first_volume - 1) > SAME_VOLUME;
  if (told.of_volume)
    error->warning(FLERR, "pair_style mlip: the box changes, but {}", warning);
}

void PairMlipNative::note_close_pairs(Precision precision, const mlip_context *context) {
  const mlip_close_pair *pairs;
  const int count = core_in(precision).close_pairs(context, &pairs);
  for (const mlip_close_pair *pair = pairs; pair < pairs + count; pair++) {
    if (!mlip_warning(&told.to_first_rank, pair))
      continue;
    Notice notice{update->ntimestep, {}, *pair};
    if (atom->tag_enable)
      for (int k = 0; k < 2; k++)
        notice.ids[k] = atom->tag[pair->atoms[k]];
    notices.push_back(notice);
  }
}

// Collective.
void PairMlipNative::warn_of_close_pairs() {
  int has_news = !notices.empty();
  MPI_Allreduce(MPI_IN_PLACE, &has_news, 1, MPI_INT, MPI_MAX, world);
  if (!has_news)
    return;
  int own_bytes = static_cast<int>(notices.size() * sizeof(Notice));
  std::vector<int> bytes(comm->nprocs);
  std::vector<int> starts(comm->nprocs + 1);
  MPI_Gather(&own_bytes, 1, MPI_INT, bytes.data(), 1, MPI_INT, 0, world);
  std::partial_sum(bytes.begin(), bytes.end(), starts.begin() + 1);
  std::vector<Notice> all(starts.back() / sizeof(Notice));
  MPI_Gatherv(notices.data(), own_bytes, MPI_BYTE, all.data(), bytes.data(), starts.data(), MPI_BYTE, 0,
              world);
  notices.clear();

  auto order = [](const Notice &n) { return std::make_tuple(n.step, n.pair.distance / n.pair.limit); };
  std::stable_sort(all.begin(), all.end(),
                   [&](const Notice &a, const Notice &b) { return order(a) < order(b); });
  for (const Notice &notice : all) {
    const char *warning = mlip_warning(&told.to_user, &notice.pair);
    if (warning)
      error->warning(FLERR, "pair_style mlip, step {}: atoms {} and {} {}", notice.step, notice.ids[0],
                     notice.ids[1], warning);
  }
}
