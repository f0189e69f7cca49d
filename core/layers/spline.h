/* Cubic B-splines on even knots. One of n intervals is made from n + 1 samples, and has n + 3 control points.
 */
#pragma once
#include "layers/layers.h"

enum { STENCIL = 6 }; /* samples that make a control point */

/* The weights of the samples in the control point at knot k, from -1 to intervals + 1. Returns the first of
 * those samples. With `vanishes`, value and slope end at exactly 0. */
int spline_stencil(int k, int intervals, bool vanishes, double weights[STENCIL]);

/* Where each edge lies in a table of control points. */
typedef struct {
  int index;    /* the tensor with the first of its four rows */
  view weights; /* of those rows */
} spline_place;

/* `position` counts intervals, up to `limit`, from the row `first`; that may be NULL. */
spline_place spline_place_new(graph *g, view position, const view *first, int limit);
view nearest_rows(view table, spline_place place);
