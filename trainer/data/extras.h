/* What an XYZ frame has besides its structure and labels, kept so that it can be written again. */
#pragma once
#include "data/xyz.h"

/* All NULL for a frame of another format. */
typedef struct {
  char *entries;  /* as in a header, each after a space */
  char *columns;  /* as in Properties, each after a colon */
  char *fields;   /* a line for each atom */
  double *forces; /* if there is a move_mask: all of them, also those that the frame masks */
} extras;

void extras_free(extras *e);

/* What becomes of an entry or column. One that is renamed gets the prefix OLD_, since its name is needed. */
typedef enum { DROPPED, KEPT, RENAMED } fate;
/* `item` is the xyz_entry or the xyz_column. */
typedef fate (*fate_of)(const void *context, const void *item, const char *name, bool is_column);

typedef struct {
  FILE *fields;
  size_t size;
  bool *is_kept; /* by field */
} extras_keeper;

/* At a frame's header, at each of its atoms, and after the last. */
void begin_extras(extras_keeper *k, extras *e, const xyz_file *x, fate_of decide, const void *context);
void add_extra_fields(extras_keeper *k, const xyz_file *x);
void end_extras(extras_keeper *k);
