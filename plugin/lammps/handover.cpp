// SPDX-License-Identifier: GPL-2.0-only
// Measures the work W that handover.h defines, and compares it with the rounding of float32.
#include "handover.h"

#include <algorithm>
#include <cmath>

// Float32 rounds an atom's energy by up to this much, in eV. These errors mostly add up as √N, but as N in a
// crystal whose cells all move alike.
constexpr double ROUNDING = 4e-7;

Handover::Handover(MPI_Comm ranks, int iterations, double n_atoms)
    : world(ranks), span(iterations), total_atoms(n_atoms) {
}

// Below this, float32 no longer shows the progress reliably.
double Handover::least_work() const {
  constexpr double SAFETY = 25;
  return SAFETY * ROUNDING * std::sqrt(total_atoms);
}

// Before the first step: F² / 2k, for the stiffness of a usual solid.
double Handover::work_ahead() const {
  constexpr double STIFFNESS = 10; // eV/Å²
  double work = 0;
  for (double force : latest.forces)
    work += force * force / (2 * STIFFNESS);
  return work;
}

double Handover::work_since_start() const {
  constexpr double JUMP = 1; // in Å: another atom has taken this index, or this one has crossed the box
  const size_t n = std::min(start.positions.size(), latest.positions.size());
  double work = 0;
  for (size_t first = 0; first < n; first += 3) {
    double square_distance = 0;
    double product = 0;
    for (size_t k = first; k < first + 3; k++) {
      const double move = latest.positions[k] - start.positions[k];
      square_distance += move * move;
      product += move * (latest.forces[k] - start.forces[k]);
    }
    if (square_distance < JUMP * JUMP)
      work += std::abs(product) / 2;
  }
  return work;
}

bool Handover::is_due(int64_t iteration, const double *positions, const double *forces, int n_own) {
  // An iteration ends where it last evaluated.
  const bool has_ended = iteration != latest.iteration;
  if (has_ended && (start.iteration < 0 || latest.iteration >= start.iteration + span))
    std::swap(start, latest);
  latest.positions.assign(positions, positions + 3 * size_t(n_own));
  latest.forces.assign(forces, forces + 3 * size_t(n_own));
  latest.iteration = iteration;
  const bool has_started = start.iteration >= 0;
  if (has_started && iteration < start.iteration + span)
    return false;
  double work = has_started ? work_since_start() : work_ahead();
  MPI_Allreduce(MPI_IN_PLACE, &work, 1, MPI_DOUBLE, MPI_SUM, world);
  return work < least_work();
}

// The energy at the start of the line search was rounded in another way than this one, hence the margin.
double Handover::shift(double energy32, double energy64) const {
  double difference = energy32 - energy64;
  MPI_Allreduce(MPI_IN_PLACE, &difference, 1, MPI_DOUBLE, MPI_SUM, world);
  const double margin = least_work() + ROUNDING * total_atoms;
  return std::min(0.0, difference - margin) / std::max(1.0, total_atoms);
}
