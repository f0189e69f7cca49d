#include "errors.h"

double mean_absolute(error_sum s) {
  return s.count ? s.absolute / s.count : NAN;
}
double root_mean_square(error_sum s) {
  return s.count ? sqrt(s.square / s.count) : NAN;
}

void add_error(error_sum *s, double difference) {
  if (!isfinite(difference))
    return;
  s->absolute += fabs(difference);
  s->square += difference * difference;
  s->count++;
}

void errors_add_frame(errors *e, const frame *f, const mlip_results *predicted) {
  const double volume = volume_of(&f->about);
  if (f->replay)
    return;
  e->n_frames++;
  add_error(&e->energy, (*predicted->energy - f->about.energy) / f->about.n_atoms);
  for (size_t k = 0; k < (size_t)f->about.n_atoms; k++) {
    for (int c = 0; c < 3 && predicted->forces && !isnan(f->atoms[k].force[0]); c++)
      add_error(&e->force, predicted->forces[3 * k + c] - f->atoms[k].force[c]);
    if (predicted->charges)
      add_error(&e->charge, predicted->charges[k] - f->atoms[k].charge);
  }
  for (int c = 0; c < 6 && predicted->virial && !isnan(f->about.virial[0]) && volume > 0; c++)
    add_error(&e->stress, (predicted->virial[c] - f->about.virial[c]) / volume);
}

void errors_add(errors *e, const batch *b) {
  size_t atom = 0;
  for (int k = 0; k < b->n_frames; atom += b->frames[k++].about.n_atoms) {
    const mlip_results predicted = results_at(b, k, atom);
    errors_add_frame(e, &b->frames[k], &predicted);
  }
}

void error_table_fill(error_table *table) {
  while (table->n_types < table->types->count)
    *APPEND(table->by_type, table->n_types) = (errors){0};
}

void error_table_add(error_table *table, const batch *b) {
  errors_add(&table->all, b);
  error_table_fill(table);
  size_t atom = 0;
  for (int k = 0; k < b->n_frames; atom += b->frames[k++].about.n_atoms) {
    const mlip_results predicted = results_at(b, k, atom);
    errors_add_frame(&table->by_type[b->frames[k].about.type], &b->frames[k], &predicted);
  }
}

static void print_pair(error_sum s, double unit, int decimals) {
  if (s.count)
    printf("  %9.*f %9.*f", decimals, unit * mean_absolute(s), decimals, unit * root_mean_square(s));
  else
    printf("  %9s %9s", "-", "-");
}

static void print_row(const errors *e, const char *name, int width) {
  printf("  %-*s %7.0f", width, name, e->n_frames);
  print_pair(e->energy, 1e3, 2);
  print_pair(e->force, 1e3, 1);
  print_pair(e->stress, GPA, 3);
  putchar('\n');
}

static int by_name(const void *a, const void *b, void *names) {
  return strcmp(((const char **)names)[*(const int *)a], ((const char **)names)[*(const int *)b]);
}

void error_table_print(const error_table *table, const char *title) {
  enum { MOST_ROWS = 100 };
  int width = 16, n = 0, *rows = NEW(int, table->n_types);
  for (int k = 0; k < table->n_types; k++)
    if (table->by_type[k].n_frames)
      rows[n++] = k, width = MIN(40, MAX(width, (int)strlen(table->types->at[k])));
  qsort_r(rows, n, sizeof *rows, by_name, table->types->at);
  printf("\n%-*s     energy, meV/atom         force, meV/Å          stress, GPa\n", width + 10, title);
  printf("  %-*s  frames        MAE      RMSE        MAE      RMSE        MAE      RMSE\n", width,
         "config_type");
  for (int k = 0; k < n && n > 1 && n <= MOST_ROWS; k++)
    print_row(&table->by_type[rows[k]], table->types->at[rows[k]], width);
  print_row(&table->all, "all", width);
  if (table->all.charge.count)
    printf("  Partial charges: MAE %.4f e, RMSE %.4f e\n", mean_absolute(table->all.charge),
           root_mean_square(table->all.charge));
  free(rows);
}

json_t *errors_json(const errors *e) {
  const char *const names[] = {"energy", "force", "stress", "charge"};
  const error_sum sums[] = {e->energy, e->force, e->stress, e->charge};
  json_t *result = json_pack("{s:I}", "frames", (json_int_t)e->n_frames);
  for (int k = 0; k < 8 && (k < 6 || e->charge.count); k++) {
    double value = k % 2 ? root_mean_square(sums[k / 2]) : mean_absolute(sums[k / 2]);
    json_object_set_new(result, text("%s_%s", names[k / 2], k % 2 ? "rmse" : "mae"),
                        isfinite(value) ? json_real(value) : json_null());
  }
  return result;
}

json_t *error_table_json(const error_table *table) {
  json_t *result = errors_json(&table->all), *types = json_object();
  for (int k = 0; k < table->n_types; k++)
    json_object_set_new(types, table->types->at[k], errors_json(&table->by_type[k]));
  json_object_set_new(result, "config_types", types);
  return result;
}
