/* Puts the report of a finished run together, with its learning curves, its times and the frames left out. */
#include "report/report.h"

#include "fit/calibrate.h"
#include "report/findings.h"
#include "report/page.h"
#include "report/plot.h"
#include "report/sections.h"
#include "run_folder.h"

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
  write_plot(out, PLAIN, "Drift of the forces from the parent", "epoch", "meV/Å", &curve, 1);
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
  write_plot(out, LOG_Y, title, "epoch", unit, (series[]){train, valid}, 2);
}

static void write_curves(FILE *out, const run_state *s) {
  fputs("<h2>Learning curves</h2><section>", out);
  write_learning_curve(out, s, "Loss", "", loss_of);
  write_learning_curve(out, s, "Energy MAE", "meV/atom", energy_mae_of);
  write_learning_curve(out, s, "Force MAE", "meV/Å", force_mae_of);
  write_drift(out, s);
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
  if (!found->n_left_out) {
    fputs("<p>No frame was left out.</p>", out);
    return;
  }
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
  begin_page(out, folder);
  const mlip_potential *potential = best->potential;
  fprintf(out,
          "<p>%s for %s, with %zu weights and a cutoff of %g Å. These are the averaged weights of epoch "
          "%d of %d.</p>",
          mlip_model(potential), mlip_element_list(potential), count_model_weights(potential),
          mlip_number_setting(potential, "r_max", 0), s->best_epoch, s->n_finished);
  if (mlip_pressure_warning(potential))
    fprintf(out, "<p><strong>Warning:</strong> %s</p>", mlip_pressure_warning(potential));
  if (mlip_dispersion(potential))
    fputs("<p>D3 is added when this potential is used. The labels and curves on this page lack it.</p>", out);
  write_error_summary(out, results);
  const words found = findings(p, s);
  for (int k = 0; k < found.count; k++)
    fprintf(out, "<p>%s</p>", found.at[k]);
  write_left_out(out, &p->screened);
  write_curves(out, s);
  write_error_details(out, &p->data, results);
  write_coverage(out, best, p);
  write_equations_of_state(out, best, p);
  write_dimers(out, best, &p->stats);
  write_times(out, s);
  fputs("</html>\n", out);
  commit_output();
}
