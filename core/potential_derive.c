/* mlip_derive: a potential with its parent's weights, but with other settings or fewer elements. */
#include "layers/novelty.h"
#include "potential.h"

#include <string.h>

#define REPLAY_SUFFIX ".replay"

/* The elements that a derived potential has. */
typedef struct {
  int count;
  int *in_parent; /* the index of each among the parent's */
  int n_parent;
} kept_elements;

static kept_elements find_elements(arena *a, const mlip_potential *parent, const int *atomic_numbers,
                                   int count) {
  const kept_elements kept = {
      .count = count, .in_parent = NEW(a, int, MAX(count, 0)), .n_parent = mlip_element_count(parent)};
  for (int k = 0; k < count; k++) {
    kept.in_parent[k] = mlip_element_index(parent, atomic_numbers[k]);
    if (kept.in_parent[k] < 0)
      fail(a, MLIP_BAD_ARGUMENT, "the potential has no %s; its elements are %s",
           mlip_symbol(atomic_numbers[k]), parent->element_list);
  }
  return kept;
}

/* ---- Settings ---- */

static json_t *trimmed_list(const json_t *all, list_extent extent, kept_elements kept) {
  json_t *some = json_array();
  for (int i = 0; i < kept.count; i++) {
    const int first = kept.in_parent[i];
    switch (extent) {
    case BY_ELEMENT:
      json_array_append(some, json_array_get(all, first));
      break;
    case BY_ORDERED_PAIR:
      for (int j = 0; j < kept.count; j++)
        json_array_append(some, json_array_get(all, first * kept.n_parent + kept.in_parent[j]));
      break;
    }
  }
  return some;
}

/* The parent's settings, with its lists over elements and pairs cut down to those that are kept. */
static json_t *inherited_settings(mlip_potential *p, const mlip_potential *parent, kept_elements kept) {
  json_t *given = potential_parse_settings(p, parent->settings);
  const char *name;
  json_t *extent;
  json_object_foreach((json_t *)parent->extents, name, extent) {
    json_t *some = trimmed_list(json_object_get(given, name), (list_extent)json_integer_value(extent), kept);
    json_object_set_new(given, name, some);
  }
  return given;
}

static void apply_changes(json_t *given, json_t *changes) {
  drop_outdated_dispersion(given, changes);
  if (json_object_get(changes, "zbl") || json_object_get(changes, "sizes"))
    json_object_del(given, "table_start"); /* the network may now see shorter distances */
  const char *name;
  json_t *value;
  json_object_foreach(changes, name, value) {
    if (json_is_null(value))
      json_object_del(given, name);
    else
      json_object_set(given, name, value);
  }
}

/* ---- Weights ---- */

/* The parent's parameter that has the shape of `t` and, with `suffix` added, its name; or NULL. */
static const tensor *find_ancestor(const mlip_potential *parent, const tensor *t, const char *suffix) {
  for (int k = 0; k < parent->n_parameters; k++) {
    const tensor *old = parent->parameters[k];
    const size_t length = strlen(old->name);
    const bool has_name = !strncmp(old->name, t->name, length) && !strcmp(t->name + length, suffix);
    const bool has_rows = t->extent != FOR_ALL_ELEMENTS || old->rows == t->rows;
    const bool has_shape = has_rows && old->width == t->width && old->columns == t->columns;
    if (has_name && has_shape)
      return old;
  }
  return NULL;
}

static size_t row_in_parent(const tensor *t, size_t row, kept_elements kept) {
  switch (t->extent) {
  case FOR_ALL_ELEMENTS:
    return row;
  case FOR_EACH_ELEMENT:
    return kept.in_parent[row];
  case FOR_EACH_PAIR:
    return (size_t)kept.in_parent[row / kept.count] * kept.n_parent + kept.in_parent[row % kept.count];
  }
  __builtin_unreachable();
}

static bool has_parameter(const mlip_potential *p, const char *name) {
  for (int k = 0; k < p->n_parameters; k++)
    if (!strcmp(p->parameters[k]->name, name))
      return true;
  return false;
}

/* A parameter that starts at zero changes nothing, so a potential may gain one. */
static bool is_idle_addition(const mlip_potential *parent, const tensor *t) {
  return !has_parameter(parent, t->name) && t->mean == 0 && t->spread == 0;
}

/* Only the parameters of spreads and of replay may go, since no prediction depends on them. */
static void require_heir(mlip_potential *p, const tensor *old) {
  const bool is_spare =
      !strncmp(old->name, SPREAD_PREFIX, strlen(SPREAD_PREFIX)) || strstr(old->name, REPLAY_SUFFIX);
  if (!is_spare && !has_parameter(p, old->name))
    fail(&p->arena, MLIP_BAD_ARGUMENT, "these settings have no place for %s, so the weights cannot be kept",
         old->name);
}

static void inherit_parameter(mlip_potential *p, const mlip_potential *parent, const tensor *t,
                              kept_elements kept) {
  const tensor *old = find_ancestor(parent, t, "");
  if (!old) /* a new read-out for replay starts as the ordinary one */
    old = find_ancestor(parent, t, REPLAY_SUFFIX);
  if (!old && is_idle_addition(parent, t))
    return;
  if (!old)
    fail(&p->arena, MLIP_BAD_ARGUMENT, "these settings change the shape of %s, so the weights cannot be kept",
         t->name);
  for (size_t row = 0; row < (size_t)t->rows; row++) {
    const size_t old_row = row_in_parent(t, row, kept);
    memcpy(p->weights + t->offset + row * t->width, parent->weights + old->offset + old_row * t->width,
           t->width * sizeof(real));
  }
}

static void inherit(mlip_potential *p, const mlip_potential *parent, const char *changes,
                    const int *atomic_numbers, int n_elements) {
  const kept_elements kept = find_elements(&p->arena, parent, atomic_numbers, n_elements);
  json_t *given = inherited_settings(p, parent, kept);
  apply_changes(given, potential_parse_settings(p, changes));
  potential_define(p, mlip_model(parent), given, atomic_numbers, n_elements);
  check_dispersion(&p->arena, p->used);

  potential_set_provenance(p, parent->provenance);
  for (int k = 0; k < n_elements; k++)
    p->reference_energies[k] = parent->reference_energies[kept.in_parent[k]];
  for (int k = 0; k < p->n_parameters; k++)
    inherit_parameter(p, parent, p->parameters[k], kept);
  for (int k = 0; k < parent->n_parameters; k++)
    require_heir(p, parent->parameters[k]);
}

mlip_status mlip_derive(const mlip_potential *parent, const char *changes, const int *atomic_numbers,
                        int n_elements, mlip_potential **potential, mlip_error *error) {
  *potential = NULL;
  if (n_elements == 0) {
    atomic_numbers = parent->atomic_numbers;
    n_elements = mlip_element_count(parent);
  }
  mlip_potential *p = potential_new();
  if (!p)
    return report_no_memory(error);
  if (FAILED(&p->arena))
    return potential_abandon(p, error);
  inherit(p, parent, changes ? changes : "{}", atomic_numbers, n_elements);
  if (parent->next) {
    const mlip_status status =
        mlip_derive(parent->next, changes, atomic_numbers, n_elements, &p->next, error);
    if (status) {
      mlip_potential_free(p);
      return status;
    }
  }
  *potential = p;
  return MLIP_OK;
}
