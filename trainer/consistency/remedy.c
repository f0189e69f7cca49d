/* Tries every combination of units on the factors that were found, and puts the likeliest into words. */
#include "consistency/remedy.h"

#include "data/reader.h"

#define USUAL_FORCE 0.7 /* eV/Å, root mean square */
#define FORCE_RANGE 2.5 /* training data is mostly within this factor of it */
#define MOST_MISFIT 9   /* three standard deviations, squared */

/* What makes a guess less likely, on the scale of χ². */
#define LABEL_COST 3 /* for each label that it changes */
#define OPTION_COST 0.1
#define MIXED_COST 6   /* for two labels in different systems of units */
#define RYDBERG_COST 1 /* more programs write Hartree */
#define RIVAL_COST 6   /* a guess that costs less than this more than the best is named too */

/* By label: the option, then its values. The first of those stands for leaving it as it is. */
static const char *const unit_options[N_COMPARED] = {"energy-unit", "forces-unit", "stress-unit"};
static const char *const unit_names[N_COMPARED][12] = {
    {"", "eV", "Ry", "Hartree", "kcal/mol", "kJ/mol", "meV"},
    {"", "eV/A", "Hartree/bohr", "Ry/bohr", "Hartree/A", "kcal/mol/A", "kJ/mol/A", "kJ/mol/nm", "eV/bohr",
     "meV/A"},
    {"", "eV/A^3", "GPa", "kbar", "bar", "Ry/bohr^3", "Hartree/bohr^3"}};

typedef struct {
  const char *names[N_COMPARED];
  double changes[N_COMPARED]; /* by which they multiply the labels */
  double misfit, cost;
} guess;

static bool is_known(const finding *found, label which) {
  return !isnan(found->factors[which]);
}

static bool is_changed(const guess *g, label which) {
  return fabs(log(g->changes[which])) > 1e-6;
}

static void work_out_changes(guess *g, const finding *found, const reading *how) {
  reading other = *how;
  const option options[] = {READING_OPTIONS(other), {0}};
  for (label which = 0; which < N_COMPARED; which++)
    if (*g->names[which])
      set_option(find_option(&(command){.options = options}, unit_options[which], ""), g->names[which], "");
  const units before = units_of(how);
  const units after = units_of(&other);
  g->changes[ENERGY] = after.energy / before.energy;
  g->changes[FORCES] = after.forces / before.forces;
  g->changes[VIRIAL] = found->reads_stress ? after.stress / before.stress : after.virial / before.virial;
}

/* χ² of the logarithms of the mended factors, which should all be equal. */
static double misfit_of(const guess *g, const finding *found) {
  /* The standard deviation of each logarithm. Another file, as the standard, adds a logarithm of zero. */
  static const double least_error[N_COMPARED] = {[ENERGY] = 0.05, [FORCES] = 0.02, [VIRIAL] = 0.12};
  const double error_of_standard = 0.08;
  const double scatter_per_error = 5;
  double weights = found->standard ? 1 / pow(error_of_standard, 2) : 0;
  double sum = 0;
  double squares = 0;
  for (label which = 0; which < N_COMPARED; which++) {
    if (!is_known(found, which))
      continue;
    const double weight = 1 / pow(least_error[which] + found->scatters[which] / scatter_per_error, 2);
    const double value = log(fabs(found->factors[which]) * g->changes[which]);
    weights += weight;
    sum += weight * value;
    squares += weight * value * value;
  }
  return squares - sum * sum / weights;
}

/* Whether both labels get a new unit, and not from the same unit of energy. */
static bool is_mixed(const guess *g, label a, label b) {
  const char *first = g->names[a];
  const char *second = g->names[b];
  if (!is_changed(g, a) || !is_changed(g, b) || !strchr(second, '/'))
    return false;
  return strncmp(first, second, strcspn(first, "/"));
}

/* Among guesses that fit, the likeliest changes few labels, with few options and one system of units, and
 * leaves forces of a usual size. */
