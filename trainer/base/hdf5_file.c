/* The few things that the trainer does with HDF5 files, each with its errors turned into a message. */
#include "base/hdf5_file.h"

#include <sys/stat.h>

enum { MEMORY_FILE_STEP = 1 << 20 }; /* the bytes by which a file in memory grows */
enum { CHUNK_VALUES = 1 << 16 };     /* each chunk of an array has a checksum */
#define MOST_VALUES (1L << 32)       /* a longer array means that the file is corrupt */

void hdf5_require(const hdf5_file *f, bool is_sound, const char *what) {
  if (is_sound)
    return;
  if (f->is_written)
    die("%s: cannot write %s; check the folder and its free space", f->path, what);
  die("%s: cannot read %.60s: the file is corrupt or cut short; copy it again", f->path, what);
}

hid_t hdf5_check(const hdf5_file *f, hid_t result, const char *what) {
  hdf5_require(f, result >= 0, what);
  return result;
}

static hid_t access_list(void) {
  H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
  hid_t list = H5Pcreate(H5P_FILE_ACCESS);
  H5Pset_file_locking(list, false, true);
  H5Pset_libver_bounds(list, H5F_LIBVER_V18, H5F_LIBVER_V110); /* with checksums, and for old readers */
  return list;
}

/* A pipe is not opened, since that would use up its first bytes. */
bool is_hdf5(const char *path) {
  struct stat status;
  if (stat(path, &status) || !S_ISREG(status.st_mode))
    return false;
  FILE *stream = fopen(path, "rb");
  if (!stream)
    return false;
  char start[4] = "";
  const bool is_read = fread(start, 1, sizeof start, stream) == sizeof start;
  fclose(stream);
  return is_read && !memcmp(start, "\x89HDF", sizeof start);
}

hdf5_file hdf5_open(const char *path) {
  hdf5_file f = {.path = path};
  hid_t list = access_list();
  H5Pset_libver_bounds(list, H5F_LIBVER_EARLIEST, H5F_LIBVER_LATEST);
  f.id = hdf5_check(&f, H5Fopen(path, H5F_ACC_RDONLY, list), "its header");
  H5Pclose(list);
  return f;
}

hdf5_file hdf5_create(const char *path, const char *on_disk, const char *format, int version) {
  hdf5_file f = {.path = path, .is_written = true};
  hid_t list = access_list();
  if (!on_disk)
    H5Pset_fapl_core(list, MEMORY_FILE_STEP, false);
  f.id = hdf5_check(&f, H5Fcreate(on_disk ? on_disk : "/in memory/", H5F_ACC_TRUNC, H5P_DEFAULT, list), "it");
  H5Pclose(list);
  const hid_t scalar = H5Screate(H5S_SCALAR);
  const hid_t attribute =
      hdf5_check(&f, H5Acreate2(f.id, format, H5T_STD_I32LE, scalar, H5P_DEFAULT, H5P_DEFAULT), format);
  hdf5_check(&f, H5Awrite(attribute, H5T_NATIVE_INT, &version), format);
  H5Aclose(attribute);
  H5Sclose(scalar);
  return f;
}

void hdf5_save(hdf5_file *f) {
  hdf5_check(f, H5Fflush(f->id, H5F_SCOPE_GLOBAL), "it");
  size_t size = hdf5_check(f, H5Fget_file_image(f->id, NULL, 0), "it");
  char *image = NEW(char, size);
  hdf5_check(f, H5Fget_file_image(f->id, image, size), "it");
  H5Fclose(f->id);
  fwrite(image, 1, size, open_output(f->path));
  commit_output();
  free(image);
}

int hdf5_version(const hdf5_file *f, const char *format, int version) {
  if (H5Aexists(f->id, format) <= 0)
    return 0;
  int found = 0;
  hid_t attribute = hdf5_check(f, H5Aopen(f->id, format, H5P_DEFAULT), format);
  const hid_t space = H5Aget_space(attribute);
  hdf5_require(f, H5Sget_simple_extent_npoints(space) == 1, format);
  hdf5_check(f, H5Aread(attribute, H5T_NATIVE_INT, &found), format);
  H5Sclose(space);
  H5Aclose(attribute);
  if (found > version)
    die("%s: it has format version %d, and mlip " MLIP_VERSION " reads up to %d; upgrade mlip", f->path,
        found, version);
  return found;
}

