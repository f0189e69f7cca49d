#include "consistency/consistency.h"

#include "consistency/bonds.h"
#include "consistency/compare.h"
#include "consistency/remedy.h"

/* A scout steps over this share of the atoms that a default fit does, at a tenth of the cost for each. */
#define WORK_SHARE 0.1
#define MOST_WORK 3e5
#define SECOND_OPINION 4  /* times the work, and the sample */
#define NOISE 1e-6        /* a force that is only rounding, in any unit */
#define PASSES 8          /* over the sample, at least */
#define MOST_CHANCE 1e-4  /* that unrelated numbers agree so well */
#define HINT_CHANCE 0.06  /* likewise, if that only leads to a second opinion */
#define SUSPECT_SHARE 0.1 /* of the frames, if they are wild or extreme */
#define MOST_WILD_SHARE 0.25

enum { ALL_FILES = -1, LEAST_FRAMES = 8, FEW_WILD = 4 };

static bool is_from(const specimen *x, int source) {
  return source == ALL_FILES || x->entry.source == source;
}

static bool lacks_forces(const specimen *x, int source) {
  return is_from(x, source) && !(fabs(correlation(x->taught)) > LEAST_CORRELATION &&
                                 x->taught.ll > NOISE * NOISE * 3 * x->entry.n_atoms);
}

/* ---- One file against another ---- */

static void mark_elements(const frame *f, bool has_number[N_NUMBERS]) {
  for (int atom = 0; atom < f->about.n_atoms; atom++)
    has_number[f->atoms[atom].number] = true;
}

/* Whether what a scout learned from `standard` holds for `other`. */
static bool can_vouch(const dataset *data, sample standard, sample other) {
  bool has_number[N_NUMBERS] = {0};
  for (long k = 0; k < standard.count; k++)
    mark_elements(dataset_peek(data, &standard.at[k].entry), has_number);
  long n_rich = 0;
  for (long k = 0; k < other.count; k++) {
    const frame *f = dataset_peek(data, &other.at[k].entry);
    for (int atom = 0; atom < f->about.n_atoms; atom++)
      if (!has_number[f->atoms[atom].number])
        return false;
    n_rich += other.at[k].is_understood && has_many_forces(f);
  }
  return 2 * n_rich > other.count;
}

/* ---- The sign of the forces ---- */

/* Bonded atoms are pushed back when they are displaced, so a scout of true forces is stiff. That is, if it
 * had too many atoms of each element to learn them by heart. */
static bool is_unstable(const dataset *data, sample s) {
  enum { LEAST_WITNESSES = 3, ATOMS_PER_ELEMENT = 50 };
  bool has_number[N_NUMBERS] = {0};
  long n_witnesses = 0;
  long n_atoms = 0;
  long n_unstable = 0;
  for (const specimen *x = s.at; x < s.at + s.count; x++) {
    if (!x->is_understood)
      continue;
    const frame *f = dataset_peek(data, &x->entry);
    if (!has_many_forces(f) || !(bonds_of(f, 1).share > 0.9))
      continue;
    n_witnesses++;
    n_atoms += x->entry.n_atoms;
    n_unstable += x->stiffness * x->taught.lp < 0;
    mark_elements(f, has_number);
  }
  int n_elements = 0;
  for (int z = 0; z < N_NUMBERS; z++)
    n_elements += has_number[z];
  return n_witnesses >= LEAST_WITNESSES && n_atoms >= ATOMS_PER_ELEMENT * n_elements &&
         n_unstable > 0.9 * n_witnesses;
}

/* ---- Findings ---- */

typedef struct {
  int source;
  sample frames;
  finding found;
} exhibit;

typedef struct {
  const dataset *data;
  const train_settings *settings;
  frame_set frames;
  double most_chance;
  bool has_forces, has_compared; /* those with the energies */
  exhibit guilty;
} inquiry;

/* Of the frames that the scout understood. */
static double root_mean_force(sample s) {
  double square = 0;
  double count = 0;
  for (const specimen *x = s.at; x < s.at + s.count; x++) {
    if (!x->is_understood)
      continue;
    square += x->taught.ll;
    count += 3.0 * x->entry.n_atoms;
  }
  return sqrt(square / count);
}

