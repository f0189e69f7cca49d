/* What a user should know of a finished run: an offset in the labelled pressures, drift from the parent, and
 * a last round that was not kept. */
#include "report/findings.h"

#include "fit/rounds.h"

#define NOTABLE_OFFSET 0.02 /* eV an atom; sound labels stay well below it */

/* Of the training frames that have a cell. */
static double volume_an_atom(const dataset *data) {
  const frame_set train = data->sets[TRAIN];
  double volume = 0;
  double atoms = 0;
  for (const entry *e = train.at; e < train.at + train.count; e++) {
    volume += e->volume;
    if (e->volume > 0)
      atoms += e->n_atoms;
  }
  return volume / atoms;
}

static const char *on_pressure(const preparation *p, const run_state *s) {
  const double offset = s->pressure.offset;
  const double pressure = GPA * offset / volume_an_atom(&p->data);
  if (fabs(offset) < NOTABLE_OFFSET || isnan(pressure))
    return NULL;
  return text(
      "The labelled pressures lie about %.2g GPa %s the slope of the energies, as with a basis that is "
      "not converged. The potential follows the energies, so the stress errors include this offset.",
      fabs(pressure), offset > 0 ? "above" : "below");
}

static const char *on_drift(const preparation *p, const run_state *s) {
  if (!p->settings.init)
    return NULL;
  const error_sum drift = s->history[s->best_epoch - 1].drift;
  if (drift.count)
    return text(
        "Drift from the parent: %.1f meV/Å, the MAE of the forces on held-out replay frames (%d of %ld).",
        MEV * mean_absolute(drift), s->n_watched, p->data.sets[REPLAY].count);
  if (p->settings.replay.count)
    return "Drift from the parent was not measured: no replay frame was held out.";
  return "Drift from the parent was not measured, and nothing held it back: away from the new data, the "
         "potential may be worse than its parent. --replay limits and measures it.";
}

static const char *on_rounds(const preparation *p, const run_state *s) {
  if (s->best_epoch > current_round(&p->settings, s).start)
    return NULL;
  return "The last round did worse on the validation frames than an earlier one, which is kept in its place.";
}

words findings(const preparation *p, const run_state *s) {
  const char *const all[] = {on_pressure(p, s), on_drift(p, s), on_rounds(p, s)};
  words found = {0};
  for (int k = 0; k < COUNT(all); k++)
    if (all[k])
      add_word(&found, all[k]);
  return found;
}
