/* What a potential records of its training. */
#pragma once
#include "base/program.h"

#define PRESSURE_WARNING                                                                                     \
  "the training cells have one volume and no stresses, so pressures are unknown: keep the volume "           \
  "fixed, or train with stresses or other volumes"

void add_provenance(mlip_potential *p, json_t *additions);
double provenance_number(const mlip_potential *p, const char *key); /* NaN if it has none */
bool knows_pressure(const mlip_potential *p);
