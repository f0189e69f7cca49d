#include "consistency/consistency.h"

#include "consistency/compare.h"
#include "consistency/remedy.h"

/* A scout steps over this share of the atoms that a default fit does, at a tenth of the cost for each. */
#define WORK_SHARE 0.1
#define MOST_WORK 3e5
#define SECOND_OPINION 4 /* times the work, and the sample */
#define NOISE 1e-6       /* a force that is only rounding, in any unit */
#define PASSES 8         /* over the sample, at least */

enum { ALL_FILES = -1, LEAST_FRAMES = 8 };

static bool is_from(const specimen *x, int source) {
  return source == ALL_FILES || x->entry.source == source;
}

static bool lacks_forces(const specimen *x, int source) {
  return is_from(x, source) && !(fabs(correlation(x->taught)) > LEAST_CORRELATION &&
                                 x->taught.ll > NOISE * NOISE * 3 * x->entry.n_atoms);
}

/* ---- One file against another ---- */

/* Symmetric frames have few different forces, with which a scout can agree by chance. */
static bool has_many_forces(const frame *f) {
  enum { MANY = 16 };
  long seen[MANY];
  int n = 0;
  double largest = 0;
  for (int k = 0; k < 3 * f->about.n_atoms; k++) largest = fmax(largest, fabs(f->atoms[k / 3].force[k % 3]));
  for (int k = 0; k < 3 * f->about.n_atoms && n < MANY; k++) {
    const double share = fabs(f->atoms[k / 3].force[k % 3]) / largest;
    if (isnan(share)) continue;
    const long size = lround(100 * share);
    int at = 0;
    while (at < n && seen[at] != size) at++;
    if (at == n) seen[n++] = size;
  }
  return n == MANY;
}

/* Whether what a scout learned from `standard` holds for `other`. */
static bool can_vouch(const dataset *data, sample standard, sample other) {
  bool has_number[MLIP_MAX_ATOMIC_NUMBER + 1] = {0};
  for (long k = 0; k < standard.count; k++) {
    const frame *f = dataset_peek(data, &standard.at[k].entry);
    for (int atom = 0; atom < f->about.n_atoms; atom++) has_number[f->atoms[atom].number] = true;
  }
  long n_rich = 0;
  for (long k = 0; k < other.count; k++) {
    const frame *f = dataset_peek(data, &other.at[k].entry);
    for (int atom = 0; atom < f->about.n_atoms; atom++)
      if (!has_number[f->atoms[atom].number]) return false;
    n_rich += other.at[k].is_understood && has_many_forces(f);
  }
  return 2 * n_rich > other.count;
}

/* ---- Findings ---- */

typedef struct {
  int source;
  sample frames;
  finding found;
} exhibit;

/* Of the frames that the scout understood. */
static double root_mean_force(sample s) {
  double square = 0;
  double count = 0;
  for (const specimen *x = s.at; x < s.at + s.count; x++) {
    if (!x->is_understood) continue;
    square += x->taught.ll;
    count += 3.0 * x->entry.n_atoms;
  }
  return sqrt(square / count);
}

