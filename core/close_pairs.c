/* Finds the pairs of atoms that deserve a warning. The graph marks their atoms, in the tensor ROLE_OVERLAP.
 * Only the most marked atom of each element is searched for its partners, so the cost stays in proportion to
 * the number of sites. */
#include "base/hash.h"
#include "context.h"
#include "layers/watch.h"

#include <stdlib.h>
#include <string.h>

/* One structure of a batch, or the domain. Its sites are its atoms, and then its images. */
typedef struct {
  int structure;
  const double *positions; /* by site */
  const int *elements;     /* by site */
  const int *site_atom;    /* NULL for a domain, whose caller is told of sites */
  int first_atom, end_atom;
  int first_image, end_image;
} structure_sites;

/* An atom's nearest site of each element. */
typedef struct {
  double square[MLIP_MAX_ATOMIC_NUMBER]; /* of the distance */
  int site[MLIP_MAX_ATOMIC_NUMBER];
} nearest_sites;

/* Puts into `nearest` those sites from `first` up to `end` that are nearer to the atom than what it holds. */
static void find_nearest(const structure_sites *sites, int atom, int first, int end, nearest_sites *nearest) {
  const double *centre = sites->positions + 3 * (size_t)atom;
  for (int site = first; site < end; site++) {
    const int element = sites->elements[site];
    if (site == atom || element < 0 || element >= MLIP_MAX_ATOMIC_NUMBER)
      continue;
    const double square = square_distance(centre, sites->positions + 3 * (size_t)site);
    if (square < nearest->square[element]) {
      nearest->square[element] = square;
      nearest->site[element] = site;
    }
  }
}

/* Records, for each element, the atom's nearest partner if that earned it this mark. */
static void add_pairs_of(mlip_context *c, const structure_sites *sites, int atom, int mark) {
  const graph *g = c->plan->graph;
  nearest_sites nearest = {0};
  for (int k = 0; k < COUNT(nearest.square); k++)
    nearest.square[k] = INFINITY;
  find_nearest(sites, atom, sites->first_atom, sites->end_atom, &nearest);
  find_nearest(sites, atom, sites->first_image, sites->end_image, &nearest);

  const int own = sites->elements[atom];
  for (int other = 0; other < g->n_elements; other++) {
    const int pair = own * g->n_elements + other;
    const double distance = sqrt(nearest.square[other]);
    const double limit = g->limits->shortest[pair];
    const bool is_for_strangers = mark == OVERLAP_STRANGERS;
    const bool is_culprit =
        is_for_strangers ? !g->limits->seen[pair] && distance < g->cutoff : distance < limit;
    if (!is_culprit)
      continue;
    const int site = nearest.site[other];
    const int partner = sites->site_atom ? sites->site_atom[site] : site;
    GROW(&c->arena, c->close_pairs, c->n_close_pairs + 1);
    c->close_pairs[c->n_close_pairs++] = (mlip_close_pair){
        .structure = sites->structure,
        .atoms = {atom - sites->first_atom, partner - sites->first_atom},
        .atomic_numbers = {c->potential->atomic_numbers[own], c->potential->atomic_numbers[other]},
        .distance = distance,
        .limit = is_for_strangers ? INFINITY : limit,
        .is_from_data = g->limits->is_from_data};
  }
}

typedef struct {
  real value; /* 0 if no atom has this mark */
  int atom;
} most_marked;

/* Fills most[element][mark], where a mark is a component of the tensor `overlaps`. */
static void find_most_marked(mlip_context *c, int overlaps, const structure_sites *sites,
                             most_marked most[][OVERLAP_WIDTH]) {
  memset(most, 0, c->plan->graph->n_elements * sizeof *most);
  for (int atom = sites->first_atom; atom < sites->end_atom; atom++) {
    const real *row = c->backend->atom_row(c->engine, overlaps, atom);
    if (!row) /* the domain leaves this atom out */
      continue;
    for (int mark = 0; mark < OVERLAP_WIDTH; mark++)
      if (row[mark] > 0 && row[mark] > most[sites->elements[atom]][mark].value)
        most[sites->elements[atom]][mark] = (most_marked){.value = row[mark], .atom = atom};
  }
}

static uint64_t composition_of(const mlip_context *c, const structure_sites *sites) {
  uint64_t hash = HASH_START;
  for (int atom = sites->first_atom; atom < sites->end_atom; atom++)
    hash = hash_bytes(hash, &c->potential->atomic_numbers[sites->elements[atom]], sizeof(int));
  return hash;
}

static double fraction_of_limit(const mlip_close_pair *pair) {
  return pair->distance / pair->limit;
}

static int worst_first(const void *a, const void *b) {
  const double difference = fraction_of_limit(a) - fraction_of_limit(b);
  return (difference > 0) - (difference < 0);
}

static void search_structure(mlip_context *c, int overlaps, const structure_sites *sites) {
  most_marked most[MLIP_MAX_ATOMIC_NUMBER][OVERLAP_WIDTH];
  find_most_marked(c, overlaps, sites, most);
  const int first_new = c->n_close_pairs;
  for (int element = 0; element < c->plan->graph->n_elements; element++)
    for (int mark = 0; mark < OVERLAP_WIDTH; mark++)
      if (most[element][mark].value > 0)
        add_pairs_of(c, sites, most[element][mark].atom, mark);
  if (c->n_close_pairs == first_new)
    return;

  const uint64_t composition = c->holds == HOLDS_BATCH ? composition_of(c, sites) : 0;
  for (int k = first_new; k < c->n_close_pairs; k++)
    c->close_pairs[k].composition = composition;
  qsort(c->close_pairs + first_new, c->n_close_pairs - first_new, sizeof *c->close_pairs, worst_first);
}

void find_close_pairs(mlip_context *c, const job *work) {
  const int overlaps = copied_tensor(c, ROLE_OVERLAP);
  if (overlaps < 0)
    return;
  if (!work->structures) {
    const structure_sites sites = {.positions = work->positions,
                                   .elements = work->elements,
                                   .end_atom = c->n_atoms,
                                   .first_image = c->n_atoms,
                                   .end_image = c->n_sites};
    search_structure(c, overlaps, &sites);
    return;
  }
  const batch_sites *b = &c->batch;
  for (int s = 0; s < work->n_structures; s++) {
    const structure_sites sites = {.structure = s,
                                   .positions = b->positions,
                                   .elements = b->elements,
                                   .site_atom = b->site_atom,
                                   .first_atom = b->first_atom[s],
                                   .end_atom = b->first_atom[s + 1],
                                   .first_image = b->first_image[s],
                                   .end_image = b->first_image[s + 1]};
    search_structure(c, overlaps, &sites);
  }
}

int mlip_close_pairs(const mlip_context *c, const mlip_close_pair **pairs) {
  *pairs = c->close_pairs;
  return c->n_close_pairs;
}
