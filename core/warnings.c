/* What a user should hear of. The graph marks the atoms of close pairs; here the most marked atom of each
 * element is searched for its partners, so the cost stays in proportion to the sites. */
#include "base/hash.h"
#include "context.h"
#include "layers/watch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MUCH_WORSE                                                                                           \
  0.8 /* a warning comes again at this fraction of the last one's distance                                   \
       */

static double share_of_limit(const mlip_close_pair *pair) {
  return pair->distance / pair->limit;
}

static int worst_first(const void *a, const void *b) {
  const double difference = share_of_limit(a) - share_of_limit(b);
  return (difference > 0) - (difference < 0);
}

/* Lowers nearest[element] to the squared distance of each site from `first` to `end`, and notes which it is.
 */
static void find_nearest(const job *sites, int atom, int first, int end, double *nearest, int *partner) {
  const double *centre = sites->positions + 3 * (size_t)atom;
  for (int site = first; site < end; site++) {
    const int element = sites->elements[site];
    if (site == atom || element < 0 || element >= MLIP_MAX_ATOMIC_NUMBER)
      continue;
    const double square = square_distance(centre, sites->positions + 3 * (size_t)site);
    if (!(square < nearest[element]))
      continue;
    nearest[element] = square;
    partner[element] = site;
  }
}

/* `kind` is a component of ROLE_OVERLAP. */
static void add_pairs_of(mlip_context *c, const job *sites, int structure, int atom, int kind) {
  const graph *g = c->plan->graph;
  const batch_sites *b = c->holds == HOLDS_BATCH ? &c->batch : NULL;
  double nearest[MLIP_MAX_ATOMIC_NUMBER];
  int partner[MLIP_MAX_ATOMIC_NUMBER] = {0};
  for (int k = 0; k < COUNT(nearest); k++)
    nearest[k] = INFINITY;
  if (b) {
    find_nearest(sites, atom, b->first_atom[structure], b->first_atom[structure + 1], nearest, partner);
    find_nearest(sites, atom, b->first_image[structure], b->first_image[structure + 1], nearest, partner);
  } else {
    find_nearest(sites, atom, 0, c->n_sites, nearest, partner);
  }

  const int own = sites->elements[atom], first = b ? b->first_atom[structure] : 0;
  for (int other = 0; other < g->n_elements; other++) {
    const int pair = own * g->n_elements + other;
    const double distance = sqrt(nearest[other]), limit = g->limits->shortest[pair];
    const bool is_stranger = kind == OVERLAP_STRANGERS;
    if (is_stranger ? g->limits->seen[pair] || distance >= g->cutoff : distance >= limit)
      continue;
    GROW(&c->arena, c->close_pairs, c->n_close_pairs + 1);
    c->close_pairs[c->n_close_pairs++] = (mlip_close_pair){
        .structure = structure,
        .atoms = {atom - first, b ? b->site_atom[partner[other]] - first : partner[other]},
        .atomic_numbers = {c->potential->atomic_numbers[own], c->potential->atomic_numbers[other]},
        .distance = distance,
        .limit = is_stranger ? INFINITY : limit,
        .is_from_data = g->limits->is_from_data};
  }
}

static uint64_t composition_of(const mlip_context *c, const job *sites, int first, int end) {
  uint64_t hash = HASH_START;
  for (int atom = first; atom < end; atom++)
    hash = hash_bytes(hash, &c->potential->atomic_numbers[sites->elements[atom]], sizeof(int));
  return hash;
}

static void search_structure(mlip_context *c, int overlaps, const job *sites, int structure, int first,
                             int end) {
  const int n_elements = c->plan->graph->n_elements, n_before = c->n_close_pairs;
  struct {
    real value;
    int atom;
  } most[MLIP_MAX_ATOMIC_NUMBER][OVERLAP_WIDTH];
  memset(most, 0, n_elements * sizeof *most);
  for (int atom = first; atom < end; atom++) {
    const real *row = c->backend->atom_row(c->engine, overlaps, atom);
    for (int kind = 0; row && kind < OVERLAP_WIDTH; kind++) {
      if (!(row[kind] > 0 && row[kind] > most[sites->elements[atom]][kind].value))
        continue;
      most[sites->elements[atom]][kind].value = row[kind];
      most[sites->elements[atom]][kind].atom = atom;
    }
  }
  for (int element = 0; element < n_elements; element++)
    for (int kind = 0; kind < OVERLAP_WIDTH; kind++)
      if (most[element][kind].value > 0)
        add_pairs_of(c, sites, structure, most[element][kind].atom, kind);
  if (c->n_close_pairs == n_before)
    return;
  const uint64_t composition = c->holds == HOLDS_BATCH ? composition_of(c, sites, first, end) : 0;
  for (int k = n_before; k < c->n_close_pairs; k++)
    c->close_pairs[k].composition = composition;
  qsort(c->close_pairs + n_before, c->n_close_pairs - n_before, sizeof *c->close_pairs, worst_first);
}

void find_close_pairs(mlip_context *c, int overlaps, const job *work) {
  if (!work->structures) {
    search_structure(c, overlaps, work, 0, 0, c->n_atoms);
    return;
  }
  const batch_sites *b = &c->batch;
  const job sites = {.positions = b->positions, .elements = b->elements};
  for (int s = 0; s < work->n_structures; s++)
    search_structure(c, overlaps, &sites, s, b->first_atom[s], b->first_atom[s + 1]);
}

int mlip_close_pairs(const mlip_context *c, const mlip_close_pair **pairs) {
  *pairs = c->close_pairs;
  return c->n_close_pairs;
}

const char *mlip_warning(mlip_watch *watch, const mlip_close_pair *pair) {
  if (pair->composition != watch->composition)
    memset(watch->last_distance, 0, sizeof watch->last_distance);
  watch->composition = pair->composition;
  const int low = MIN(pair->atomic_numbers[0], pair->atomic_numbers[1]);
  const int high = MAX(pair->atomic_numbers[0], pair->atomic_numbers[1]);
  const char *first = mlip_symbol(pair->atomic_numbers[0]), *second = mlip_symbol(pair->atomic_numbers[1]);
  char *text = watch->text;
  size_t room = sizeof watch->text;
  const int length =
      snprintf(text, room, "(%s and %s) are %.3f Angstrom apart, ", first, second, pair->distance);
  text += length;
  room -= length;
  if (isinf(pair->limit)) {
    if (watch->has_told_of[low][high])
      return NULL;
    watch->has_told_of[low][high] = true;
    snprintf(text, room, "but %s and %s were never neighbours in the training data", mlip_symbol(low),
             mlip_symbol(high));
    return watch->text;
  }
  float *last = &watch->last_distance[low][high];
  if (*last > 0 && pair->distance > MUCH_WORSE * *last)
    return NULL;
  *last = (float)pair->distance;
  if (pair->is_from_data)
    snprintf(text, room, "closer than any in the training data (%.3f)", pair->limit);
  else
    snprintf(text, room, "closer than any such bond (about %.2f), where the potential may have no data",
             pair->limit);
  return watch->text;
}

const char *mlip_pressure_warning(const mlip_potential *p) {
  if (!p->lacks_pressure)
    return NULL;
  return "the training cells have one volume and no stresses, so pressures are unknown: keep the volume "
         "fixed, "
         "or train with stresses or other volumes";
}
