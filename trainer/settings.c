#include "settings.h"

static const char *model_names(void) {
  const char *names = mlip_model_at(0)->name;
  for (int k = 1; mlip_model_at(k); k++)
    names = text("%s%s%s", names, mlip_model_at(k + 1) ? ", " : " or ", mlip_model_at(k)->name);
  return names;
}

static const option *options_of(train_settings *s) {
  const char *cutoff_help =
      text("in Å (default: %g to %g, by the density of the data)", SHORTEST_CUTOFF, LONGEST_CUTOFF);
  /* clang-format off */
  const option options[] = {
    {NULL, NULL, "Data and output:", .low = 0},
    {"config", "FILE.yaml", "has any of these options as keys, and the files as `data`", .string = &s->config,
     .may_change = true},
    {"out", "FOLDER", "where the run goes (default: NAME_run, for NAME.xyz)", .string = &s->out,
     .letter = 'o', .may_change = true},
    {"test", "FILE", "frames that are only reported on; may be repeated", .paths = &s->test,
     .may_change = true},
    {"valid", "FILE", "frames that choose the best epoch, likewise (default: held out)", .paths = &s->valid,
     .may_change = true},
    {"valid-fraction", "X", "how much to hold out", "0.05", .number = &s->valid_fraction, .high = 0.5},
    {"reference-energy", "ELEMENT=EV", "a lone atom's energy (default: from the data)",
     .map = &s->reference_energies},
    {"type-weight", "TYPE=X", "multiplies the loss of a config_type", .map = &s->type_weights},
    {"trust-labels", NULL, "train on labels that seem wild, or to contradict each other",
     .flag = &s->trusts_labels},

    {NULL, NULL, "Model:", .low = 0},
    {"preset", "fast|balanced|accurate", "", "balanced", .choice = &s->preset},
    {"model", "NAME", model_names(), .string = &s->model},
    {"cutoff", "R", cutoff_help, .number = &s->cutoff, .is_set = &s->has.cutoff, .low = 1, .high = 20},
    {"layers", "N", "(default: by preset or model)", .integer = &s->layers, .is_set = &s->has.layers,
     .low = 1, .high = 16},
    {"channels", "N", "likewise", .integer = &s->channels, .is_set = &s->has.channels, .low = 1,
     .high = 4096},
    {"l-max", "L", "likewise; the highest angular momentum", .integer = &s->l_max, .is_set = &s->has.l_max,
     .high = 3},
    {"set", "KEY=VALUE", "any other setting of the model, such as zbl=false", .map = &s->model_settings},
    {"committee", "N", "train N seeds, into FOLDER/1 to FOLDER/N", "1", .integer = &s->committee, .low = 1,
     .high = 64},

    {NULL, NULL, "Fine-tuning:", .low = 0},
    {"init", "FILE.mlip", "start from this potential", .path = &s->init, .may_change = true},
    {"freeze", "NAME,...", "parameters that stay, such as layer0,*.radial, or none; --replay freezes some",
     .string = &s->freeze},
    {"replay", "FILE", "frames on which to go on agreeing with that potential", .paths = &s->replay,
     .may_change = true},
    {"elements", "all|A,B,...", "to keep, besides those of the data", .string = &s->elements},
    {"dispersion", "included|excluded", "in the new labels, if the potential is meant for use with D3",
     .choice = &s->dispersion, .is_set = &s->has.dispersion},

    {NULL, NULL, "Optimisation:", .low = 0},
    {"epochs", "N", "passes over the data (default: by preset and size of data)", .integer = &s->epochs,
     .is_set = &s->has.epochs, .low = 1, .high = 1e6, .may_change = true},
    {"patience", "N", "stop after N epochs without a lower validation loss", .integer = &s->patience,
     .high = 1e6, .may_change = true},
    {"batch-atoms", "N", "over all ranks; unless given, it grows with data and ranks", "64", .integer = &s->batch_atoms,
     .is_set = &s->has.batch_atoms, .low = 1, .high = 1e9},
    {"optimizer", "soap|adamw", "", "soap", .choice = &s->optimiser},
    {"learning-rate", "X", "at its peak (default: by preset; lower with --init)", .number = &s->learning_rate,
     .is_set = &s->has.learning_rate, .low = 1e-12, .high = 1},
    {"schedule", "linear|cosine|one-cycle|step|plateau", "", "linear", .choice = &s->schedule},
    {"warm-up", "STEPS", "at most a tenth of the run unless given", "200", .integer = &s->warm_up,
     .is_set = &s->has.warm_up, .high = 1e9},
    {"period", "EPOCHS", "between cosine's restarts or step's cuts; plateau's patience",
     .integer = &s->period, .is_set = &s->has.period, .low = 1, .high = 1e6},
    {"decay", "X", "the factor of each cut", "0.5", .number = &s->decay, .high = 1},
    {"weight-decay", "X", "(default: by preset)", .number = &s->weight_decay, .is_set = &s->has.weight_decay,
     .high = 100},
    {"clip", "X", "the gradient's greatest norm (default: follows its usual norm)", .number = &s->clip,
     .high = 1e30},
    {"averaging", "X", "average the weights over this share of the steps", "0.02", .number = &s->averaging,
     .high = 1},
    {"loss", "norm|l2|huber", "", "norm", .choice = &s->loss},
    {"huber-delta", "X", "in eV/Å and eV/atom", "0.01", .number = &s->huber_delta, .low = 1e-9, .high = 1e3},
    {"energy-weight", "X", "beside forces", "6", .number = &s->energy_weight, .high = 1e6},
    {"virial-weight", "X", "likewise", "0.15", .number = &s->virial_weight, .high = 1e6},
    {"charge-weight", "X", "", "1", .number = &s->charge_weight, .high = 1e6},
    {"seed", "N", "for the weights, the split and the order", "1", .integer = &s->seed, .high = 2e9},

    {NULL, NULL, "Machine:", .low = 0},
    DEVICE_OPTIONS(s->device),
    {"precision", "fp32|tf32|bf16|fp16", "of matrix products", "fp32", .choice = &s->precision,
     .may_change = true},
    {"shard", "none|optimizer|gradients|weights", "what ranks divide", "optimizer", .choice = &s->shard,
     .may_change = true},
    {"pass-atoms", "N", "a rank takes a batch in passes of this size (default: by memory)",
     .integer = &s->pass_atoms, .is_set = &s->has.pass_atoms, .low = 1, .high = 1e9, .may_change = true},
    {"memory", "MB", "data beyond this is streamed from disk", "256", .integer = &s->memory, .high = 1e7,
     .may_change = true},
    {"max-time", "H:MM:SS", "or seconds; then save and exit (default: the SLURM job's end)",
     .string = &s->max_time, .may_change = true},
    {"checkpoint-seconds", "X", "between checkpoints", "60", .number = &s->checkpoint_seconds, .high = 1e9,
     .may_change = true},
    READING_OPTIONS(s->how),
    {0}};
  /* clang-format on */
  return memcpy(allocate(1, sizeof options), options, sizeof options);
}

