#pragma once

/* The value that this share of the others lies below, leaving out NaN; NaN if there is none. It sorts them.
 */
double quantile(double *values, long count, double share);
