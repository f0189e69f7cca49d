#include "data/reader.h"

#include "base/hdf5_file.h"

/* CODATA 2018. */
static const double energy_units[] = {1, 4184 / 96485.33212, 1000 / 96485.33212, 27.211386245988,
                                      13.605693122994};
static const double length_units[] = {1, 0.529177210903, 10},
                    stress_units[] = {1 / 160.2176634, 1 / 1602.176634, 1 / 1602176.634};

units units_of(const reading *how) {
  units u = {energy_units[how->energy_unit], length_units[how->length_unit], 0};
  u.stress = how->declares_stress_unit ? stress_units[how->stress_unit]
                                       : u.energy / (u.length * u.length * u.length);
  return u;
}

void reader_open(reader *r, const char *path, const reading *how) {
  *r = (reader){.path = path, .how = *how, .frame.path = path};
  if (!is_hdf5(path))
    open_xyz(r);
  else if (!open_native(r) && !open_aimnet(r))
    die("%s: this HDF5 file has neither mlip's layout nor AIMNet2's; write its frames as extended XYZ", path);
}

/* A molecule's all-electron energy is close to -0.51 Σ Z^2.4 Hartree, which gives its unit away. */
static int likely_unit(const frame *f) {
  double estimate = 0;
  for (int atom = 0; atom < f->about.n_atoms && !f->about.periodic; atom++)
    estimate -= 0.51 * pow(f->atoms[atom].number, 2.4) * energy_units[3];
  for (int unit = 1; unit < 4 && estimate < -1000; unit++)
    if (fabs(f->about.energy * energy_units[unit] / estimate - 1) < 0.04) return unit;
  return -1;
}

bool reader_next(reader *r) {
  frame *f = &r->frame;
  f->about = (frame_record){.energy = NAN, .virial = {NAN}, .charge = NAN, .multiplicity = NAN, .weight = 1};
  f->type = "default";
  f->index++;
  if (r->next(r)) {
    require_sane(f);
    if (r->unit_hint >= 0)
      r->unit_hint = r->how.declares_energy_unit || (r->unit_hint && r->unit_hint != likely_unit(f))
                         ? -1
                         : likely_unit(f);
    return true;
  }
  if (f->index == 1) die("%s: it has no frames; give a file that has", r->path);
  if (r->unit_hint > 0)
    die("%s: its energies look like totals in another unit than eV; confirm with --energy-unit %s, or "
        "--energy-unit eV",
        r->path, (const char *[]){"kcal/mol", "kJ/mol", "Hartree"}[r->unit_hint - 1]);
  r->close(r);
  free(r->state);
  free(f->atoms);
  return false;
}
