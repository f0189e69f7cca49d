/* What the optimiser needs of a device. All arrays are the device's, and calls take effect in order. */
#pragma once
#include "base/portable.h"

#include <math.h>

typedef struct engine engine;

/* c[m][n] = a · b + keep × c, with row-major matrices that are transposed first where so marked. */
typedef struct {
  int m, n, k;
  const real *a, *b;
  bool transpose_a, transpose_b;
  real *c;
  real keep;
  int strides[3]; /* between the rows of a, b and c, as they are stored */
} matrix_product;

/* Two products, in order. */
typedef matrix_product product_pair[2];

/* A symmetric matrix, and its eigenvectors as rows, by rising eigenvalue. */
typedef struct {
  int n;
  real *matrix, *vectors;
} eigenproblem;

/* The state of gradient clipping, which stays on the device. */
typedef struct {
  real square;     /* of the gradient's norm */
  real usual_norm; /* a running mean, of clipped norms */
  real factor;     /* on the present gradient; 0 if it is not finite, which skips the step */
  int norms_seen, skipped;
} clipping;

/* One step of AdamW, on n weights. */
typedef struct {
  size_t n;
  real *gradient, *momentum, *variance, *weights, *average;
  const real *mask; /* 0 where a weight is frozen, else 1 */
  clipping *clip;
  real scale, limit; /* of the gradient, and of its norm; a limit of 0 is CLIP_FACTOR times the usual norm */
  real rate, decay;
  real blend; /* how far the average moves towards the weights */
  /* Bounds each component of a step. Adam's never pass 8. In a new basis of SOAP's, momentum can fall on a
   * direction that has no variance yet. */
  real step_limit;
  real momentum_memory, variance_memory; /* Adam's β₁ and β₂ */
  /* The share of the newest gradient in a step, beside the momentum (Ma and Yarats 2019). It damps the swings
   * that a long memory would cause. */
  real damping;
  real unbias_momentum, unbias_variance; /* 1 / (1 - β^step) */
} update;

#define CLIP_FACTOR 1.3f
#define ADAM_EPSILON 1e-8f
enum { USUAL_NORM_STEPS = 20 }; /* how far back the running mean remembers */

/* The functions that end in _one do their part of a step for weight k. */
PORTABLE real square_one(const update *u, size_t k) {
  real g = u->gradient[k] * u->scale;
  return g * g * u->mask[k];
}

PORTABLE void choose_clipping(const update *u) {
  clipping *c = u->clip;
  c->factor = 0;
  if (!(c->square < INFINITY)) {
    c->skipped++;
    return;
  }
  real norm = (real)sqrt(c->square);
  real limit = u->limit > 0 ? u->limit : CLIP_FACTOR * c->usual_norm;
  real kept = limit > 0 && norm > limit ? limit / norm : 1;
  c->factor = kept * u->scale;
  c->norms_seen = MIN(c->norms_seen + 1, USUAL_NORM_STEPS);
  c->usual_norm += (kept * norm - c->usual_norm) / (real)c->norms_seen;
}

PORTABLE void clip_one(const update *u, real factor, size_t k) {
  real clipped = u->gradient[k] * u->mask[k] * factor;
  u->gradient[k] = factor > 0 ? clipped : 0;
}

/* The gradient becomes the direction of the step. */
PORTABLE void normalise_one(const update *u, size_t k) {
  real g = u->gradient[k];
  real m = u->momentum_memory * u->momentum[k] + (1 - u->momentum_memory) * g;
  u->momentum[k] = m;
  real v = u->variance_memory * u->variance[k] + (1 - u->variance_memory) * g * g;
  u->variance[k] = v;
  real damped = (1 - u->damping) * m * u->unbias_momentum + u->damping * g;
  real direction = damped / (sqrtf((float)(v * u->unbias_variance)) + ADAM_EPSILON);
  u->gradient[k] = MAX(-u->step_limit, MIN(direction, u->step_limit));
}

PORTABLE void descend_one(const update *u, size_t k) {
  real w = u->weights[k] - u->rate * (u->gradient[k] + u->decay * u->weights[k]) * u->mask[k];
  u->weights[k] = w;
  u->average[k] += u->blend * (w - u->average[k]);
}

PORTABLE void blend_one(real *to, const real *from, bool keep, size_t k) {
  to[k] = (keep ? to[k] : 0) + (from ? from[k] : 0);
}

typedef struct {
  bool is_host;                               /* its arrays are the host's */
  void *(*allocate)(engine *e, size_t bytes); /* zeroed */
  /* Between host and device in any direction. It is complete on return. */
  void (*copy)(engine *e, void *to, const void *from, size_t bytes);
  /* The pairs are independent, and the list never changes. */
  void (*multiply)(engine *e, const product_pair *pairs, int n);
  /* A problem that does not converge keeps its old vectors. */
  void (*diagonalise)(engine *e, const eigenproblem *problems, int n);
  /* The functions above, over all weights. The last two do nothing in a step that is skipped. */
  void (*blend)(engine *e, real *to, const real *from, size_t n, bool keep);
  void (*measure)(engine *e, const update *u); /* sets clip->square */
  void (*clip)(engine *e, const update *u);
  void (*normalise)(engine *e, const update *u);
  void (*descend)(engine *e, const update *u);
} algebra;
