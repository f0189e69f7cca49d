/* Writes the report of a finished run: its errors, learning curves, parity plots, dimers and times. */
#include "report/report.h"

#include "report/findings.h"
#include "report/plot.h"
#include "run_folder.h"

static const char style[] =
    "body{font:15px/1.45 system-ui,sans-serif;color:#1c2430;background:#fff}\n"
    "body{max-width:1180px;margin:2em auto;padding:0 1em}\n"
    "h1{overflow-wrap:anywhere}\n"
    "h2{margin-top:1.8em;border-bottom:1px solid #d5dae1}\n"
    "section{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(340px,100%),1fr));gap:1.2em}\n"
    "figure{margin:0}\n"
    "figcaption span{margin-left:.6em;white-space:nowrap}\n"
    "svg text{font-size:12px;fill:#4a5565}\n"
    "table{border-collapse:collapse;font-variant-numeric:tabular-nums;display:block;overflow-x:auto}\n"
    "td,th{padding:.2em .8em;text-align:right;border-bottom:1px solid #e8ebef}\n"
    "tr>:first-child{text-align:left}\n"
    "meter{width:14em}\n"
    "path{fill:none;stroke:currentColor;stroke-linecap:round;stroke-linejoin:round}\n"
    ".grid{stroke:#e8ebef}\n"
    ".ideal{stroke:#8a94a3}\n"
    ".line{stroke-width:1.8}\n"
    ".dots{stroke-width:4;opacity:.65}\n"
    ".c0{color:#0072b2}.c1{color:#d55e00}.c2{color:#009e73}\n"
    ".c3{color:#a8558a}.c4{color:#8a6d00}.c5{color:#444}\n";

static void begin_row(FILE *out, const char *name) {
  fputs("\n<tr><td>", out);
  write_escaped(out, name);
}

static void write_cell(FILE *out, double value, int decimals) {
  if (isnan(value))
    fputs("<td>–", out);
  else
    fprintf(out, "<td>%.*f", decimals, value);
}

static void write_text_cell(FILE *out, const char *words) {
  fputs("<td>", out);
  write_escaped(out, words);
}

static void write_mae_and_rmse(FILE *out, error_sum s, double unit, int decimals) {
  write_cell(out, unit * mean_absolute(s), decimals);
  write_cell(out, unit * root_mean_square(s), decimals);
}

static void write_errors(FILE *out, const char *name, const errors *e) {
  if (!e->n_frames)
    return;
  begin_row(out, name);
  write_cell(out, e->n_frames, 0);
  write_mae_and_rmse(out, e->energy, MEV, 2);
  write_mae_and_rmse(out, e->force, MEV, 1);
  write_mae_and_rmse(out, e->stress, GPA, 3);
}

static void begin_errors(FILE *out, const char *title, const char *first) {
  fprintf(out,
          "<h2>%s</h2><table><tr><th><th><th colspan=2>Energy, meV/atom<th colspan=2>Force, meV/Å<th "
          "colspan=2>Stress, GPa"
          "<tr><th>%s<th>Frames<th>MAE<th>RMSE<th>MAE<th>RMSE<th>MAE<th>RMSE",
          title, first);
}

/* A curve with the epochs along x, whose values are still to be filled in. */
static series curve_over_epochs(const char *name, const run_state *s) {
  const series curve = {
      .name = name, .count = s->n_finished, .points = allocate(s->n_finished, sizeof *curve.points)};
  for (int k = 0; k < s->n_finished; k++)
    curve.points[k][0] = k + 1;
  return curve;
}

static void write_drift(FILE *out, const run_state *s) {
  if (!s->n_watched)
    return;
  const series curve = curve_over_epochs(NULL, s);
  for (int k = 0; k < s->n_finished; k++)
    curve.points[k][1] = MEV * mean_absolute(s->history[k].drift);
  write_plot(out, LINES, "Drift of the forces from the parent", "epoch", "meV/Å", &curve, 1);
}

static double loss_of(const struct outcome *o) {
  return o->loss;
}

static double energy_mae_of(const struct outcome *o) {
  return MEV * mean_absolute(o->errors.energy);
}

static double force_mae_of(const struct outcome *o) {
  return MEV * mean_absolute(o->errors.force);
}

static void write_learning_curve(FILE *out, const run_state *s, const char *title, const char *unit,
                                 double (*value_of)(const struct outcome *o)) {
  const series train = curve_over_epochs("training", s);
  const series valid = curve_over_epochs(s->history[0].valid.errors.n_frames ? "validation" : NULL, s);
  for (int k = 0; k < s->n_finished; k++) {
    train.points[k][1] = value_of(&s->history[k].train);
    valid.points[k][1] = value_of(&s->history[k].valid);
  }
  write_plot(out, LOG_LINES, title, "epoch", unit, (series[]){train, valid}, 2);
}

