/* The potential that training starts from: a new one, or its parent. */
#include "base/ranks.h"
#include "consistency/consistency.h"
#include "prepare/charges.h"
#include "prepare/dispersion.h"
#include "prepare/prepare.h"

#define LEAST_ENERGY_SCALE 0.01
#define GREATEST_ENERGY_SCALE 1e6
#define SCALE_BY_SPREAD 4 /* without forces, the scale is this many times the spread of the energies */

static void set_references(mlip_potential *potential, const statistics *s) {
  double energies[MLIP_MAX_ATOMIC_NUMBER] = {0};
  for (int k = 0; k < s->n_elements; k++)
    energies[k] = s->reference[s->atomic_numbers[k]];
  mlip_set_reference_energies(potential, energies);
}

size_t shift_offset(const mlip_potential *potential) {
  int k = 0;
  while (strcmp(mlip_parameter_at(potential, k).name, "shift"))
    k++;
  return mlip_parameter_at(potential, k).offset;
}

static bool has_met(const mlip_potential *parent, int pair) {
  return parent && mlip_number_setting(parent, "pairs_seen", pair) != 0;
}

/* The least distances, lowered to those that the parent, if any, keeps as the setting `name`. They count for
 * the pairs that it has met, and for all if its elements are related. */
static double *least_distances(const statistics *s, const double *of_data, const mlip_potential *parent,
                               const char *name) {
  const int n_pairs = s->n_elements * s->n_elements;
  double *least = NEW(double, n_pairs);
  for (int pair = 0; pair < n_pairs; pair++) {
    least[pair] = of_data[pair];
    if (has_met(parent, pair) || (parent && mlip_number_setting(parent, "periodic_table", 0) == 1))
      least[pair] = fmin(least[pair], mlip_number_setting(parent, name, pair));
  }
  return least;
}

/* Sets `shortest` and `pairs_seen`, and `handover` if extreme frames reach below the others. Unless the
 * elements are related, a pair that never met is kept as far apart as the most distant pair that did. */
static void add_distances(json_t *model, const statistics *s, double cutoff, const mlip_potential *parent) {
  const int n_pairs = s->n_elements * s->n_elements;
  const bool had_handover = parent && !isnan(mlip_number_setting(parent, "handover", 0));
  double *least = least_distances(s, s->shortest, parent, "shortest");
  double *ordinary = least_distances(s, s->shortest_ordinary, parent, had_handover ? "handover" : "shortest");
  if (json_is_true(json_object_get(model, "periodic_table"))) {
    lower_for_rare_pairs(s, least);
    lower_for_rare_pairs(s, ordinary);
  }
  double widest = 0;
  for (int pair = 0; pair < n_pairs; pair++) {
    if (least[pair] < cutoff)
      widest = fmax(widest, least[pair]);
    if (ordinary[pair] < cutoff)
      widest = fmax(widest, ordinary[pair]);
  }
  json_t *shortest = json_array();
  json_t *handover = json_array();
  json_t *seen = json_array();
  for (int pair = 0; pair < n_pairs; pair++) {
    json_array_append_new(shortest, json_real(fmin(least[pair], widest)));
    json_array_append_new(handover, json_real(fmin(ordinary[pair], widest)));
    json_array_append_new(seen, json_integer(s->meetings[pair] || has_met(parent, pair)));
  }
  json_object_set_new(model, "shortest", shortest);
  if (had_handover || !json_equal(handover, shortest))
    json_object_set_new(model, "handover", handover);
  json_object_set_new(model, "pairs_seen", seen);
  free(least);
  free(ordinary);
}

static bool checks_labels(const train_settings *settings) {
  return !settings->trusts_labels && !settings->is_resumed && !ranks.rank;
}

/* ---- Fine-tuning ---- */

