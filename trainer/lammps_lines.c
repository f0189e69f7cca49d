#include "lammps_lines.h"

#include "base/program.h"
#include "lammps_pair.h"

void print_lammps_lines(const mlip_potential *p, const char *path) {
  enum { MOST_ELEMENTS_LISTED = 8 };
  if (isinf(mlip_cutoff(p))) {
    puts("\nIt sums Coulomb's energy over all pairs. For LAMMPS and periodic cells, deploy it with --set "
         "coulomb=dsf.");
    return;
  }
  const bool lacks_d3 = mlip_text_setting(p, "dispersion") && !lammps_d3_functional(p);
  const char *elements = mlip_element_count(p) > MOST_ELEMENTS_LISTED ? "ELEMENT..." : mlip_element_list(p);
  const char *keywords = text("%s%s%s", mlip_text_setting(p, "charge") ? " charge 0" : "",
                              mlip_text_setting(p, "multiplicity") ? " multiplicity 1" : "",
                              lacks_d3 ? " dispersion ignore" : "");
  if (lacks_d3)
    puts("\nIt is meant to be used with D3, but LAMMPS's dispersion/d3 does not have its functional. The "
         "lines "
         "below leave D3 out, so their energies and pressures lack dispersion. ASE adds it.");
  char *lines = lammps_pair_lines(p, keywords, path, elements);
  printf("\nIn LAMMPS, with one element for each atom type:\n  units metal\n  plugin load mlipplugin.so\n%s",
         lines);
  free(lines);
}
