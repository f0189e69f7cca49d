/* The syntax of extended XYZ, without its meaning. */
#pragma once
#include "data/lines.h"

typedef struct {
  const char *key, *value; /* unquoted */
  const char *source;      /* as the file has it, `key=value` */
  int source_length;
} xyz_entry;

typedef struct {
  const char *name;
  char type;        /* S, R, I or L */
  int first, count; /* fields of an atom's line */
} xyz_column;

typedef struct {
  const char *text;
  int length;
} xyz_field;

/* A file, at one of its frames. */
typedef struct {
  lines in;
  long index; /* from 1 */
  long header_line;
  int n_atoms, n_entries, n_columns, n_fields;
  xyz_entry *entries;
  xyz_column *columns;
  xyz_field *fields;     /* of the last atom */
  char *header;          /* a copy of that line, which the entries' sources point into */
  char *words;           /* the keys and values, each ending in a zero */
  char *properties;      /* the names of the columns, likewise */
  char *held_line;       /* one that was read too early */
  uint32_t initials;     /* a bit for the first letter of each key, so that most searches end at once */
  int decimals, n_alike; /* of the last column, near the file's end; the count is -1 once they differ */
} xyz_file;

void xyz_open(xyz_file *f, const char *path);
void xyz_close(xyz_file *f);
/* Reads the next frame's header, if there is one. Then xyz_next_atom must be called for each atom. */
bool xyz_next_frame(xyz_file *f);
void xyz_next_atom(xyz_file *f, int atom);

/* Names match in any letter case; an exact match wins. NULL if absent. */
const xyz_entry *xyz_find_entry(const xyz_file *f, const char *key);
const xyz_column *xyz_find_column(const xyz_file *f, const char *name);
/* Splits a header's value into at most `capacity` items, and returns how many it has. */
int xyz_items(const xyz_entry *entry, xyz_field *items, int capacity);
double xyz_number(const xyz_file *f, const char *what, xyz_field field);
bool xyz_logical(const xyz_file *f, const char *what, xyz_field field);

/* Blames the last line that was read. */
_Noreturn void xyz_die(const xyz_file *f, const char *format, ...) __attribute__((format(printf, 2, 3)));