/* Marks the atomic numbers that --elements asks for. */
static void read_kept_elements(const char *given, const mlip_potential *whole, bool is_kept[N_NUMBERS]) {
  if (!strcasecmp(given, "all")) {
    for (int k = 0; k < mlip_element_count(whole); k++)
      is_kept[mlip_element_number(whole, k)] = true;
    return;
  }
  char *rest = text("%s", given);
  while (rest) {
    const char *symbol = strsep(&rest, ", ");
    if (*symbol && !mlip_atomic_number(symbol))
      die("--elements has \"%s\", which is no element; write it like Sr,Ti,O", symbol);
    is_kept[mlip_atomic_number(symbol)] = true;
  }
}

static void choose_parent_elements(preparation *p, const mlip_potential *whole) {
  statistics *s = &p->stats;
  bool is_kept[N_NUMBERS] = {0};
  if (p->settings.elements)
    read_kept_elements(p->settings.elements, whole, is_kept);
  for (int z = 1; z < N_NUMBERS; z++) {
    const int element = mlip_element_index(whole, z);
    if (!is_kept[z] && !s->atoms[z] && !s->replayed_atoms[z])
      continue;
    if (element < 0)
      die("%s: it has no %s; start from a potential that has, or leave out --init", p->settings.init,
          mlip_symbol(z));
    s->atomic_numbers[s->n_elements++] = z;
    if (!s->is_given[z])
      s->reference[z] = mlip_reference_energies(whole)[element];
  }
}

/* With the elements of the statistics. It frees the parent. */
static mlip_potential *derived(mlip_potential *parent, const json_t *changes, const preparation *p) {
  const statistics *s = &p->stats;
  mlip_potential *child;
  mlip_error error;
  if (mlip_derive(parent, changes ? json_dumps(changes, 0) : NULL, s->atomic_numbers, s->n_elements, &child,
                  &error))
    die("%s: %s", p->settings.init, error.message);
  mlip_potential_free(parent);
  return child;
}

static json_t *fine_tuning_changes(const mlip_potential *parent, const preparation *p) {
  json_t *changes = p->settings.model_settings ? json_deep_copy(p->settings.model_settings) : json_object();
  json_object_update(changes, p->states);
  json_object_set_new(changes, "spread", json_null()); /* it is calibrated anew after the fit */
  add_charge_settings(changes, p, parent);
  if (!mlip_dispersion(parent) || p->settings.d3)
    return changes;
  if (!p->settings.has.dispersion)
    die("%s: it is meant to be used with D3 added; say whether the new labels have dispersion in them, with "
        "--dispersion included or --dispersion excluded, or fit what D3 leaves of them, with --d3 %s",
        p->settings.init, mlip_dispersion(parent));
  if (p->settings.dispersion == D3_INCLUDED && p->settings.replay.count)
    die("%s: with --dispersion included it loses its D3, and --replay would hold it to no dispersion at all; "
        "give --d3 %s instead",
        p->settings.init, mlip_dispersion(parent));
  if (p->settings.dispersion == D3_INCLUDED)
    json_object_update(changes, json_pack("{s:n, s:n, s:n}", "dispersion", "dispersion_functional",
                                          "dispersion_parameters"));
  return changes;
}

static void label_frame(const store *file, int index, const mlip_results *found) {
  frame_record *about = &file->frames[index];
  about->energy = *found->energy;
  if (volume_of(about) > 0)
    memcpy(about->virial, found->virial, sizeof about->virial);
  atom_record *atoms = file->atoms + about->first_atom;
  for (size_t i = 0; i < (size_t)about->n_atoms; i++)
    memcpy(atoms[i].force, found->forces + 3 * i, sizeof atoms[i].force);
}

/* With the new references, so that they start without error. */
static void label_replay_frames(dataset *data, const evaluator *parent) {
  const frame_set set = data->sets[REPLAY];
  static batch b;
  for (long first = 0; first < set.count; first += b.n_frames) {
    dataset_load(data, set.at + first, set.count - first, EVALUATION_ATOMS, &b);
    batch_evaluate(&b, parent);
    size_t first_atom = 0;
    for (int k = 0; k < b.n_frames; k++) {
      const entry *e = &set.at[first + k];
      const mlip_results found = results_at(&b, k, first_atom);
      label_frame(&data->sources[e->source].store, e->index, &found);
      first_atom += e->n_atoms;
    }
  }
}

