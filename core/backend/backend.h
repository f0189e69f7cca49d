/* What a device must provide. A back end sees a plan, never a model, and it owns its neighbour lists and
 * buffers. Arguments are checked before they arrive, and reference energies are added afterwards.
 * It allocates from the arena it was created with, and fails through it, blaming sites of structure 0. */
#pragma once
#include "backend/algebra.h"
#include "graph/plan.h"
#include "neighbours/neighbours.h"

typedef struct {
  /* How many values an atom may always keep to save work, whatever the graph asks; see plan_graph. */
  size_t budget;
  size_t table_budget;       /* how many values the radial tables may have in all */
  bool inlines_edge_scalars; /* see graph/inline.c */
  /* Sets *e before anything can fail that `destroy` must undo. */
  void (*create)(arena *a, plan *p, const mlip_options *options, engine **e);
  /* NULL unless kernels have variants; see mlip_variants. The first follows `create`, and `pinned` may be
   * NULL. The second is optional, and follows the first `refresh` if there is no training. It times the
   * variants unless they were pinned or cached, and returns the choice. */
  void (*load_kernels)(engine *e, const char *pinned);
  const char *(*tune_kernels)(engine *e);
  void (*destroy)(engine *e); /* frees what the arena does not hold */
  const char *(*describe)(const engine *e);
  /* The device's copy of the weights. After a change, `refresh` runs stage 0. */
  real *(*weights)(engine *e);
  void (*refresh)(engine *e);
  void (*set_sites)(engine *e, const site_set *sites, const double *positions);
  /* Lowers squares[pair of elements] to that of its shortest candidate for an edge. It is NULL if that would
   * cost more than whole tables do. */
  void (*find_shortest_edges)(const engine *e, const double *positions, const int *elements, double *squares);
  void (*compute)(engine *e, const double *positions, const int *elements, const mlip_results *results);
  /* An atom's row of a tensor whose role is_copied, on the host: to fill before a pass, or to read after. */
  real *(*atom_row)(engine *e, int tensor, int atom);
  real *(*gradient)(engine *e, const mlip_loss_slopes *loss_by); /* on the device */
  const algebra *algebra;
} backend;

extern const backend cpu_backend;

/* What libmlip_cuda.so exports, as mlip_cuda_backend. Returns NULL, and the reason, if it cannot serve. */
enum { REASON_SIZE = 256 };
typedef const backend *backend_opener(const char *version, int local_rank, char reason[REASON_SIZE]);

/* How many threads the host may use. */
int count_threads(const mlip_options *options);
/* By options->device. `note` gets what the user should know of the choice, or "". */
const backend *choose_backend(arena *a, const mlip_options *options, const char **note);
