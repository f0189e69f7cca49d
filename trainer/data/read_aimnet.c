/* AIMNet2's HDF5: a group for each size of molecule, with arrays over its frames. */
#include "base/hdf5_file.h"
#include "data/reader.h"

enum { COORD, NUMBERS, ENERGIES, FORCE, PARTIAL, TOTAL, MULT, N_ARRAYS };
enum { BLOCK_ATOMS = 1 << 16 }; /* read at a time */

typedef struct {
  hdf5_file file;
  hsize_t next_group, n_groups;
  hid_t arrays[N_ARRAYS]; /* 0 if absent */
  double *values[N_ARRAYS];
  hsize_t n_atoms, n_frames, next_frame, block_frames;
} state;

/* N_LABELS for an array that is no label. */
static label label_of(int array) {
  return array == ENERGIES ? ENERGY : array == FORCE ? FORCES : array == PARTIAL ? CHARGES : N_LABELS;
}

static const char *given_name(const reader *r, int array) {
  return label_of(array) < N_LABELS ? r->given[label_of(array)] : NULL;
}

static const char *name_of(const reader *r, int array) {
  static const char *const names[] = {"coord", "numbers", "energy", "forces", "charges", "charge", "mult"};
  return given_name(r, array) ? given_name(r, array) : names[array];
}

static bool has_array(const reader *r, label which, const char *name) {
  const state *s = r->state;
  bool is_found = false;
  for (hsize_t k = 0; k < s->n_groups && !is_found && which != VIRIAL && which != STRESS; k++) {
    const hid_t group = H5Oopen_by_idx(s->file.id, ".", H5_INDEX_NAME, H5_ITER_INC, k, H5P_DEFAULT);
    is_found = H5Lexists(group, name, H5P_DEFAULT) > 0;
    H5Oclose(group);
  }
  return is_found;
}

/* The dimensions of one frame's values: none, atoms, or atoms × 3. */
static int depth_of(int array) {
  return array == COORD || array == FORCE ? 2 : array == NUMBERS || array == PARTIAL;
}
static size_t width_of(const state *s, int array) {
  return depth_of(array) ? s->n_atoms * (depth_of(array) == 2 ? 3 : 1) : 1;
}

static void close_group(state *s) {
  for (int array = 0; array < N_ARRAYS; array++) {
    if (s->arrays[array])
      H5Dclose(s->arrays[array]);
    s->arrays[array] = 0;
  }
}

/* Returns false if it has no coordinates. */
static bool open_group(reader *r, state *s) {
  close_group(s);
  hid_t group = H5Oopen_by_idx(s->file.id, ".", H5_INDEX_NAME, H5_ITER_INC, s->next_group++, H5P_DEFAULT);
  s->n_frames = s->next_frame = 0;
  for (int array = 0; array < N_ARRAYS && group >= 0 && H5Iget_type(group) == H5I_GROUP; array++) {
    const char *name = name_of(r, array);
    const label which = label_of(array);
    if (which < N_LABELS && ignores(&r->how, which))
      continue;
    if (H5Lexists(group, name, H5P_DEFAULT) <= 0) {
      if (array == COORD)
        break;
      if (array == NUMBERS || given_name(r, array) || (array == ENERGIES && !r->how.may_lack_labels))
        die("%s: group %d has no array %s; name the right one with --energy-key, --forces-key or "
            "--charges-key",
            r->path, (int)s->next_group, name);
      continue;
    }
    hsize_t shape[3];
    s->arrays[array] = hdf5_check(&s->file, H5Dopen2(group, name, H5P_DEFAULT), name);
    const int rank = hdf5_shape(&s->file, s->arrays[array], shape);
    if (array == COORD) {
      s->n_frames = shape[0];
      s->n_atoms = shape[1];
    }
    if (rank != 1 + depth_of(array) || shape[0] != s->n_frames || (rank > 1 && shape[1] != s->n_atoms) ||
        (rank > 2 && shape[2] != 3) || !s->n_atoms || s->n_atoms > MAX_ATOMS)
      die("%s: the array %s of group %d does not have the shape of its coordinates; correct the file",
          r->path, name, (int)s->next_group);
    s->block_frames = 1 + BLOCK_ATOMS / s->n_atoms;
    GROW(s->values[array], s->block_frames * width_of(s, array));
    if (which < N_LABELS)
      r->found[which] = name;
  }
  if (group >= 0)
    H5Oclose(group);
  return s->arrays[COORD];
}

static bool next(reader *r) {
  state *s = r->state;
  while (s->next_frame == s->n_frames) {
    if (s->next_group == s->n_groups)
      return false;
    open_group(r, s);
  }
  const size_t in_block = s->next_frame % s->block_frames;
  const double *own[N_ARRAYS] = {0};
  r->frame.about.n_atoms = (int)s->n_atoms;
  for (int array = 0; array < N_ARRAYS; array++) {
    if (!s->arrays[array])
      continue;
    if (!in_block)
      hdf5_rows(&s->file, s->arrays[array], H5T_NATIVE_DOUBLE, s->next_frame,
                MIN(s->block_frames, s->n_frames - s->next_frame), s->values[array], false);
    own[array] = s->values[array] + in_block * width_of(s, array);
    for (size_t k = 0; k < width_of(s, array); k++)
      if (!(fabs(own[array][k]) < (array == NUMBERS ? 1e3 : INFINITY)))
        frame_die(&r->frame, "%s has %g; correct it, or remove this frame", name_of(r, array), own[array][k]);
  }
  s->next_frame++;

  const units unit = units_of(&r->how);
  frame_record *about = &r->frame.about;
  if (own[ENERGIES])
    about->energy = unit.energy * *own[ENERGIES];
  if (own[TOTAL])
    about->charge = *own[TOTAL];
  if (own[MULT])
    about->multiplicity = *own[MULT];
  if (r->how.ignores_state)
    forget_state(about);
  GROW(r->frame.atoms, s->n_atoms);
  for (size_t k = 0; k < s->n_atoms; k++) {
    atom_record *atom = &r->frame.atoms[k];
    atom->number = (int)own[NUMBERS][k];
    atom->charge = own[PARTIAL] ? (float)own[PARTIAL][k] : NAN;
    for (int c = 0; c < 3; c++) {
      atom->position[c] = unit.length * own[COORD][3 * k + c];
      atom->force[c] = own[FORCE] ? unit.forces * own[FORCE][3 * k + c] : NAN;
    }
  }
  return true;
}

static void close_file(reader *r) {
  state *s = r->state;
  close_group(s);
  for (int array = 0; array < N_ARRAYS; array++)
    free(s->values[array]);
  H5Fclose(s->file.id);
}

bool open_aimnet(reader *r) {
  state *s = NEW(state, 1);
  r->state = s;
  r->next = next;
  r->close = close_file;
  s->file = hdf5_open(r->path);
  H5G_info_t root;
  hdf5_check(&s->file, H5Gget_info(s->file.id, &root), "its groups");
  s->n_groups = root.nlinks;
  choose_given_keys(r, has_array);
  while (s->next_group < s->n_groups)
    if (open_group(r, s))
      return true;
  return false;
}
