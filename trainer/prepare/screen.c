/* Finds the frames that must not rule the fit. An extreme label needs an extreme geometry, and the other way
 * round. A frame that has only one of the two is left out. One that has both is true and is trained on, but
 * has no say in scales and references. */
#include "base/ranks.h"
#include "prepare/prepare.h"
#include "prepare/profile.h"
#include "prepare/quantile.h"

/* In eV and Å. A size is ordinary within `least` + SPREADS spreads of the median, but never beyond `most`:
 * that is its fence. Bonding moves it by at most `by_bonding` more; beyond that, only the repulsion can. */
enum { SPREADS = 10 };
static const struct {
  double least, most, by_bonding;
  const char *description;
} limits[N_SIZES] = {
    [ENERGY_SIZE] = {.least = 1,
                     .most = 12,
                     .by_bonding = 10,
                     .description = "%+.3g eV/atom from the median"},
    [FORCE_SIZE] = {.least = 15, .most = 50, .by_bonding = 0, .description = "a force of %.3g eV/Å"},
    [VIRIAL_SIZE] = {.least = 8,
                     .most = INFINITY,
                     .by_bonding = 10,
                     .description = "a virial of %.3g eV/atom"},
    [CHARGE_SIZE] = {.least = 3,
                     .most = INFINITY,
                     .by_bonding = 5,
                     .description = "a partial charge of %.3g"},
};

/* No bond holds against more of ZBL's force or energy than this. Triple bonds of C, N and O hold against
 * twice the force. */
#define BONDED_FORCE 40
#define BONDED_ENERGY 30
#define SHORTEST_TRIPLE_BOND 1.0
#define LONGEST_TRIPLE_BOND 1.25
#define SOFTEST_CORE                                                                                         \
  0.125 /* the least fraction of ZBL that a true label has; classical potentials are soft */

#define DENSE_SPACING 3.8 /* Å */
#define DENSE_NEIGHBOURS 12
#define LONE_FORCE 1        /* eV/Å; no atom far from all others feels more */
#define CONTACT_WEIGHT 0.25 /* its forces hang on the weights far more than those of the bulk do */

#define CALM_ATOMS 0.1   /* the fraction of all atoms with which calm frames set the norms */
#define ENERGY_SPREADS 3 /* by which chance may lower the energy of a frame */

enum { LEAST_PEERS = 3, MOST_PEERS = 64, MOST_CANDIDATES = 2000, FEW_FRAMES = 4, LARGE_CELL = 32 };
#define SCATTER 2654435761L /* a prime above any count, so its multiples visit all frames, far apart */

/* Three quarters of the values are within `spread` of the median. */
typedef struct {
  double median, spread;
} norm;

/* Frames, and what is usual among them. */
typedef struct {
  const profile *profiles;
  long count;
  norm norms[N_SIZES];
  double explained[N_SIZES]; /* medians */
} population;

typedef struct {
  enum { SOUND, WILD_LABEL, ZERO_ENERGY, FALSE_CONTACT, FALSE_SOLITUDE } fault;
  size_kind label; /* the wild one */
} verdict;

/* It spoils the values. */
static norm norm_of(double *values, long count) {
  const double median = quantile(values, count, 0.5);
  for (long k = 0; k < count; k++)
    values[k] = fabs(values[k] - median);
  return (norm){.median = median, .spread = quantile(values, count, 0.75)};
}

static population population_of(const profile *profiles, long count) {
  population all = {.profiles = profiles, .count = count};
  double *values = NEW(double, count);
  for (size_kind kind = 0; kind < N_SIZES; kind++) {
    for (long k = 0; k < count; k++)
      values[k] = profiles[k].sizes[kind];
    all.norms[kind] = norm_of(values, count);
    for (long k = 0; k < count; k++)
      values[k] = profiles[k].explained[kind];
    all.explained[kind] = quantile(values, count, 0.5);
  }
  free(values);
  return all;
}

/* Or a trimer, or one atom. */
static bool is_dimer(const profile *p) {
  return p->sizes[NEIGHBOURS] <= 2;
}

/* Collisions and dimer scans may outnumber the calm frames. Those set the norms even so, if they are not too
 * few. */
