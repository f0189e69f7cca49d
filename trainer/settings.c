/* The options of mlip-train, and how a resumed run inherits them from its checkpoint. */
#include "settings.h"

static const char *model_names(void) {
  const char *names = mlip_model_at(0)->name;
  for (int k = 1; mlip_model_at(k); k++)
    names = text("%s%s%s", names, mlip_model_at(k + 1) ? ", " : " or ", mlip_model_at(k)->name);
  return names;
}

static const option *options_of(train_settings *s) {
  const char *cutoff_help =
      text("Let atoms interact within R Å. By default, it is from %g to %g, by the density of the data.",
           SHORTEST_CUTOFF, LONGEST_CUTOFF);
  /* clang-format off */
  const option options[] = {
    HEADING("Data and output:"),
    {CONFIG_OPTION, "FILE.yaml",
     "Read options from this file. Its keys are their names, and `data` for the training files.",
     .string = &s->config, .may_change = true},
    {"out", "FOLDER", "Put the run in this folder. By default, NAME.xyz gives NAME_run.",
     .string = &s->out, .letter = 'o', .is_single = true, .may_change = true},
    {"test", "FILE", "Report the errors on these frames, without training on them. Repeat it for more files.",
     .paths = &s->test, .may_change = true},
    {"valid", "FILE", "Choose the best epoch by these frames. Repeat it for more files.",
     .paths = &s->valid, .may_change = true},
    {"valid-fraction", "X", "Without --valid, hold out this fraction of the training frames instead.",
     .initial = "0.05", .number = &s->valid_fraction, .high = 0.5},
    {"reference-energy", "ELEMENT=EV", "Set the energy of a lone atom. By default, it comes from the data.",
     .map = &s->reference_energies},
    {"type-weight", "TYPE=X", "Multiply the loss of the frames of this config_type by X.",
     .map = &s->type_weights},
    {"trust-labels", NULL, "Train even on labels that seem wild, or that seem to contradict each other.",
     .flag = &s->trusts_labels},
    {"d3", "FUNCTIONAL", "The labels include this D3 dispersion. Fit the rest, and have D3 added wherever it runs.",
     .string = &s->d3},

    HEADING("Model:"),
    {"preset", "fast|balanced|accurate", "Choose a model, and the way to train it, for speed or for accuracy.",
     .initial = "balanced", .choice = &s->preset},
    {"model", "NAME", text("Train %s, in place of the preset's model.", model_names()),
     .string = &s->model},
    {"cutoff", "R", cutoff_help,
     .number = &s->cutoff, .is_set = &s->has.cutoff, .low = 1, .high = 20},
    {"layers", "N", "Use N layers. The default depends on the preset and the model.",
     .integer = &s->layers, .is_set = &s->has.layers, .low = 1, .high = 16},
    {"channels", "N", "Use N channels. The default depends on the preset and the model.",
     .integer = &s->channels, .is_set = &s->has.channels, .low = 1, .high = 4096},
    {"l-max", "L", "Use angular momenta up to L. The default depends on the model.",
     .integer = &s->l_max, .is_set = &s->has.l_max, .high = 8},
    {"set", "KEY=VALUE", "Change any other setting of the model, as in --set zbl=false.",
     .map = &s->model_settings},
    {"coulomb", NULL, "Give the atoms charges, fitted to dipoles or partial charges, and add their Coulomb energy.",
     .flag = &s->coulomb},
    {"formal-charge", "ELEMENT=Q", "With --coulomb, let an element's atoms keep this charge when they are alone. By default, it is 0.",
     .map = &s->formal_charges},
    {"committee", "N", "Train N potentials with different seeds, into FOLDER/1 to FOLDER/N.",
     .initial = "1", .integer = &s->committee, .low = 1, .high = 64},

    HEADING("Fine-tuning:"),
    {"init", "FILE.mlip", "Start from this potential.",
     .path = &s->init, .is_single = true, .may_change = true},
    {"freeze", "NAME,...",
     "Keep these parameters as they are, as in layer0,*.radial. With --replay, the radial functions and "
     "read-outs are frozen by default; give none to train them.",
     .string = &s->freeze, .is_single = true},
    {"replay", "FILE", "Keep agreeing with the starting potential on these frames. Repeat it for more files.",
     .paths = &s->replay, .may_change = true},
    {"elements", "all|A,B,...", "Keep these elements of the starting potential, besides those of the data.",
     .string = &s->elements, .is_single = true},
    {"dispersion", "included|excluded",
     "Say whether the new labels include dispersion, if the starting potential is meant for use with D3.",
     .choice = &s->dispersion, .is_set = &s->has.dispersion},

    HEADING("Optimisation:"),
    {"epochs", "N", "Pass over the data N times. The default depends on the preset and the amount of data. "
     "With 0, the potential of --init only gets its spreads.",
     .integer = &s->epochs, .is_set = &s->has.epochs, .low = 0, .high = 1e6, .may_change = true},
    {"patience", "N", "Stop after N epochs without a lower validation loss. By default, all the epochs are run.",
     .integer = &s->patience, .high = 1e6, .may_change = true},
    {"batch-atoms", "N",
     "Take about N atoms a step, over all ranks. Much data or many ranks raise the default.",
     .initial = "64", .integer = &s->batch_atoms, .is_set = &s->has.batch_atoms, .low = 1, .high = 1e9},
    {"optimizer", "soap|adamw", "Choose the optimiser.",
     .initial = "soap", .choice = &s->optimiser},
    {"learning-rate", "X", "Set the peak learning rate. The default depends on the preset, and is lower with --init.",
     .number = &s->learning_rate, .is_set = &s->has.learning_rate, .low = 1e-12, .high = 1},
    {"momentum", "X", "Keep this fraction of the mean gradient in each step. The default grows with the length of the run.",
     .number = &s->momentum, .is_set = &s->has.momentum, .low = 0.01, .high = 0.9999},
    {"schedule", "linear|cosine|one-cycle|step|plateau|adaptive|teachers",
     "Choose how the learning rate falls. The default is adaptive, but linear for fast and with --epochs or --init.",
     .choice = &s->schedule, .is_set = &s->has.schedule},
    {"warm-up", "STEPS",
     "Raise the learning rate from zero over this many steps. A short run cuts the default to a tenth of its steps.",
     .initial = "1000", .integer = &s->warm_up, .is_set = &s->has.warm_up, .high = 1e9},
    {"period", "EPOCHS",
     "After this many epochs, cosine restarts and step cuts the rate; plateau cuts it if they brought no lower "
     "loss.",
     .integer = &s->period, .is_set = &s->has.period, .low = 1, .high = 1e6},
    {"decay", "X", "Multiply the learning rate by X at each cut of step or plateau.",
     .initial = "0.5", .number = &s->decay, .high = 1},
    {"weight-decay", "X", "Pull the weights towards zero. The default depends on the preset, and is 0 with --init.",
     .number = &s->weight_decay, .is_set = &s->has.weight_decay, .high = 100},
    {"adaptive-decay", "X",
     "Add X times the relative force error to the weight decay. The default depends on the preset, and is 0 "
     "with --init or --weight-decay.",
     .number = &s->adaptive_decay, .is_set = &s->has.adaptive_decay, .high = 100},
    {"clip", "X", "Limit the norm of the gradient to X. By default, the limit follows its usual norm.",
     .number = &s->clip, .high = 1e30},
    {"averaging", "X", "Average the weights over about this fraction of the steps so far.",
     .initial = "0.02", .number = &s->averaging, .high = 1},
    {"loss", "norm|l2|huber", "Count an error by its norm, by its square, or by Huber's function.",
     .initial = "norm", .choice = &s->loss},
    {"huber-delta", "X", "Make Huber's function linear above an error of X, in eV/Å and eV/atom.",
     .initial = "0.01", .number = &s->huber_delta, .low = 1e-9, .high = 1e3},
    {"energy-weight", "X", "Weigh the energies in the loss by X; the forces have the weight 1. The default depends on the preset.",
     .number = &s->energy_weight, .is_set = &s->has.energy_weight, .high = 1e6},
    {"virial-weight", "X", "Weigh the virials in the loss by X.",
     .initial = "0.15", .number = &s->virial_weight, .high = 1e6},
    {"charge-weight", "X", "Weigh the partial charges in the loss by X.",
     .initial = "1", .number = &s->charge_weight, .high = 1e6},
    {"dipole-weight", "X", "With --coulomb, weigh the dipoles in the loss by X.",
     .initial = "4", .number = &s->dipole_weight, .high = 1e6},
    {"seed", "N", "Seed the first weights, the held-out frames and the order of the frames.",
     .initial = "1", .integer = &s->seed, .high = 2e9},

    HEADING("Machine:"),
    DEVICE_OPTIONS(s->device),
    {"precision", "fp32|tf32|bf16|fp16", "Multiply matrices in this precision.",
     .initial = "fp32", .choice = &s->precision, .may_change = true},
    {"shard", "none|optimizer|gradients|weights",
     "Save memory by dividing this among the ranks. Each choice includes those before it.",
     .initial = "optimizer", .choice = &s->shard, .may_change = true},
    {"pass-atoms", "N", "Let a rank work on about N atoms of a batch at a time. The default depends on the memory.",
     .integer = &s->pass_atoms, .is_set = &s->has.pass_atoms, .low = 1, .high = 1e9, .may_change = true},
    {"memory", "MB", "Keep this much data in memory, and stream the rest from disk.",
     .initial = "256", .integer = &s->memory, .high = 1e7, .may_change = true},
    {"max-time", "H:MM:SS",
     "Save and exit after this time, which may also be in seconds. By default, that happens shortly before a "
     "SLURM job ends.",
     .string = &s->max_time, .may_change = true},
    {"checkpoint-seconds", "X", "Save a checkpoint every X seconds.",
     .initial = "60", .number = &s->checkpoint_seconds, .high = 1e9, .may_change = true},
    READING_OPTIONS(s->how),
    {0}};
  /* clang-format on */
  return copy_of(options, sizeof options);
}

