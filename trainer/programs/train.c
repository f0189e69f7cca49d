/* mlip-train: from labelled structures to a run folder. */
#include "base/ranks.h"
#include "fit/calibrate.h"
#include "fit/fit.h"
#include "fit/interrupts.h"
#include "fit/rounds.h"
#include "prepare/dispersion.h"
#include "provenance.h"
#include "report/findings.h"
#include "report/report.h"
#include "run_folder.h"

#include <unistd.h>

static void remove_ending(char *name) {
  char *dot = strrchr(name, '.');
  if (dot && dot > name)
    *dot = 0;
}

static const char *default_folder(const char *first_file) {
  char *name = text("%s", basename(first_file));
  if (has_ending(name, ".gz"))
    remove_ending(name);
  remove_ending(name);
  return text("%s_run", name);
}

/* Takes over the settings of a run that is resumed. This comes before the data is read, so that a refusal
 * comes at once. A committee's first member stands for all. */
static void inspect_folder(train_settings *settings, const json_t *given) {
  checkpoint earlier;
  const bool is_resumed = !access(text("%s/" RUN_CHECKPOINT, settings->out), F_OK) ||
                          !access(text("%s/1/" RUN_CHECKPOINT, settings->out), F_OK);
  if (!ranks.rank && is_resumed)
    claim_folder(settings->out);
  ranks_wait();
  if (!checkpoint_open(&earlier, settings->out) && !checkpoint_open(&earlier, text("%s/1", settings->out))) {
    require_unused(settings->out);
    return;
  }
  settings->is_resumed = true;
  inherit_settings(settings, given, earlier.settings, settings->out);
  require_same_settings(*settings, earlier.settings, settings->out);
  H5Fclose(earlier.file.id);
}

static void require_same_inputs(const checkpoint *c, const preparation *p, const char *folder) {
  const char *name;
  json_t *digest;
  require_same_settings(p->settings, c->settings, folder);
  json_object_foreach(p->digests, name, digest) {
    const json_t *recorded = json_object_get(c->digests, name);
    if (json_equal(digest, recorded))
      continue;
    /* Release 0.1.0 made its digests differently. Only later ones record --stress-sign. */
    const bool is_first_release = !json_object_get(c->settings, "stress-sign");
    if (!is_first_release || !json_equal(json_object_get(dataset_digests(&p->data, true), name), recorded))
      die("%s: the %s has changed since this run began; restore it, or choose another --out and add --init "
          "%s/" RUN_MODEL,
          folder, name, folder);
  }
}

/* Files go by their names alone, since a potential is passed on. */
static json_t *names_of_data(const train_settings *settings) {
  json_t *names = json_array();
  for (int k = 0; k < settings->data.count; k++)
    json_array_append_new(names, json_string(printable(basename(settings->data.at[k]))));
  return names;
}

static void record_origin(mlip_potential *p, const preparation *prepared, int seed) {
  const train_settings *settings = &prepared->settings;
  char date[32];
  strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%SZ", gmtime(&(time_t){time(NULL)}));
  json_t *origin = json_object();
  json_object_set_new(origin, "program", json_string("mlip-train " MLIP_VERSION));
  json_object_set_new(origin, "date", json_string(date));
  json_object_set_new(origin, "data", names_of_data(settings));
  json_object_set_new(origin, "batch_atoms", json_integer(settings->batch_atoms));
  json_object_set_new(origin, "learning_rate", json_real(settings->learning_rate));
  json_object_set_new(origin, "seed", json_integer(seed));
  if (settings->committee > 1)
    json_object_set_new(origin, "committee", json_integer(settings->committee));
  if (settings->init) {
    json_object_set_new(origin, "parent", json_string(printable(basename(settings->init))));
  } else {
    json_object_set_new(origin, "preset", json_string(chosen_word(*settings, "preset")));
    json_object_set_new(origin, "assumed_cohesion", json_real(assumed_cohesion(prepared)));
  }
  if (prepared->stats.lacks_pressure)
    json_object_set_new(origin, "knows_pressure", json_false());
  CHECKED(mlip_set_provenance, p, "{}");
  add_provenance(p, origin);
}

