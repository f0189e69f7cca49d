/* Symmetric eigenproblems, by cuSOLVER. Only SOAP needs that large library, so it is loaded on first use. */
#pragma once
#include "runtime.h"

/* A problem that does not converge keeps its old vectors. */
void solve_eigenproblems(gpu *g, const eigenproblem *problems, int n);
void close_eigensolver(gpu *g);
