/* Ranks of a domain decomposition, each of which is a thread. */
#include "thread_ranks.h"

#include <pthread.h>

typedef struct {
  const mlip_potential *potential;
  sample *whole;
  double reach;
  int n_ranks;
  int rank_on_device; /* only one, since threads cannot share the emulated GPU */
  pthread_barrier_t barrier;
  const void *posted[MOST_RANKS];
  const size_t *posted_bytes[MOST_RANKS];
} world;

typedef struct {
  world *world;
  int index;
  int atoms[MOST_ATOMS]; /* in the whole */
  sample own;
  mlip_error error;
} rank;

static void sum_of_threads(void *user, double *values, int count) {
  const rank *self = user;
  world *w = self->world;
  double *sums = calloc(count, sizeof(double));
  assert_non_null(sums);
  w->posted[self->index] = values;
  pthread_barrier_wait(&w->barrier);
  for (int other = 0; other < w->n_ranks; other++)
    for (int k = 0; k < count; k++)
      sums[k] += ((const double *)w->posted[other])[k];
  pthread_barrier_wait(&w->barrier);
  memcpy(values, sums, count * sizeof(double));
  free(sums);
}

static void all_to_all_of_threads(void *user, const void *sent, const size_t *sent_bytes, void *received,
                                  const size_t *received_bytes) {
  const rank *self = user;
  world *w = self->world;
  w->posted[self->index] = sent;
  w->posted_bytes[self->index] = sent_bytes;
  pthread_barrier_wait(&w->barrier);
  char *to = received;
  for (int other = 0; other < w->n_ranks; other++) {
    const char *from = w->posted[other];
    for (int before = 0; before < self->index; before++)
      from += w->posted_bytes[other][before];
    if (w->posted_bytes[other][self->index] != received_bytes[other])
      abort();
    memcpy(to, from, received_bytes[other]);
    to += received_bytes[other];
  }
  pthread_barrier_wait(&w->barrier);
}

static void *run_rank(void *argument) {
  rank *self = argument;
  const world *w = self->world;
  sample *own = &self->own;
  mlip_cell cell;
  memcpy(cell.vectors, w->whole->cell, sizeof cell.vectors);
  memcpy(cell.periodic, w->whole->periodic, sizeof cell.periodic);
  int site_atom[MOST_ATOMS];
  for (int i = 0; i < own->n; i++)
    site_atom[i] = i;
  const mlip_domain d = {.n_atoms = own->n,
                         .n_sites = own->n,
                         .site_atom = site_atom,
                         .reach = w->reach,
                         .sum = sum_of_threads,
                         .user = self,
                         .cell = &cell,
                         .rank = self->index,
                         .n_ranks = w->n_ranks,
                         .all_to_all = all_to_all_of_threads};
  mlip_context *c;
  const mlip_results results = results_of(own);
  const char *device = self->index == w->rank_on_device ? test_device() : "cpu";
  if (!mlip_context_create(w->potential, &(mlip_options){.device = device, .threads = 1 + self->index % 2},
                           &c, &self->error) &&
      !mlip_set_domain(c, &d, *own->x, &self->error))
    mlip_compute_domain(c, *own->x, own->elements, &results, &self->error);
  mlip_context_free(c);
  return NULL;
}

void evaluate_on_ranks(const mlip_potential *p, double reach, sample *s, int n_ranks, bool in_layers) {
  world w = {.potential = p,
             .whole = s,
             .reach = reach,
             .n_ranks = n_ranks,
             .rank_on_device = (n_ranks + in_layers) % 3};
  rank *ranks = calloc(n_ranks, sizeof *ranks);
  assert_non_null(ranks);
  for (int i = 0; i < s->n; i++) {
    const int place = in_layers ? (int)fabs(s->x[i][1] / 4) % (n_ranks - 1) : i % (n_ranks - 1);
    rank *owner = &ranks[place ? place + 1 : 0];
    owner->atoms[owner->own.n] = i;
    owner->own.elements[owner->own.n] = s->elements[i];
    memcpy(owner->own.x[owner->own.n], s->x[i], sizeof s->x[i]);
    owner->own.n++;
  }
  pthread_t threads[MOST_RANKS];
  pthread_barrier_init(&w.barrier, NULL, n_ranks);
  for (int k = 0; k < n_ranks; k++) {
    ranks[k].world = &w;
    ranks[k].index = k;
    pthread_create(&threads[k], NULL, run_rank, &ranks[k]);
  }
  for (int k = 0; k < n_ranks; k++)
    pthread_join(threads[k], NULL);
  pthread_barrier_destroy(&w.barrier);
  for (const rank *r = ranks; r < ranks + n_ranks; r++) {
    assert_string_equal(r->error.message, "");
    s->energy += r->own.energy;
    for (int v = 0; v < 6; v++)
      s->virial[v] += r->own.virial[v];
    for (int i = 0; i < r->own.n; i++) {
      s->atom_energies[r->atoms[i]] = r->own.atom_energies[i];
      memcpy(s->forces[r->atoms[i]], r->own.forces[i], sizeof *s->forces);
      memcpy(s->atom_virials[r->atoms[i]], r->own.atom_virials[i], sizeof *s->atom_virials);
    }
  }
  free(ranks);
}
