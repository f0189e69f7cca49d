/* Neighbours and least distances. A frame that cannot be evaluated is found here, before training. */
#include "base/ranks.h"
#include "prepare/prepare.h"

static double count_edges(const dataset *data, const entry *e, const statistics *s, double cutoff,
                          double *shortest) {
  static double *positions;
  static int *elements;
  int element_of[N_NUMBERS];
  memset(element_of, -1, sizeof element_of);
  for (int k = 0; k < s->n_elements; k++)
    element_of[s->atomic_numbers[k]] = k;
  const frame *f = dataset_peek(data, e);
  const mlip_structure structure =
      structure_of(f, element_of, GROW(positions, 3 * (size_t)e->n_atoms), GROW(elements, e->n_atoms));
  mlip_error error;
  size_t count;
  if (mlip_survey(&structure, cutoff, s->n_elements, shortest, &count, &error))
    die_on_frame(f, &error);
  return (double)count;
}

/* Molecules gain no neighbours from a longer cutoff, only a harder fit. */
double choose_cutoff(const dataset *data, const statistics *s, double neighbours) {
  enum { MOST_FRAMES = 500 };
  const double middle = (SHORTEST_CUTOFF + LONGEST_CUTOFF) / 2;
  const frame_set train = data->sets[TRAIN];
  if (!s->is_periodic)
    return SHORTEST_CUTOFF;
  double *shortest = NEW(double, s->n_elements * s->n_elements), edges = 1, atoms = 0;
  for (long k = 0; k < train.count; k += 1 + train.count / MOST_FRAMES)
    edges += count_edges(data, &train.at[k], s, middle, shortest), atoms += train.at[k].n_atoms;
  free(shortest);
  return fmin(LONGEST_CUTOFF,
              fmax(SHORTEST_CUTOFF, round(10 * middle * cbrt(neighbours * atoms / edges)) / 10));
}

static double *filled(int count, double value) {
  double *values = NEW(double, count);
  for (int k = 0; k < count; k++)
    values[k] = value;
  return values;
}

void survey_distances(dataset *data, statistics *s, double cutoff) {
  const int n_pairs = s->n_elements * s->n_elements;
  double *ignored = NEW(double, n_pairs);
  s->shortest = filled(n_pairs, cutoff);
  s->shortest_ordinary = filled(n_pairs, cutoff);
  for (purpose use = TRAIN; use < N_PURPOSES; use++) {
    const frame_set own = own_slice(data->sets[use]);
    for (entry *e = own.at; e < own.at + own.count; e++) {
      double *shortest = use > VALID ? ignored : e->is_extreme ? s->shortest : s->shortest_ordinary;
      e->edges = (float)count_edges(data, e, s, cutoff, shortest);
    }
    ranks_gather_slices(data->sets[use].at, data->sets[use].count, sizeof(entry));
  }
  ranks_min(s->shortest, n_pairs);
  ranks_min(s->shortest_ordinary, n_pairs);
  for (int pair = 0; pair < n_pairs; pair++)
    s->shortest[pair] = fmin(s->shortest[pair], s->shortest_ordinary[pair]);

  double edges = 0;
  for (long k = 0; k < data->sets[TRAIN].count; k++)
    edges += data->sets[TRAIN].at[k].edges;
  if (edges == 0)
    die("%s: no two atoms are within the cutoff of %g Å; check that positions are in Å, or raise --cutoff",
        dataset_name(data), cutoff);
  s->neighbours = fmax(1, edges / count_atoms(data->sets[TRAIN]));
  free(ignored);
}