/* A lone atom's energy that differs from the parent's changes the binding of every frame, which is what
 * replay holds fixed. The frames' energies would all keep that offset, so they come first. */
static void release_lone_atoms(statistics *s) {
  for (int z = 1; z < N_NUMBERS; z++) {
    if (!s->is_given[z] || !s->atoms[z])
      continue;
    s->is_given[z] = false;
    printf("Replay     keeps the parent's binding energies, so a lone %s will not have the given %.6f eV\n",
           mlip_symbol(z), s->reference[z]);
  }
}

/* The wall moves in to where the new data ends, before anything is fitted to the parent's results. An
 * imported potential has none. */
static void move_wall(preparation *p, double cutoff) {
  if (isnan(mlip_number_setting(p->parent, "shortest", 0)))
    return;
  json_t *changes = json_pack("{s:n}", "table_start");
  add_distances(changes, &p->stats, cutoff, p->parent);
  add_wall(changes, &p->stats, p->parent);
  p->parent = derived(p->parent, changes, p);
}

/* Fits the references to the new data, and labels the replay frames with the result. */
static void shift_parent(preparation *p) {
  statistics *s = &p->stats;
  mlip_options options = p->settings.device;
  options.no_forces = !p->settings.replay.count;
  /* With a GPU's plain kernels, so that a run that resumes gets the same labels again. */
  evaluator parent = evaluator_pinned(p->parent, &options, "1");
  fit_references(&p->data, s, &parent);
  if (s->spreads_state) {
    json_t *changes = json_object();
    add_state_energies(changes, s, p->parent);
    mlip_context_free(parent.context);
    p->parent = derived(p->parent, changes, p);
    parent = evaluator_pinned(p->parent, &options, "1");
  }
  set_references(p->parent, s);
  label_replay_frames(&p->data, &parent);
  mlip_context_free(parent.context);
}

static void prepare_parent(preparation *p) {
  statistics *s = &p->stats;
  mlip_potential *whole;
  CHECKED(mlip_load, p->settings.init, &whole);
  if (mlip_member_count(whole) > 1)
    die("%s: it is a committee; start from one of its members, and add --committee", p->settings.init);
  const uint64_t digest = digest_of(0, mlip_weights(whole), mlip_weight_count(whole) * sizeof(float));
  json_object_set_new(p->digests, "potential of --init", json_sprintf("%016lx", digest));
  if (p->settings.replay.count)
    release_lone_atoms(s);
  choose_parent_elements(p, whole);
  p->states = state_settings(p, whole);
  p->parent = derived(whole, fine_tuning_changes(whole, p), p);
  check_states(p, p->parent);
  const double cutoff = mlip_number_setting(p->parent, "r_max", 0);
  survey_distances(&p->data, s, cutoff);
  move_wall(p, cutoff);
  if (checks_labels(&p->settings))
    require_forces_like_parent(&p->data, &p->settings, p->parent);
  ranks_wait();
  if (!only_calibrates(&p->settings))
    shift_parent(p);
}

/* ---- From scratch ---- */

static double energy_scale(const preparation *p) {
  const double scale =
      p->stats.force_scale ? p->stats.force_scale : SCALE_BY_SPREAD * energy_spread(&p->data);
  return fmin(fmax(scale, LEAST_ENERGY_SCALE), GREATEST_ENERGY_SCALE);
}

/* --set periodic_table decides, and else the number of elements. */
static bool relates_elements(const preparation *p) {
  const json_t *wish = json_object_get(p->settings.model_settings, "periodic_table");
  if (wish)
    return json_is_true(wish);
  return suits_kinship(&p->settings, p->stats.n_elements);
}

