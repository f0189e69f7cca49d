/* Writes a launch as a CUDA kernel, with its widths and strides built in. */
#pragma once
#include "split.h"

#include <stdio.h>

/* The kernel's body. Its argument is a kernel_args named `args`. */
void write_kernel(FILE *out, arena *a, const plan *p, const launch *l, int widest);