static population whole_population(const profile *profiles, frame_set pool) {
  profile *calm = NEW(profile, pool.count);
  long n_calm = 0;
  long n_atoms = 0;
  for (long k = 0; k < pool.count; k++) {
    if (profiles[k].sizes[FORCE_SIZE] > limits[FORCE_SIZE].most || is_dimer(&profiles[k]))
      continue;
    calm[n_calm++] = profiles[k];
    n_atoms += pool.at[k].n_atoms;
  }
  const bool are_enough = n_calm > FEW_FRAMES && n_atoms >= CALM_ATOMS * count_atoms(pool);
  population all = are_enough ? population_of(calm, n_calm) : population_of(profiles, pool.count);
  all.profiles = profiles;
  all.count = pool.count;
  free(calm);
  return all;
}

static double excess(const population *all, const profile *p, size_kind kind) {
  return p->sizes[kind] - all->norms[kind].median;
}

static double fence(const population *all, size_kind kind) {
  return fmin(limits[kind].least + SPREADS * all->norms[kind].spread, limits[kind].most);
}

/* Only an energy can be too low. */
static bool lies_outside(double value, size_kind kind, double below, double above) {
  return value > above || (kind == ENERGY_SIZE && value < -below);
}

static bool is_unusual(const population *all, const profile *p, size_kind kind) {
  return lies_outside(excess(all, p, kind), kind, fence(all, kind), fence(all, kind));
}

static bool is_impossible(const population *all, const profile *p, size_kind kind) {
  const double reach = fence(all, kind) + limits[kind].by_bonding;
  return lies_outside(excess(all, p, kind), kind, reach + all->explained[kind], reach + p->explained[kind]);
}

/* Whether its repulsion is more than a bond holds against, and more than twice the usual. */
static bool stands_out(const population *all, const profile *p, size_kind kind, double bonded) {
  return excess(all, p, kind) > bonded &&
         p->sizes[kind] > 2 * (all->norms[kind].median + all->norms[kind].spread);
}

static bool has_unbalanced_contact(const population *all, const profile *p) {
  const bool may_be_triple =
      p->contact_distance > SHORTEST_TRIPLE_BOND && p->contact_distance < LONGEST_TRIPLE_BOND;
  return stands_out(all, p, CONTACT_FORCE, (may_be_triple ? 2 : 1) * BONDED_FORCE);
}

static bool has_contact(const population *all, const profile *p) {
  return has_unbalanced_contact(all, p) || stands_out(all, p, CONTACT_ENERGY, BONDED_ENERGY);
}

/* Other frames that are like p and have the label. A close contact is none, since its labels are in doubt. */
static population like_frames(const population *all, const profile *p, size_kind kind,
                              bool (*are_alike)(const profile *, const profile *),
                              profile found[MOST_PEERS]) {
  int n = 0;
  for (long k = 0; k < MIN(all->count, MOST_CANDIDATES); k++) {
    const profile *other = &all->profiles[k * SCATTER % all->count];
    if (other != p && are_alike(p, other) && !has_contact(all, other) && !isnan(other->sizes[kind]))
      found[n++] = *other;
    if (n == MOST_PEERS)
      break;
  }
  return population_of(found, n);
}

static bool differs_from_peers(const population *all, const profile *p, size_kind kind) {
  profile found[MOST_PEERS] = {0};
  const population peers = like_frames(all, p, kind, are_peers, found);
  if (peers.count < LEAST_PEERS)
    return false;
  /* Few compositions can leave the references far out, and then it is they that differ. */
  if (kind == ENERGY_SIZE && fabs(excess(&peers, p, WHOLE_ENERGY)) < limits[kind].least)
    return false;
  const double more_repulsion = p->explained[kind] - peers.explained[kind];
  return lies_outside(excess(&peers, p, kind), kind, fence(&peers, kind) + fmax(0, -more_repulsion),
                      fence(&peers, kind) + fmax(0, more_repulsion));
}