command train_command(train_settings *settings) {
  return (command){
      "Usage: mlip-train FILE... [options]\n\n"
      "Fits a potential to the energies, forces and stresses in extended XYZ or HDF5 files.\n"
      "The same command again resumes. Exit status: 0 finished, 75 stopped and can go on, 1 failed.",
      "  mlip-train train.xyz\n"
      "  mpirun -np 8 mlip-train train.xyz --test test.xyz --preset accurate --batch-atoms 512 --out si\n"
      "  mlip-train --config si.yaml\n"
      "  mlip-train new.xyz --init universal.mlip --replay old.xyz\n",
      options_of(settings), "data"};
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
  return o->name && (!o->may_change || o->path || o->paths || o->integer == &s->epochs ||
                     o->integer == &s->patience || o->choice == &s->precision);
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
  json_t *all = settings_json(defaults);
  json_object_update(all, recorded);
  return all;
}

void require_same_settings(train_settings settings, json_t *recorded, const char *folder) {
  const json_t *all = with_defaults(recorded);
  for (const option *o = options_of(&settings); o->help; o++) {
    if (!is_recorded(o, &settings))
      continue;
    const json_t *before = json_object_get(all, o->name);
    const json_t *now = option_value(o);
    /* An input may move, since its digest shows any change. */
    const bool is_input = o->path || (o->paths && o->paths != &settings.test);
    if (o->string == &settings.how.stress_unit && !strcasecmp(shown(now), shown(before)))
      continue;
    if (now && (is_input ? !before : !o->may_change && !json_equal(now, before)))
      die("%s: --%s is %s, but was %s when this run began; leave it out to go on, or choose another --out",
          folder, o->name, shown(now), shown(before));
  }
}
