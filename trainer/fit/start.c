/* Sets a trainer up for its first step. */
#include "base/ranks.h"
#include "fit/fit.h"
#include "fit/replay.h"
#include "provenance.h"

#include <float.h>
#include <fnmatch.h>

/* A pattern names a parameter, or all whose names it begins, up to a dot. */
static const bool *frozen_parameters(const mlip_potential *p, const char *patterns) {
  const int n = mlip_parameter_count(p);
  bool *frozen = NEW(bool, n);
  for (char *rest = patterns ? text("%s", patterns) : NULL, *pattern; (pattern = strsep(&rest, ", "));) {
    const char *parts = text("%s.*", pattern), *groups = "";
    bool is_used = !*pattern || !strcmp(pattern, "none");
    for (int k = 0; k < n; k++) {
      const char *name = mlip_parameter_at(p, k).name, *group = text(" %.*s,", (int)strcspn(name, "."), name);
      if (!fnmatch(pattern, name, FNM_EXTMATCH) || !fnmatch(parts, name, FNM_EXTMATCH))
        frozen[k] = is_used = true;
      if (!strstr(groups, group))
        groups = text("%s%s", groups, group);
    }
    if (!is_used)
      die("--freeze: no parameter is called %s; use%s or patterns such as '*.radial'", pattern, groups);
  }
  if (!memchr(frozen, 0, n))
    die("--freeze leaves nothing to train; name fewer parameters");
  return frozen;
}

void trainer_start(trainer *t) {
  const train_settings *settings = t->settings;
  const statistics *stats = &t->prepared->stats;
  mlip_optimiser optimiser = {.adam = settings->optimiser == ADAMW,
                              .weight_decay = settings->weight_decay,
                              .clip = settings->clip,
                              .frozen = frozen_parameters(t->potential, settings->freeze),
                              .sharding = settings->shard};
  ranks_connect(&optimiser);
  mlip_options options = settings->device;
  options.training = true, options.optimiser = &optimiser, options.precision = settings->precision,
  options.no_forces = !stats->needs_forces;
  t->trained = evaluator_new(t->potential, &options);
  hold_lone_atoms(&t->trained, stats, provenance_number(t->potential, "assumed_cohesion"));

  const mlip_costs costs = mlip_cost(t->trained.context);
  const double room = mlip_on_gpu(t->trained.context) ? 4e9 : 5e8;
  t->dealer.edges_per_atom = costs.multiply_adds[0] / fmax(costs.multiply_adds[1], 1);
  t->dealer.pass_atoms = settings->has.pass_atoms
                             ? settings->pass_atoms
                             : 1 + (long)(room / (costs.kept_bytes + 100 * stats->neighbours));

  /* Fixed divisors, so that an atom or frame counts the same in whichever batch it falls. */
  const frame_set train = t->prepared->data.sets[TRAIN];
  const double mean_size = (double)count_atoms(train) / train.count,
               atoms = fmax(settings->batch_atoms, mean_size);
  t->loss = (loss_weights){.virial = settings->virial_weight,
                           .charge = settings->charge_weight,
                           .atoms = atoms,
                           .frames = atoms / mean_size,
                           .by_type = t->prepared->data.type_weights,
                           .pressure = &t->state.pressure,
                           .function = settings->loss,
                           .huber_delta = settings->huber_delta};

  const size_t n = mlip_weight_count(t->potential);
  t->state = (run_state){.loss_scale = 1024,
                         .least_loss = DBL_MAX,
                         .n_watched = frames_to_watch(t->prepared->data.sets[REPLAY].count),
                         .pressure = new_pressure_fit(settings->learning_rate),
                         .history = NEW(epoch_record, 1),
                         .best = memcpy(NEW(float, n), mlip_weights(t->potential), n * sizeof(float))};
}
