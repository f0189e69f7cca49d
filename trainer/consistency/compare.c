/* Each frame, or pair of frames, gives a factor between label and prediction. A factor is only reported if
 * most of them agree on it, more closely than chance would have them. */
#include "consistency/compare.h"

#include "prepare/quantile.h"

#define AGREEING 0.75      /* the fraction of the factors that must lie within the scatter */
#define MOST_SCATTER 0.7   /* in the logarithm of the factor */
#define LEAST_SCATTER 0.05 /* a closer agreement counts as no stronger evidence */
#define LEARNED_WITHIN 2   /* a factor from that of the other frames */

/* How many independent numbers one observation counts for. */
enum { ENERGY_COMPONENTS = 1, VIRIAL_COMPONENTS = 2, TARGET_COMPONENTS = 3 };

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

/* Among n ratios, besides the median. Rounded down, six exact ones could never rule out chance. */
static double number_agreeing(long n) {
  return ceil(AGREEING * n) - 1;
}

/* The chance that three quarters of n unrelated ratios fall within the scatter s of one of them, which each
 * does with a chance of about s / 2 for each of its `n_components`. */
static double chance_of(double scatter, long n, int n_components) {
  const double n_within = number_agreeing(n);
  const double log_choices = lgamma(n) - lgamma(n_within + 1) - lgamma(n - n_within);
  return exp(log_choices + n_components * n_within * log(fmax(scatter, LEAST_SCATTER) / 2));
}

/* Of the observations with the larger predictions, in which the scout's error counts least. If those are
 * single numbers they must vary, or they may all be the same step from one kind of frame to another. */
static ratio consensus(observations all, int n_components, double most_chance) {
  enum { FEW = 10 };                  /* observations, of which none is left out */
  const double left_out = 0.4;        /* the fraction with the smallest predictions */
  const double least_variation = 1.5; /* between the lowest fifth of the predictions and the highest */
  double *values = NEW(double, all.count);
  for (long k = 0; k < all.count; k++)
    values[k] = sqrt(all.at[k].pp);
  const double least = quantile(values, all.count, all.count > FEW ? left_out : 0);
  const bool do_vary = quantile(values, all.count, 0.8) > least_variation * quantile(values, all.count, 0.2);
  long n = 0;
  for (long k = 0; k < all.count; k++)
    if (sqrt(all.at[k].pp) >= least)
      values[n++] = factor_of(all.at[k]);
  const double median = quantile(values, n, 0.5);
  for (long k = 0; k < n; k++)
    values[k] = log_distance(values[k], median);
  const double scatter = quantile(values, n, (number_agreeing(n) + 0.5) / MAX(1, n - 1));
  free(values);
  free(all.at);
  const bool is_decided = scatter < MOST_SCATTER && chance_of(scatter, n, n_components) < most_chance &&
                          (n_components > 1 || do_vary);
  return (ratio){.factor = is_decided ? median : NAN, .scatter = scatter};
}

/* Of the label that the scout was fitted to. A force of a symmetric or relaxed frame is too small for the
 * scout to learn. */
static ratio target_ratio(sample s, double most_chance) {
  observations all = {0};
  for (const sampled_frame *x = s.at; x < s.at + s.count; x++)
    if (factor_of(x->fitted))
      observe(&all, x->fitted);
  const ratio found = consensus(all, TARGET_COMPONENTS, most_chance);
  for (sampled_frame *x = s.at; x < s.at + s.count; x++)
    x->is_learned = log_distance(factor_of(x->fitted), found.factor) < log(LEARNED_WITHIN);
  return found;
}

/* Whether so many frames from x on are learned, and each like the next. */
static bool starts_run(const sampled_frame *x, int length) {
  return x->is_learned && (length == 1 || (x->is_like_next && starts_run(x + 1, length - 1)));
}

/* Forces hardly show how the energy changes with the volume. So where that differs, a frame is compared with
 * the line through the frames on either side of it, and not just with the next. */
static ratio energy_ratio(sample s, label target, double most_chance) {
  observations all = {0};
  for (const sampled_frame *x = s.at; x < s.at + s.count; x++) {
    if (!starts_run(x, 2))
      continue;
    double label = x[1].label.energy - x->label.energy;
    double predicted = x[1].predicted.energy - x->predicted.energy;
    if (target == FORCES && x[1].entry.volume > x->entry.volume) {
      if (!starts_run(x, 3))
        continue;
      const double along = (x[1].entry.volume - x->entry.volume) / (x[2].entry.volume - x->entry.volume);
      label -= along * (x[2].label.energy - x->label.energy);
      predicted -= along * (x[2].predicted.energy - x->predicted.energy);
    }
    products sums = {0};
    add_product(&sums, label, predicted);
    observe(&all, sums);
    x++; /* so that the next difference is independent of this one */
  }
  return consensus(all, ENERGY_COMPONENTS, most_chance);
}

static double shear(const double virial[6], int c) {
  return virial[c] - (c < 3 ? (virial[0] + virial[1] + virial[2]) / 3 : 0);
}

/* Pressures may be offset, in the labels and in the scout. So a frame counts by its difference from the next,
 * or by its shear. */
static ratio virial_ratio(sample s, double most_chance) {
  observations all = {0};
  for (const sampled_frame *x = s.at; x < s.at + s.count; x++) {
    if (!x->is_learned)
      continue;
    const bool is_pair = starts_run(x, 2);
    products sums = {0};
    for (int c = 0; c < 6; c++) {
      if (is_pair)
        add_product(&sums, x[1].label.virial[c] - x->label.virial[c],
                    x[1].predicted.virial[c] - x->predicted.virial[c]);
      else
        add_product(&sums, shear(x->label.virial, c), shear(x->predicted.virial, c));
    }
    observe(&all, sums);
    if (is_pair)
      x++;
  }
  return consensus(all, VIRIAL_COMPONENTS, most_chance);
}

ratios compare(sample s, label target, double most_chance) {
  ratios found;
  found.target = target_ratio(s, most_chance);
  found.energy = energy_ratio(s, target, most_chance);
  found.virial = virial_ratio(s, most_chance);
  return found;
}
