/* An arena is a list of blocks from the C library, one for each allocation, so that an array can grow alone.
 */
#include "base/arena.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The header that precedes each allocation. */
typedef struct block {
  _Alignas(CACHE_LINE) struct block *next;
  struct block **link; /* what points here */
  size_t capacity;     /* in bytes */
} block;

static void *new_block(arena *a, size_t count, size_t size) {
  void *memory = NULL;
  const size_t most_bytes = SIZE_MAX / 4; /* so that no size overflows, even with its slack */
  if (count > most_bytes / size || posix_memalign(&memory, CACHE_LINE, sizeof(block) + count * size))
    fail(a, MLIP_NO_MEMORY, "out of memory: %.0f MB more are needed", 1e-6 * count * size);
  block *b = memory;
  *b = (block){.next = a->blocks, .link = &a->blocks, .capacity = count * size};
  if (b->next)
    b->next->link = &b->next;
  a->blocks = b;
  a->bytes += b->capacity;
  return b + 1;
}

static void free_block(arena *a, block *b) {
  *b->link = b->next;
  if (b->next)
    b->next->link = b->link;
  a->bytes -= b->capacity;
  free(b);
}

void *arena_alloc(arena *a, size_t count, size_t size) {
  return memset(new_block(a, count, size), 0, count * size);
}

void *arena_reserve(arena *a, void *array, size_t count, size_t size, bool keep) {
  block *old = array ? (block *)array - 1 : NULL;
  if (old && count <= old->capacity / size)
    return array;
  /* Slack, so that appending is linear and a fluctuating size soon stops allocating. */
  const size_t slack = keep ? count / 2 : count / 16;
  void *larger = new_block(a, count + slack, size);
  if (old && keep)
    memcpy(larger, array, old->capacity);
  if (old)
    free_block(a, old);
  return larger;
}

char *arena_printf(arena *a, const char *format, ...) {
  va_list args;
  va_start(args, format);
  size_t size = (size_t)vsnprintf(NULL, 0, format, args) + 1;
  va_end(args);
  char *text = NEW(a, char, size);
  va_start(args, format);
  vsnprintf(text, size, format, args);
  va_end(args);
  return text;
}

arena *arena_temporary(arena *a) {
  if (!a->temporary)
    a->temporary = NEW(a, arena, 1);
  a->temporary->parent = a;
  arena_free(a->temporary);
  return a->temporary;
}

void arena_free(arena *a) {
  if (a->temporary)
    arena_free(a->temporary);
  a->temporary = NULL;
  while (a->blocks) {
    block *first = a->blocks;
    a->blocks = first->next;
    free(first);
  }
  a->bytes = 0;
}

static arena *root_of(arena *a) {
  while (a->parent)
    a = a->parent;
  return a;
}

static const mlip_error blank_error = {.cause = "", .structure = -1, .atoms = {-1, -1}};

void fail(arena *a, mlip_status status, const char *format, ...) {
  a = root_of(a);
  a->status = status;
  a->error = blank_error;
  va_list args;
  va_start(args, format);
  vsnprintf(a->error.message, sizeof a->error.message, format, args);
  va_end(args);
  longjmp(a->escape, 1);
}

void describe_culprits(mlip_error *error, int structure, int first, int second, const char *cause) {
  *error = (mlip_error){.cause = cause, .structure = structure, .atoms = {first, second}};
  char *text = error->message;
  size_t size = sizeof error->message;
  if (second >= 0)
    snprintf(text, size, "atoms %d and %d (counting from 0) %s", first, second, cause);
  else if (first >= 0)
    snprintf(text, size, "atom %d (counting from 0) %s", first, cause);
  else
    snprintf(text, size, "the structure %s", cause);
}

void fail_structure(arena *a, int structure, int first, int second, const char *cause) {
  a = root_of(a);
  a->status = MLIP_BAD_STRUCTURE;
  describe_culprits(&a->error, structure, first, second, cause);
  longjmp(a->escape, 1);
}

mlip_status arena_report(const arena *a, mlip_error *error) {
  if (error)
    *error = a->error;
  return a->status;
}

mlip_status report_no_memory(mlip_error *error) {
  if (error) {
    *error = blank_error;
    strcpy(error->message, "out of memory");
  }
  return MLIP_NO_MEMORY;
}
