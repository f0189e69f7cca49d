/* Cubic B-splines on even knots. One of n intervals is made from its values at the n + 1 knots, the samples,
 * and has n + 3 control points. In each interval it is a weighted sum of four of those. */
#pragma once
#include "layers/layers.h"

enum {
  STENCIL = 6,    /* how many samples make a control point */
  SPLINE_SPAN = 4 /* how many control points make a value */
};

/* The weights of the samples in the control point at knot k, from -1 to intervals + 1. Returns the first of
 * those samples. With `vanishes`, the spline's value and slope end at exactly 0. */
int spline_stencil(int k, int intervals, bool vanishes, double weights[STENCIL]);

/* Where each edge lies in a table of control points. */
typedef struct {
  int index;    /* the tensor with the first of its four rows */
  view weights; /* of those rows */
} spline_place;

/* `position` counts intervals, up to `limit`, from the table's row `first`; that may be NULL for row 0. */
spline_place spline_place_new(graph *g, view position, const view *first, int limit);
/* Each edge's four rows of the table, as one view. */
view nearest_rows(view table, spline_place place);
