/* Compares a sample's labels with each other by way of a scout, file by file. A contradiction must show
 * twice, the second time with a larger sample and a stricter test, before the run is refused. */
#include "consistency/consistency.h"

#include "consistency/bonds.h"
#include "consistency/compare.h"
#include "consistency/remedy.h"
#include "consistency/scout.h"

/* Work is counted in the atoms that a scout steps over. Each costs a tenth of what it does in a default fit.
 */
#define WORK_FRACTION 0.1 /* of the atoms that a default fit steps over */
#define MOST_WORK 3e5
#define SECOND_OPINION 4 /* times the work, and the sample */
#define PASSES 8         /* over the sample, at least */
#define NOISE 1e-6       /* a force that is only rounding, in any unit */
#define MOST_CHANCE 1e-4 /* that unrelated numbers agree so well */
#define HINT_CHANCE 0.06 /* likewise, if that only leads to a second opinion */

/* Fractions of the frames. */
#define SUSPECT_FRACTION 0.1    /* if so many are wild or extreme, a wrong unit is looked for */
#define MOST_WILD_FRACTION 0.25 /* if so many are wild, and more than FEW_WILD, the run stops */
enum { FEW_WILD = 4 };

/* The factors by which labels may differ. The nearest units of energy are the Hartree and the Rydberg. Those
 * of stress are far apart, and its labels less exact. */
#define ENERGY_LIMIT 1.5
#define VIRIAL_LIMIT 3
#define FILE_LIMIT 3 /* between the forces of two files */

enum { ALL_FILES = -1 };   /* in place of the index of a source */
enum { LEAST_FRAMES = 8 }; /* for a scout of the virials */
enum { FIRST_SEED = 1, SECOND_SEED = 2 };

static bool is_from(const sampled_frame *x, int source) {
  return source == ALL_FILES || x->entry.source == source;
}

/* Whether its forces are absent, zero, or beyond the scout. */
static bool lacks_forces(const sampled_frame *x, int source) {
  const bool are_learned = fabs(correlation(x->fitted)) > LEAST_CORRELATION;
  const bool are_above_noise = x->fitted.ll > NOISE * NOISE * 3 * x->entry.n_atoms;
  return is_from(x, source) && !(are_learned && are_above_noise);
}

/* ---- One file against another ---- */

static void mark_elements(const frame *f, bool has_number[N_NUMBERS]) {
  for (int atom = 0; atom < f->about.n_atoms; atom++)
    has_number[f->atoms[atom].number] = true;
}

/* Whether what a scout learned from `standard` holds for `other`: that has no other element, and most of its
 * frames are learned and have many different forces. */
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
    n_rich += other.at[k].is_learned && has_many_forces(f);
  }
  return 2 * n_rich > other.count;
}

/* ---- The sign of the forces ---- */

/* Bonded atoms are pushed back when they are displaced, so a scout of true forces is stiff. That is, if it
 * had too many atoms of each element to learn them by heart. */
static bool is_unstable(const dataset *data, sample s) {
  enum { LEAST_WITNESSES = 3, ATOMS_PER_ELEMENT = 50 };
  const double nearly_all = 0.9;
  bool has_number[N_NUMBERS] = {0};
  long n_witnesses = 0;
  long n_atoms = 0;
  long n_unstable = 0;
  for (const sampled_frame *x = s.at; x < s.at + s.count; x++) {
    if (!x->is_learned)
      continue;
    const frame *f = dataset_peek(data, &x->entry);
    if (!has_many_forces(f) || !(bonds_of(f, 1).fraction > nearly_all))
      continue;
    n_witnesses++;
    n_atoms += x->entry.n_atoms;
    n_unstable += x->stiffness * x->fitted.lp < 0;
    mark_elements(f, has_number);
  }
  int n_elements = 0;
  for (int z = 0; z < N_NUMBERS; z++)
    n_elements += has_number[z];
  return n_witnesses >= LEAST_WITNESSES && n_atoms >= ATOMS_PER_ELEMENT * n_elements &&
         n_unstable > nearly_all * n_witnesses;
}

/* ---- Findings ---- */

/* What the sample says of one file, or of all. */
typedef struct {
  int source;
  sample frames;
  finding found;
} examined_file;

typedef struct {
  const dataset *data;
  const train_settings *settings;
  frame_set frames;
  double most_chance;
  bool has_forces;
  bool has_compared;    /* the forces with the energies */
  examined_file faulty; /* once a contradiction is found */
} label_check;

