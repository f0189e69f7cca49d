/* HDF5, quiet and without its locks, which some cluster file systems refuse. Any failure is fatal. */
#pragma once
#include "base/program.h"

#include <hdf5.h>

typedef struct {
  hid_t id;
  const char *path;
  bool is_written;
} hdf5_file;

bool is_hdf5(const char *path);
hdf5_file hdf5_open(const char *path);
/* The file gets an attribute named `format`, whose value is `version`. Messages name `path`, while the bytes
 * go to `on_disk`; if that is NULL, the file is built in memory. */
hdf5_file hdf5_create(const char *path, const char *on_disk, const char *format, int version);
/* Writes a file that was built in memory to its path, whole or not at all, and closes it. */
void hdf5_save(hdf5_file *f);
/* 0 if the file is of another format. Dies if it is of a later version than this one. */
int hdf5_version(const hdf5_file *f, const char *format, int version);

/* Unless it `is_sound`, dies with a message that `what` cannot be read or written. */
void hdf5_require(const hdf5_file *f, bool is_sound, const char *what);
/* Returns an HDF5 call's result, or dies in the same way if that is negative. */
hid_t hdf5_check(const hdf5_file *f, hid_t result, const char *what);

void hdf5_write(const hdf5_file *f, const char *name, hid_t type, const void *values, size_t count);
void *hdf5_read(const hdf5_file *f, const char *name, hid_t type, size_t *count); /* with a zero after it */
void hdf5_write_json(const hdf5_file *f, const char *name, const json_t *value);
json_t *hdf5_read_json(const hdf5_file *f, const char *name);
/* Rows [first, first + count) of a dataset, read or written. */
void hdf5_read_rows(const hdf5_file *f, hid_t dataset, hid_t type, size_t first, size_t count, void *values);
void hdf5_write_rows(const hdf5_file *f, hid_t dataset, hid_t type, size_t first, size_t count,
                     const void *values);
/* Returns its number of dimensions, of which `shape` gets up to three. */
int hdf5_shape(const hdf5_file *f, hid_t dataset, hsize_t shape[3]);
