/* Potentials made of others. */
#include "potential.h"

#include <string.h>

/* The parent's settings, with its lists over elements and pairs cut down to `kept`. */
static json_t *inherited_settings(mlip_potential *p, const mlip_potential *parent, const int *kept, int n) {
  json_t *given = potential_parse(p, parent->settings, strlen(parent->settings), "the settings"), *extent;
  const char *name;
  json_object_foreach((json_t *)parent->extents, name, extent) {
    const bool by_pair = json_integer_value(extent) == 2;
    json_t *all = json_object_get(given, name), *some = json_array();
    for (int k = 0; k < (by_pair ? n * n : n); k++)
      json_array_append(
          some,
          json_array_get(all, by_pair ? kept[k / n] * parent->graph->n_elements + kept[k % n] : kept[k]));
    json_object_set_new(given, name, some);
  }
  return given;
}

/* NAME.replay starts as NAME. */
static const tensor *ancestor_of(mlip_potential *p, const mlip_potential *parent, const tensor *t) {
  for (int pass = 0; pass < 2; pass++)
    for (int k = 0; k < parent->n_parameters; k++) {
      const tensor *old = parent->parameters[k];
      size_t length = strlen(old->name);
      if (strncmp(old->name, t->name, length) || strcmp(t->name + length, pass ? ".replay" : ""))
        continue;
      if (old->width == t->width && old->columns == t->columns && (t->per_element || old->rows == t->rows))
        return old;
    }
  fail(&p->arena, MLIP_BAD_ARGUMENT, "these settings change the shape of %s, so the weights cannot be kept",
       t->name);
}

static void inherit(mlip_potential *p, const mlip_potential *parent, const char *changes,
                    const int *atomic_numbers, int n) {
  int *kept = NEW(&p->arena, int, MAX(n, 0));
  for (int k = 0; k < n; k++)
    if ((kept[k] = mlip_element_index(parent, atomic_numbers[k])) < 0)
      fail(&p->arena, MLIP_BAD_ARGUMENT, "the potential has no %s; its elements are %s",
           mlip_symbol(atomic_numbers[k]), parent->element_list);
  json_t *given = inherited_settings(p, parent, kept, n), *value;
  const char *name;
  json_t *changed = potential_parse(p, changes, strlen(changes), "the settings");
  drop_outdated_dispersion(given, changed);
  json_object_foreach(changed, name, value) json_is_null(value) ? json_object_del(given, name)
                                                                : json_object_set(given, name, value);
  potential_define(p, mlip_model(parent), given, atomic_numbers, n);
  check_dispersion(&p->arena, p->used);

  potential_set_provenance(p, parent->provenance);
  for (int k = 0; k < n; k++)
    p->reference_energies[k] = parent->reference_energies[kept[k]];
  for (int k = 0; k < p->n_parameters; k++) {
    const tensor *t = p->parameters[k], *old = ancestor_of(p, parent, t);
    for (size_t row = 0; row < (size_t)t->rows; row++)
      memcpy(p->weights + t->offset + row * t->width,
             parent->weights + old->offset + (t->per_element ? (size_t)kept[row] : row) * t->width,
             t->width * sizeof(real));
  }
}

mlip_status mlip_derive(const mlip_potential *parent, const char *changes, const int *atomic_numbers,
                        int n_elements, mlip_potential **potential, mlip_error *error) {
  mlip_potential *p = potential_new();
  *potential = NULL;
  if (!p)
    return report_no_memory(error);
  if (FAILED(&p->arena))
    return potential_abandon(p, error);
  inherit(p, parent, changes ? changes : "{}", n_elements ? atomic_numbers : parent->atomic_numbers,
          n_elements ? n_elements : parent->graph->n_elements);
  mlip_status status = parent->next
                           ? mlip_derive(parent->next, changes, atomic_numbers, n_elements, &p->next, error)
                           : MLIP_OK;
  if (status)
    mlip_potential_free(p);
  else
    *potential = p;
  return status;
}