static void write_curves(FILE *out, const run_state *s) {
  fputs("<h2>Learning curves</h2><section>", out);
  write_learning_curve(out, s, "Loss", "", loss_of);
  write_learning_curve(out, s, "Energy MAE", "meV/atom", energy_mae_of);
  write_learning_curve(out, s, "Force MAE", "meV/Å", force_mae_of);
  write_drift(out, s);
  fputs("</section>", out);
}

static void write_parity(FILE *out, const char *set_name, const assessment *a) {
  const series energies = {.count = SAMPLES, .points = (double (*)[2])a->energies};
  const series forces = {.count = SAMPLES, .points = (double (*)[2])a->forces};
  fprintf(out, "<h2>Parity, on the %s frames</h2><section>", set_name);
  write_plot(out, PARITY, "Energy above the references", "label, eV/atom", "prediction, eV/atom", &energies,
             1);
  write_plot(out, PARITY, "Force components", "label, eV/Å", "prediction, eV/Å", &forces, 1);
  fputs("</section>", out);
}

static void write_errors_by_type(FILE *out, const char *set_name, const error_table *table) {
  enum { MOST_TYPES = 1000 };
  begin_errors(out, text("Errors by config_type, on the %s frames", set_name), "config_type");
  for (int k = 0; k < MIN(table->n_types, MOST_TYPES); k++)
    write_errors(out, table->types->at[k], &table->by_type[k]);
  fputs("</table>", out);
}

static void write_errors_by_element(FILE *out, const assessment *a) {
  if (!a->table.all.force.count)
    return;
  fputs("<h2>Force errors by element</h2><table><tr><th>Element<th>Atoms<th>MAE, meV/Å<th>RMSE, meV/Å", out);
  for (int z = 0; z < N_NUMBERS; z++) {
    const error_sum components = a->by_element[z];
    if (!components.count)
      continue;
    begin_row(out, mlip_symbol(z));
    write_cell(out, components.count / 3, 0);
    write_mae_and_rmse(out, components, MEV, 1);
  }
  fputs("</table>", out);
}

static void write_worst_frames(FILE *out, const dataset *data, frame_set set, const assessment *a) {
  fputs("<h2>The worst frames</h2><table><tr><th>Place<th>config_type<th>Atoms"
        "<th>Energy error, meV/atom<th>Force RMSE, meV/Å",
        out);
  for (const struct bad_frame *bad = a->worst; bad < a->worst + N_WORST; bad++) {
    if (bad->score == 0)
      break;
    const frame *f = dataset_peek(data, &set.at[(long)bad->index]);
    begin_row(out, place_of(f));
    write_text_cell(out, f->type);
    write_cell(out, f->about.n_atoms, 0);
    write_cell(out, MEV * bad->energy_error, 2);
    write_cell(out, MEV * bad->force_error, 1);
  }
  fputs("</table>", out);
}

/* Of the set that says most about new frames. */
static void write_details(FILE *out, const dataset *data, const assessment *results) {
  static const char *const set_names[] = {[TRAIN] = "training", [VALID] = "validation", [TEST] = "test"};
  purpose shown = TRAIN;
  if (results[VALID].n_frames)
    shown = VALID;
  if (results[TEST].n_frames)
    shown = TEST;
  write_parity(out, set_names[shown], &results[shown]);
  write_errors_by_type(out, set_names[shown], &results[shown].table);
  write_errors_by_element(out, &results[shown]);
  write_worst_frames(out, data, data->sets[shown], &results[shown]);
}

/* The energy above that of the atoms apart, from the cutoff inwards until it leaves the plot. */
static series dimer_curve(const evaluator *e, const statistics *stats, int first, int second) {
  enum { POINTS = 120 };
  const double shortest = 0.3; /* Å */
  const double highest = 10;   /* eV */
  const double cutoff = mlip_number_setting(e->potential, "r_max", 0);
  series curve = {.name = text("%s–%s", mlip_symbol(stats->atomic_numbers[first]),
                               mlip_symbol(stats->atomic_numbers[second])),
                  .points = allocate(POINTS, sizeof *curve.points)};
  double apart = 0;
  for (int k = 0; k < POINTS; k++) {
    const double r = cutoff - (cutoff - shortest) * k / POINTS;
    const mlip_structure dimer = {.n_atoms = 2,
                                  .positions = (double[]){0, 0, 0, r, 0, 0},
                                  .elements = (int[]){first, second},
                                  .state = usual_state(e->potential)};
    double energy = 0;
    if (mlip_compute(e->context, &dimer, 1, &(mlip_results){.energy = &energy}, NULL))
      break;
    if (k == 0)
      apart = energy;
    curve.points[k][0] = r;
    curve.points[k][1] = fmax(-highest, fmin(energy - apart, highest));
    curve.count++;
    if (fabs(energy - apart) >= highest)
      break;
  }
  return curve;
}

