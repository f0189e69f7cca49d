/* Medians and the like. */
#pragma once

/* The value that this fraction of the others lies below, leaving out NaN; NaN if there is none.
 * It sorts them. */
double quantile(double *values, long count, double fraction);