static exhibit examine(const inquiry *q, sample all, int source, label teacher) {
  const dataset *data = q->data;
  exhibit e = {.source = source, .frames = subsample(all, is_from, source)};
  const ratios r = compare(e.frames, teacher, q->most_chance);
  const ratio forces = teacher == FORCES ? r.teacher : (ratio){NAN, NAN};
  const ratio virial = teacher == FORCES ? r.virial : r.teacher;
  const char *const *keys = data->sources[source == ALL_FILES ? 0 : source].store.found;
  e.found =
      (finding){.factors = {r.energy.factor, forces.factor, virial.factor},
                .scatters = {r.energy.scatter, forces.scatter, virial.scatter},
                .force_size = teacher == FORCES ? root_mean_force(e.frames) : NAN,
                .is_unstable = teacher == FORCES && isnan(r.energy.factor) && is_unstable(data, e.frames),
                .has_label = {keys[ENERGY], keys[FORCES], keys[VIRIAL] || keys[STRESS]},
                .reads_stress = !keys[VIRIAL]};
  return e;
}

static bool is_far(double factor, double limit, double scatter) {
  return factor < 0 || fabs(log(factor)) > log(limit) + scatter / 2;
}

/* The nearest units are the Hartree and the Rydberg. Those of stress are far apart, and its labels less
 * exact. */
static bool is_contradictory(const finding *found) {
  const double *factor = found->factors;
  const double *scatter = found->scatters;
  return found->is_unstable || is_far(factor[ENERGY] / factor[FORCES], 1.5, scatter[ENERGY]) ||
         is_far(factor[VIRIAL] / factor[FORCES], 3, scatter[VIRIAL]) ||
         (isnan(factor[FORCES]) && is_far(factor[VIRIAL] / factor[ENERGY], 3, scatter[ENERGY]));
}

/* The best file to hold others against has energies that agree with its forces, forces of a size that suits
 * eV and Å, and many frames; in that order. */
static double authority_of(const exhibit *e) {
  if (isnan(e->found.factors[FORCES]) || is_contradictory(&e->found))
    return 0;
  const bool has_usual_forces = e->found.force_size > 0.1 && e->found.force_size < 5;
  return 2 * has_usual_forces + !isnan(e->found.factors[ENERGY]) + 1 - 1.0 / (1 + e->frames.count);
}

/* If so, its factors become those against the standard. */
static bool differs_from(const dataset *data, const exhibit *standard, exhibit *e) {
  const double unit = standard->found.factors[FORCES];
  if (!authority_of(standard) || !is_far(e->found.factors[FORCES] / unit, 3, 0) ||
      !can_vouch(data, standard->frames, e->frames))
    return false;
  for (label which = 0; which < N_COMPARED; which++)
    e->found.factors[which] /= unit;
  e->found.standard = data->sources[standard->source].store.path;
  return true;
}

static bool is_guilty(const dataset *data, const exhibit *standard, exhibit *e) {
  return (e->source != ALL_FILES && differs_from(data, standard, e)) || is_contradictory(&e->found);
}

/* Looks at each file, then at all together, since each may be too small to tell. */
static bool find_contradiction(inquiry *q, sample s, label teacher) {
  const dataset *data = q->data;
  bool *is_sampled = NEW(bool, data->n_sources);
  for (long k = 0; k < s.count; k++)
    is_sampled[s.at[k].entry.source] = true;
  exhibit *all = NULL;
  int n = 0;
  int standard = 0;
  for (int source = 0; source < data->n_sources; source++) {
    if (!is_sampled[source])
      continue;
    *APPEND(all, n) = examine(q, s, source, teacher);
    if (authority_of(&all[n - 1]) > authority_of(&all[standard]))
      standard = n - 1;
  }
  if (n > 1)
    *APPEND(all, n) = examine(q, s, ALL_FILES, teacher);
  int k = 0;
  while (k < n && !is_guilty(data, &all[standard], &all[k]))
    k++;
  if (k < n)
    q->guilty = all[k];
  for (int other = 0; other < n; other++) {
    q->has_compared |= teacher == FORCES && !isnan(all[other].found.factors[ENERGY]);
    free(all[other].frames.at);
  }
  free(all);
  free(is_sampled);
  return k < n;
}