/* Of the commonest elements. */
static void write_dimers(FILE *out, const evaluator *e, const statistics *stats) {
  enum { MOST = 6 };
  int chosen[MOST];
  int n = 0;
  for (int k = 0; k < stats->n_elements; k++) {
    const double n_atoms = stats->atoms[stats->atomic_numbers[k]];
    int n_commoner = 0;
    for (int z = 0; z < N_NUMBERS; z++)
      n_commoner += stats->atoms[z] > n_atoms;
    if (n_atoms > 0 && n_commoner < MOST && n < MOST)
      chosen[n++] = k;
  }
  fputs("<h2>Dimers</h2><p>Unless the data has dimers, only the wall at short range means much.</p><section>",
        out);
  for (int i = 0; i < n; i++) {
    series curves[MOST];
    for (int j = i; j < n; j++)
      curves[j - i] = dimer_curve(e, stats, chosen[i], chosen[j]);
    write_plot(out, LINES, "Energy", "distance, Å", "eV", curves, n - i);
  }
  fputs("</section>", out);
}

static void write_times(FILE *out, const run_state *s) {
  static const char *const names[N_ACTIVITIES] = {
      [READING] = "Reading frames",           [LISTS] = "Neighbour lists", [MODEL] = "Energies and forces",
      [GRADIENT] = "Gradients and optimiser", [VALIDATION] = "Validation", [SAVING] = "Saving"};
  double spent[N_ACTIVITIES] = {0};
  double total = 0;
  for (const epoch_record *r = s->history; r <= s->history + s->n_finished; r++) {
    for (int k = 0; k < N_ACTIVITIES; k++) {
      spent[k] += r->spent[k];
      total += r->spent[k];
    }
  }
  fputs("<h2>Where the time went</h2><table><tr><th>Activity<th>Seconds<th>%<th>", out);
  for (int k = 0; k < N_ACTIVITIES; k++) {
    begin_row(out, names[k]);
    write_cell(out, spent[k], 2);
    write_cell(out, 100 * spent[k] / total, 1);
    fprintf(out, "<td><meter value=%.3f></meter>", spent[k] / total);
  }
  fputs("</table>", out);
}

static void write_left_out(FILE *out, const screening *found) {
  if (!found->n_left_out)
    return;
  fprintf(out, "<h2>Frames left out: %ld</h2><table><tr><th>Place<th>Reason", found->n_left_out);
  for (long k = 0; k < MIN(found->n_left_out, MOST_NAMED); k++) {
    begin_row(out, found->left_out[k].place);
    write_text_cell(out, found->left_out[k].reason);
  }
  fputs("</table>", out);
}

void write_report(const char *folder, const evaluator *best, const preparation *p, const run_state *s,
                  const assessment *results) {
  FILE *out = open_output(text("%s/" RUN_REPORT, folder));
  fputs("<!DOCTYPE html><html lang=en><meta charset=utf-8><meta name=viewport "
        "content='width=device-width'><title>",
        out);
  write_escaped(out, folder);
  fprintf(out, "</title>\n<style>%s</style><h1>Training report: ", style);
  write_escaped(out, folder);
  const mlip_potential *potential = best->potential;
  fprintf(out,
          "</h1><p>%s for %s, with %zu weights and a cutoff of %g Å. These are the averaged weights of epoch "
          "%d of %d.</p>",
          mlip_model(potential), mlip_element_list(potential), mlip_weight_count(potential),
          mlip_number_setting(potential, "r_max", 0), s->best_epoch, s->n_finished);
  if (mlip_pressure_warning(potential))
    fprintf(out, "<p><strong>Warning:</strong> %s</p>", mlip_pressure_warning(potential));
  begin_errors(out, "Errors", "Set");
  for (purpose use = TRAIN; use <= TEST; use++)
    write_errors(out, PURPOSE_NAMES[use], &results[use].table.all);
  fputs("</table>", out);
  const words found = findings(p, s);
  for (int k = 0; k < found.count; k++)
    fprintf(out, "<p>%s</p>", found.at[k]);
  write_left_out(out, &p->screened);
  write_curves(out, s);
  write_details(out, &p->data, results);
  write_dimers(out, best, &p->stats);
  write_times(out, s);
  fputs("</html>\n", out);
  commit_output();
}