command train_command(train_settings *settings) {
  return (command){
      .usage =
          "Usage: mlip-train FILE... [options]\n\n"
          "Fits a potential to the energies, forces and stresses in extended XYZ or HDF5 files.\n"
          "Run the same command again to resume.\n"
          "The exit status is 0 if the run has finished, 75 if it stopped and can go on, and 1 if it failed.",
      .examples =
          "  mlip-train train.xyz\n"
          "  mpirun -np 8 mlip-train train.xyz --test test.xyz --preset accurate --batch-atoms 512 --out si\n"
          "  mlip-train --config si.yaml\n"
          "  mlip-train new.xyz --init universal.mlip --replay old.xyz\n",
      .options = options_of(settings),
      .operands = "data"};
}

const char *chosen_word(train_settings settings, const char *name) {
  const command c = train_command(&settings);
  return json_string_value(option_value(find_option(&c, name, "")));
}

void write_settings(train_settings settings, const char *path) {
  const command c = train_command(&settings);
  write_config(&c, settings.data, path);
}

/* What suits one machine or job is not carried over to the next. */
static bool is_recorded(const option *o, const train_settings *s) {
  if (!o->name)
    return false;
  const bool names_files = o->path || o->paths;
  const bool affects_result =
      o->integer == &s->epochs || o->integer == &s->patience || o->choice == &s->precision;
  return !o->may_change || names_files || affects_result;
}