/* Frames whose forces say nothing, such as those of an equation of state, get a scout of their own. */
static bool investigate(inquiry *q, double work, int seed, double most_chance) {
  q->most_chance = most_chance;
  q->has_compared = false;
  const train_settings *settings = q->settings;
  const sample s = draw_sample(q->data, q->frames, work / PASSES);
  note_labels(q->data, s, settings->energy_weight > 0, settings->virial_weight > 0);
  q->has_forces = send_scout(q->data, s, FORCES, work, seed);
  bool is_found = q->has_forces && find_contradiction(q, s, FORCES);
  const sample rest = subsample(s, lacks_forces, ALL_FILES);
  if (!is_found && settings->virial_weight > 0 && rest.count >= LEAST_FRAMES)
    is_found = send_scout(q->data, rest, VIRIAL, work * rest.count / s.count, seed) &&
               find_contradiction(q, rest, VIRIAL);
  free(s.at);
  free(rest.at);
  return is_found;
}

static _Noreturn void refuse(const inquiry *q) {
  const exhibit *guilty = &q->guilty;
  const char *path = q->data->sources[guilty->source == ALL_FILES ? 0 : guilty->source].store.path;
  const diagnosis d = diagnose(&guilty->found, reading_of(path, &q->settings->how));
  const char *key = d.culprit == VIRIAL && guilty->found.reads_stress ? "stress" : LABEL_NAMES[d.culprit];
  const char *advice = text("check their sign and unit, or ignore them with --%s-key none", key);
  if (d.flags)
    advice =
        text("the likely cause is %s; give %s%s", d.cause, d.flags, where_to_give(path, q->data->n_sources));
  if (d.other_flags)
    advice = text("%s; the data fits %s as well, so check which your program wrote", advice, d.other_flags);
  die("%s%s: %s: %s; or train regardless with --trust-labels", path,
      guilty->source == ALL_FILES ? " and the other data" : "", d.conflict, advice);
}

static void require_no_contradiction(inquiry *q, double work) {
  if (investigate(q, work, 1, HINT_CHANCE) && investigate(q, SECOND_OPINION * work, 2, MOST_CHANCE))
    refuse(q);
}

/* Labels in a wrong unit look wild or extreme, and without those frames the rest may be too few to show it.
 */
static void require_few_wild(inquiry q, frame_set unscreened, const screening *screened, double work) {
  if (!screened->n_left_out || screened->n_left_out + screened->n_extreme < SUSPECT_SHARE * unscreened.count)
    return;
  q.frames = unscreened;
  require_no_contradiction(&q, work);
  if (screened->n_left_out <= FEW_WILD || screened->n_left_out < MOST_WILD_SHARE * unscreened.count)
    return;
  /* The run stops in any case, so a hint is worth more work and needs less proof. */
  if (investigate(&q, MOST_WORK, 1, HINT_CHANCE))
    refuse(&q);
  die("%s: %s, and %ld of the %ld frames are as wild; check --energy-unit, --forces-unit and --stress-unit "
      "and "
      "that all frames come from one method, or remove them, or train on them with --trust-labels",
      screened->left_out->place, screened->left_out->reason, screened->n_left_out, unscreened.count);
}

void require_consistent_labels(const dataset *data, const train_settings *settings, frame_set unscreened,
                               const screening *screened) {
  const long atoms = count_atoms(data->sets[TRAIN]);
  const double work = fmin(MOST_WORK, WORK_SHARE * atoms * usual_epochs(atoms));
  inquiry q = {data, settings, .frames = joined_sets(data->sets[TRAIN], data->sets[VALID])};
  require_no_contradiction(&q, work);
  require_few_wild(q, unscreened, screened, work);
  if (q.has_forces && !q.has_compared)
    printf("Unchecked  too few frames are alike to compare forces with energies; be sure of their units\n");
  free(q.frames.at);
}
