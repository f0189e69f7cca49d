/* cc dimer.c $(pkg-config --cflags --libs mlip) -o dimer && ./dimer Si.mlip */
#include <mlip.h>
#include <stdio.h>

int main(int argc, char **argv) {
  const double positions[] = {0, 0, 0, 2.3, 0, 0};
  const int elements[] = {0, 0}; /* the potential's first */
  const mlip_structure dimer = {.n_atoms = 2, .positions = positions, .elements = elements};
  double energy = 0;
  double forces[6] = {0};
  const mlip_results results = {.energy = &energy, .forces = forces};

  mlip_potential *potential = NULL;
  mlip_context *context = NULL;
  mlip_error error;
  const int failed = mlip_load(argc > 1 ? argv[1] : "Si.mlip", &potential, &error) ||
                     mlip_context_create(potential, NULL, &context, &error) ||
                     mlip_compute(context, &dimer, 1, &results, &error);
  if (failed)
    fprintf(stderr, "%s\n", error.message);
  else
    printf("%.6f eV, %.6f eV/Å\n", energy, forces[3]);
  mlip_context_free(context);
  mlip_potential_free(potential);
  return failed;
}