/* Of the frames that the scout has learned. */
static double root_mean_force(sample s) {
  double square = 0;
  double count = 0;
  for (const sampled_frame *x = s.at; x < s.at + s.count; x++) {
    if (!x->is_learned)
      continue;
    square += x->fitted.ll;
    count += 3.0 * x->entry.n_atoms;
  }
  return sqrt(square / count);
}

static examined_file examine(const label_check *check, sample all, int source, label target) {
  const dataset *data = check->data;
  examined_file file = {.source = source, .frames = subsample(all, is_from, source)};
  const ratios r = compare(file.frames, target, check->most_chance);
  const ratio forces = target == FORCES ? r.target : (ratio){NAN, NAN};
  const ratio virial = target == FORCES ? r.virial : r.target;
  const char *const *keys = data->sources[source == ALL_FILES ? 0 : source].store.found;
  file.found = (finding){
      .factors = {[ENERGY] = r.energy.factor, [FORCES] = forces.factor, [VIRIAL] = virial.factor},
      .scatters = {[ENERGY] = r.energy.scatter, [FORCES] = forces.scatter, [VIRIAL] = virial.scatter},
      .force_size = target == FORCES ? root_mean_force(file.frames) : NAN,
      .is_unstable = target == FORCES && isnan(r.energy.factor) && is_unstable(data, file.frames),
      .has_label = {[ENERGY] = keys[ENERGY],
                    [FORCES] = keys[FORCES],
                    [VIRIAL] = keys[VIRIAL] || keys[STRESS]},
      .reads_stress = !keys[VIRIAL]};
  return file;
}

/* A factor of NaN is not. */
static bool is_far(double factor, double limit, double scatter) {
  return factor < 0 || fabs(log(factor)) > log(limit) + scatter / 2;
}

static bool is_contradictory(const finding *found) {
  const double *factor = found->factors;
  const double *scatter = found->scatters;
  return found->is_unstable || is_far(factor[ENERGY] / factor[FORCES], ENERGY_LIMIT, scatter[ENERGY]) ||
         is_far(factor[VIRIAL] / factor[FORCES], VIRIAL_LIMIT, scatter[VIRIAL]) ||
         (isnan(factor[FORCES]) && is_far(factor[VIRIAL] / factor[ENERGY], VIRIAL_LIMIT, scatter[ENERGY]));
}

/* How well a file serves as the standard for the others, or 0 if it cannot. What counts most is that its
 * forces have a size that suits eV and Å, then that its energies agree with them, then its number of frames.
 */
static double authority_of(const examined_file *file) {
  const double least_usual_force = 0.1; /* eV/Å, root mean square */
  const double most_usual_force = 5;
  if (isnan(file->found.factors[FORCES]) || is_contradictory(&file->found))
    return 0;
  const bool has_usual_forces =
      file->found.force_size > least_usual_force && file->found.force_size < most_usual_force;
  const bool has_energies = !isnan(file->found.factors[ENERGY]);
  return 2 * has_usual_forces + has_energies + 1 - 1.0 / (1 + file->frames.count);
}

/* Whether its forces have another unit or sign than the standard's. If so, its factors become those against
 * the standard. */
static bool differs_from(const dataset *data, const examined_file *standard, examined_file *file) {
  const double unit = standard->found.factors[FORCES];
  if (!authority_of(standard) || !is_far(file->found.factors[FORCES] / unit, FILE_LIMIT, 0) ||
      !can_vouch(data, standard->frames, file->frames))
    return false;
  for (label which = 0; which < N_COMPARED; which++)
    file->found.factors[which] /= unit;
  file->found.standard = data->sources[standard->source].store.path;
  return true;
}

static bool is_faulty(const dataset *data, const examined_file *standard, examined_file *file) {
  return (file->source != ALL_FILES && differs_from(data, standard, file)) || is_contradictory(&file->found);
}

/* Looks at each file, then at all together, since each may be too small to tell. */
static bool find_contradiction(label_check *check, sample s, label target) {
  const dataset *data = check->data;
  bool *is_sampled = NEW(bool, data->n_sources);
  for (long k = 0; k < s.count; k++)
    is_sampled[s.at[k].entry.source] = true;
  examined_file *all = NULL;
  int n = 0;
  int standard = 0;
  for (int source = 0; source < data->n_sources; source++) {
    if (!is_sampled[source])
      continue;
    *APPEND(all, n) = examine(check, s, source, target);
    if (authority_of(&all[n - 1]) > authority_of(&all[standard]))
      standard = n - 1;
  }
  if (n > 1)
    *APPEND(all, n) = examine(check, s, ALL_FILES, target);
  bool is_found = false;
  for (int k = 0; k < n; k++) {
    is_found = is_faulty(data, &all[standard], &all[k]);
    if (is_found) {
      check->faulty = all[k];
      break;
    }
  }
  for (int k = 0; k < n; k++) {
    check->has_compared |= target == FORCES && !isnan(all[k].found.factors[ENERGY]);
    free(all[k].frames.at);
  }
  free(all);
  free(is_sampled);
  return is_found;
}

