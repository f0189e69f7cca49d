#include "report/report.h"

#include "report/findings.h"
#include "report/plot.h"
#include "run_folder.h"

static const char style[] =
    "body{font:15px/1.45 system-ui,sans-serif;color:#1c2430;background:#fff;max-width:1180px;margin:2em "
    "auto;padding:0 1em}\n"
    "h2{margin-top:1.8em;border-bottom:1px solid #d5dae1}h1{overflow-wrap:anywhere}\n"
    "section{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(340px,100%),1fr));gap:1.2em}\n"
    "figure{margin:0}figcaption span{margin-left:.6em;white-space:nowrap}svg "
    "text{font-size:12px;fill:#4a5565}\n"
    "table{border-collapse:collapse;font-variant-numeric:tabular-nums;display:block;overflow-x:auto}\n"
    "td,th{padding:.2em .8em;text-align:right;border-bottom:1px solid "
    "#e8ebef}tr>:first-child{text-align:left}\n"
    "path{fill:none;stroke:currentColor;stroke-linecap:round;stroke-linejoin:round}.grid{stroke:#e8ebef}\n"
    ".ideal{stroke:#8a94a3}.line{stroke-width:1.8}.dots{stroke-width:4;opacity:.65}meter{width:14em}\n"
    ".c0{color:#0072b2}.c1{color:#d55e00}.c2{color:#009e73}.c3{color:#a8558a}.c4{color:#8a6d00}.c5{color:#"
    "444}\n";

static void begin_row(FILE *out, const char *name) {
  fputs("\n<tr><td>", out);
  write_escaped(out, name);
}

static void write_cell(FILE *out, double value, int decimals) {
  fprintf(out, isnan(value) ? "<td>–" : "<td>%.*f", decimals, value);
}

static void write_errors(FILE *out, const char *name, const errors *e) {
  if (!e->n_frames)
    return;
  begin_row(out, name);
  write_cell(out, e->n_frames, 0);
  write_cell(out, 1e3 * mean_absolute(e->energy), 2), write_cell(out, 1e3 * root_mean_square(e->energy), 2);
  write_cell(out, 1e3 * mean_absolute(e->force), 1), write_cell(out, 1e3 * root_mean_square(e->force), 1);
  write_cell(out, GPA * mean_absolute(e->stress), 3), write_cell(out, GPA * root_mean_square(e->stress), 3);
}

static void begin_errors(FILE *out, const char *title, const char *first) {
  fprintf(out,
          "<h2>%s</h2><table><tr><th><th><th colspan=2>Energy, meV/atom<th colspan=2>Force, meV/Å<th "
          "colspan=2>Stress, GPa"
          "<tr><th>%s<th>Frames<th>MAE<th>RMSE<th>MAE<th>RMSE<th>MAE<th>RMSE",
          title, first);
}

static void write_drift(FILE *out, const run_state *s) {
  if (!s->n_watched)
    return;
  const series curve = {NULL, s->n_finished, allocate(s->n_finished, sizeof *curve.points)};
  for (int k = 0; k < s->n_finished; k++) {
    curve.points[k][0] = k + 1;
    curve.points[k][1] = 1e3 * mean_absolute(s->history[k].drift);
  }
  write_plot(out, LINES, "Drift of the forces from the parent", "epoch", "meV/Å", &curve, 1);
}

static void write_curves(FILE *out, const run_state *s) {
  static const char *const titles[] = {"Loss", "Energy MAE", "Force MAE"}, *const unit_names[] = {
                                                                               "", "meV/atom", "meV/Å"};
  fputs("<h2>Learning curves</h2><section>", out);
  for (int which = 0; which < COUNT(titles); which++) {
    series curves[] = {{"training", s->n_finished, NULL},
                       {s->history->valid.errors.n_frames ? "validation" : NULL, s->n_finished, NULL}};
    for (int set = 0; set < 2; set++) {
      curves[set].points = allocate(s->n_finished, sizeof *curves->points);
      for (int k = 0; k < s->n_finished; k++) {
        const struct outcome *o = set ? &s->history[k].valid : &s->history[k].train;
        curves[set].points[k][0] = k + 1,
        curves[set].points[k][1] =
            which ? 1e3 * mean_absolute(which == 1 ? o->errors.energy : o->errors.force) : o->loss;
      }
    }
    write_plot(out, LOG_LINES, titles[which], "epoch", unit_names[which], curves, 2);
  }
  write_drift(out, s);
  fputs("</section>", out);
}