/* Only frames of the same elements can tell, since the references would take up the energy of any other. */
static bool lacks_contact_energy(const population *all, const profile *p, int n_atoms) {
  profile found[MOST_PEERS] = {0};
  const population kin = like_frames(all, p, ENERGY_SIZE, are_kin, found);
  /* A compressed crystal is the same whatever its cell, so it counts as a large one. */
  const int n_sharing = p->is_uniform && !is_dimer(p) ? MAX(n_atoms, LARGE_CELL) : n_atoms;
  const double most =
      n_sharing * (excess(&kin, p, ENERGY_SIZE) + ENERGY_SPREADS * kin.norms[ENERGY_SIZE].spread);
  return kin.count >= LEAST_PEERS && stands_out(&kin, p, CONTACT_ENERGY, BONDED_ENERGY) &&
         most < SOFTEST_CORE * excess(&kin, p, CONTACT_ENERGY);
}

/* The force must show a contact; where there is none, or the atom is pressed from all sides, the energy. */
static bool has_false_contact(const population *all, const profile *p, int n_atoms) {
  if (has_unbalanced_contact(all, p) && !isnan(p->push))
    return p->push < fmin(SOFTEST_CORE * p->sizes[CONTACT_FORCE], limits[FORCE_SIZE].least);
  return has_contact(all, p) && lacks_contact_energy(all, p, n_atoms);
}

/* In caesium, every atom is as far from the next. */
static bool has_lone_atom(const population *all, const profile *p) {
  return p->has_lone_atom && all->norms[SPACING].median < DENSE_SPACING;
}

/* A failed calculation leaves exactly zero. So does a reference structure, but that is like the others, and
 * so do atoms that are far apart. */
static bool has_placeholder_energy(const population *all, const profile *p) {
  return p->sizes[WHOLE_ENERGY] == 0 && fabs(excess(all, p, ENERGY_SIZE)) > limits[ENERGY_SIZE].least &&
         !is_dimer(p) && !p->has_lone_atom;
}

static verdict judge(const population *all, const profile *p, int n_atoms) {
  for (int k = 0; k < COUNT(label_sizes); k++) {
    const size_kind kind = label_sizes[k];
    if (is_unusual(all, p, kind) && (is_impossible(all, p, kind) || differs_from_peers(all, p, kind)))
      return (verdict){.fault = WILD_LABEL, .label = kind};
  }
  if (has_placeholder_energy(all, p))
    return (verdict){.fault = ZERO_ENERGY};
  if (has_lone_atom(all, p) && p->lone_force > LONE_FORCE)
    return (verdict){.fault = FALSE_SOLITUDE};
  return (verdict){.fault = has_false_contact(all, p, n_atoms) ? FALSE_CONTACT : SOUND};
}

static const char *reason_for(verdict v, const population *all, const profile *p) {
  switch (v.fault) {
  case WILD_LABEL: {
    const double size = v.label == ENERGY_SIZE ? excess(all, p, ENERGY_SIZE) : p->sizes[v.label];
    return text("%s, which its geometry does not explain", text(limits[v.label].description, size));
  }
  case ZERO_ENERGY:
    return "its energy is exactly zero, as a failed calculation leaves it";
  case FALSE_CONTACT:
    return text("atom %d is %.2f Å from another, but the labels show no such repulsion", p->contact_atom + 1,
                p->contact_distance);
  case FALSE_SOLITUDE:
    return text("atom %d is far from all others, but has a large force", p->lone_atom + 1);
  case SOUND:
    break;
  }
  return NULL;
}

/* Among dense frames. */
static bool is_gas(const population *all, const profile *p) {
  return is_dimer(p) && all->norms[NEIGHBOURS].median > DENSE_NEIGHBOURS;
}

/* Errors grow with the labels, so a frame's weight falls by as much as they overshoot the fence. */
static void weigh(const population *all, const profile *p, entry *e) {
  e->residual = (float)excess(all, p, ENERGY_SIZE);
  const bool is_collision = stands_out(all, p, CONTACT_FORCE, BONDED_FORCE / 2);
  e->is_gas = is_gas(all, p);
  e->is_extreme = has_contact(all, p) || is_collision || e->is_gas;
  for (int k = 0; k < COUNT(label_sizes); k++)
    e->is_extreme |= is_unusual(all, p, label_sizes[k]);
  const double overshoot = fmax(fabs(excess(all, p, ENERGY_SIZE)) / fence(all, ENERGY_SIZE),
                                excess(all, p, FORCE_SIZE) / fence(all, FORCE_SIZE));
  const double weight = is_collision ? CONTACT_WEIGHT : 1;
  e->discount = (float)(1 - weight / fmax(1, overshoot));
}

