#include "models/settings.h"

#include <math.h>
#include <string.h>

static double checked(settings *s, const char *name, const json_t *value, double low, double high) {
  if (!json_is_number(value) || json_number_value(value) < low || json_number_value(value) > high)
    fail(s->arena, MLIP_BAD_ARGUMENT, "the setting %s must be a number from %g to %g", name, low, high);
  return json_number_value(value);
}

bool has_setting(const settings *s, const char *name) {
  return json_object_get(s->given, name);
}

double real_setting(settings *s, const char *name, double fallback, double low, double high) {
  const json_t *given = json_object_get(s->given, name);
  double value = given ? checked(s, name, given, low, high) : fallback;
  json_object_set_new(s->used, name, json_real(value));
  return value;
}

int int_setting(settings *s, const char *name, int fallback, int low, int high) {
  double value = real_setting(s, name, fallback, low, high);
  if (value != floor(value))
    fail(s->arena, MLIP_BAD_ARGUMENT, "the setting %s must be a whole number", name);
  json_object_set_new(s->used, name, json_integer((int)value));
  return (int)value;
}

int width_setting(settings *s, const char *name, int fallback) {
  return int_setting(s, name, fallback, 2, 4096);
}

bool flag_setting(settings *s, const char *name, bool fallback) {
  const json_t *given = json_object_get(s->given, name);
  if (given && !json_is_boolean(given))
    fail(s->arena, MLIP_BAD_ARGUMENT, "the setting %s must be true or false", name);
  bool value = given ? json_is_true(given) : fallback;
  json_object_set_new(s->used, name, json_boolean(value));
  return value;
}

const char *text_setting(settings *s, const char *name, const char *fallback) {
  const json_t *given = json_object_get(s->given, name);
  if (given && !json_is_string(given))
    fail(s->arena, MLIP_BAD_ARGUMENT, "the setting %s must be text", name);
  const char *value = arena_printf(s->arena, "%s", given ? json_string_value(given) : fallback);
  json_object_set_new(s->used, name, json_string(value));
  return value;
}

int choice_setting(settings *s, const char *name, const char *choices) {
  char *rest = arena_printf(s->arena, "%s", choices), *choice = strsep(&rest, " ");
  const char *value = text_setting(s, name, choice);
  for (int index = 0; choice; choice = strsep(&rest, " "), index++)
    if (!strcmp(choice, value))
      return index;
  fail(s->arena, MLIP_BAD_ARGUMENT, "the setting %s must be one of: %s", name, choices);
}

/* `given` is a list of that length, one number for all, or NULL for `fallback`, which is a list or one number
 * too. */
static const double *record_list(settings *s, const char *name, int count, numbers fallback, double low,
                                 double high) {
  const json_t *given = json_object_get(s->given, name);
  if (json_is_array(given) && json_array_size(given) != (size_t)count)
    fail(s->arena, MLIP_BAD_ARGUMENT, "the setting %s must list %d numbers", name, count);
  double *values = NEW(s->arena, double, count);
  json_t *list = json_array();
  json_object_set_new(s->used, name, list);
  for (int k = 0; k < count; k++) {
    values[k] = given ? checked(s, name, json_is_array(given) ? json_array_get(given, k) : given, low, high)
                      : fallback.at[k % fallback.count];
    json_array_append_new(list, values[k] == trunc(values[k]) && fabs(values[k]) < 1e9
                                    ? json_integer((int)values[k])
                                    : json_real(values[k]));
  }
  return values;
}

numbers list_setting(settings *s, const char *name, numbers fallback, int most, double low, double high) {
  const json_t *given = json_object_get(s->given, name);
  size_t count = !given ? (size_t)fallback.count : json_is_array(given) ? json_array_size(given) : 1;
  if (count > (size_t)most)
    fail(s->arena, MLIP_BAD_ARGUMENT, "the setting %s may list at most %d numbers", name, most);
  return (numbers){(int)count, record_list(s, name, (int)count, fallback, low, high)};
}

const double *fixed_list_setting(settings *s, const char *name, int count, const double *fallback, double low,
                                 double high) {
  return record_list(s, name, count, (numbers){count, fallback}, low, high);
}

const double *element_setting(settings *s, const char *name, double fallback, double low, double high) {
  json_object_set_new(s->extents, name, json_integer(1));
  return record_list(s, name, s->n_elements, (numbers){1, &fallback}, low, high);
}

const double *pair_setting(settings *s, const char *name, double fallback, double low, double high) {
  json_object_set_new(s->extents, name, json_integer(2));
  return record_list(s, name, s->n_elements * s->n_elements, (numbers){1, &fallback}, low, high);
}