static mlip_potential *new_potential(const preparation *p, int seed) {
  const statistics *s = &p->stats;
  const preset chosen = chosen_preset(&p->settings);
  json_t *model = preset_settings(&p->settings, s->n_elements);
  json_object_set_new(model, "r_max", json_real(p->settings.cutoff));
  json_object_set_new(model, "energy_scale", json_real(energy_scale(p)));
  json_object_update(model, p->states);
  add_state_energies(model, s, NULL);
  if (chosen_model(&p->settings)->takes_neighbours)
    json_object_set_new(model, "neighbours", json_real(s->neighbours));
  if (suits_sizes(&p->settings, s->n_elements))
    add_sizes(model, s);
  if (relates_elements(p))
    add_kinship(model);
  add_distances(model, s, p->settings.cutoff, NULL);
  add_wall(model, s, NULL);
  if (p->settings.has.layers)
    json_object_set_new(model, "layers", json_integer(p->settings.layers));
  if (p->settings.has.channels)
    json_object_set_new(model, "channels", json_integer(p->settings.channels));
  if (p->settings.has.l_max)
    json_object_set_new(model, "l_max", json_integer(p->settings.l_max));
  add_charge_settings(model, p, NULL);
  json_object_update(model, p->settings.model_settings);
  mlip_potential *potential;
  CHECKED(mlip_create, chosen.model, json_dumps(model, 0), s->atomic_numbers, s->n_elements, seed,
          &potential);
  set_references(potential, s);
  check_states(p, potential);
  start_bound(potential, p);
  return potential;
}

static void prepare_new(preparation *p) {
  statistics *s = &p->stats;
  const preset chosen = chosen_preset(&p->settings);
  p->states = state_settings(p, NULL);
  if (json_object_get(p->settings.model_settings, "spread"))
    die("--set has spread; leave it out, since every fit calibrates one at its end");
  if (json_object_get(p->settings.model_settings, "r_max"))
    die("--set has r_max; give it as --cutoff");
  for (int z = 1; z < N_NUMBERS; z++)
    if (s->atoms[z])
      s->atomic_numbers[s->n_elements++] = z;
  if (!p->settings.has.cutoff)
    p->settings.cutoff = choose_cutoff(&p->data, s, chosen.neighbours);
  p->settings.has.cutoff = true;
  survey_distances(&p->data, s, p->settings.cutoff);
  fit_references(&p->data, s, NULL);
}

/* Rank 0 checks the labels, while the others wait. */
static void vet_labels(preparation *p, const train_settings *settings) {
  const frame_set unscreened = joined_sets(p->data.sets[TRAIN], p->data.sets[VALID]);
  if (checks_labels(settings))
    require_angstroms(&p->data, unscreened, &settings->how);
  ranks_wait();
  screen_frames(&p->data, settings->trusts_labels, &p->screened);
  if (checks_labels(settings))
    require_consistent_labels(&p->data, settings, unscreened, &p->screened);
  ranks_wait();
  report_screening(&p->screened);
  free(unscreened.at);
}

static long count_with_forces(const dataset *data, frame_set set) {
  const frame_set own = own_slice(set);
  double count = 0;
  for (const entry *e = own.at; e < own.at + own.count; e++)
    count += count_known_forces(dataset_peek(data, e)) > 0;
  ranks_sum(&count, 1);
  return (long)count;
}

void prepare(preparation *p, const train_settings *settings) {
  *p = (preparation){.settings = *settings};
  dataset_open(&p->data, settings);
  p->digests = dataset_digests(&p->data, false);
  take_census(&p->data, settings, &p->stats);
  vet_labels(p, settings);
  if (settings->d3)
    take_off_dispersion(&p->data, settings);
  summarise(&p->data, settings, &p->stats);
  report_duplicates(&p->data);
  if (!settings->valid.count)
    hold_out(&p->data, settings, &p->stats);
  if (settings->init)
    prepare_parent(p);
  else
    prepare_new(p);
  check_charge_labels(p);
  const frame_set train = p->data.sets[TRAIN];
  fill_in_decay(&p->settings, count_atoms(train));
  fill_in_schedule(&p->settings, count_with_forces(&p->data, p->data.sets[VALID]));
  fill_in_sizes(&p->settings, train.count, count_atoms(train), p->stats.n_elements);
}

mlip_potential *starting_potential(const preparation *p, int seed) {
  if (!p->parent)
    return new_potential(p, seed);
  mlip_potential *copy;
  CHECKED(mlip_derive, p->parent, NULL, NULL, 0, &copy);
  return copy;
}
