// SPDX-License-Identifier: GPL-2.0-only
// When a minimisation that began in float32 must go on in float64.
//
// Between two configurations, W = ½ Σ |Δx_i · ΔF_i| is about what the energy falls by. It is used instead of
// the energy because it is blind to the work of pressure, fixes and other styles, and has little rounding
// error. A line search that is about to fail takes ever shorter steps from its start, so W from there goes to
// zero.
#pragma once
#include <mpi.h>

#include <cstdint>
#include <vector>

class Handover {
public:
  // W is measured over `iterations` at a time.
  Handover(MPI_Comm ranks, int iterations, double n_atoms);

  // Collective, after each evaluation in float32: whether rounding would soon hide the progress.
  bool is_due(int64_t iteration, const double *positions, const double *forces, int n_own);
  // Collective, given this rank's energies of one configuration: what to add to each atom's in float64, so
  // that a line search does not take the change of precision for a rise.
  double shift(double energy32, double energy64) const;

private:
  struct State {
    std::vector<double> positions, forces;
    int64_t iteration = -1;
  };
  double work_ahead() const;
  double work_since_start() const;
  double least_work() const;

  MPI_Comm world;
  int span; // the iterations over which W is measured
  double total_atoms;
  State start; // of the present span
  State latest;
};
