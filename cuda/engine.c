#include "engine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Tiles of about 1 GB of scratch fill any GPU, and leave its memory to the atoms. */
static int tile_limit_of(const plan *p) {
  const char *given = getenv("MLIP_CUDA_TILE");
  if (given && atoi(given) > 0)
    return MIN(atoi(given), 1 << 20);
  long usual_edges = p->graph->far_cutoff > 0 ? 1000 : 100;
  long columns = p->scratch_columns[ON_ATOMS] + usual_edges * p->scratch_columns[ON_EDGES];
  return (int)MIN(65536, MAX(256, (1L << 28) / columns));
}

static void create(arena *a, const plan *p, const mlip_options *options, engine **created) {
  engine *e = *created = NEW(a, engine, 1);
  int n = p->graph->n_tensors;
  *e = (engine){.arena = a,
                .plan = p,
                .graph = p->graph,
                .tile_limit = tile_limit_of(p),
                .shadows = NEW(a, fixed *, n),
                .precision = options->precision,
                .copies = NEW(a, real *, n),
                .on.plan = p};
  gpu *g = &e->gpu;
  gpu_open(g, a, options->local_rank);
  MIRROR_RESERVE(g, e->found, 1);
  MIRROR_RESERVE(g, e->slope_unit, 1);
  GPU_RESERVE(g, e->on.sums, p->n_sums);
  e->on.data = fixed_tensors(a, p, &cuda_algebra, e, GPU_RESERVE(g, e->weights, p->n_weight_slots));
  prepare_steps(e);
}

static void destroy(engine *e) {
  if (!e->gpu.stream)
    return;
  gpu_finish(&e->gpu);
  gpu_forget(&e->refresh);
  forget_recordings(e);
  if (e->module)
    cuModuleUnload(e->module);
  gpu_close(&e->gpu);
}

static const char *describe(const engine *e) {
  return e->gpu.description;
}
static real *weights(engine *e) {
  return e->weights;
}

static void refresh(engine *e) {
  gpu_enter(&e->gpu);
  run_refresh(e);
}

static void set_sites(engine *e, const site_set *sites, const double *positions) {
  gpu_enter(&e->gpu);
  lay_out(e, sites, positions);
}

static void upload_elements(engine *e, const int *elements) {
  for (int site = 0; site < e->ranks.n_sites; site++) {
    int element = e->elements.host[site] = elements[site];
    if ((element < 0 || element >= e->graph->n_elements) && e->site_row.host[site] >= 0)
      fail_structure(e->arena, 0, site, -1, BAD_ELEMENT_CAUSE);
  }
  UPLOAD(&e->gpu, e->elements, e->ranks.n_sites);
}

static void convert(double *to, const fixed *from, int count) {
  for (int k = 0; k < count; k++)
    to[k] = from ? (double)from[k] / FIXED_ONE : 0;
}

static void gather_results(const engine *e, const mlip_results *out) {
  convert(out->energy, e->totals.host, e->n_structures);
  if (out->virial)
    convert(out->virial, e->totals.host + structure_slots(e), 6 * e->n_structures);
  for (int s = 0; s < e->n_structures && e->found.host->overflow; s++)
    out->energy[s] = NAN;
  for (size_t atom = 0; atom < (size_t)e->ranks.n_atoms; atom++) {
    const ptrdiff_t row = e->row_of[atom];
    if (out->forces)
      convert(out->forces + 3 * atom, row < 0 ? NULL : e->force.host + 4 * row, 3);
    if (out->atom_energies)
      convert(out->atom_energies + atom, row < 0 ? NULL : e->force.host + 4 * row + 3, 1);
    if (out->atom_virials)
      convert(out->atom_virials + 6 * atom, row < 0 ? NULL : e->atom_virial.host + 6 * row, 6);
  }
}

static void compute(engine *e, const double *positions, const int *elements, const mlip_results *out) {
  gpu *g = &e->gpu;
  gpu_enter(g);
  if (out->atom_virials)
    MIRROR_RESERVE(g, e->atom_virial, 6 * (size_t)all_rows(e));
  upload_positions(e, positions);
  upload_elements(e, elements);
  run_forward(e, out->atom_virials);
  gpu_wait(g);
  unsigned long long overlap = e->found.host->overlap;
  if (overlap)
    fail_structure(e->arena, 0, (int)(overlap >> 32) - 1, (int)(overlap & 0xffffffff), SAME_SPOT_CAUSE);
  gather_results(e, out);
}

