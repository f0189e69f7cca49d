/* What the programs share: fatal errors, memory and files. Most memory lives until exit. */
#pragma once
#include "base/clock.h"
#include "base/portable.h"
#include "base/whole_file.h"

#include <jansson.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_CONTINUE = 75 }; /* stopped early, and the same command goes on; sysexits.h's EX_TEMPFAIL */

/* One line on standard error, then exit status 1. `last_words`, if set, may do both instead. */
_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));
extern void (*last_words)(const char *line);
void check(mlip_status status, const mlip_error *error);
/* Calls a function of the library, with its last argument, the mlip_error, left out. Dies if it fails. */
#define CHECKED(function, ...)                                                                               \
  do {                                                                                                       \
    mlip_error failure;                                                                                      \
    check(function(__VA_ARGS__, &failure), &failure);                                                        \
  } while (0)

void *require_memory(void *memory);        /* dies if it is NULL */
void *allocate(size_t count, size_t size); /* zeroed */
#define NEW(type, count) ((type *)allocate(count, sizeof(type)))
void *copy_of(const void *bytes, size_t size);
/* Gives an array, which starts as NULL, capacity for `count` items. What is added is not zeroed. */
void *with_capacity(void *array, size_t count, size_t size);
#define GROW(array, count) ((array) = with_capacity(array, count, sizeof *(array)))
/* Adds an item to the array and one to the count, and gives a pointer to that item. */
#define APPEND(array, count) (GROW(array, (size_t)(count) + 1), &(array)[(count)++])
int compare_doubles(const void *a, const void *b); /* for qsort, into rising order */
/* As sprintf, into new memory. */
char *text(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* A copy that can be shown and stored: valid UTF-8 without control characters. */
char *printable(const char *name);
/* Whether it is one of the list's words, which spaces separate, in any letter case. */
bool is_listed(const char *name, const char *list);
bool has_ending(const char *name, const char *ending); /* in any letter case */
/* Reads the value of --elements, and returns how many it has. */
int atomic_numbers_of(const char *symbols, int numbers[MLIP_MAX_ATOMIC_NUMBER]);

/* One output at a time is written under a temporary name, and gets its own when it is committed. If the
 * program dies before that, it is removed. */
FILE *open_output(const char *path);
const char *unfinished_output(void); /* its name meanwhile */
void commit_output(void);
void remove_unfinished_output(void);           /* safe in a signal handler */
_Noreturn void cannot_write(const char *path); /* with the cause in errno */
bool is_folder(const char *path);
/* Flushes standard output and returns 0. */
int finish(void);
