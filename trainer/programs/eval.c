/* mlip-eval: a potential's predictions for structures, and its errors where they have labels. */
#include "eval/polarisation.h"
#include "eval/selection.h"

enum { AUTO, YES, NO }; /* the words of --born-charges */

typedef struct {
  words paths;
  output_file output;
  bool json;
  int n_selected;
  const char *d3;
  int born_charges;
  mlip_options device;
  reading how;
} eval_settings;

static eval_settings read_settings(int argc, char **argv) {
  eval_settings settings = {.output.format = XYZ_FILE};
  const option options[] = {
      HEADING("Options:"),
      OUTPUT_OPTIONS(
          settings.output, "FILE",
          "Write the frames with their predictions. In XYZ, the labels stay as REF_energy and so on."),
      {"json", NULL, "Print the errors as JSON, in eV and Å.", .flag = &settings.json},
      {"select", "K",
       "Write only up to K frames, without labels: those that the potential is least sure of, and that "
       "differ from each other.",
       .integer = &settings.n_selected, .low = 1, .high = 20000},
      {"d3", "FUNCTIONAL|none",
       "Add this D3 dispersion, or leave out the one that the potential is meant for.",
       .string = &settings.d3},
      {"born-charges", "auto|yes|no",
       "Compute Born charges, which takes four times as long. With auto, they are computed where frames have "
       "them, and for -o if the potential was trained with --coulomb.",
       .initial = "auto", .choice = &settings.born_charges},
      DEVICE_OPTIONS(settings.device),
      READING_OPTIONS(settings.how),
      {0}};

  const command eval_command = {
      .usage = "Usage: mlip-eval POTENTIAL.mlip FILE... [options]\n\n"
               "Reports a potential's errors on labelled frames, and writes its predictions.",
      .examples = "  mlip-eval Si.mlip test.xyz\n  mlip-eval Si.mlip test.xyz --json\n"
                  "  mlip-eval Si.mlip unlabelled.xyz -o predicted.xyz\n"
                  "  mlip-eval Si.mlip trajectory.xyz --select 50 -o to_label.xyz\n",
      .options = options};
  settings.paths = parse_options(&eval_command, argc, argv).operands;
  settings.how.may_lack_labels = settings.output.path != NULL;
  return settings;
}

typedef struct {
  const eval_settings *settings;
  selection selection;
  mlip_watch watch;
  long n_warnings, n_close_frames, n_novel_frames;
  polarisation_notes notes;
  mlip_potential *potential;
  evaluator evaluator;
  batch batch;
  extras *extras; /* by frame of the batch */
  name_table types;
  error_table table;
  frame_writer *out; /* or NULL */
} job;

static void require_known_elements(const job *j) {
  for (const frame *f = j->batch.frames; f < j->batch.frames + j->batch.n_frames; f++)
    for (const atom_record *atom = f->atoms; atom < f->atoms + f->about.n_atoms; atom++)
      if (mlip_element_index(j->potential, atom->number) < 0)
        frame_die(f, "%s is not among the potential's elements (%s); use a potential that was trained on it",
                  mlip_symbol(atom->number), mlip_element_list(j->potential));
}

static bool has_forces_or_virials(const batch *b) {
  for (const frame *f = b->frames; f < b->frames + b->n_frames; f++)
    if (!isnan(f->about.virial[0]) || count_known_forces(f))
      return true;
  return false;
}

static void choose_born_charges(job *j) {
  const int choice = j->settings->born_charges;
  const bool are_usual = j->out && !j->selection.wanted && mlip_has_cell_dipole(j->potential);
  if (choice == NO)
    j->evaluator.born_charges = BORN_NEVER;
  else if (choice == YES || are_usual)
    j->evaluator.born_charges = BORN_ALWAYS;
}

/* To save time, the potential gives forces only once they are of use. */
static void update_evaluator(job *j) {
  const bool is_first = !j->evaluator.context;
  const bool needs_born_charges = mlip_has_charges(j->potential) && has_born_labels(&j->batch);
  const bool needs_forces =
      j->out || j->evaluator.has_forces || needs_born_charges || has_forces_or_virials(&j->batch);
  if (!is_first && needs_forces == j->evaluator.has_forces)
    return;
  mlip_context_free(j->evaluator.context);
  mlip_options options = j->settings->device;
  options.no_forces = !needs_forces;
  options.overlaps = true;
  j->evaluator = evaluator_new(j->potential, &options);
  j->evaluator.gives_spreads = j->selection.wanted || (j->out && j->out->text);
  choose_born_charges(j);
  const char *slowness = strchr(mlip_device(j->evaluator.context), ';');
  if (is_first && slowness)
    fprintf(stderr, "mlip-eval: warning:%s\n", slowness + 1);
}

static void warn_of_close_pairs(job *j) {
  enum { MOST_WARNINGS = 10 };
  const mlip_close_pair *pairs;
  const int count = mlip_close_pairs(j->evaluator.context, &pairs);
  for (const mlip_close_pair *pair = pairs; pair < pairs + count; pair++) {
    if (pair == pairs || pair->structure != pair[-1].structure)
      j->n_close_frames++;
    const char *warning = j->n_warnings < MOST_WARNINGS ? mlip_warning(&j->watch, pair) : NULL;
    if (!warning)
      continue;
    j->n_warnings++;
    fprintf(stderr, "mlip-eval: warning: %s: atoms %d and %d %s\n",
            place_of(&j->batch.frames[pair->structure]), pair->atoms[0] + 1, pair->atoms[1] + 1, warning);
  }
}