static real *atom_row(engine *e, int t, int atom) {
  return e->row_of[atom] < 0 ? NULL
                             : e->copies[t] + (size_t)e->row_of[atom] * row_stride(&e->graph->tensors[t]);
}

/* Fixed-point sums keep their digits only for terms near 1, and a mean loss has far smaller slopes. The
 * gradient is linear in them, so they are divided by a power of two, which is exact, and it is multiplied
 * again. With fp16 their size decides what overflows, so there it is the caller's to choose. */
static void normalise_slopes(engine *e, size_t count) {
  const int t = find_role(e->graph, ON_ATOMS, ROLE_LOSS_BY_CHARGE);
  real *by_charge = t < 0 ? NULL : e->copies[t];
  const size_t n_by_charge = by_charge ? (size_t)own_rows(e) * row_stride(&e->graph->tensors[t]) : 0;
  double largest = 0;
  for (size_t k = 0; k < count; k++)
    largest = fmax(largest, fabs(e->slopes.host[k]));
  for (size_t k = 0; k < n_by_charge; k++)
    largest = fmax(largest, fabs(by_charge[k]));
  const double unit = isnormal(largest) && e->precision != MLIP_FP16 ? exp2(logb(largest)) : 1;
  for (size_t k = 0; k < count; k++)
    e->slopes.host[k] /= unit;
  for (size_t k = 0; k < n_by_charge; k++)
    by_charge[k] = (real)(by_charge[k] / unit);
  *e->slope_unit.host = unit;
}

/* It returns while the GPU works, so that the host can prepare the next batch. */
static real *gradient(engine *e, const mlip_loss_slopes *slopes) {
  gpu_enter(&e->gpu);
  size_t slots = structure_slots(e), size = 7 * slots + 3 * (size_t)own_rows(e);
  double *to = memset(e->slopes.host, 0, size * sizeof(double));
  if (slopes->energy)
    memcpy(to, slopes->energy, e->n_structures * sizeof(double));
  if (slopes->virial)
    memcpy(to + slots, slopes->virial, 6 * sizeof(double) * e->n_structures);
  for (size_t atom = 0; atom < (size_t)e->ranks.n_atoms && slopes->forces; atom++)
    memcpy(to + 7 * slots + 3 * (size_t)e->row_of[atom], slopes->forces + 3 * atom, 3 * sizeof(double));
  normalise_slopes(e, size);
  UPLOAD(&e->gpu, e->slopes, size);
  UPLOAD(&e->gpu, e->slope_unit, 1);
  run_gradient(e);
  return e->on.sums;
}

static const backend cuda_backend = {.budget = 12288 / sizeof(real),
                                     .create = create,
                                     .destroy = destroy,
                                     .describe = describe,
                                     .weights = weights,
                                     .refresh = refresh,
                                     .set_sites = set_sites,
                                     .compute = compute,
                                     .atom_row = atom_row,
                                     .gradient = gradient,
                                     .algebra = &cuda_algebra};

__attribute__((visibility("default"))) backend_opener mlip_cuda_backend;

const backend *mlip_cuda_backend(const char *version, int local_rank, char reason[REASON_SIZE]) {
  int count = 0;
  struct cudaDeviceProp about;
  cudaError_t status = cudaGetDeviceCount(&count);
  if (!status)
    status = cudaGetDeviceProperties(&about, local_rank % count);
  if (strcmp(version, MLIP_VERSION))
    snprintf(reason, REASON_SIZE, "libmlip_cuda.so is of version " MLIP_VERSION ", not %s", version);
  else if (status)
    snprintf(reason, REASON_SIZE, "CUDA says \"%s\"", cudaGetErrorString(status));
  else if (about.major < 8)
    snprintf(reason, REASON_SIZE, "the %.100s has compute capability %d.%d, and mlip needs 8.0", about.name,
             about.major, about.minor);
  else
    return &cuda_backend;
  return NULL;
}
