// SPDX-License-Identifier: GPL-2.0-only
// What would make a run wrong, or may.
#include "pair_mlip.h"

#include "unpublished.h"

#include "atom.h"
#include "comm.h"
#include "error.h"
#include "modify.h"
#include "neighbor.h"

#include <algorithm>
#include <cmath>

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
    if (mlip_has_charges(potential.get()) && !modify->get_compute_by_style(style).empty())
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
    if (site_elements[i] < 0) continue;
    if (!atom->nspecial) return atom->nbonds > 0; // atom_style template keeps them by molecule
    const int first = level ? atom->nspecial[i][level - 1] : 0;
    for (int k = first; k < atom->nspecial[i][level]; k++) {
      const int partner = atom->map(atom->special[i][k]);
      if (partner >= 0 && site_elements[partner] >= 0) return true;
    }
  }
  return false;
}

// With a special_bonds weight of zero, LAMMPS drops bonded atoms from the lists. D3 is also scaled by the
// weights.
void PairMlipNative::require_bonded_neighbours() {
  if (atom->molecular == Atom::ATOMIC) return;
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

void PairMlipNative::warn_of_types() {
  const mlip_potential *p = potential.get();
  if (has_warned_of_types || comm->me) return;
  has_warned_of_types = true;
  for (int type = 1; type <= atom->ntypes && atom->mass; type++) {
    const int own =
        type_map[type] < 0 || !atom->mass_setflag[type] ? 0 : mlip_element_number(p, type_map[type]);
    for (int z = 1; z <= MLIP_MAX_ATOMIC_NUMBER && own && std::abs(atom->mass[type] - mlip_mass(own)) > 0.1;
         z++)
      if (std::abs(atom->mass[type] - mlip_mass(z)) < 0.1)
        error->warning(
            FLERR, "pair_coeff makes type {} {}, but its mass is that of {}; check the order of the elements",
            type, mlip_symbol(own), mlip_symbol(z));
  }
  for (int n = mlip_element_count(p), i = 0; i < n; i++)
    for (int j = i; j < n; j++)
      if (mlip_number_setting(p, "pairs_seen", i * n + j) == 0)
        error->warning(FLERR, "pair_style mlip: {} and {} were never neighbours in the training data",
                       mlip_symbol(mlip_element_number(p, i)), mlip_symbol(mlip_element_number(p, j)));
}

// Collective.
void PairMlipNative::warn_of_overlaps() {
  bigint step;
  MPI_Allreduce(first_overlap, &step, 1, MPI_LMP_BIGINT, MPI_MIN, world);
  if (step == MAXBIGINT) return;
  bigint id = step == first_overlap[0] ? first_overlap[1] : MAXBIGINT;
  MPI_Allreduce(MPI_IN_PLACE, &id, 1, MPI_LMP_BIGINT, MPI_MIN, world);
  has_warned_of_overlaps = true;
  if (!comm->me)
    error->warning(FLERR,
                   "pair_style mlip, step {}: atom {} has a neighbour closer than any in the training data; "
                   "this is said only once",
                   step, id);
}
