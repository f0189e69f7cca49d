#include "prepare/quantile.h"

#include <math.h>
#include <stdlib.h>

/* NaN comes last. */
static int ascending(const void *a, const void *b) {
  const double x = *(const double *)a;
  const double y = *(const double *)b;
  if (isnan(x) || isnan(y))
    return !!isnan(x) - !!isnan(y);
  return (x > y) - (x < y);
}

double quantile(double *values, long count, double fraction) {
  qsort(values, count, sizeof *values, ascending);
  while (count && isnan(values[count - 1]))
    count--;
  return count ? values[(long)(fraction * (count - 1))] : NAN;
}
