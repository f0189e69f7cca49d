/* The pair style links this file too, so it uses nothing else of the trainer. */
#include "lammps_pair.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The functionals that LAMMPS 22 Jul 2025 has for Becke-Johnson damping, by its names. It takes no numbers,
 * so a potential's own are looked up here. They are from Grimme, Ehrlich and Goerigk, J. Comput. Chem. 32,
 * 1456 (2011), and from their later lists. The functional bop is left out, since pair_style hybrid would take
 * that word for the pair style of the same name. */
static const struct {
  const char *name;
  double parameters[4]; /* s6, s8, a1 and a2 */
} functionals[] = {
    {"b-lyp", {1, 2.6996, 0.4298, 4.2359}},     {"b-p", {1, 3.2822, 0.3946, 4.8516}},
    {"b1b95", {1, 1.4507, 0.2092, 5.5545}},     {"b2-plyp", {0.64, 0.9147, 0.3065, 5.057}},
    {"b2gp-plyp", {0.56, 0.2597, 0, 6.3332}},   {"b3-lyp", {1, 1.9889, 0.3981, 4.4211}},
    {"b3pw91", {1, 2.8524, 0.4312, 4.4693}},    {"b97-d", {1, 2.2609, 0.5545, 3.2297}},
    {"bh-lyp", {1, 1.0354, 0.2793, 4.9615}},    {"bmk", {1, 2.086, 0.194, 5.9197}},
    {"bpbe", {1, 4.0728, 0.4567, 4.3908}},      {"cam-b3lyp", {1, 2.0674, 0.3708, 5.4743}},
    {"dsd-blyp", {0.5, 0.213, 0, 6.0519}},      {"dsd-blyp-fc", {0.5, 0.2112, 0.0009, 5.9807}},
    {"hcth120", {1, 1.0821, 0.3563, 4.3359}},   {"hf", {1, 0.9171, 0.3385, 2.883}},
    {"hf3c", {1, 0.8777, 0.4171, 2.9149}},      {"hse06", {1, 2.31, 0.383, 5.685}},
    {"hsesol", {1, 2.9215, 0.465, 6.2003}},     {"lc-wpbe", {1, 1.8541, 0.3919, 5.0897}},
    {"mpw1b95", {1, 1.0508, 0.1955, 6.4177}},   {"mpwlyp", {1, 2.0077, 0.4831, 4.5323}},
    {"o-lyp", {1, 2.6205, 0.5299, 2.8065}},     {"opbe", {1, 3.3816, 0.5512, 2.9444}},
    {"otpss", {1, 2.7495, 0.4634, 4.3153}},     {"pbe", {1, 0.7875, 0.4289, 4.4407}},
    {"pbe0", {1, 1.2177, 0.4145, 4.8593}},      {"pbeh-3c", {1, 0, 0.486, 4.5}},
    {"pbesol", {1, 2.9491, 0.4466, 6.1742}},    {"ptpss", {0.75, 0.2804, 0, 6.5745}},
    {"pw1pw", {1, 2.3363, 0.3807, 5.8844}},     {"pw6b95", {1, 0.7257, 0.2076, 6.375}},
    {"pwb6k", {1, 0.9383, 0.1805, 7.7627}},     {"pwgga", {1, 2.691, 0.2211, 6.7278}},
    {"pwpb95", {0.82, 0.2904, 0, 7.3141}},      {"revpbe", {1, 2.355, 0.5238, 3.5016}},
    {"revpbe0", {1, 1.7588, 0.4679, 3.7619}},   {"revpbe38", {1, 1.476, 0.4309, 3.9446}},
    {"revssb", {1, 0.4389, 0.472, 4.0986}},     {"rpbe", {1, 0.8318, 0.182, 4.0094}},
    {"rpw86-pbe", {1, 1.3845, 0.4613, 4.5062}}, {"ssb", {1, -0.1744, -0.0952, 5.217}},
    {"tpss", {1, 1.9435, 0.4535, 4.4752}},      {"tpss0", {1, 1.2576, 0.3768, 4.5865}},
    {"tpssh", {1, 2.2382, 0.4529, 4.655}},
};

bool is_d3_of(const mlip_potential *p, const double parameters[4]) {
  const double last_digit = 1e-4; /* that is published */
  for (int k = 0; k < 4; k++)
    if (!(fabs(parameters[k] - mlip_number_setting(p, "dispersion_parameters", k)) < last_digit))
      return false;
  return true;
}

const char *lammps_d3_functional(const mlip_potential *p) {
  for (size_t k = 0; k < sizeof functionals / sizeof *functionals; k++)
    if (is_d3_of(p, functionals[k].parameters))
      return functionals[k].name;
  return NULL;
}

/* What must enclose a word of a LAMMPS command. */
static const char *quotes_for(const char *word) {
  if (!strpbrk(word, " \t#$&'\""))
    return "";
  return strchr(word, '"') ? "'" : "\"";
}

/* D3's cutoffs are 30 Å, and 20 Å for coordination numbers. Within 30 Å diamond has 24,000 atoms and water
 * 14,000, so the neighbour lists must hold more than LAMMPS's default. */
char *lammps_pair_lines(const mlip_potential *p, const char *keywords, const char *path,
                        const char *elements) {
  const char *functional = lammps_d3_functional(p);
  const char *quote = quotes_for(path);
  char *lines;
  int length;
  if (functional)
    length = asprintf(&lines,
                      "  pair_style hybrid/overlay mlip%s dispersion/d3 bj %s 30 20\n"
                      "  pair_coeff * * mlip %s%s%s %s\n"
                      "  pair_coeff * * dispersion/d3 %s\n"
                      "  neigh_modify one 50000 page 500000\n",
                      keywords, functional, quote, path, quote, elements, elements);
  else
    length = asprintf(&lines, "  pair_style mlip%s\n  pair_coeff * * %s%s%s %s\n", keywords, quote, path,
                      quote, elements);
  if (length < 0)
    abort();
  return lines;
}