static double cost_of(const guess *g, const finding *found) {
  double cost = g->misfit;
  if (!isnan(found->force_size))
    cost += pow(log(found->force_size * g->changes[FORCES] / USUAL_FORCE) / log(FORCE_RANGE), 2);
  for (label which = 0; which < N_COMPARED; which++) {
    if (found->has_label[which] && is_changed(g, which) && !found->standard)
      cost += LABEL_COST;
    if (*g->names[which])
      cost += OPTION_COST;
    for (label other = which + 1; other < N_COMPARED; other++)
      cost += MIXED_COST * is_mixed(g, which, other);
  }
  if (!strcmp(g->names[ENERGY], "Ry"))
    cost += RYDBERG_COST;
  return cost;
}

static guess best_guess(const finding *found, const reading *how, const char *energy) {
  guess best = {.cost = INFINITY};
  for (const char *const *forces = unit_names[FORCES]; *forces; forces++) {
    for (const char *const *stress = unit_names[VIRIAL]; *stress; stress++) {
      guess g = {.names = {[ENERGY] = energy, [FORCES] = *forces, [VIRIAL] = *stress}};
      work_out_changes(&g, found, how);
      g.misfit = misfit_of(&g, found);
      g.cost = cost_of(&g, found);
      if (g.cost < best.cost)
        best = g;
    }
  }
  return best;
}

static int by_cost(const void *a, const void *b) {
  const double difference = ((const guess *)a)->cost - ((const guess *)b)->cost;
  return (difference > 0) - (difference < 0);
}

/* The best for each unit of energy, the likeliest first. Returns their number. */
static int rank_guesses(const finding *found, const reading *how, guess *guesses) {
  int n = 0;
  for (; unit_names[ENERGY][n]; n++)
    guesses[n] = best_guess(found, how, unit_names[ENERGY][n]);
  qsort(guesses, n, sizeof *guesses, by_cost);
  return n;
}

/* Ratios say nothing of a factor that all labels share. */
static bool is_rival(const guess *g, const guess *best) {
  for (label which = 0; which < N_COMPARED; which++)
    if (is_changed(g, which) && !is_changed(best, which))
      return false;
  return is_changed(g, ENERGY) && g->misfit < MOST_MISFIT && g->cost < best->cost + RIVAL_COST;
}

/* The sign of the energies is the least likely to be wrong, and that of the virials the most. */
static bool is_flipped(const finding *found, label which) {
  if (found->standard)
    return found->factors[which] < 0;
  if (is_known(found, ENERGY))
    return found->factors[which] * found->factors[ENERGY] < 0;
  return found->factors[which] * found->factors[FORCES] * (found->is_unstable ? -1 : 1) < 0;
}

const char *gradients_flag(const reading *how) {
  return how->forces_are_gradients ? "--forces-are-gradients=false" : "--forces-are-gradients";
}

static const char *sign_flag(const finding *found, const reading *how, label which) {
  if (which == FORCES)
    return gradients_flag(how);
  if (found->reads_stress)
    return how->stress_sign ? "--stress-sign ase" : "--stress-sign vasp";
  return how->virial_sign ? "--virial-sign minus" : "--virial-sign plus";
}

static const char *plural(const finding *found, label which) {
  static const char *const names[N_COMPARED] = {
      [ENERGY] = "energies", [FORCES] = "forces", [VIRIAL] = "virials"};
  return which == VIRIAL && found->reads_stress ? "stresses" : names[which];
}

/* Such as 1.9, 27.2, -1600 or 1/27.2. */
static const char *factor_text(double factor) {
  const bool is_small = fabs(factor) < 0.6;
  const double size = is_small ? 1 / fabs(factor) : fabs(factor);
  const char *before = text("%s%s", factor < 0 ? "-" : "", is_small ? "1/" : "");
  if (size >= 100)
    return text("%s%.0f", before, size);
  return text("%s%.*g", before, size < 10 ? 2 : 3, size);
}

/* How far two labels' factors differ, where an opposite sign counts as a factor of e. NaN if one is unknown.
 */
