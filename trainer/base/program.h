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
/* A call whose last argument is left out. */
#define CHECKED(function, ...)                                                                               \
  do {                                                                                                       \
    mlip_error failure;                                                                                      \
    check(function(__VA_ARGS__, &failure), &failure);                                                        \
  } while (0)

void *allocate(size_t count, size_t size); /* zeroed */
#define NEW(type, count) ((type *)allocate(count, sizeof(type)))
/* For an array that only grows, and starts as NULL. New room is not zeroed. */
void *make_room(void *array, size_t count, size_t size);
#define GROW(array, count) ((array) = make_room(array, count, sizeof *(array)))
#define APPEND(array, count) (GROW(array, (size_t)(count) + 1), &(array)[(count)++])
char *text(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* A copy that can be shown and stored: valid UTF-8 without control characters. */
char *printable(const char *name);
/* Whether it is one of the list's words, in any letter case. */
bool is_listed(const char *name, const char *list);
bool has_ending(const char *name, const char *ending); /* in any letter case */
/* Reads the value of --elements, and returns how many it has. */
int atomic_numbers_of(const char *symbols, int numbers[MLIP_MAX_ATOMIC_NUMBER]);

/* An output that is unfinished at exit is removed. */
FILE *open_output(const char *path);
const char *unfinished_output(void); /* its name meanwhile */
void commit_output(void);
void remove_unfinished_output(void);           /* safe in a signal handler */
_Noreturn void cannot_write(const char *path); /* with the cause in errno */
bool is_folder(const char *path);
/* Flushes standard output and returns 0. */
int finish(void);