json_t *settings_json(train_settings settings) {
  json_t *all = json_object();
  for (const option *o = options_of(&settings); o->help; o++)
    if (is_recorded(o, &settings))
      json_object_set_new(all, o->name, option_value(o));
  return all;
}

void inherit_settings(train_settings *settings, const json_t *given, const json_t *recorded,
                      const char *folder) {
  for (const option *o = options_of(settings); o->help; o++) {
    if (!is_recorded(o, settings) || json_object_get(given, o->name))
      continue;
    json_t *before = json_object_get(recorded, o->name);
    if (before)
      restore_option(o, before, text("%s: ", folder));
  }
}

static const char *shown(const json_t *value) {
  if (!value)
    return "not given";
  if (json_array_size(value) == 1)
    return shown(json_array_get(value, 0));
  if (json_is_string(value))
    return json_string_value(value);
  return json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
}

/* An option that a record lacks had its default. */
static json_t *with_defaults(json_t *recorded) {
  train_settings defaults = {0};
  const command c = train_command(&defaults);
  set_defaults(&c);
  defaults.has.adaptive_decay = true; /* a run from before that option had none */
  json_t *all = settings_json(defaults);
  json_object_update(all, recorded);
  return all;
}

/* Whether a run that began with the value `before`, or without one, may go on with `now`. */
static bool may_follow(const option *o, const train_settings *s, const json_t *before, const json_t *now) {
  const bool is_input = o->path || (o->paths && o->paths != &s->test);
  if (is_input)
    return before != NULL; /* it may move, since its digest shows any change */
  if (o->string == &s->how.stress_unit)
    return !strcasecmp(shown(now), shown(before));
  return o->may_change || json_equal(now, before);
}

void require_same_settings(train_settings settings, json_t *recorded, const char *folder) {
  const json_t *all = with_defaults(recorded);
  for (const option *o = options_of(&settings); o->help; o++) {
    if (!is_recorded(o, &settings))
      continue;
    const json_t *before = json_object_get(all, o->name);
    const json_t *now = option_value(o);
    if (now && !may_follow(o, &settings, before, now))
      die("%s: --%s is %s, but was %s when this run began; leave it out to go on, or choose another --out",
          folder, o->name, shown(now), shown(before));
  }
}
