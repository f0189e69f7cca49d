/* Constants and elementary functions, from plain vector instructions. Each call appends to a listing, and
 * returns the result. graph/formula.h defines the functions; these are within a few units in the last place.
 */
#pragma once
#include "cpu/jit/listing.h"

value emit_constant(listing *l, double x);
value emit_inverse(listing *l, value x);
value emit_exp(listing *l, value x);
value emit_log(listing *l, value x);
value emit_sine(listing *l, value x);
value emit_erf(listing *l, value x);
value emit_sigmoid(listing *l, value x);
value emit_softplus(listing *l, value x);
value emit_ramp(listing *l, value x);
value emit_step(listing *l, value x);
value emit_fraction(listing *l, value x);
