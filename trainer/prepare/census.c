#include "base/hash.h"
#include "base/ranks.h"
#include "prepare/prepare.h"

typedef struct {
  double atoms, energies, with_forces, virials, with_charges, placeholders, fixed_atoms, periodic;
  double force_squares, force_count, by_number[N_NUMBERS];
} tally;

/* Of the charge and the multiplicity: the least, and minus the greatest. */
typedef double state_range[2][2];

static void count_frame(const frame *f, entry *e, tally *t, state_range range) {
  const frame_record *about = &f->about;
  e->n_atoms = about->n_atoms, e->type = about->type, e->is_isolated = is_isolated_atom(f);
  e->fingerprint = digest_of(HASH_START, about->cell, sizeof about->cell);
  int unknown = 0;
  for (const atom_record *atom = f->atoms; atom < f->atoms + about->n_atoms; atom++) {
    e->fingerprint = digest_of(e->fingerprint + atom->number, atom->position, sizeof atom->position);
    const double square =
        atom->force[0] * atom->force[0] + atom->force[1] * atom->force[1] + atom->force[2] * atom->force[2];
    unknown += isnan(square) != 0;
    if (!isnan(square) && !e->is_isolated)
      t->force_squares += square, t->force_count += 3,
          e->top_force = fmaxf(e->top_force, sqrtf((float)square));
    t->by_number[atom->number] += !e->is_isolated;
  }
  t->atoms += about->n_atoms, t->energies += !isnan(about->energy), t->virials += !isnan(about->virial[0]),
      t->with_charges += !isnan(f->atoms->charge);
  t->placeholders += about->has_placeholder, t->periodic += about->periodic && !e->is_isolated;
  if (unknown < about->n_atoms) t->with_forces++, t->fixed_atoms += unknown;
  const double state[] = {isnan(about->charge) ? 0 : about->charge,
                          isnan(about->multiplicity) ? 1 : about->multiplicity};
  for (int k = 0; k < 2 && range && !e->is_isolated; k++)
    range[k][0] = fmin(range[k][0], state[k]), range[k][1] = fmin(range[k][1], -state[k]);
}

static void print_tally(const source *s, const tally *t) {
  const char *const *key = s->store.found;
  printf("%-11s%s: %ld frames, %.0f atoms%s\n", PURPOSE_NAMES[s->purpose], printable(s->store.path),
         s->store.n_frames, t->atoms, s->store.frames ? "" : ", streamed");
  if (s->purpose == REPLAY) return;
  const double counts[] = {t->energies, t->with_forces, t->virials, t->with_charges};
  const char *const names[] = {"energies", "forces", "virials", "charges"},
                    *keys[] = {key[ENERGY], key[FORCES], key[VIRIAL] ? key[VIRIAL] : key[STRESS],
                               key[CHARGES]};
  int n_printed = 0;
  for (int k = 0; k < COUNT(counts); k++)
    if (counts[k])
      printf("%s%s on %.0f (%s)", n_printed++ ? ", " : "           ", names[k], counts[k],
             printable(keys[k] ? keys[k] : "?"));
  if (!n_printed) die("%s: no labels are left to use; check --energy-key and --forces-key", s->store.path);
  putchar('\n');
  if (t->placeholders)
    printf("%11signoring %.0f stresses that are exactly zero or have no cell\n", "", t->placeholders);
  if (t->fixed_atoms) printf("%11signoring the zeroed forces of %.0f fixed atoms\n", "", t->fixed_atoms);
}

static void take_given_references(statistics *s, json_t *given) {
  const char *symbol;
  json_t *energy;
  json_object_foreach(given, symbol, energy) {
    const int z = mlip_atomic_number(symbol);
    if (!z || !json_is_number(energy)) die("--reference-energy has %s; write it like H=-13.6", symbol);
    s->is_given[z] = true, s->reference[z] = json_number_value(energy);
  }
}

static void take_isolated_atoms(dataset *data, statistics *s) {
  frame_set *train = &data->sets[TRAIN];
  long kept = 0;
  for (const entry *e = train->at; e < train->at + train->count; e++) {
    if (!e->is_isolated) {
      train->at[kept++] = *e;
      continue;
    }
    const frame *f = dataset_peek(data, e);
    const int z = f->atoms->number;
    if (isnan(f->about.energy))
      frame_die(f, "this isolated atom has no energy; add one, or remove the frame");
    if (s->is_given[z] && fabs(s->reference[z] - f->about.energy) > 1e-6)
      frame_die(f, "%s was given another reference energy before, %.10g; remove one of them", mlip_symbol(z),
                s->reference[z]);
    s->is_given[z] = true, s->reference[z] = f->about.energy;
  }
  if (!(train->count = kept))
    die("%s: it has only isolated atoms; add a file of structures to the command", dataset_name(data));
}

void take_census(dataset *data, const train_settings *settings, statistics *s) {
  tally *tallies = NEW(tally, data->n_sources);
  state_range range = {{INFINITY, INFINITY}, {INFINITY, INFINITY}};
  for (purpose use = TRAIN; use < N_PURPOSES; use++) {
    const frame_set own = own_slice(data->sets[use]);
    for (entry *e = own.at; e < own.at + own.count; e++)
      count_frame(dataset_peek(data, e), e, &tallies[e->source], use == TRAIN ? range : NULL);
    ranks_gather_slices(data->sets[use].at, data->sets[use].count, sizeof(entry));
  }
  ranks_min(*range, 4);
  s->charge[0] = range[0][0], s->charge[1] = -range[0][1], s->multiplicity[0] = range[1][0],
  s->multiplicity[1] = -range[1][1];

  double squares = 0, count = 0;
  for (int k = 0; k < data->n_sources; k++) {
    const tally *t = &tallies[k];
    const purpose use = data->sources[k].purpose;
    SUM_OVER_RANKS(tallies[k]);
    print_tally(&data->sources[k], t);
    for (int z = 0; z < N_NUMBERS && (use == TRAIN || use == REPLAY); z++)
      (use == TRAIN ? s->atoms : s->replayed_atoms)[z] += t->by_number[z];
    if (use != TRAIN) continue;
    squares += t->force_squares, count += t->force_count;
    s->needs_forces |= t->force_count || t->virials, s->is_periodic |= t->periodic > 0;
  }
  s->force_scale = count ? sqrt(squares / count) : 0;
  s->needs_forces |= settings->replay.count > 0;
  take_given_references(s, settings->reference_energies);
  take_isolated_atoms(data, s);
  free(tallies);
}
