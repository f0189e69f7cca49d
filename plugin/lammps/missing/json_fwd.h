// SPDX-License-Identifier: GPL-2.0-only
// The first updates of LAMMPS 22 Jul 2025 install an atom.h that includes this header, but not the header.
#pragma once

namespace LAMMPS_NS {
class json;
}
