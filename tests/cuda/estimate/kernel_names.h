/* Included before each file of cuda/kernels/, so that a kernel's handle is its name. */
#pragma once
#include "builtins.h"

#undef KERNEL_HANDLE
#define KERNEL_HANDLE(kernel) #kernel
