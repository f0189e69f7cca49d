/* Neighbours and least distances. A frame that cannot be evaluated is found here, before training. */
#include "base/ranks.h"
#include "layers/zbl.h"
#include "prepare/prepare.h"

#define HIDDEN_FORCE 1e-3  /* eV/Å; symmetry hides the forces between the atoms of a perfect crystal */
#define SHORTEST_BOND 0.75 /* of the two covalent radii; those of N₂ and CO are a little longer */
#define BONDED_PUSH 0.1    /* of ZBL's force */

/* The nearest atoms of one frame after another. */
typedef struct {
  const statistics *stats;
  double cutoff;
  int element_of[N_NUMBERS];
  double *positions;
  int *elements;
  mlip_nearest *nearest; /* by pair, in the last frame */
} surveyor;

static surveyor surveyor_new(const statistics *s, double cutoff) {
  surveyor new = {.stats = s, .cutoff = cutoff, .nearest = NEW(mlip_nearest, s->n_elements * s->n_elements)};
  for (int z = 0; z < N_NUMBERS; z++)
    new.element_of[z] = -1;
  for (int k = 0; k < s->n_elements; k++)
    new.element_of[s->atomic_numbers[k]] = k;
  return new;
}

static void surveyor_free(surveyor *survey) {
  free(survey->positions);
  free(survey->elements);
  free(survey->nearest);
}

/* Returns the number of its edges. */
static double survey_frame(surveyor *survey, const frame *f) {
  GROW(survey->positions, 3 * (size_t)f->about.n_atoms);
  GROW(survey->elements, f->about.n_atoms);
  const mlip_structure structure = structure_of(f, survey->element_of, survey->positions, survey->elements);
  mlip_error error;
  size_t edges;
  if (mlip_nearest_pairs(&structure, survey->cutoff, survey->stats->n_elements, survey->nearest, &edges,
                         &error))
    die_on_frame(f, &error);
  return (double)edges;
}

/* Molecules gain no neighbours from a longer cutoff, only a harder fit. */
double choose_cutoff(const dataset *data, const statistics *s, double neighbours) {
  enum { MOST_FRAMES = 500, STEPS_IN_AN_ANGSTROM = 10 };
  if (!s->is_periodic)
    return SHORTEST_CUTOFF;
  const double trial = (SHORTEST_CUTOFF + LONGEST_CUTOFF) / 2;
  const frame_set train = data->sets[TRAIN];
  surveyor survey = surveyor_new(s, trial);
  double edges = 1;
  double atoms = 0;
  for (long k = 0; k < train.count; k += 1 + train.count / MOST_FRAMES) {
    edges += survey_frame(&survey, dataset_peek(data, &train.at[k]));
    atoms += train.at[k].n_atoms;
  }
  surveyor_free(&survey);
  const double steps = round(STEPS_IN_AN_ANGSTROM * trial * cbrt(neighbours * atoms / edges));
  return fmin(LONGEST_CUTOFF, fmax(SHORTEST_CUTOFF, steps / STEPS_IN_AN_ANGSTROM));
}

/* Along the line between them, or NaN if the labels do not show it. */
static double force_between(const frame *f, const mlip_nearest *pair) {
  double force = 0;
  double size = 0;
  for (int k = 0; k < 3; k++) {
    const double difference = f->atoms[pair->atoms[1]].force[k] - f->atoms[pair->atoms[0]].force[k];
    force += difference * pair->direction[k] / 2;
    size += fabs(difference);
  }
  return size > HIDDEN_FORCE ? force : NAN;
}

/* Among metals and salts, a frame with a nitrate or a peroxide looks like a collision. Its labels tell them
 * apart. No wall may stand outside such a bond, or outside any pair that is as far apart as a usual one. */
static bool is_at_ease(const frame *f, const mlip_nearest *pair) {
  const int first = f->atoms[pair->atoms[0]].number;
  const int second = f->atoms[pair->atoms[1]].number;
  const double bond = mlip_covalent_radius(first) + mlip_covalent_radius(second);
  const bool is_dimer = f->about.n_atoms == 2; /* its bond may be shorter than any that a solid reaches */
  const bool is_held =
      !is_dimer && force_between(f, pair) < BONDED_PUSH * zbl_force(first, second, pair->distance);
  return pair->distance > (is_held ? SHORTEST_BOND : 1) * bond;
}

/* The shortest distances only fall, so an encounter that is not near them now never will be. */
static void note_nearest(statistics *s, const frame *f, bool is_extreme, const surveyor *survey) {
  const mlip_nearest *nearest = survey->nearest;
  for (int pair = 0; pair < s->n_elements * s->n_elements; pair++) {
    const double r = nearest[pair].distance;
    s->shortest[pair] = fmin(s->shortest[pair], r);
    s->meetings[pair] += r < survey->cutoff;
    if (!is_extreme || (r < survey->cutoff && is_at_ease(f, &nearest[pair])))
      s->shortest_ordinary[pair] = fmin(s->shortest_ordinary[pair], r);
    if (r > NEAR_THE_EDGE * s->shortest_ordinary[pair])
      continue;
    const encounter found = {.pair = pair, .distance = r, .force = force_between(f, &nearest[pair])};
    if (!isnan(found.force))
      *APPEND(s->encounters, s->n_encounters) = found;
  }
}

static double *filled(int count, double value) {
  double *values = NEW(double, count);
  for (int k = 0; k < count; k++)
    values[k] = value;
  return values;
}

void survey_distances(dataset *data, statistics *s, double cutoff) {
  const int n_pairs = s->n_elements * s->n_elements;
  s->shortest = filled(n_pairs, cutoff);
  s->shortest_ordinary = filled(n_pairs, cutoff);
  s->meetings = NEW(double, n_pairs);
  surveyor survey = surveyor_new(s, cutoff);
  for (purpose use = 0; use < N_PURPOSES; use++) {
    const frame_set own = own_slice(data->sets[use]);
    for (entry *e = own.at; e < own.at + own.count; e++) {
      const frame *f = dataset_peek(data, e);
      e->edges = (float)survey_frame(&survey, f);
      if (shapes_the_fit(use))
        note_nearest(s, f, e->is_extreme, &survey);
    }
    ranks_gather_slices(data->sets[use].at, data->sets[use].count, sizeof(entry));
  }
  surveyor_free(&survey);
  ranks_sum(s->meetings, n_pairs);
  ranks_min(s->shortest, n_pairs);
  ranks_min(s->shortest_ordinary, n_pairs);

  double edges = 0;
  for (long k = 0; k < data->sets[TRAIN].count; k++)
    edges += data->sets[TRAIN].at[k].edges;
  if (edges == 0)
    die("%s: no two atoms are within the cutoff of %g Å; check that positions are in Å, or raise --cutoff",
        dataset_name(data), cutoff);
  s->neighbours = fmax(1, edges / count_atoms(data->sets[TRAIN]));
}
