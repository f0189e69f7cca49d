#pragma once
#include "models/model.h"

struct mlip_potential {
  arena arena;
  const model_definition *model;
  const char *settings, *provenance, *element_list;
  const json_t *used, *extents; /* see `settings` */
  bool lacks_pressure;          /* by its provenance */
  int *atomic_numbers;
  double *reference_energies;
  const graph *graph; /* as it is trained */
  const graph *exact; /* the same, but for tables that only approximate it */
  const tensor **parameters;
  int n_parameters;
  real *weights;
  unsigned long revision; /* of the weights, so that contexts notice a change */
  json_t *json;           /* an array that holds JSON values in use, so that a failure leaks none */
  mlip_potential *next;   /* member of its committee */
};

/* Returns NULL if there is no memory. */
mlip_potential *potential_new(void);
/* Gives it a graph, with zero weights. */
void potential_adopt(mlip_potential *p, const graph *g);
void potential_randomise(mlip_potential *p, uint64_t seed);
/* Builds a model by name, and adopts it. */
void potential_define(mlip_potential *p, const char *model, const json_t *given, const int *atomic_numbers,
                      int n_elements);
void potential_set_provenance(mlip_potential *p, const char *json);
/* Frees a potential that failed, and says why. */
mlip_status potential_abandon(mlip_potential *p, mlip_error *error);
/* Parses a JSON object that the potential then owns. `what` names it in the error. */
json_t *potential_parse(mlip_potential *p, const char *text, size_t size, const char *what);

static inline double reach_of(const graph *g) {
  return MAX(g->cutoff, g->far_cutoff);
}
