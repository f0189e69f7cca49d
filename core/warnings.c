/* The words of the warnings, and the rule for when one is worth repeating. */
#include "potential.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* A warning comes again at this fraction of the last one's distance. */
#define MUCH_WORSE 0.8

const char *mlip_warning(mlip_watch *watch, const mlip_close_pair *pair) {
  if (pair->composition != watch->composition)
    memset(watch->last_distance, 0, sizeof watch->last_distance);
  watch->composition = pair->composition;
  const int *numbers = pair->atomic_numbers;
  const int low = MIN(numbers[0], numbers[1]);
  const int high = MAX(numbers[0], numbers[1]);

  const int length = snprintf(watch->text, sizeof watch->text, "(%s and %s) are %.3f Angstrom apart, ",
                              mlip_symbol(numbers[0]), mlip_symbol(numbers[1]), pair->distance);
  char *rest = watch->text + length;
  const size_t capacity = sizeof watch->text - length;
  if (isinf(pair->limit)) {
    if (watch->has_told_of[low][high])
      return NULL;
    watch->has_told_of[low][high] = true;
    snprintf(rest, capacity, "but %s and %s were never neighbours in the training data", mlip_symbol(low),
             mlip_symbol(high));
    return watch->text;
  }

  float *last = &watch->last_distance[low][high];
  if (*last > 0 && pair->distance > MUCH_WORSE * *last)
    return NULL;
  *last = (float)pair->distance;
  if (pair->is_from_data)
    snprintf(rest, capacity, "closer than any that the training data covers (%.3f)", pair->limit);
  else
    snprintf(rest, capacity, "closer than any such bond (about %.2f), where the potential may have no data",
             pair->limit);
  return watch->text;
}

const char *mlip_pressure_warning(const mlip_potential *p) {
  if (!p->lacks_pressure)
    return NULL;
  return "the training cells have one volume and no stresses, so pressures are unknown: keep the volume "
         "fixed, or train with stresses or other volumes";
}
