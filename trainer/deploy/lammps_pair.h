/* The pair_style and pair_coeff lines for a potential. mlip-deploy and the pair style's errors both print
 * them. */
#pragma once
#include "mlip.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Whether s6, s8, a1 and a2 are those of the D3 that the potential is meant for. */
bool is_d3_of(const mlip_potential *p, const double parameters[4]);
/* The name that LAMMPS's dispersion/d3 has for that D3, or NULL. */
const char *lammps_d3_functional(const mlip_potential *p);
/* Indented lines, which the caller frees. They overlay D3 if LAMMPS has its functional. Each of `keywords`
 * follows a space. */
char *lammps_pair_lines(const mlip_potential *p, const char *keywords, const char *path,
                        const char *elements);

#ifdef __cplusplus
}
#endif
