// SPDX-License-Identifier: GPL-2.0-only
// What would make a run wrong.
#include "pair_mlip.h"

#include "unpublished.h"

#include "atom.h"
#include "comm.h"
#include "error.h"
#include "modify.h"
#include "neighbor.h"

#include <algorithm>

using namespace LAMMPS_NS;

// One structure without neighbours shows whether the potential takes this charge and multiplicity.
void PairMlipNative::require_state() {
  const double origin[3] = {};
  const int element = 0;
  double energy;
  mlip_structure lone{};
  lone.n_atoms = 1, lone.positions = origin, lone.elements = &element, lone.state = given.state;
  mlip_results results{};
  results.energy = &energy;
  mlip_error failure{};
  if (mlip_compute(main_context(), &lone, 1, &results, &failure))
    error->all(FLERR, "pair_style mlip [charge Q] [multiplicity M]: the system {}",
               failure.cause ? failure.cause : failure.message);
}

void PairMlipNative::require_local_heat_flux() {
  for (const char *style : {"^centroid/stress/atom", "^heat/flux$"})
    if (!mlip_model_of(potential.get())->has_local_heat_flux && !modify->get_compute_by_style(style).empty())
      error->all(
          FLERR,
          "pair_style mlip: {} sums over the whole system, so it has no local heat flux; remove compute "
          "heat/flux and centroid/stress/atom",
          mlip_model(potential.get()));
}

// Computes are initialised after pair styles, so this waits for the first forces.
void PairMlipNative::require_centroid_stress() {
  const auto centroids = modify->get_compute_by_style("^centroid/stress/atom");
  for (const Compute *flux : modify->get_compute_by_style("^heat/flux$"))
    if (!std::count(centroids.begin(), centroids.end(), stress_of_heat_flux(flux)))
      error->all(
          FLERR,
          "pair_style mlip: compute {} uses stress/atom, which gives a wrong heat flux for many-body forces; "
          "give compute heat/flux a compute centroid/stress/atom NULL virial",
          flux->id);
}

// Among this style's atoms on this rank. `level` is 0 for 1-2 neighbours, 1 for 1-3, and 2 for 1-4.
bool PairMlipNative::has_bonded_neighbours(int level) const {
  for (int i = 0; i < atom->nlocal; i++) {
    if (site_elements[i] < 0)
      continue;
    if (!atom->nspecial)
      return atom->nbonds > 0; // atom_style template keeps them by molecule
    const int first = level ? atom->nspecial[i][level - 1] : 0;
    for (int k = first; k < atom->nspecial[i][level]; k++) {
      const int partner = atom->map(atom->special[i][k]);
      if (partner >= 0 && site_elements[partner] >= 0)
        return true;
    }
  }
  return false;
}

// With a special_bonds weight of zero, LAMMPS drops bonded atoms from the lists. D3 is also scaled by the
// weights.
void PairMlipNative::require_bonded_neighbours() {
  if (atom->molecular == Atom::ATOMIC)
    return;
  enum { NONE, SCALED_IN_D3, LEFT_OUT };
  int fault = NONE;
  for (int level = 0; level < 3; level++) {
    const bool is_left_out = neighbor->special_flag[level + 1] == 0;
    if ((is_left_out || d3_weights[level] != 1) && has_bonded_neighbours(level))
      fault = std::max<int>(fault, is_left_out ? LEFT_OUT : SCALED_IN_D3);
  }
  MPI_Allreduce(MPI_IN_PLACE, &fault, 1, MPI_INT, MPI_MAX, world);
  if (fault == LEFT_OUT)
    error->all(FLERR,
               "pair_style mlip needs bonded neighbours, which special_bonds leaves out; give every weight "
               "that is 0 a tiny value, as in special_bonds lj/coul 1e-100 1e-100 1e-100");
  if (fault == SCALED_IN_D3)
    error->all(FLERR, "pair_style mlip: special_bonds scales down the D3 between bonded atoms; add "
                      "pair_modify pair dispersion/d3 special lj 1 1 1");
}