static double distance(const finding *found, label a, label b) {
  const double ratio = found->factors[a] / found->factors[b];
  return fabs(log(fabs(ratio))) + (ratio < 0);
}

/* The label that is farthest from the others; of two, the later. */
static label odd_one_out(const finding *found) {
  label odd = ENERGY;
  double most = -1;
  for (label which = 0; which < N_COMPARED; which++) {
    double total = 0;
    for (label other = 0; other < N_COMPARED; other++)
      total += fmax(0, distance(found, which, other));
    if (!is_known(found, which) || total < most - 1e-9)
      continue;
    most = total;
    odd = which;
  }
  return odd;
}

static const char *conflict_of(const finding *found, label culprit) {
  if (culprit == FORCES && found->is_unstable && !found->standard)
    return "its forces drive displaced atoms on, instead of back";
  const double clearly_farther = 0.3;
  label witness = culprit; /* the label that differs most from it */
  for (label which = 0; which < N_COMPARED; which++)
    if (is_known(found, which) &&
        distance(found, which, culprit) > distance(found, witness, culprit) + clearly_farther)
      witness = which;
  if (found->standard)
    return text("its %s are %s times what %s implies", plural(found, culprit),
                factor_text(found->factors[culprit]), found->standard);
  return text("its %s are %s times what its %s imply", plural(found, culprit),
              factor_text(found->factors[culprit] / found->factors[witness]), plural(found, witness));
}

static const char *joined(const char *list, const char *between, const char *item) {
  return list ? text("%s%s%s", list, between, item) : item;
}

static const char *flags_of(const guess *g, const finding *found, const reading *how) {
  const char *flags = NULL;
  for (label which = 0; which < N_COMPARED; which++) {
    if (*g->names[which])
      flags = joined(flags, " ", text("--%s %s", unit_options[which], g->names[which]));
    if (is_flipped(found, which))
      flags = joined(flags, " ", sign_flag(found, how, which));
  }
  return flags;
}

/* Says what the guess would mend, and blames the first label that it changes. */
static void name_causes(diagnosis *d, const guess *g, const finding *found) {
  for (label which = 0; which < N_COMPARED; which++) {
    const bool has_wrong_unit = is_known(found, which) && is_changed(g, which);
    const bool has_wrong_sign = is_flipped(found, which);
    if (!d->cause && (has_wrong_unit || has_wrong_sign))
      d->culprit = which;
    if (has_wrong_unit) {
      const char *factor = factor_text(fmax(g->changes[which], 1 / g->changes[which]));
      d->cause = joined(d->cause, " and ",
                        text("%s in another unit, by a factor of %s", plural(found, which), factor));
    }
    if (has_wrong_sign && which == FORCES)
      d->cause = joined(d->cause, " and ", "gradients, which have the opposite sign, in place of forces");
    else if (has_wrong_sign)
      d->cause = joined(d->cause, " and ", text("%s of the opposite sign", plural(found, which)));
  }
}

diagnosis diagnose(const finding *found, const reading *how) {
  guess guesses[COUNT(unit_names[ENERGY])] = {0};
  const int n_guesses = rank_guesses(found, how, guesses);
  const guess *best = &guesses[0];
  diagnosis d = {.culprit = odd_one_out(found)};
  if (best->misfit < MOST_MISFIT && !is_flipped(found, ENERGY))
    name_causes(&d, best, found);
  if (d.cause) {
    d.flags = flags_of(best, found, how);
    for (int k = 1; k < n_guesses; k++)
      if (is_rival(&guesses[k], best))
        d.other_flags = joined(d.other_flags, ", or ", flags_of(&guesses[k], found, how));
  }
  d.conflict = conflict_of(found, d.culprit);
  return d;
}

const reading *reading_of(const char *path, const reading *how) {
  static const reading none;
  return is_packed(path) ? &none : how;
}

const char *where_to_give(const char *path, int n_files) {
  if (is_packed(path))
    return " (to mlip-pack, when you pack the source of this file again)";
  return n_files > 1 ? " (to mlip-pack, if this file alone needs it)" : "";
}
