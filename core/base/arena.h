/* Memory and failure. Each handle owns an arena that holds all it allocates. A failure anywhere below a
 * public call jumps back to that call, so the code between neither checks nor cleans up. */
#pragma once
#include "base/portable.h"

#include <setjmp.h>

enum { CACHE_LINE = 64 }; /* bytes */

typedef struct arena {
  struct block *blocks;
  size_t bytes;
  struct arena *temporary;
  struct arena *parent; /* if there is one, it takes this arena's failures */
  jmp_buf escape;
  mlip_status status;
  mlip_error error;
} arena;

/* True on the way back from a failure. Nothing may fail inside a parallel region. */
#define FAILED(a) setjmp((a)->escape)

/* Zeroed memory, aligned to a cache line. */
void *arena_alloc(arena *a, size_t count, size_t size);
#define NEW(a, type, count) ((type *)arena_alloc(a, count, sizeof(type)))

/* Gives an array that only grows the capacity for `count` elements; it may start as NULL. RESERVE loses the
 * contents, and GROW keeps them. New elements are not zeroed. */
void *arena_reserve(arena *a, void *array, size_t count, size_t size, bool keep);
#define RESERVE(a, array, count) ((array) = arena_reserve(a, array, count, sizeof *(array), false))
#define GROW(a, array, count) ((array) = arena_reserve(a, array, count, sizeof *(array), true))

char *arena_printf(arena *a, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* An empty arena for work in progress. It fails through `a`, and is freed with it, or sooner. */
arena *arena_temporary(arena *a);
void arena_free(arena *a);

_Noreturn void fail(arena *a, mlip_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Blames a structure, or one or two of its atoms (-1 for none). `cause` must be a literal. */
_Noreturn void fail_structure(arena *a, int structure, int first, int second, const char *cause);
/* Writes such an error, without failing. */
void describe_culprits(mlip_error *error, int structure, int first, int second, const char *cause);
/* Hands the last failure to the caller. */
mlip_status arena_report(const arena *a, mlip_error *error);
/* For when a handle itself cannot be allocated. */
mlip_status report_no_memory(mlip_error *error);
