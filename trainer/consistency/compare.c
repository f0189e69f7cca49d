#include "consistency/compare.h"

#include "prepare/quantile.h"

#define MOST_SCATTER 0.7

typedef struct {
  products *at;
  long count;
} observations;

static void observe(observations *all, products sums) {
  if (sums.pp > 0)
    *APPEND(all->at, all->count) = sums;
}

/* 0 if the components do not go together. */
static double factor_of(products sums) {
  return fabs(correlation(sums)) > LEAST_CORRELATION ? sums.lp / sums.pp : 0;
}

static double log_distance(double factor, double other) {
  return factor / other > 0 ? fabs(log(factor / other)) : INFINITY;
}

/* That three quarters of n unrelated ratios fall within the scatter s of one of them, which each does with a
 * chance of about s / 2 for each of its `n_components`. */
static double chance_of(double scatter, long n, int n_components) {
  const double n_within = floor(0.75 * (n - 1));
  const double log_choices = lgamma(n) - lgamma(n_within + 1) - lgamma(n - n_within);
  return exp(log_choices + n_components * n_within * log(fmax(scatter, 0.05) / 2));
}

/* Of the observations with the larger predictions, in which the scout's error counts least. If those are
 * single numbers they must vary, or they may all be the same step from one kind of frame to another. */
static ratio consensus(observations all, int n_components, double most_chance) {
  enum { FEW = 10 };
  double *values = NEW(double, all.count);
  for (long k = 0; k < all.count; k++)
    values[k] = sqrt(all.at[k].pp);
  const double least = quantile(values, all.count, all.count > FEW ? 0.4 : 0);
  const bool do_vary = quantile(values, all.count, 0.8) > 1.5 * quantile(values, all.count, 0.2);
  long n = 0;
  for (long k = 0; k < all.count; k++)
    if (sqrt(all.at[k].pp) >= least)
      values[n++] = factor_of(all.at[k]);
  const double median = quantile(values, n, 0.5);
  for (long k = 0; k < n; k++)
    values[k] = log_distance(values[k], median);
  const double scatter = quantile(values, n, 0.75);
  free(values);
  free(all.at);
  const bool is_decided = scatter < MOST_SCATTER && chance_of(scatter, n, n_components) < most_chance &&
                          (n_components > 1 || do_vary);
  return (ratio){is_decided ? median : NAN, scatter};
}

/* A force of a symmetric or relaxed frame is too small for the scout to learn. */
static ratio teacher_ratio(sample s, double most_chance) {
  observations all = {0};
  for (const specimen *x = s.at; x < s.at + s.count; x++)
    if (factor_of(x->taught))
      observe(&all, x->taught);
  const ratio found = consensus(all, 3, most_chance);
  for (specimen *x = s.at; x < s.at + s.count; x++)
    x->is_understood = log_distance(factor_of(x->taught), found.factor) < log(2);
  return found;
}

/* Whether so many frames from x on are understood, and each like the next. */
static bool starts_run(const specimen *x, int length) {
  return x->is_understood && (length == 1 || (x->is_like_next && starts_run(x + 1, length - 1)));
}

/* Forces hardly show how the energy changes with the volume. So where that differs, a frame is compared with
 * the line through the frames on either side of it, and not just with the next. */
static ratio energy_ratio(sample s, label teacher, double most_chance) {
  observations all = {0};
  for (const specimen *x = s.at; x < s.at + s.count; x++) {
    if (!starts_run(x, 2))
      continue;
    double label = x[1].label.energy - x->label.energy;
    double predicted = x[1].predicted.energy - x->predicted.energy;
    if (teacher == FORCES && x[1].entry.volume > x->entry.volume) {
      if (!starts_run(x, 3))
        continue;
      const double along = (x[1].entry.volume - x->entry.volume) / (x[2].entry.volume - x->entry.volume);
      label -= along * (x[2].label.energy - x->label.energy);
      predicted -= along * (x[2].predicted.energy - x->predicted.energy);
    }
    products sums = {0};
    add_product(&sums, label, predicted);
    observe(&all, sums);
    x++;
  }
  return consensus(all, 1, most_chance);
}

static double shear(const double virial[6], int c) {
  return virial[c] - (c < 3 ? (virial[0] + virial[1] + virial[2]) / 3 : 0);
}

/* Pressures may be offset, in the labels and in the scout. So a frame counts by its difference from the next,
 * or by its shear. */
static ratio virial_ratio(sample s, double most_chance) {
  observations all = {0};
  for (const specimen *x = s.at; x < s.at + s.count; x++) {
    if (!x->is_understood)
      continue;
    const bool is_pair = starts_run(x, 2);
    products sums = {0};
    for (int c = 0; c < 6; c++)
      if (is_pair)
        add_product(&sums, x[1].label.virial[c] - x->label.virial[c],
                    x[1].predicted.virial[c] - x->predicted.virial[c]);
      else
        add_product(&sums, shear(x->label.virial, c), shear(x->predicted.virial, c));
    observe(&all, sums);
    x += is_pair;
  }
  return consensus(all, 2, most_chance);
}

ratios compare(sample s, label teacher, double most_chance) {
  ratios found;
  found.teacher = teacher_ratio(s, most_chance);
  found.energy = energy_ratio(s, teacher, most_chance);
  found.virial = virial_ratio(s, most_chance);
  return found;
}
