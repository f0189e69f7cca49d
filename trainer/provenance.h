/* What a potential records of its training. */
#pragma once
#include "base/program.h"

bool has_provenance(const mlip_potential *p, const char *key);
void add_provenance(mlip_potential *p, json_t *additions);
double provenance_number(const mlip_potential *p, const char *key);     /* NaN if it has none */
bool has_same_origin(const mlip_potential *a, const mlip_potential *b); /* in one run of mlip-train */
