#include "data/frame.h"

#include <stdarg.h>

double volume_of(const frame_record *about) {
  const double (*cell)[3] = about->cell;
  double volume = 0;
  for (int k = 0; k < 3 && about->periodic; k++)
    volume += cell[0][k] *
              (cell[1][(k + 1) % 3] * cell[2][(k + 2) % 3] - cell[1][(k + 2) % 3] * cell[2][(k + 1) % 3]);
  return fabs(volume);
}

bool is_isolated_atom(const frame *f) {
  return f->about.n_atoms == 1 &&
         (!strcasecmp(f->type, "IsolatedAtom") || !strcasecmp(f->type, "isolated_atom"));
}

const char *place_of(const frame *f) {
  static char place[PATH_MAX + 64];
  snprintf(place, sizeof place, "%s%s%.0ld (frame %ld)", f->path, f->about.line ? ":" : "",
           (long)f->about.line, f->index);
  return place;
}

void frame_die(const frame *f, const char *format, ...) {
  char message[1024];
  va_list args;
  va_start(args, format);
  vsnprintf(message, sizeof message, format, args);
  va_end(args);
  die("%s: %s", place_of(f), message);
}

void require_sane(const frame *f) {
  const frame_record *about = &f->about;
  double labels = 0, virial = 0;
  for (int k = 0; k < 6; k++)
    virial += isnan(about->virial[0]) ? 0 : about->virial[k];
  if (isinf(about->energy) || !isfinite(virial) || isinf(about->charge))
    frame_die(f, "a label is not finite; correct it, or remove this frame");
  if (!(about->weight >= 0 && about->weight <= 1e12))
    frame_die(f, "its config_weight is %g; give one from 0 to 1e12", about->weight);
  for (int k = 0; k < N_WEIGHTS; k++)
    if (!(about->label_weights[k] >= 0 && about->label_weights[k] <= 1e12))
      frame_die(f, "the weight of a label is %g; give one from 0 to 1e12", about->label_weights[k]);
  if (about->multiplicity < 1 || isinf(about->multiplicity))
    frame_die(f, "its multiplicity is %g; give 2S + 1", about->multiplicity);
  for (const atom_record *atom = f->atoms; atom < f->atoms + about->n_atoms; atom++) {
    if (atom->number < 1 || atom->number > MLIP_MAX_ATOMIC_NUMBER)
      frame_die(f, "%d is no atomic number; correct it, or remove this frame", atom->number);
    if (!isnan(atom->force[0]))
      labels += atom->force[0] + atom->force[1] + atom->force[2];
    if (!isfinite(labels) || isinf(atom->charge))
      frame_die(f, "atom %d has a label that is not finite; correct it, or remove this frame",
                (int)(atom - f->atoms) + 1);
  }
}

void forget_label(frame *f, int which) {
  if (which == ENERGY_WEIGHT)
    f->about.energy = NAN;
  if (which == VIRIAL_WEIGHT)
    f->about.virial[0] = NAN;
  for (int k = 0; k < f->about.n_atoms && which == FORCES_WEIGHT; k++)
    f->atoms[k].force[0] = NAN;
  for (int k = 0; k < f->about.n_atoms && which == CHARGES_WEIGHT; k++)
    f->atoms[k].charge = NAN;
}

void forget_state(frame_record *about) {
  about->charge = NAN;
  about->multiplicity = NAN;
}

/* An isolated atom gives its reference energy whatever its weight, as in MACE. */
void forget_unweighted_labels(frame *f) {
  for (int which = 0; which < N_WEIGHTS; which++)
    if (f->about.label_weights[which] == 0 && !is_isolated_atom(f))
      forget_label(f, which);
}

frame unlabelled_copy(const frame *f) {
  frame copy = *f;
  copy.atoms = memcpy(NEW(atom_record, f->about.n_atoms), f->atoms, f->about.n_atoms * sizeof *f->atoms);
  copy.about.has_placeholder = false;
  for (int which = 0; which < N_WEIGHTS; which++) {
    forget_label(&copy, which);
    copy.about.label_weights[which] = 1;
  }
  return copy;
}

int intern_name(name_table *names, const char *name) {
  if (!names->index)
    names->index = json_object();
  const json_t *known = json_object_get(names->index, name);
  if (known)
    return (int)json_integer_value(known);
  json_object_set_new_nocheck(names->index, name, json_integer(names->count));
  *APPEND(names->at, names->count) = printable(name);
  return names->count - 1;
}
