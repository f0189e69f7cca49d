/* SOAP (Vyas et al. 2024) is Adam in the eigenbases of each weight matrix's row and column covariances. This
 * is the change of basis. */
#pragma once
#include "backend/algebra.h"
#include "potential.h"

static inline bool is_frozen(const mlip_optimiser *settings, int parameter) {
  return settings->frozen && settings->frozen[parameter];
}

/* Some whole rows of a parameter: the least that a rank can own. Slices cover all weights, in order. */
typedef struct {
  size_t offset; /* among the weights */
  size_t state;  /* its offset in the preconditioner */
  int rows, columns;
  bool rotates; /* into eigenbases; if not, it gets plain Adam */
} slice;

/* Returns their number. One more follows, whose offsets are the totals. */
int cut_into_slices(arena *a, const mlip_potential *p, const mlip_optimiser *settings, slice **slices);

typedef struct soap soap;

/* For slices [first, end). The arrays of `u` start at the first of them. */
soap *soap_new(arena *a, const slice *first, const slice *end, const algebra *device, engine *e,
               const update *u);
real *soap_state(const soap *s); /* the preconditioner, on the device: covariances and their eigenvectors */
/* The first learns from the gradient, and turns it into the eigenbases. The second turns it back. */
void soap_enter(const soap *s, long step);
void soap_leave(const soap *s);