static bool has_left_the_data(const frame *f, const mlip_results *predicted) {
  if (!predicted->novelty)
    return false;
  for (int atom = 0; atom < f->about.n_atoms; atom++)
    if (predicted->novelty[atom] > 1)
      return true;
  return false;
}

static void run_batch(job *j) {
  batch *b = &j->batch;
  if (!b->n_frames)
    return;
  require_known_elements(j);
  update_evaluator(j);
  batch_evaluate(b, &j->evaluator);
  warn_of_close_pairs(j);
  size_t first_atom = 0;
  for (int k = 0; k < b->n_frames; k++) {
    const mlip_results predicted = results_at(b, k, first_atom);
    first_atom += b->frames[k].about.n_atoms;
    j->n_novel_frames += has_left_the_data(&b->frames[k], &predicted);
    note_polarisation(&j->notes, &b->frames[k], &predicted);
    if (j->selection.wanted)
      consider_frame(&j->selection, &b->frames[k], &j->extras[k], &predicted);
    else if (j->out)
      write_frame(j->out, &b->frames[k], &j->extras[k], &predicted);
    extras_free(&j->extras[k]);
    forget_unweighted_labels(&b->frames[k]);
  }
  error_table_add(&j->table, b);
  batch_clear(b);
}

static void run_file(job *j, const char *path) {
  enum { BATCH_ATOMS = 8 * EVALUATION_ATOMS };
  reader r;
  reader_open(&r, path, &j->settings->how);
  if (j->out && j->out->text)
    r.keeps = EXTRAS_BESIDE_PREDICTIONS;
  while (reader_next(&r)) {
    frame *f = batch_next(&j->batch);
    const frame spare = *f; /* the batch and the reader swap their arrays, which saves a copy */
    *f = r.frame;
    r.frame.atoms = spare.atoms;
    r.frame.born = spare.born;
    f->about.type = intern_name(&j->types, f->type);
    f->type = j->types.at[f->about.type];
    GROW(j->extras, j->batch.n_frames + 1);
    j->extras[j->batch.n_frames] = r.extras;
    batch_add(&j->batch);
    if (j->batch.n_atoms >= BATCH_ATOMS)
      run_batch(j);
  }
}

static void print_results(const job *j) {
  const errors *all = &j->table.all;
  const char *output = j->settings->output.path;
  if (j->n_close_frames > 1)
    fprintf(stderr, "mlip-eval: warning: %ld of %ld frames have such pairs\n", j->n_close_frames,
            (long)all->n_frames);
  if (j->n_novel_frames && !j->selection.wanted)
    fprintf(
        stderr,
        "mlip-eval: warning: %ld of %ld frames have left the training data; see their max_novelty in %s\n",
        j->n_novel_frames, (long)all->n_frames, output);
  warn_of_polarisation(&j->notes, all->born, j->settings->how.transposes_born);
  const bool has_labels = has_errors(all);
  if (all->energy.count && all->energy.count < all->n_frames)
    fprintf(stderr, "mlip-eval: warning: only %ld of %ld frames have an energy to compare with\n",
            (long)all->energy.count, (long)all->n_frames);
  if (has_labels && j->out && !j->out->text && !j->selection.wanted)
    fprintf(stderr, "mlip-eval: warning: %s has the predictions in place of the labels; .xyz keeps both\n",
            output);
  if (j->settings->json) {
    puts(json_dumps(error_table_json(&j->table), JSON_INDENT(2) | JSON_REAL_PRECISION(10)));
    return;
  }
  if (j->out)
    printf("Wrote %ld frames to %s.\n", j->out->n_frames, output);
  if (has_labels)
    error_table_print(&j->table, "Errors");
}

int main(int argc, char **argv) {
  eval_settings settings = read_settings(argc, argv);
  const words paths = settings.paths;
  if (paths.count < 2)
    die("give a potential and a data file; try mlip-eval Si.mlip test.xyz, or see --help");
  job j = {.settings = &settings, .selection.wanted = settings.n_selected, .table.types = &j.types};
  const char *output = settings.output.path;
  if (output)
    check_output(&settings.output, paths);
  CHECKED(mlip_load, paths.at[0], &j.potential);
  if (settings.born_charges == YES && !mlip_has_charges(j.potential))
    die("%s: it has no charges, and so no Born charges; train one with mlip-train --coulomb", paths.at[0]);
  if (j.selection.wanted && !output)
    die("--select needs a file for its frames; add -o FILE");
  if (j.selection.wanted && !mlip_has_spread(j.potential))
    die("%s: --select needs a spread, which this potential lacks; train or fine-tune one with mlip-train",
        paths.at[0]);
  CHECKED(mlip_set_dispersion, j.potential, settings.d3);
  check_reading(&settings.how, (words){.count = paths.count - 1, .at = paths.at + 1});
  if (output) {
    j.out = NEW(frame_writer, 1);
    writer_open(j.out, &settings.output);
  }
  for (int k = 1; k < paths.count; k++)
    run_file(&j, paths.at[k]);
  run_batch(&j);
  if (j.selection.wanted)
    write_selection(&j.selection, j.out);
  if (j.out)
    writer_commit(j.out);

  print_results(&j);
  return finish();
}