void hdf5_write(const hdf5_file *f, const char *name, hid_t type, const void *values, size_t count) {
  hid_t space = H5Screate_simple(1, (hsize_t[]){count}, NULL);
  hid_t list = H5Pcreate(H5P_DATASET_CREATE);
  if (count) {
    H5Pset_chunk(list, 1, (hsize_t[]){MIN(count, CHUNK_VALUES)});
    H5Pset_fletcher32(list);
  }
  hid_t dataset = hdf5_check(f, H5Dcreate2(f->id, name, type, space, H5P_DEFAULT, list, H5P_DEFAULT), name);
  if (count)
    hdf5_check(f, H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values), name);
  hdf5_check(f, H5Dclose(dataset), name);
  H5Pclose(list);
  H5Sclose(space);
}

int hdf5_shape(const hdf5_file *f, hid_t dataset, hsize_t shape[3]) {
  hsize_t all[H5S_MAX_RANK] = {0};
  hid_t space = hdf5_check(f, H5Dget_space(dataset), "a shape");
  int rank = (int)hdf5_check(f, H5Sget_simple_extent_dims(space, all, NULL), "a shape");
  H5Sclose(space);
  memcpy(shape, all, 3 * sizeof *all);
  return rank;
}

void *hdf5_read(const hdf5_file *f, const char *name, hid_t type, size_t *count) {
  hsize_t shape[3];
  hid_t dataset = hdf5_check(f, H5Dopen2(f->id, name, H5P_DEFAULT), name);
  hdf5_require(f, hdf5_shape(f, dataset, shape) == 1 && shape[0] < MOST_VALUES, name);
  *count = shape[0];
  void *values = allocate(*count + 1, H5Tget_size(type));
  if (*count)
    hdf5_check(f, H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values), name);
  H5Dclose(dataset);
  return values;
}

void hdf5_write_json(const hdf5_file *f, const char *name, const json_t *value) {
  char *written = json_dumps(value, 0);
  hdf5_write(f, name, H5T_NATIVE_UCHAR, written, strlen(written));
  free(written);
}

json_t *hdf5_read_json(const hdf5_file *f, const char *name) {
  size_t length;
  char *written = hdf5_read(f, name, H5T_NATIVE_UCHAR, &length);
  json_t *value = json_loads(written, 0, NULL);
  hdf5_require(f, value != NULL, name);
  free(written);
  return value;
}

static void transfer_rows(const hdf5_file *f, hid_t dataset, hid_t type, size_t first, size_t count,
                          const void *written, void *read) {
  const hsize_t start[H5S_MAX_RANK] = {first};
  hsize_t extent[H5S_MAX_RANK];
  const hid_t in_file = hdf5_check(f, H5Dget_space(dataset), "a table");
  const int rank = H5Sget_simple_extent_dims(in_file, extent, NULL);
  hdf5_require(f, rank > 0 && first <= extent[0] && count <= extent[0] - first, "a table");
  extent[0] = count;
  const hid_t in_memory = H5Screate_simple(rank, extent, NULL);
  H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start, NULL, extent, NULL);
  if (count && written)
    hdf5_check(f, H5Dwrite(dataset, type, in_memory, in_file, H5P_DEFAULT, written), "a table");
  if (count && read)
    hdf5_check(f, H5Dread(dataset, type, in_memory, in_file, H5P_DEFAULT, read), "a table");
  H5Sclose(in_memory);
  H5Sclose(in_file);
}

void hdf5_read_rows(const hdf5_file *f, hid_t dataset, hid_t type, size_t first, size_t count, void *values) {
  transfer_rows(f, dataset, type, first, count, NULL, values);
}

void hdf5_write_rows(const hdf5_file *f, hid_t dataset, hid_t type, size_t first, size_t count,
                     const void *values) {
  transfer_rows(f, dataset, type, first, count, values, NULL);
}
