/* Reads and extends the JSON in which a potential records its training. */
#include "provenance.h"

static json_t *provenance_of(const mlip_potential *p) {
  return json_loads(mlip_provenance(p), 0, NULL);
}

void add_provenance(mlip_potential *p, json_t *additions) {
  json_t *provenance = provenance_of(p);
  json_object_update(provenance, additions);
  CHECKED(mlip_set_provenance, p, json_dumps(provenance, JSON_REAL_PRECISION(8)));
}

bool has_provenance(const mlip_potential *p, const char *key) {
  return json_object_get(provenance_of(p), key);
}

double provenance_number(const mlip_potential *p, const char *key) {
  const json_t *value = json_object_get(provenance_of(p), key);
  return json_is_number(value) ? json_number_value(value) : NAN;
}

bool has_same_origin(const mlip_potential *a, const mlip_potential *b) {
  static const char *const keys[] = {"date", "data", "seed"};
  const json_t *first = provenance_of(a);
  const json_t *second = provenance_of(b);
  bool is_same = true;
  for (int k = 0; k < COUNT(keys); k++)
    is_same &= json_equal(json_object_get(first, keys[k]), json_object_get(second, keys[k]));
  return is_same;
}
