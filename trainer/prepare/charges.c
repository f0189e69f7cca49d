/* Charges are only ever fitted to labels, which are partial charges or dipoles. */
#include "prepare/charges.h"

#include "base/hash.h"
#include "base/ranks.h"

#define SAME_CHARGE 0.01
#define LARGEST_FORMAL_CHARGE 8
#define SHORT_RANGE 1.8 /* Å. The nearer Coulomb's law holds, the more the forces say about the charges. */

/* ---- Settings ---- */

/* JSON has no +2, so that arrives as text. NaN if it is no number. */
static double charge_in(const json_t *value) {
  if (!json_is_string(value))
    return json_is_number(value) ? json_number_value(value) : NAN;
  char *end;
  const double charge = strtod(json_string_value(value), &end);
  return *end ? NAN : charge;
}

/* An element that is not named keeps the charge that it has in the parent. */
static json_t *formal_charges_of(const preparation *p, const mlip_potential *parent) {
  double by_number[N_NUMBERS] = {0};
  const bool inherits = parent && !isnan(mlip_number_setting(parent, "formal_charges", 0));
  const int n_inherited = inherits ? mlip_element_count(parent) : 0;
  for (int k = 0; k < n_inherited; k++)
    by_number[mlip_element_number(parent, k)] = mlip_number_setting(parent, "formal_charges", k);
  const char *symbol;
  json_t *charge;
  json_object_foreach(p->settings.formal_charges, symbol, charge) {
    const int z = mlip_atomic_number(symbol);
    if (!z || !(fabs(charge_in(charge)) <= LARGEST_FORMAL_CHARGE))
      die("--formal-charge has %s; write it like Na=1 or Cl=-1, with a charge of at most %d", symbol,
          LARGEST_FORMAL_CHARGE);
    by_number[z] = charge_in(charge);
  }
  json_t *list = json_array();
  for (int k = 0; k < p->stats.n_elements; k++)
    json_array_append_new(list, json_real(by_number[p->stats.atomic_numbers[k]]));
  return list;
}

void add_charge_settings(json_t *model, const preparation *p, const mlip_potential *parent) {
  const train_settings *settings = &p->settings;
  const mlip_model_info *info = parent ? mlip_model_of(parent) : chosen_model(settings);
  const bool has_flow = parent && mlip_has_cell_dipole(parent);
  const bool gains_flow = settings->coulomb && !info->has_charges && !has_flow;
  if (gains_flow)
    json_object_update_missing(model, json_pack("{s:b, s:s, s:f}", "partial_charges", true, "coulomb",
                                                "ewald", "short_range", SHORT_RANGE));
  if (!json_object_size(settings->formal_charges))
    return;
  if (info->has_charges)
    die("--formal-charge: %s has charges of its own kind; leave it out, or train acenet, mace or nequip",
        info->name);
  if (!has_flow && !gains_flow)
    die("--formal-charge is for a potential with charges; add --coulomb");
  json_object_set_new(model, "formal_charges", formal_charges_of(p, parent));
}

/* ---- Labels ---- */

/* Sums over the training frames. Only doubles, so that ranks can sum them. */
typedef struct {
  double with_charges, with_dipoles;
  double unbalanced; /* frames whose formal charges do not sum to their total */
  /* Of charged molecules: their number, and the sizes of their dipoles as given and about their middles. */
  double ions, about_origin, about_middle;
  /* Of molecules with both labels: products of the dipole μ, and of the dipole ν of the partial charges. */
  double mu_mu, mu_nu, nu_nu;
} tally;

static double length_of(const double v[3]) {
  return sqrt(v[0] * v[0] + v[1] * v[1] + v[2] * v[2]);
}

static void tally_molecule(const frame *f, double charge, tally *t) {
  const int n = f->about.n_atoms;
  double mu[3];
  for (int c = 0; c < 3; c++) {
    double middle = 0;
    for (int atom = 0; atom < n; atom++)
      middle += f->atoms[atom].position[c] / n;
    mu[c] = f->about.dipole[c] - charge * middle;
    double nu = 0;
    for (int atom = 0; atom < n; atom++)
      nu += f->atoms[atom].charge * (f->atoms[atom].position[c] - middle);
    if (isnan(nu))
      continue;
    t->mu_mu += mu[c] * mu[c];
    t->mu_nu += mu[c] * nu;
    t->nu_nu += nu * nu;
  }
  if (fabs(charge) < SAME_CHARGE)
    return;
  t->ions++;
  t->about_origin += length_of(f->about.dipole);
  t->about_middle += length_of(mu);
}

/* Populations, placeholders and the charges of an ion that states no total would all be fitted in vain. */
static void require_partial_charges(const frame *f, double total) {
  const double tolerance = 0.5; /* some kinds of charges lose a little of the density */
  double sum = 0;
  bool are_zero = true;
  bool is_compound = false;
  for (const atom_record *atom = f->atoms; atom < f->atoms + f->about.n_atoms; atom++) {
    sum += atom->charge;
    are_zero &= atom->charge == 0;
    is_compound |= atom->number != f->atoms->number;
  }
  if (are_zero && is_compound)
    frame_die(f, "its partial charges are all exactly zero, like placeholders; leave them out with "
                 "--charges-key none or config_charges_weight=0, or add --trust-labels");
  if (fabs(sum - total) > tolerance)
    frame_die(f,
              "its partial charges sum to %.2f, but its total charge is %g; give an ion the key charge, give "
              "net charges in place of populations, or add --trust-labels",
              sum, total);
}

