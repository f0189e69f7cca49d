#include "models/model.h"

#include <string.h>

static const struct {
  const char *name;
  void (*build)(graph *, settings *);
} models[] = {{"acenet", acenet}, {"mace", mace},   {"nequip", nequip},   {"allegro", allegro},
              {"schnet", schnet}, {"painn", painn}, {"aimnet2", aimnet2}, {"cgcnn", cgcnn}};

static void reject_unread_settings(const char *model, const settings *s) {
  const char *key, *known = "";
  json_t *value;
  json_object_foreach(s->used, key, value) known = arena_printf(s->arena, "%s %s", known, key);
  json_object_foreach((json_t *)s->given, key, value) {
    if (!json_object_get(s->used, key))
      fail(s->arena, MLIP_BAD_ARGUMENT, "%s has no setting %.60s; it has:%s", model, key, known);
  }
}

graph *model_build(const char *name, settings *s) {
  const char *known = "";
  for (int k = 0; k < COUNT(models); k++) {
    known = arena_printf(s->arena, "%s %s", known, models[k].name);
    if (strcmp(name, models[k].name))
      continue;
    graph *g = graph_new(s->arena, s->n_elements, real_setting(s, "r_max", 5, 1, 20));
    models[k].build(g, s);
    finish_model(g, s);
    reject_unread_settings(name, s);
    return g;
  }
  fail(s->arena, MLIP_BAD_ARGUMENT, "there is no model \"%.60s\"; this version has:%s", name, known);
}
