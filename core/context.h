/* context.c makes contexts, evaluate.c runs one, committee.c runs several as one, and training/ trains one.
 */
#pragma once
#include "backend/backend.h"
#include "potential.h"
#include "tables/tables.h"

struct mlip_context {
  arena arena;
  arena engine_memory; /* of `tables`, `plan` and `engine`, which new weights may have made anew */
  arena table_memory;  /* of control points on their way to the engine */
  bool is_ready;       /* the engine is whole */
  const mlip_potential *potential;
  mlip_options options; /* its pointers are stale */
  table_set *tables;    /* or NULL */
  plan *plan;
  const backend *backend;
  engine *engine;
  const char *device;
  struct optimiser *optimiser; /* with one, the engine has weights of its own */
  unsigned long revision;      /* of the potential's weights that the engine has */
  mlip_costs costs;

  enum { HOLDS_NOTHING, HOLDS_BATCH, HOLDS_DOMAIN } holds;
  bool has_activations; /* for a gradient */
  batch_sites batch;
  int n_atoms, n_sites; /* the latter of the domain */
  bool *present;        /* by atom of the domain */
  mlip_state state;     /* of the domain */

  mlip_close_pair *close_pairs; /* of the last evaluation */
  int n_close_pairs;

  mlip_context *next; /* for the committee's next member */
  double *member_results;
};

/* A batch of structures or, without, the domain's sites. */
typedef struct {
  const mlip_structure *structures;
  int n_structures;
  const double *positions;
  const int *elements;
} job;

/* Brings the engine's weights up to date. If they need other knots, the context starts anew and holds
 * nothing. */
void update_weights(mlip_context *c);
bool has_stale_weights(const mlip_context *c);

mlip_status evaluate_member(mlip_context *c, const job *work, const mlip_results *results, mlip_error *error);
mlip_status set_member_domain(mlip_context *c, const mlip_domain *d, const double *positions,
                              mlip_error *error);
real *gradient_on_device(mlip_context *c, const mlip_loss_slopes *slopes);

/* warnings.c: from the tensor of ROLE_OVERLAP */
void find_close_pairs(mlip_context *c, int overlaps, const job *work);

/* self_check.c */
mlip_status check_against_cpu(mlip_context *gpu, mlip_error *error);