static void tally_frame(const frame *f, const preparation *p, const mlip_potential *potential, tally *t) {
  const double charge =
      isnan(f->about.charge) ? mlip_number_setting(potential, "charge", 0) : f->about.charge;
  double formal_sum = 0;
  bool are_whole = true;
  for (const atom_record *atom = f->atoms; atom < f->atoms + f->about.n_atoms; atom++) {
    const double formal =
        mlip_number_setting(potential, "formal_charges", mlip_element_index(potential, atom->number));
    if (isnan(formal))
      break;
    formal_sum += formal;
    are_whole &= formal == round(formal);
  }
  const bool is_balanced = fabs(formal_sum - charge) < SAME_CHARGE;
  t->unbalanced += !is_balanced;
  const bool has_charges = !isnan(f->atoms->charge) && p->settings.charge_weight > 0;
  t->with_charges += has_charges;
  if (has_charges && !p->settings.trusts_labels)
    require_partial_charges(f, charge);

  const bool has_dipole = !isnan(f->about.dipole[0]) && p->settings.dipole_weight > 0;
  if (!has_dipole || (f->about.periodic && !mlip_has_cell_dipole(potential)))
    return;
  t->with_dipoles++;
  if (!f->about.periodic)
    tally_molecule(f, charge, t);
  else if (!is_balanced || !are_whole)
    frame_die(f,
              "the dipole of a periodic cell needs whole formal charges that sum to its charge of %g; give "
              "them with --formal-charge, or add config_dipole_weight=0",
              charge);
}

/* An ion's charge is near its middle. If its dipole is small wherever it lies, that was the origin. */
static void require_origin(const preparation *p, const tally *t) {
  const double least_excess = 1; /* e·Å an ion */
  if (t->about_middle > 2 * t->about_origin + least_excess * t->ions && !p->settings.trusts_labels)
    die("%s: the dipoles of its charged molecules seem to be taken about their own centres; say which with "
        "--dipole-origin mass or nuclei, or add --trust-labels",
        dataset_name(&p->data));
}

/* 1 e·Å is 4.8 Debye and 1.9 e·bohr. Hirshfeld's charges may themselves give only half of the dipole, so the
 * second is never certain. */
static void compare_with_partial_charges(const preparation *p, const tally *t) {
  const double least_correlation = 0.9;
  const double like_bohr = 1.6;
  const double like_debye = 3.5;
  if (!(fabs(t->mu_nu) > least_correlation * sqrt(t->mu_mu * t->nu_nu)) || p->settings.trusts_labels)
    return;
  const double ratio = t->mu_nu / t->nu_nu;
  if (ratio < 0)
    die("%s: its dipoles point against those of its partial charges; make them point from - to +, or add "
        "--trust-labels",
        dataset_name(&p->data));
  if (ratio > like_debye)
    die("%s: its dipoles are %.1f times those of its partial charges; give --dipole-unit Debye, or add "
        "--trust-labels",
        dataset_name(&p->data), ratio);
  if (ratio > like_bohr)
    printf("Warning    the dipoles are %.1f times those of the partial charges; if they are in atomic units, "
           "add "
           "--dipole-unit e*bohr\n",
           ratio);
}

static void add_digest(preparation *p) {
  uint64_t hash = HASH_START;
  for (const source *s = p->data.sources; s < p->data.sources + p->data.n_sources; s++)
    if (shapes_the_fit(s->purpose))
      hash = hash_bytes(hash, &s->store.dipole_digest, sizeof s->store.dipole_digest);
  json_object_set_new(p->digests, "data's list of dipoles", json_sprintf("%016lx", hash));
}

void check_charge_labels(preparation *p) {
  p->settings.coulomb |= p->parent
                             ? mlip_has_cell_dipole(p->parent)
                             : json_is_true(json_object_get(p->settings.model_settings, "partial_charges"));
  if (!p->settings.coulomb)
    return;
  mlip_potential *potential = starting_potential(p, 0);
  tally t = {0};
  const frame_set own = own_slice(p->data.sets[TRAIN]);
  for (const entry *e = own.at; e < own.at + own.count; e++)
    tally_frame(dataset_peek(&p->data, e), p, potential, &t);
  SUM_OVER_RANKS(t);
  if (!t.with_charges && !t.with_dipoles)
    die("%s: %s needs dipoles or partial charges to fit, and no training frame has any that count; add them, "
        "or name them with --dipole-key or --charges-key",
        dataset_name(&p->data), p->settings.init ? "a potential with charges" : "--coulomb");
  require_origin(p, &t);
  compare_with_partial_charges(p, &t);
  if (!t.with_dipoles && p->settings.dipole_weight > 0 && !ignores(&p->settings.how, DIPOLE))
    puts("Warning    no frame has a dipole that counts, so dipoles and Born charges will be rough; if the "
         "frames "
         "have them under another name, give --dipole-key");
  if (t.unbalanced && !isnan(mlip_number_setting(potential, "formal_charges", 0)))
    printf(
        "Warning    the formal charges of %.0f frames do not sum to their total charge; the rest is spread "
        "over all their atoms\n",
        t.unbalanced);
  add_digest(p);
  mlip_potential_free(potential);
}