static exhibit examine(const dataset *data, sample all, int source, label teacher) {
  exhibit e = {.source = source, .frames = subsample(all, is_from, source)};
  const ratios r = compare(e.frames, teacher);
  const ratio forces = teacher == FORCES ? r.teacher : (ratio){NAN, NAN};
  const ratio virial = teacher == FORCES ? r.virial : r.teacher;
  const char *const *keys = data->sources[source == ALL_FILES ? 0 : source].store.found;
  e.found = (finding){.factors = {r.energy.factor, forces.factor, virial.factor},
                      .scatters = {r.energy.scatter, forces.scatter, virial.scatter},
                      .force_size = teacher == FORCES ? root_mean_force(e.frames) : NAN,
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
  return is_far(factor[ENERGY] / factor[FORCES], 1.5, scatter[ENERGY]) ||
         is_far(factor[VIRIAL] / factor[FORCES], 3, scatter[VIRIAL]) ||
         (isnan(factor[FORCES]) && is_far(factor[VIRIAL] / factor[ENERGY], 3, scatter[ENERGY]));
}

/* The best file to hold others against has energies that agree with its forces, forces of a size that suits
 * eV and Å, and many frames; in that order. */
static double authority_of(const exhibit *e) {
  if (isnan(e->found.factors[FORCES]) || is_contradictory(&e->found)) return 0;
  const bool has_usual_forces = e->found.force_size > 0.1 && e->found.force_size < 5;
  return 2 * has_usual_forces + !isnan(e->found.factors[ENERGY]) + 1 - 1.0 / (1 + e->frames.count);
}

/* If so, its factors become those against the standard. */
static bool differs_from(const dataset *data, const exhibit *standard, exhibit *e) {
  const double unit = standard->found.factors[FORCES];
  if (!authority_of(standard) || !is_far(e->found.factors[FORCES] / unit, 3, 0) ||
      !can_vouch(data, standard->frames, e->frames))
    return false;
  for (label which = 0; which < N_COMPARED; which++) e->found.factors[which] /= unit;
  e->found.standard = data->sources[standard->source].store.path;
  return true;
}

static bool is_guilty(const dataset *data, const exhibit *standard, exhibit *e) {
  return (e->source != ALL_FILES && differs_from(data, standard, e)) || is_contradictory(&e->found);
}

/* Looks at each file, then at all together, since each may be too small to tell. */
static bool find_contradiction(const dataset *data, sample s, label teacher, exhibit *guilty) {
  bool *is_sampled = NEW(bool, data->n_sources);
  for (long k = 0; k < s.count; k++) is_sampled[s.at[k].entry.source] = true;
  exhibit *all = NULL;
  int n = 0;
  int standard = 0;
  for (int source = 0; source < data->n_sources; source++) {
    if (!is_sampled[source]) continue;
    *APPEND(all, n) = examine(data, s, source, teacher);
    if (authority_of(&all[n - 1]) > authority_of(&all[standard])) standard = n - 1;
  }
  if (n > 1) *APPEND(all, n) = examine(data, s, ALL_FILES, teacher);
  int k = 0;
  while (k < n && !is_guilty(data, &all[standard], &all[k])) k++;
  if (k < n) *guilty = all[k];
  for (int other = 0; other < n; other++) free(all[other].frames.at);
  free(all);
  free(is_sampled);
  return k < n;
}

/* Frames whose forces say nothing, such as those of an equation of state, get a scout of their own. */
static bool investigate(const dataset *data, const train_settings *settings, double work, int seed,
                        exhibit *guilty) {
  const sample s = draw_sample(data, work / PASSES);
  note_labels(data, s, settings->energy_weight > 0, settings->virial_weight > 0);
  bool is_found = send_scout(data, s, FORCES, work, seed) && find_contradiction(data, s, FORCES, guilty);
  const sample rest = subsample(s, lacks_forces, ALL_FILES);
  if (!is_found && settings->virial_weight > 0 && rest.count >= LEAST_FRAMES)
    is_found = send_scout(data, rest, VIRIAL, work * rest.count / s.count, seed) &&
               find_contradiction(data, rest, VIRIAL, guilty);
  free(s.at);
  free(rest.at);
  return is_found;
}

static _Noreturn void refuse(const dataset *data, const exhibit *guilty, const diagnosis *d) {
  const char *path = guilty->source == ALL_FILES ? text("%s and the other data", dataset_name(data))
                                                 : data->sources[guilty->source].store.path;
  const char *key = d->culprit == VIRIAL && guilty->found.reads_stress ? "stress" : LABEL_NAMES[d->culprit];
  const char *advice = d->flags ? text("the likely cause is %s; give %s", d->cause, d->flags)
                                : text("check their sign and unit, or ignore them with --%s-key none", key);
  const bool needs_packing = data->n_sources > 1 || is_hdf5(path);
  die("%s: %s: %s%s; or train regardless with --trust-labels", path, d->conflict, advice,
      needs_packing ? " (to mlip-pack, if this file alone needs it or is packed)" : "");
}

void require_consistent_labels(const dataset *data, const train_settings *settings) {
  const long atoms = count_atoms(data->sets[TRAIN]);
  const double work = fmin(MOST_WORK, WORK_SHARE * atoms * usual_epochs(atoms));
  exhibit guilty;
  if (!investigate(data, settings, work, 1, &guilty) ||
      !investigate(data, settings, SECOND_OPINION * work, 2, &guilty))
    return;
  const diagnosis d = diagnose(&guilty.found, &settings->how);
  refuse(data, &guilty, &d);
}
