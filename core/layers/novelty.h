/* How far each atom's features lie from those of the training data. docs/uncertainty.md has the method. */
#pragma once
#include "layers/layers.h"

#define SPREAD_PREFIX "spread." /* of the names of all its parameters */

/* The components of ROLE_DISTANCES, with d an atom's squared distance from the data. */
enum {
  DISTANCE_OWN /* d_i */,
  DISTANCE_AROUND /* Σ_j w_ij d_j */,
  DISTANCE_WEIGHTS /* Σ_j w_ij */,
  DISTANCE_WIDTH
};

/* The rows of the parameter spread.laws. Each spread goes as scale × (floor + d)^power. */
enum { LAW_OF_FORCE, LAW_OF_ENERGY, LAW_OF_VIRIAL, N_LAWS };
enum { LAW_SCALE, LAW_FLOOR, LAW_POWER, LAW_WIDTH };

/* A graph's tensors. The two results have no role, so that a plan drops all that leads to them. */
typedef struct novelty_tensors {
  int distances, features;
  int laws, limit;  /* parameters */
  int gains, least; /* parameters by element: a factor of the force's scale, and the least d */
} novelty_tensors;

/* Notes the features that a read-out sees. */
void note_features(graph *g, view x);
/* Adds the parameters spread.* and their ops, and sets g->novelty. */
void measure_novelty(graph *g);
/* A copy of a model's graph that gives ROLE_DISTANCES, and ROLE_FEATURES if they are wanted. */
graph *graph_with_novelty(arena *a, const graph *model, bool with_features);