static void print_choices(const trainer *t) {
  enum { LEAST_FRAMES_A_RANK = 2, ADVISED_FRAMES_A_RANK = 4 };
  const train_settings *settings = t->settings;
  const mlip_potential *p = t->potential;
  printf("Model      %s, %s: %zu weights, %s ZBL\n", mlip_model(p),
         settings->init ? printable(settings->init) : chosen_word(*settings, "preset"),
         count_model_weights(p), mlip_number_setting(p, "zbl", 0) == 1 ? "with" : "without");
  if (mlip_has_charges(p))
    printf("Coulomb    %s\n", mlip_text_setting(p, "coulomb"));
  if (settings->d3)
    printf("Dispersion D3 for %s, which is taken off the labels\n", mlip_dispersion(p));
  else if (mlip_dispersion(p))
    printf(
        "Dispersion D3 for %s, which the labels must lack, since it is added wherever the potential runs\n",
        mlip_dispersion(p));
  printf("Cutoff     %g Å, %.1f neighbours an atom\n", mlip_number_setting(p, "r_max", 0),
         t->prepared->stats.neighbours);
  printf("Optimiser  %s, %s: %d epochs, batches of %d atoms, learning rate %g, seed %d\n",
         chosen_word(*settings, "optimizer"), chosen_word(*settings, "schedule"), settings->epochs,
         settings->batch_atoms, settings->learning_rate, t->seed);
  printf("Device     %s, %s", mlip_device(t->trained.context), chosen_word(*settings, "precision"));
  if (ranks.count > 1)
    printf(", on each of %d ranks; sharded: %s", ranks.count, chosen_word(*settings, "shard"));
  if (ranks.count > 1 && t->loss.frames < LEAST_FRAMES_A_RANK * ranks.count)
    printf("\nWarning    a batch has about %.0f frames, too few to feed %d ranks; for a new run, give "
           "--batch-atoms %.0f or more",
           t->loss.frames, ranks.count, ADVISED_FRAMES_A_RANK * ranks.count * t->loss.atoms / t->loss.frames);
  printf("\nOutput     %s\n", printable(t->folder));
  if (mlip_pressure_warning(p))
    printf("Warning    %s\n", mlip_pressure_warning(p));
  if (t->state.step)
    printf("Resuming   after step %ld, with %d epochs finished\n", (long)t->state.step, t->state.n_finished);
  if (parts_of_run(settings) > 1 && t->state.rounds.epochs != settings->epochs)
    printf("Rounds     ended by other --epochs; the run goes on as with --schedule linear\n");
  printf("\nProgress, with the %s MAE:\n", t->prepared->data.sets[VALID].count ? "validation" : "training");
  fflush(stdout);
}

/* Measures the errors of the potential as it will be deployed, saves it with them, and writes the report. */
static void conclude(trainer *t) {
  static const char *const set_keys[] = {[TRAIN] = "train", [VALID] = "valid", [TEST] = "test"};
  const train_settings *settings = t->settings;
  const run_state *s = &t->state;
  assessment *results = NEW(assessment, TEST + 1);
  if (!s->best_epoch)
    die("%s: the validation loss was never finite; check those frames, or start again with a lower "
        "--learning-rate",
        t->folder);
  if (s->n_finished < planned_epochs(settings, s))
    printf("Stopped early: the loss has not fallen since epoch %d.\n", s->least_epoch);
  if (s->history[s->n_finished - 1].skipped)
    printf("Skipped %.0f steps whose gradient was not finite.\n", s->history[s->n_finished - 1].skipped);
  mlip_potential *best = with_blank_spread(best_potential(t));
  const evaluator e = evaluator_new(best, &settings->device);
  calibrate_spread(best, &e, t->prepared);
  json_t *all_errors = json_object();
  for (purpose use = TRAIN; use <= TEST; use++) {
    assess(&results[use], &e, &t->prepared->data, t->prepared->data.sets[use]);
    if (!results[use].n_frames)
      continue;
    error_table_print(&results[use].table, text("%s errors", PURPOSE_NAMES[use]));
    json_object_set_new(all_errors, set_keys[use], errors_json(&results[use].table.all));
  }
  add_provenance(best, json_pack("{s:i, s:i, s:o}", "epochs", s->n_finished, "best_epoch", s->best_epoch,
                                 "errors", all_errors));
  if (!ranks.rank) {
    CHECKED(mlip_save, best, text("%s/" RUN_MODEL, t->folder));
    write_report(t->folder, &e, t->prepared, s, results);
  }
  const words found = findings(t->prepared, s);
  for (int k = 0; k < found.count; k++)
    printf("\n%s\n", found.at[k]);
  printf("\nKept epoch %d. See %s/" RUN_REPORT ".\n", s->best_epoch, printable(t->folder));
  mlip_context_free(e.context);
  mlip_potential_free(best);
  free(results);
}