static verdict *judge_frames(const population *all, frame_set pool) {
  verdict *verdicts = NEW(verdict, pool.count);
  const frame_set own = own_slice(pool);
  for (const entry *e = own.at; e < own.at + own.count; e++)
    verdicts[e - pool.at] = judge(all, &all->profiles[e - pool.at], e->n_atoms);
  ranks_gather_slices(verdicts, pool.count, sizeof *verdicts);
  return verdicts;
}

/* By file, whether most of its frames are wild. That is no bad luck, but a fault of the whole file. */
static bool *find_odd_files(const dataset *data, frame_set pool, const verdict *verdicts) {
  long *n_faults = NEW(long, data->n_sources);
  bool *is_odd = NEW(bool, data->n_sources);
  for (long k = 0; k < pool.count; k++)
    n_faults[pool.at[k].source] += verdicts[k].fault != SOUND;
  for (int k = 0; k < data->n_sources; k++)
    is_odd[k] = n_faults[k] > FEW_FRAMES && 2 * n_faults[k] > data->sources[k].store.n_frames;
  free(n_faults);
  return is_odd;
}

static fault fault_of(const dataset *data, const entry *e, verdict v, const population *all,
                      const profile *p) {
  return (fault){.place = printable(place_of(dataset_peek(data, e))), .reason = reason_for(v, all, p)};
}

static _Noreturn void refuse_file(const fault *example) {
  die("%s: %s, and most frames of this file are as wild; check its units and that all files come from one "
      "method, or train regardless with --trust-labels",
      example->place, example->reason);
}

/* The frames of an odd file stay, since the check of consistency may find what is wrong with them. */
void screen_frames(dataset *data, bool keeps_all, screening *found) {
  const frame_set pool = joined_sets(data->sets[TRAIN], data->sets[VALID]);
  find_robust_residuals(data, pool);
  profile *profiles = profile_frames(data, pool);
  const population all = whole_population(profiles, pool);
  verdict *verdicts = keeps_all ? NEW(verdict, pool.count) : judge_frames(&all, pool);
  bool *is_odd = find_odd_files(data, pool, verdicts);

  data->sets[TRAIN].count = 0;
  data->sets[VALID].count = 0;
  for (long k = 0; k < pool.count; k++) {
    entry *e = &pool.at[k];
    const bool is_wild = verdicts[k].fault != SOUND;
    if (is_wild && !is_odd[e->source]) {
      if (found->n_left_out < MOST_NAMED)
        found->left_out[found->n_left_out] = fault_of(data, e, verdicts[k], &all, &profiles[k]);
      found->n_left_out++;
      continue;
    }
    if (is_wild && !found->odd_file.place)
      found->odd_file = fault_of(data, e, verdicts[k], &all, &profiles[k]);
    if (!is_odd[e->source])
      weigh(&all, &profiles[k], e);
    e->has_lone_atom = has_lone_atom(&all, &profiles[k]);
    found->n_extreme += e->is_extreme;
    frame_set *set = &data->sets[data->sources[e->source].purpose];
    set->at[set->count++] = *e;
  }
  if (!data->sets[TRAIN].count)
    refuse_file(found->left_out);
  free(pool.at);
  free(profiles);
  free(verdicts);
  free(is_odd);
}

void report_screening(const screening *found) {
  enum { MOST_SHOWN = 20 };
  if (found->odd_file.place)
    refuse_file(&found->odd_file);
  for (long k = 0; k < MIN(found->n_left_out, MOST_SHOWN); k++)
    printf("%-11s%s: %s\n", k ? "" : "Left out", found->left_out[k].place, found->left_out[k].reason);
  if (found->n_left_out > MOST_SHOWN)
    printf("%11sand %ld more; see the report\n", "", found->n_left_out - MOST_SHOWN);
  if (found->n_extreme)
    printf("Extreme    %ld frames, such as close contacts, are trained on but set no scales\n",
           found->n_extreme);
}
