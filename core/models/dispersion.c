/* The settings by which a potential says that it is meant to be used with D3(BJ). The parameters are what
 * every interface goes by, so they are kept in step with the functional's name. */
#include "models/model.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#define DAMPING "dispersion"
#define FUNCTIONAL "dispersion_functional"
#define PARAMETERS "dispersion_parameters"
#define ROUNDING 1e-4 /* most parameters are published to four decimals */
enum { N_PARAMETERS = 4 };

typedef struct {
  const char *name;
  double parameters[N_PARAMETERS]; /* s6, s8, a1, and a2 in bohr */
} functional;

static const functional functionals[] = {
    /* Grimme, Ehrlich and Goerigk 2011, doi:10.1002/jcc.21759 */
    {"pbe", {1, 0.7875, 0.4289, 4.4407}},
    {"pbe0", {1, 1.2177, 0.4145, 4.8593}},
    {"revpbe", {1, 2.355, 0.5238, 3.5016}},
    {"blyp", {1, 2.6996, 0.4298, 4.2359}},
    {"b3lyp", {1, 1.9889, 0.3981, 4.4211}},
    {"tpss", {1, 1.9435, 0.4535, 4.4752}},
    /* Goerigk and Grimme 2011, doi:10.1039/c0cp02984j */
    {"pbesol", {1, 2.9491, 0.4466, 6.1742}},
    {"revpbe0", {1, 1.7588, 0.4679, 3.7619}},
    /* Grimme's group, as distributed with its program dftd3 */
    {"rpbe", {1, 0.8318, 0.182, 4.0094}},
    /* Moellmann and Grimme 2014, doi:10.1021/jp501237c */
    {"hse06", {1, 2.31, 0.383, 5.685}},
    /* Brandenburg et al. 2016, doi:10.1103/PhysRevB.94.115144 */
    {"scan", {1, 0, 0.538, 5.42}},
    /* Ehlert et al. 2021, doi:10.1063/5.0041008 */
    {"r2scan", {1, 0.78981345, 0.49484001, 5.73083694}},
    /* Najibi and Goerigk 2018, doi:10.1021/acs.jctc.8b00842 */
    {"wb97m", {1, 0.3908, 0.566, 3.128}},
    {"wb97x", {1, 0.2641, 0, 5.4959}},
    /* Brandenburg et al. 2018, doi:10.1063/1.5012601 */
    {"b973c", {1, 1.5, 0.37, 4.1}},
};
static const double not_given[N_PARAMETERS] = {0};

/* Letter case and hyphens do not matter, so B97-3c is b973c. NULL if it is not in the table. */
static const functional *functional_named(arena *a, const char *name) {
  char *plain = NEW(a, char, strlen(name) + 1);
  int length = 0;
  for (const char *letter = name; *letter; letter++)
    if (*letter != '-')
      plain[length++] = (char)tolower((unsigned char)*letter);
  for (int k = 0; k < COUNT(functionals); k++)
    if (!strcmp(plain, functionals[k].name))
      return &functionals[k];
  return NULL;
}

/* Whether the settings hold these parameters. Settings without any hold zeros. */
static bool has_parameters(const json_t *all, const double *parameters) {
  const json_t *list = json_object_get(all, PARAMETERS);
  for (int k = 0; k < N_PARAMETERS; k++)
    if (fabs(json_number_value(json_array_get(list, k)) - parameters[k]) > ROUNDING)
      return false;
  return true;
}

static const functional *functional_with_parameters_of(const json_t *all) {
  for (int k = 0; k < COUNT(functionals); k++)
    if (has_parameters(all, functionals[k].parameters))
      return &functionals[k];
  return NULL;
}

void record_dispersion(settings *s) {
  if (!has_setting(s, DAMPING) && !has_setting(s, FUNCTIONAL) && !has_setting(s, PARAMETERS))
    return;
  word_setting(s, DAMPING, "d3bj");
  const char *name = text_setting(s, FUNCTIONAL, "");
  fixed_list_setting(s, PARAMETERS, N_PARAMETERS, not_given, -100, 100);
  const functional *known = *name ? functional_named(s->arena, name) : functional_with_parameters_of(s->used);
  if (!known)
    return;
  json_object_set_new(s->used, FUNCTIONAL, json_string(known->name));
  const double *p = known->parameters;
  if (has_parameters(s->used, not_given))
    json_object_set_new(s->used, PARAMETERS, json_pack("[ffff]", p[0], p[1], p[2], p[3]));
}

void check_dispersion(arena *a, const json_t *used) {
  const char *name = json_string_value(json_object_get(used, FUNCTIONAL));
  if (!name)
    return;
  const functional *known = functional_named(a, name);
  if (known && !has_parameters(used, known->parameters))
    fail(a, MLIP_BAD_ARGUMENT,
         PARAMETERS " are not those of %s; set " FUNCTIONAL " alone, or give the parameters another name",
         known->name);
  if (!has_parameters(used, not_given))
    return;

  const char *names = "";
  for (int k = 0; k < COUNT(functionals); k++)
    names = arena_printf(a, "%s %s", names, functionals[k].name);
  fail(a, MLIP_BAD_ARGUMENT,
       "D3 has no parameters for the functional \"%.40s\"; name one of%s, or set " PARAMETERS
       "=[s6,s8,a1,a2], or " DAMPING "=null for no D3",
       name, names);
}

void drop_outdated_dispersion(json_t *inherited, const json_t *changes) {
  const bool is_removed = json_is_null(json_object_get(changes, DAMPING));
  if (is_removed)
    json_object_del(inherited, FUNCTIONAL);
  if (is_removed || json_object_get(changes, FUNCTIONAL))
    json_object_del(inherited, PARAMETERS);
}

bool same_dispersion(const json_t *used, const json_t *other) {
  const json_t *list = json_object_get(other, PARAMETERS);
  double parameters[N_PARAMETERS];
  for (int k = 0; k < N_PARAMETERS; k++)
    parameters[k] = json_number_value(json_array_get(list, k));
  return has_parameters(used, parameters);
}