static void write_details(FILE *out, const dataset *data, purpose use, const assessment *a) {
  const char *set = (const char *[]){"training", "validation", "test"}[use];
  fprintf(out, "<h2>Parity, on the %s frames</h2><section>", set);
  write_plot(out, PARITY, "Energy above the references", "label, eV/atom", "prediction, eV/atom",
             &(series){NULL, SAMPLES, (double (*)[2])a->energies}, 1);
  write_plot(out, PARITY, "Force components", "label, eV/Å", "prediction, eV/Å",
             &(series){NULL, SAMPLES, (double (*)[2])a->forces}, 1);
  fputs("</section>", out);
  begin_errors(out, text("Errors by config_type, on the %s frames", set), "config_type");
  for (int k = 0; k < MIN(a->table.n_types, 1000); k++)
    write_errors(out, data->types.at[k], &a->table.by_type[k]);
  fputs("</table>", out);
  if (a->table.all.force.count) {
    fputs("<h2>Force errors by element</h2><table><tr><th>Element<th>Atoms<th>MAE, meV/Å<th>RMSE, meV/Å",
          out);
    for (const error_sum *e = a->by_element; e < a->by_element + N_NUMBERS; e++) {
      if (!e->count)
        continue;
      begin_row(out, mlip_symbol((int)(e - a->by_element)));
      write_cell(out, e->count / 3, 0), write_cell(out, 1e3 * mean_absolute(*e), 1),
          write_cell(out, 1e3 * root_mean_square(*e), 1);
    }
    fputs("</table>", out);
  }
  fputs("<h2>The worst frames</h2><table><tr><th>Place<th>config_type<th>Atoms<th>Energy error, "
        "meV/atom<th>Force RMSE, meV/Å",
        out);
  for (const struct culprit *c = a->worst; c < a->worst + N_WORST && c->score > 0; c++) {
    const frame *f = dataset_peek(data, &data->sets[use].at[(long)c->index]);
    begin_row(out, place_of(f));
    fputs("<td>", out), write_escaped(out, f->type);
    write_cell(out, f->about.n_atoms, 0), write_cell(out, 1e3 * c->energy_error, 2),
        write_cell(out, 1e3 * c->force_error, 1);
  }
  fputs("</table>", out);
}

/* From the cutoff inwards, until the energy has risen by 10 eV. */
static series dimer_curve(const evaluator *e, const statistics *stats, int first, int second) {
  enum { POINTS = 120 };
  const double cutoff = mlip_number_setting(e->potential, "r_max", 0);
  series curve = {
      text("%s–%s", mlip_symbol(stats->atomic_numbers[first]), mlip_symbol(stats->atomic_numbers[second])), 0,
      allocate(POINTS, sizeof *curve.points)};
  for (double energy = 0, apart = 0; curve.count < POINTS && fabs(energy - apart) < 10; curve.count++) {
    const double r = cutoff - (cutoff - 0.3) * curve.count / POINTS;
    const mlip_structure dimer = {2, (double[]){0, 0, 0, r, 0, 0}, (int[]){first, second},
                                  .state = usual_state(e->potential)};
    if (mlip_compute(e->context, &dimer, 1, &(mlip_results){.energy = &energy}, NULL))
      break;
    if (!curve.count)
      apart = energy;
    curve.points[curve.count][0] = r, curve.points[curve.count][1] = fmax(-10, fmin(energy - apart, 10));
  }
  return curve;
}

/* Of the commonest elements. */
static void write_dimers(FILE *out, const evaluator *e, const statistics *stats) {
  enum { MOST = 6 };
  int chosen[MOST], n = 0;
  for (int k = 0; k < stats->n_elements && n < MOST; k++) {
    int commoner = 0;
    for (int z = 0; z < N_NUMBERS; z++)
      commoner += stats->atoms[z] > stats->atoms[stats->atomic_numbers[k]];
    if (commoner < MOST && stats->atoms[stats->atomic_numbers[k]])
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
  static const char *const names[N_ACTIVITIES] = {"Reading frames",      "Neighbour lists",
                                                  "Energies and forces", "Gradients and optimiser",
                                                  "Validation",          "Saving"};
  double spent[N_ACTIVITIES] = {0}, total = 0;
  for (const epoch_record *r = s->history; r <= s->history + s->n_finished; r++)
    for (int k = 0; k < N_ACTIVITIES; k++)
      spent[k] += r->spent[k], total += r->spent[k];
  fputs("<h2>Where the time went</h2><table><tr><th>Activity<th>Seconds<th>%<th>", out);
  for (int k = 0; k < N_ACTIVITIES; k++) {
    begin_row(out, names[k]);
    write_cell(out, spent[k], 2), write_cell(out, 100 * spent[k] / total, 1);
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
    fputs("<td>", out);
    write_escaped(out, found->left_out[k].reason);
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
  const purpose shown = results[TEST].n_frames ? TEST : results[VALID].n_frames ? VALID : TRAIN;
  write_details(out, &p->data, shown, &results[shown]);
  write_dimers(out, best, &p->stats);
  write_times(out, s);
  fputs("</html>\n", out);
  commit_output();
}
