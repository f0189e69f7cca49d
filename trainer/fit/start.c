/* Sets a trainer up for its first step. */
#include "base/ranks.h"
#include "fit/fit.h"
#include "fit/replay.h"
#include "provenance.h"

#include <float.h>
#include <fnmatch.h>

/* The bytes that one pass may keep for its gradient, and what each neighbour adds to an atom's. */
#define PASS_BYTES_ON_GPU 4e9
#define PASS_BYTES_ON_CPU 5e8
#define BYTES_OF_AN_EDGE 100
#define FIRST_LOSS_SCALE 1024

/* The names of the parameters up to their first dot, each once, as " layer0, layer1,". */
static const char *parameter_groups(const mlip_potential *p) {
  const char *groups = "";
  for (int k = 0; k < mlip_parameter_count(p); k++) {
    const char *name = mlip_parameter_at(p, k).name;
    const char *group = text(" %.*s,", (int)strcspn(name, "."), name);
    if (!strstr(groups, group))
      groups = text("%s%s", groups, group);
  }
  return groups;
}

/* A pattern names a parameter, or all whose names it begins, up to a dot. */
static void freeze_matching(const mlip_potential *p, const char *pattern, bool *frozen) {
  const char *parts = text("%s.*", pattern);
  bool matches_any = false;
  for (int k = 0; k < mlip_parameter_count(p); k++) {
    const char *name = mlip_parameter_at(p, k).name;
    if (fnmatch(pattern, name, FNM_EXTMATCH) && fnmatch(parts, name, FNM_EXTMATCH))
      continue;
    frozen[k] = true;
    matches_any = true;
  }
  if (!matches_any)
    die("--freeze: no parameter is called %s; use%s or patterns such as '*.radial'", pattern,
        parameter_groups(p));
}

static const bool *frozen_parameters(const mlip_potential *p, const char *patterns) {
  const int n = mlip_parameter_count(p);
  bool *frozen = NEW(bool, n);
  char *rest = patterns ? text("%s", patterns) : NULL;
  while (rest) {
    const char *pattern = strsep(&rest, ", ");
    if (*pattern && strcmp(pattern, "none"))
      freeze_matching(p, pattern, frozen);
  }
  if (!memchr(frozen, 0, n))
    die("--freeze leaves nothing to train; name fewer parameters");
  return frozen;
}

static void start_context(trainer *t, const char *variants) {
  const train_settings *settings = t->settings;
  const statistics *stats = &t->prepared->stats;
  mlip_optimiser optimiser = {.adam = settings->optimiser == ADAMW,
                              .weight_decay = settings->weight_decay,
                              .clip = settings->clip,
                              .momentum = settings->momentum,
                              .frozen = frozen_parameters(t->potential, settings->freeze),
                              .sharding = settings->shard};
  ranks_connect(&optimiser);
  mlip_options options = settings->device;
  options.training = true;
  options.optimiser = &optimiser;
  options.precision = settings->precision;
  options.no_forces = !stats->needs_forces;
  t->trained = evaluator_pinned(t->potential, &options, variants);
  hold_lone_atoms(&t->trained, stats, provenance_number(t->potential, "assumed_cohesion"));
}

static void start_dealer(trainer *t) {
  const mlip_costs costs = mlip_cost(t->trained.context);
  const double budget = mlip_on_gpu(t->trained.context) ? PASS_BYTES_ON_GPU : PASS_BYTES_ON_CPU;
  const double bytes_an_atom = costs.kept_bytes + BYTES_OF_AN_EDGE * t->prepared->stats.neighbours;
  t->dealer.edges_per_atom = costs.multiply_adds[0] / fmax(costs.multiply_adds[1], 1);
  t->dealer.pass_atoms =
      t->settings->has.pass_atoms ? t->settings->pass_atoms : 1 + (long)(budget / bytes_an_atom);
}

/* The divisors are fixed, so that an atom or frame counts the same in whichever batch it falls. */
static void start_loss(trainer *t) {
  const train_settings *settings = t->settings;
  const frame_set train = t->prepared->data.sets[TRAIN];
  const double mean_size = (double)count_atoms(train) / train.count;
  const double atoms = fmax(settings->batch_atoms, mean_size);
  t->loss = (loss_weights){.virial = settings->virial_weight,
                           .charge = settings->charge_weight,
                           .dipole = settings->coulomb ? settings->dipole_weight : 0,
                           .atoms = atoms,
                           .frames = atoms / mean_size,
                           .by_type = t->prepared->data.type_weights,
                           .pressure = &t->state.pressure,
                           .function = settings->loss,
                           .huber_delta = settings->huber_delta};
}

void trainer_start(trainer *t, const char *variants) {
  start_context(t, variants);
  start_dealer(t);
  start_loss(t);
  const size_t n = mlip_weight_count(t->potential);
  t->state = (run_state){
      .loss_scale = FIRST_LOSS_SCALE,
      .least_loss = DBL_MAX,
      .n_watched = frames_to_watch(t->prepared->data.sets[REPLAY].count),
      .rounds = {.epochs = t->settings->epochs, .wants_teachers = t->settings->schedule == TEACHERS},
      .pressure = new_pressure_fit(t->settings->learning_rate),
      .history = NEW(epoch_record, 1),
      .best = memcpy(NEW(float, n), mlip_weights(t->potential), n * sizeof(float))};
  /* The short steps of fine-tuning move the energies little, and without forces they are far from fitted. */
  if (!t->settings->init && t->prepared->stats.force_scale > 0)
    t->state.baseline = new_energy_baseline();
}