/* Returns whether it finds a contradiction. Frames whose forces say nothing, such as those of an equation of
 * state, get a scout of their own. */
static bool investigate(label_check *check, double work, int seed, double most_chance) {
  check->most_chance = most_chance;
  check->has_compared = false;
  const train_settings *settings = check->settings;
  const sample s = draw_sample(check->data, check->frames, work / PASSES);
  note_labels(check->data, s, settings->energy_weight > 0, settings->virial_weight > 0);
  check->has_forces = run_scout(check->data, s, FORCES, work, seed);
  bool is_found = check->has_forces && find_contradiction(check, s, FORCES);
  const sample rest = subsample(s, lacks_forces, ALL_FILES);
  if (!is_found && settings->virial_weight > 0 && rest.count >= LEAST_FRAMES)
    is_found = run_scout(check->data, rest, VIRIAL, work * rest.count / s.count, seed) &&
               find_contradiction(check, rest, VIRIAL);
  free(s.at);
  free(rest.at);
  return is_found;
}

static _Noreturn void refuse(const label_check *check) {
  const examined_file *faulty = &check->faulty;
  const char *path = check->data->sources[faulty->source == ALL_FILES ? 0 : faulty->source].store.path;
  const diagnosis d = diagnose(&faulty->found, reading_of(path, &check->settings->how));
  const char *key = d.culprit == VIRIAL && faulty->found.reads_stress ? "stress" : LABEL_NAMES[d.culprit];
  const char *advice = text("check their sign and unit, or ignore them with --%s-key none", key);
  if (d.flags)
    advice = text("the likely cause is %s; give %s%s", d.cause, d.flags,
                  where_to_give(path, check->data->n_sources));
  if (d.other_flags)
    advice = text("%s; the data fits %s as well, so check which your program wrote", advice, d.other_flags);
  die("%s%s: %s: %s; or train regardless with --trust-labels", path,
      faulty->source == ALL_FILES ? " and the other data" : "", d.conflict, advice);
}

static void require_no_contradiction(label_check *check, double work) {
  if (investigate(check, work, FIRST_SEED, HINT_CHANCE) &&
      investigate(check, SECOND_OPINION * work, SECOND_SEED, MOST_CHANCE))
    refuse(check);
}

/* Labels in a wrong unit look wild or extreme, and without those frames the rest may be too few to show it.
 */
static void require_few_wild(label_check check, frame_set unscreened, const screening *screened,
                             double work) {
  if (!screened->n_left_out ||
      screened->n_left_out + screened->n_extreme < SUSPECT_FRACTION * unscreened.count)
    return;
  check.frames = unscreened;
  require_no_contradiction(&check, work);
  if (screened->n_left_out <= FEW_WILD || screened->n_left_out < MOST_WILD_FRACTION * unscreened.count)
    return;
  /* The run stops in any case, so a hint is worth more work and needs less proof. */
  if (investigate(&check, MOST_WORK, FIRST_SEED, HINT_CHANCE))
    refuse(&check);
  die("%s: %s, and %ld of the %ld frames are as wild; check --energy-unit, --forces-unit and --stress-unit "
      "and that all frames come from one method, or remove them, or train on them with --trust-labels",
      screened->left_out->place, screened->left_out->reason, screened->n_left_out, unscreened.count);
}

void require_consistent_labels(const dataset *data, const train_settings *settings, frame_set unscreened,
                               const screening *screened) {
  const long atoms = count_atoms(data->sets[TRAIN]);
  const double work = fmin(MOST_WORK, WORK_FRACTION * atoms * usual_epochs(atoms));
  label_check check = {
      .data = data, .settings = settings, .frames = joined_sets(data->sets[TRAIN], data->sets[VALID])};
  require_no_contradiction(&check, work);
  require_few_wild(check, unscreened, screened, work);
  if (check.has_forces && !check.has_compared)
    printf("Unchecked  too few frames are alike to compare forces with energies; be sure of their units\n");
  free(check.frames.at);
}
