/* The report's sections on errors: tables, parity plots, and how well the spreads foresee the errors. */
#include "report/page.h"
#include "report/plot.h"
#include "report/sections.h"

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

static void write_charge_errors(FILE *out, const assessment *results) {
  bool has_any = false;
  for (purpose use = TRAIN; use <= TEST; use++) {
    const errors *e = &results[use].table.all;
    if (!e->charge.count && !e->dipole.count && !e->born.count)
      continue;
    if (!has_any)
      fputs(
          "<p></p><table><tr><th><th colspan=2>Charge, e<th colspan=2>Dipole, e·Å<th colspan=2>Born charge, e"
          "<tr><th>Set<th>MAE<th>RMSE<th>MAE<th>RMSE<th>MAE<th>RMSE",
          out);
    has_any = true;
    begin_row(out, PURPOSE_NAMES[use]);
    write_mae_and_rmse(out, e->charge, 1, 4);
    write_mae_and_rmse(out, e->dipole, 1, 4);
    write_mae_and_rmse(out, e->born, 1, 4);
  }
  if (has_any)
    fputs("</table>", out);
}

void write_error_summary(FILE *out, const assessment *results) {
  begin_errors(out, "Errors", "Set");
  for (purpose use = TRAIN; use <= TEST; use++)
    write_errors(out, PURPOSE_NAMES[use], &results[use].table.all);
  fputs("</table>", out);
  write_charge_errors(out, results);
}

static void write_one_parity(FILE *out, const char *title, const char *unit,
                             const double samples[SAMPLES][2]) {
  const series dots = {.count = SAMPLES, .points = (double (*)[2])samples, .as_dots = true};
  write_plot(out, PARITY, title, text("label, %s", unit), text("prediction, %s", unit), &dots, 1);
}

static void write_parity(FILE *out, const char *set_name, const assessment *a) {
  fprintf(out, "<h2>Parity, on the %s frames</h2><section>", set_name);
  write_one_parity(out, "Energy above the references", "eV/atom", a->samples.energies);
  write_one_parity(out, "Force components", "eV/Å", a->samples.forces);
  write_one_parity(out, "Stress components", "GPa", a->samples.stresses);
  fputs("</section>", out);
}

/* The root mean squares of spread and error, in groups of equal size with rising spreads. */
static series grouped_by_spread(const double samples[SAMPLES][2]) {
  enum { MOST_GROUPS = 10, LEAST_IN_GROUP = 10 };
  series known = {0};
  for (int k = 0; k < SAMPLES; k++)
    if (isfinite(samples[k][0] + samples[k][1]))
      add_point(&known, samples[k][0], samples[k][1]);
  const int n_groups = MIN(MOST_GROUPS, known.count / LEAST_IN_GROUP);
  series line = {.name = "root mean square"};
  if (n_groups)
    qsort(known.points, known.count, sizeof *known.points, compare_doubles);
  for (int group = 0; group < n_groups; group++) {
    error_sum spreads = {0};
    error_sum errors = {0};
    for (int k = group * known.count / n_groups; k < (group + 1) * known.count / n_groups; k++) {
      add_error(&spreads, known.points[k][0]);
      add_error(&errors, known.points[k][1]);
    }
    add_point(&line, root_mean_square(spreads), root_mean_square(errors));
  }
  free(known.points);
  return line;
}

/* Errors that vanish by symmetry would stretch the axes over many decades, so they get no dots. */
static void write_one_spread(FILE *out, const char *title, const char *unit,
                             const double samples[SAMPLES][2]) {
  const double least_ratio = 0.02;
  series dots = {.as_dots = true};
  for (int k = 0; k < SAMPLES; k++)
    if (samples[k][1] >= least_ratio * samples[k][0])
      add_point(&dots, samples[k][0], samples[k][1]);
  const series both[] = {dots, grouped_by_spread(samples)};
  write_plot(out, LOG_PARITY, title, text("spread, %s", unit), text("error, %s", unit), both, COUNT(both));
}

static void write_spreads(FILE *out, const char *set_name, const assessment *a) {
  fprintf(out, "<h2>Spread against error, on the %s frames</h2>", set_name);
  fputs("<p>Single errors scatter widely. Their root mean square should follow the diagonal.</p><section>",
        out);
  write_one_spread(out, "Energy", "meV/atom", a->samples.energy_spreads);
  write_one_spread(out, "Force on an atom", "meV/Å", a->samples.force_spreads);
  write_one_spread(out, "Stress components", "GPa", a->samples.stress_spreads);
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
void write_error_details(FILE *out, const dataset *data, const assessment *results) {
  static const char *const set_names[] = {[TRAIN] = "training", [VALID] = "validation", [TEST] = "test"};
  purpose shown = TRAIN;
  if (results[VALID].n_frames)
    shown = VALID;
  if (results[TEST].n_frames)
    shown = TEST;
  write_parity(out, set_names[shown], &results[shown]);
  write_spreads(out, set_names[shown], &results[shown]);
  write_errors_by_type(out, set_names[shown], &results[shown].table);
  write_errors_by_element(out, &results[shown]);
  write_worst_frames(out, data, data->sets[shown], &results[shown]);
}
