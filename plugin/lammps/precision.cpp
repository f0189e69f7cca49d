// SPDX-License-Identifier: GPL-2.0-only
// Which evaluations need float64: those whose results LAMMPS, or its user, subtracts from nearly equal ones.
// Every choice here rests on what all ranks know alike, so they all switch together.
#include "pair_mlip.h"

#include "atom.h"
#include "compute.h"
#include "fix.h"
#include "force.h"
#include "modify.h"
#include "update.h"

#include <cmath>

using namespace LAMMPS_NS;

// The values of Update::whichflag. dynamical_matrix and third_order are outside any run.
enum { NO_RUN, DYNAMICS, MINIMISATION };

// A fix does so on its steps. A compute notes the step as it begins, which is after the step's own forces.
PairMlipNative::Differences PairMlipNative::finite_differences() const {
  Differences found;
  for (const Fix *fix : modify->get_fix_by_style("^numdiff")) {
    found.ever = true;
    found.now |= update->ntimestep % fix->nevery == 0;
  }
  for (const char *style : {"^born/matrix", "^fep/ta"})
    for (const Compute *compute : modify->get_compute_by_style(style)) {
      found.ever = true;
      found.now |= compute->invoked_vector == update->ntimestep;
    }
  return found;
}

// Of `run 0` and of the result of a minimisation, which users subtract by hand.
Precision PairMlipNative::precision_of_single_points() const {
  return any_gpu && atom->natoms > MOST_ATOMS_TO_LEAVE_GPU ? FLOAT32 : FLOAT64;
}

bool PairMlipNative::is_dynamics() const {
  return update->whichflag == DYNAMICS && update->laststep != update->firststep;
}

void PairMlipNative::begin_minimisation() {
  constexpr int DAMPED_SPAN = 20;     // single steps of damped dynamics are tiny whenever it starts from rest
  constexpr double SAFE_FORCE = 5e-5; // in eV/Å on each atom, well above float32's rounding
  const std::string style = update->minimize_style;
  const bool is_damped = style == "fire" || style == "quickmin";
  const auto n_atoms = static_cast<double>(atom->natoms);
  minimisation = {};
  minimisation.allowed_iterations = update->nsteps;
  minimisation.searches_lines = style == "cg" || style == "sd";
  if (!is_damped && !minimisation.searches_lines)
    return; // hftn takes differences of forces from the start
  if (finite_differences().ever)
    return; // a minimiser cannot go back and forth
  if (force->pair_match("hybrid/scaled", 1))
    return; // a negative scale would turn the shift upwards
  minimisation.precision = FLOAT32;
  if (is_damped && update->etol == 0 && update->ftol > energy_unit * SAFE_FORCE * std::sqrt(n_atoms))
    return;
  minimisation.handover.emplace(world, is_damped ? DAMPED_SPAN : 1, n_atoms);
}

// A minimiser that stops early cuts the run short, and then evaluates once more for the output.
void PairMlipNative::end_minimisation() {
  if (minimisation.precision == FLOAT32)
    minimisation.precision = precision_of_single_points();
  minimisation.handover.reset();
  minimisation.shift = 0;
}

void PairMlipNative::evaluate_for_minimiser(const mlip_results &results) {
  if (update->setupflag)
    begin_minimisation();
  if (update->nsteps != minimisation.allowed_iterations)
    end_minimisation();
  evaluate(minimisation.precision, results);
  auto &handover = minimisation.handover;
  if (handover && handover->is_due(update->ntimestep, positions(), forces.data(), atom->nlocal)) {
    const double energy32 = *results.energy;
    minimisation.precision = FLOAT64;
    evaluate(FLOAT64, results);
    if (minimisation.searches_lines && !update->setupflag)
      minimisation.shift = handover->shift(energy32, *results.energy);
    handover.reset();
  }
  *results.energy += minimisation.shift * atom->nlocal;
  for (double &energy : atom_energies)
    energy += minimisation.shift;
}

void PairMlipNative::evaluate_precisely_enough(const mlip_results &results) {
  if (given.precision)
    evaluate(*given.precision, results);
  else if (update->whichflag == NO_RUN)
    evaluate(FLOAT64, results);
  else if (update->whichflag == MINIMISATION && update->laststep != update->firststep)
    evaluate_for_minimiser(results);
  else if (finite_differences().now)
    evaluate(FLOAT64, results);
  else
    evaluate(is_dynamics() ? FLOAT32 : precision_of_single_points(), results);
}
