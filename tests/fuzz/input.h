/* What the fuzzers share. */
#pragma once
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* The path of a file in memory with these bytes. */
static inline const char *as_file(const uint8_t *bytes, size_t size) {
  static int file;
  static char path[64];
  if (!file) {
    file = memfd_create("input", 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
  }
  if (ftruncate(file, 0) || pwrite(file, bytes, size, 0) != (ssize_t)size)
    abort();
  return path;
}