/* Returns whether it finished. A folder is only made once nothing is left to refuse. */
static bool train_member(const preparation *p, int member) {
  const train_settings *settings = &p->settings;
  trainer t = {.folder = settings->committee > 1 ? text("%s/%d", settings->out, member + 1) : settings->out,
               .seed = settings->seed + member,
               .settings = settings,
               .prepared = p};
  checkpoint earlier;
  const bool is_resumed = checkpoint_open(&earlier, t.folder);
  if (is_resumed) {
    require_same_inputs(&earlier, p, t.folder);
    t.potential = checkpoint_potential(&earlier);
    require_own_model(t.folder, t.potential);
  } else {
    t.potential = starting_potential(p, t.seed);
    record_d3(t.potential, settings->d3);
    record_origin(t.potential, p, t.seed);
  }
  trainer_start(&t, is_resumed ? checkpoint_variants(&earlier) : NULL);
  if (is_resumed)
    checkpoint_restore(&earlier, &t.state, t.trained.context);
  ranks_wait();
  if (!ranks.rank) {
    claim_folder(settings->out);
    claim_folder(t.folder);
    if (!is_resumed)
      require_unused(t.folder);
  }

  print_choices(&t);
  const bool has_finished = fit(&t);
  mlip_context_free(t.trained.context);
  if (has_finished)
    conclude(&t);
  else
    printf("Stopped after step %ld, with a checkpoint. The same command goes on from there.\n",
           (long)t.state.step);
  mlip_potential_free(t.potential);
  return has_finished;
}

/* With --epochs 0. It starts from the file itself, so that no prediction changes. */
static void calibrate_only(const preparation *p) {
  const train_settings *settings = &p->settings;
  mlip_potential *loaded;
  CHECKED(mlip_load, settings->init, &loaded);
  mlip_potential *potential = with_blank_spread(loaded);
  mlip_options options = settings->device;
  options.no_dispersion = settings->d3 || !settings->has.dispersion || settings->dispersion == D3_EXCLUDED;
  const evaluator e = evaluator_new(potential, &options);
  calibrate_spread(potential, &e, p);
  assessment *found = NEW(assessment, 1);
  assess(found, &e, &p->data, p->data.sets[VALID]);
  if (found->n_frames)
    error_table_print(&found->table, "Validation errors");
  add_provenance(potential, json_pack("{s:o}", "calibrated_on", names_of_data(settings)));
  if (!ranks.rank) {
    claim_folder(settings->out);
    require_unused(settings->out);
    CHECKED(mlip_save, potential, text("%s/" RUN_MODEL, settings->out));
  }
  mlip_context_free(e.context);
  mlip_potential_free(potential);
  free(found);
}

static void require_compatible(const train_settings *s) {
  if (only_calibrates(s) && (!s->init || s->is_resumed))
    die("--epochs 0 only gives a potential its spreads; add --init FILE.mlip, and a new folder as --out");
  if (only_calibrates(s) && (s->model_settings || s->elements || s->committee > 1))
    die("--epochs 0 keeps the potential as it is; leave out --set, --elements and --committee");
  if (s->init && (s->model || s->has.cutoff || s->has.layers || s->has.channels || s->has.l_max))
    die("--init gives the model; leave out --model, --cutoff, --layers, --channels and --l-max");
  if (!s->init && (s->replay.count || s->elements || s->has.dispersion))
    die("--replay, --elements and --dispersion are for fine-tuning; add --init FILE.mlip");
  if (s->d3 && s->has.dispersion && s->dispersion == D3_EXCLUDED)
    die("--d3 is for labels that include dispersion; leave out either it or --dispersion excluded");
  if (s->d3)
    require_known_d3(s->d3);
}

/* All but those that follow from the data. */
static train_settings read_settings(int argc, char **argv) {
  train_settings settings = {0};
  const command train = train_command(&settings);
  const arguments found = parse_options(&train, argc, argv);
  settings.data = found.operands;
  if (!settings.data.count)
    die("no training file is given; try mlip-train train.xyz, or see mlip-train --help");
  start_clock(settings.max_time);
  if (!settings.out)
    settings.out = default_folder(settings.data.at[0]);
  if (!settings.device.threads)
    settings.device.threads = ranks.threads;
  settings.device.local_rank = ranks.local_rank;
  settings.device.no_dispersion = true; /* the labels lack it, or have it taken off */
  inspect_folder(&settings, found.given);
  require_compatible(&settings);
  fill_in_rates(&settings);
  return settings;
}

int main(int argc, char **argv) {
  const double started = seconds_now();
  ranks_start();
  const train_settings settings = read_settings(argc, argv);
  preparation p;
  prepare(&p, &settings);
  const int n_fits = only_calibrates(&settings) ? 0 : settings.committee;
  if (!n_fits)
    calibrate_only(&p);
  for (int member = 0; member < n_fits; member++) {
    if (!train_member(&p, member)) {
      ranks_finish();
      return EXIT_CONTINUE;
    }
  }
  printf("Finished in %.1f s. Next: mlip-deploy %s -o potential.mlip\n", seconds_now() - started,
         printable(settings.out));
  ranks_finish();
  return finish();
}
