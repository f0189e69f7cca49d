/* Writes a launch as a CUDA kernel, with its widths and strides built in. */
#pragma once
#include "split.h"

#include <stdio.h>

/* A kernel's variant is a digit: the most channels that a thread takes. The first is the plain one. */
#define VARIANTS "1248"
enum { N_VARIANTS = sizeof VARIANTS - 1, DEFAULT_VARIANT = '0' + WIDEST };

/* The kernel's body. Its argument is a kernel_args named `args`. */
void write_kernel(FILE *out, arena *a, const plan *p, const launch *l, int widest);
