#include "lammps_lines.h"

#include "base/program.h"

/* As one word of a LAMMPS command. */
static const char *lammps_word(const char *word) {
  if (!strpbrk(word, " \t#$&'\"")) return word;
  return strchr(word, '"') ? text("'%s'", word) : text("\"%s\"", word);
}

void print_lammps_lines(const mlip_potential *p, const char *path) {
  if (isinf(mlip_cutoff(p))) {
    puts("\nIt sums Coulomb's energy over all pairs. For LAMMPS and periodic cells, deploy it with --set "
         "coulomb=dsf.");
    return;
  }
  const char *elements = mlip_element_count(p) > 8 ? "ELEMENT..." : mlip_element_list(p),
             *functional = mlip_text_setting(p, "dispersion_functional");
  const char *state = text("%s%s", mlip_text_setting(p, "charge") ? " charge 0" : "",
                           mlip_text_setting(p, "multiplicity") ? " multiplicity 1" : "");
  puts("\nIn LAMMPS, with one element for each atom type:\n  units metal\n  plugin load mlipplugin.so");
  if (!functional)
    printf("  pair_style mlip%s\n  pair_coeff * * %s %s\n", state, lammps_word(path), elements);
  else
    printf("  pair_style hybrid/overlay mlip%s dispersion/d3 bj %s 30 20\n  pair_coeff * * mlip %s %s\n  "
           "pair_coeff * * dispersion/d3 %s\n",
           state, *functional ? lammps_word(printable(functional)) : "FUNCTIONAL", lammps_word(path),
           elements, elements);
}
