/* mlip: machine-learned interatomic potentials. This is the whole public interface.
 *
 * To evaluate a potential, call mlip_load, then mlip_context_create, and then mlip_compute as often as
 * needed.
 *
 * - The units are eV, Å and the elementary charge.
 * - A virial is -stress × volume, in the order xx yy zz yz xz xy.
 * - The library never prints or exits. A call that can fail returns a status, which is 0 if it worked, and
 *   otherwise fills in an mlip_error. The pointer to that may be NULL.
 * - A potential may serve many contexts. A context serves one calling thread at a time.
 * - Start every struct zeroed, since zero is each field's default.
 * - Text and arrays that a call returns belong to the library, so do not free them. */
#ifndef MLIP_H
#define MLIP_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define MLIP_VERSION "0.1.0"

/* This is the type of weights and features. Define MLIP_FLOAT64 when you link to libmlip64. */
#ifdef MLIP_FLOAT64
typedef double mlip_real;
#else
typedef float mlip_real;
#endif

typedef enum {
  MLIP_OK,
  MLIP_BAD_ARGUMENT,
  MLIP_BAD_FILE,
  MLIP_BAD_STRUCTURE,
  MLIP_NO_MEMORY,
  MLIP_NO_DEVICE
} mlip_status;

typedef struct {
  /* One line that names the cause, ready to be shown to a user. */
  char message[512];
  /* For MLIP_BAD_STRUCTURE, the other fields let you name the culprits in your own terms. */
  const char *cause; /* the message without its subject, such as "are on the same spot" */
  int structure;     /* its index in the batch */
  int atoms[2];      /* indices in that structure, or sites of the domain; -1 if unused */
} mlip_error;

/* ---- Elements ---- */

#define MLIP_MAX_ATOMIC_NUMBER 118
/* The symbol may be in any letter case. Returns 0 if there is no such element. */
int mlip_atomic_number(const char *symbol);
const char *mlip_symbol(int atomic_number);
/* Returns the standard atomic weight. */
double mlip_mass(int atomic_number);
double mlip_covalent_radius(int atomic_number);

/* ---- Models ----
 *
 * A model is an architecture, such as MACE. docs/models.md lists the models and their settings. */

/* What a model can do. Ask this rather than testing a model's name. */
typedef struct {
  const char *name;
  /* It gives partial charges, takes any total charge, and has the setting `coulomb`. */
  bool has_charges;
  /* It takes any multiplicity, if its setting `spins` is 2. */
  bool takes_spin;
  /* It sums over the whole structure, so that atoms act on each other at any distance. */
  bool has_global_sums;
  /* It can give the result `moments`. */
  bool has_local_heat_flux;
  /* It has the setting `neighbours`, which is their mean number in the training data. */
  bool takes_neighbours;
  /* A JSON object, or NULL, with the settings that are better than the defaults for a new fit. */
  const char *training_settings;
  /* It takes the total charges and multiplicities that its setting `states` lists, if it has that. */
  bool embeds_state;
} mlip_model_info;

/* Lists the models from index 0 on, and returns NULL after the last. */
const mlip_model_info *mlip_model_at(int index);
/* Fails, with the names of all models, if there is none of this name. */
mlip_status mlip_find_model(const char *name, const mlip_model_info **info, mlip_error *error);

/* ---- Potentials ----
 *
 * A potential is a model with its settings, elements and weights. A committee is several potentials in one.
 * Unless a call says otherwise, what it tells of a committee is that of the first member. */

typedef struct mlip_potential mlip_potential;

mlip_status mlip_load(const char *path, mlip_potential **potential, mlip_error *error);
/* Either writes the whole file, or leaves `path` as it was. */
mlip_status mlip_save(const mlip_potential *potential, const char *path, mlip_error *error);
/* Frees a committee's members too. `potential` may be NULL. */
void mlip_potential_free(mlip_potential *potential);
/* Makes a copy with other settings, or with fewer elements, which makes a universal potential smaller and
 * faster. `changes` is NULL or a JSON object, in which null removes a setting. If `n_elements` is 0, all
 * elements are kept. It refuses settings that would reshape or drop the weights of a prediction. */
mlip_status mlip_derive(const mlip_potential *parent, const char *changes, const int *atomic_numbers,
                        int n_elements, mlip_potential **potential, mlip_error *error);
/* Makes `member` part of `committee`, which frees it from then on. They must have the same elements and the
 * same dispersion correction, and both have charges or neither. */
mlip_status mlip_join(mlip_potential *committee, mlip_potential *member, mlip_error *error);
/* Returns 1 for a potential that is no committee. */
int mlip_member_count(const mlip_potential *potential);

/* Chooses the D3 dispersion correction that contexts made from now on add, and that mlip_save records.
 * `choice` is a functional, as in "pbe" or "pbe-zero"; or parameters, as "bj:s6,s8,a1,a2" or
 * "zero:s6,s8,sr6,sr8"; or "none". "auto" and NULL change nothing. It fails if the potential is already meant
 * for another D3. */
mlip_status mlip_set_dispersion(mlip_potential *potential, const char *choice, mlip_error *error);
/* Returns such a choice for the D3 that the potential is meant for, or NULL if there is none. */
const char *mlip_dispersion(const mlip_potential *potential);

/* Returns the longest cutoff of any member, or of its D3. It is infinite if all pairs of atoms interact. */
double mlip_cutoff(const mlip_potential *potential);

/* A structure names each element by its index in the potential, from 0 to mlip_element_count() - 1. */
int mlip_element_count(const mlip_potential *potential);
/* Returns the atomic number of the element with this index. */
int mlip_element_number(const mlip_potential *potential, int element);
/* Returns -1 if the potential lacks this element. */
int mlip_element_index(const mlip_potential *potential, int atomic_number);
/* Returns the symbols, as in "H C O". */
const char *mlip_element_list(const mlip_potential *potential);
/* Returns the constant that is added to each atom's energy, by element. */
const double *mlip_reference_energies(const mlip_potential *potential);

/* Returns the name of the model. */
const char *mlip_model(const mlip_potential *potential);
const mlip_model_info *mlip_model_of(const mlip_potential *potential);
/* Returns a JSON object that says where the potential came from. */
const char *mlip_provenance(const mlip_potential *potential);
/* Returns a JSON object with all the settings, including those that were left at their defaults. */
const char *mlip_settings(const mlip_potential *potential);
/* Returns one setting, or item `index` of a list. A flag is 0 or 1. If there is no such number, it is NaN. */
double mlip_number_setting(const mlip_potential *potential, const char *name, int index);
/* Returns NULL if there is no such setting, or if it is not text. */
const char *mlip_text_setting(const mlip_potential *potential, const char *name);
/* Tells whether the potential gives partial charges. */
bool mlip_has_charges(const mlip_potential *potential);
/* Tells whether it has a dipole and Born charges in periodic cells too, as from mlip-train --coulomb. */
bool mlip_has_cell_dipole(const mlip_potential *potential);
/* Tells whether it gives spreads: it is a committee, or mlip-train has calibrated it. */
bool mlip_has_spread(const mlip_potential *potential);
/* Returns how many `features` an atom has. It is 0, and there is no `novelty`, unless it was calibrated. */
int mlip_feature_count(const mlip_potential *potential);
/* Tells whether it takes more than one total charge. */
bool mlip_takes_charge(const mlip_potential *potential);
/* Tells whether its results depend on the multiplicity. */
bool mlip_takes_spin(const mlip_potential *potential);

/* ---- Evaluation ----
 *
 * A context holds what it takes to evaluate a potential on one device: kernels, lists and buffers. */

typedef struct mlip_context mlip_context;
typedef struct mlip_optimiser mlip_optimiser;
typedef enum { MLIP_FULL, MLIP_TF32, MLIP_BF16, MLIP_FP16 } mlip_precision;

typedef struct {
  /* It is "auto", "cpu" or "cuda". NULL means "auto". */
  const char *device;
  /* With 0, OpenMP chooses. There are never more threads than cores that the process may use. */
  int threads;
  /* This process's index among those on its node. It picks one of the visible GPUs. */
  int local_rank;
  /* mlip_compute keeps its neighbour lists until a cell changes, or an atom has moved half this far. */
  double skin;
  /* Give only energies and charges, which takes about a third of the time. */
  bool no_forces;
  /* Also give the result `moments`. This needs forces, and cannot go with `training`. */
  bool moments;
  /* Also give the result `overlaps`, and find the close pairs. */
  bool overlaps;
  /* Give the results of a committee's first member, not the mean. The others then only run for spreads. */
  bool first_member;
  /* The operands of matrix products are rounded to this. */
  mlip_precision precision;
  /* Keep what mlip_gradient and mlip_accumulate need. */
  bool training;
  /* If it is not NULL, a training context gets an optimiser like this one. */
  const mlip_optimiser *optimiser;
  /* Leave out the D3 that the potential is meant for. A training context always does. */
  bool no_dispersion;
} mlip_options;

/* A structure's electronic state. A charge or a multiplicity that is not given is that of the training data.
 * If it varied in training, it must be given. */
typedef struct {
  bool has_charge;     /* `charge` is given */
  double charge;       /* the total */
  double multiplicity; /* 2S + 1, or 0 if it is not given */
  bool replay;         /* use the second read-out of a potential that is being fine-tuned */
} mlip_state;

/* Returns why an evaluation would refuse a structure of this state and size, as the `cause` of an mlip_error;
 * or NULL if it would not. */
const char *mlip_state_refusal(const mlip_potential *potential, const mlip_state *state, double n_atoms,
                               bool is_periodic);

typedef struct {
  int n_atoms;
  const double *positions; /* [n_atoms][3]; they need not be inside the cell */
  const int *elements;     /* [n_atoms]: indices in the potential, not atomic numbers */
  double cell[3][3];       /* one vector in each row; only the periodic ones are read */
  bool periodic[3];
  mlip_state state;
} mlip_structure;

/* You provide these arrays, and any but `energy` may be NULL. Those over atoms run through the structures in
 * order. */
typedef struct {
  double *energy;        /* [structures] */
  double *virial;        /* [structures][6] */
  double *forces;        /* [atoms][3] */
  double *atom_energies; /* [atoms] */
  double *atom_virials;  /* [atoms][6]: each pair's term is split evenly between its atoms */
  double *charges;       /* [atoms] */
  /* [atoms][3][3]: for atom j, Σ_i (r_i - r_j)[a] ∂U_i/∂r_j[b], where U_i is the energy of atom i. This gives
   * the heat flux. */
  double *moments;
  /* [atoms]: by how many Å, in all, its neighbours are closer than their limits; see mlip_close_pair. */
  double *overlaps;
  /* [atoms]: the expected length of the force's error, or the standard deviation of a committee's forces. It
   * needs `forces`, and is 0 unless the potential mlip_has_spread. */
  double *force_spread;
  /* [structures]: likewise for the energy and, with `virial`, for one of its components. A domain gives those
   * of the whole system. They need a potential that mlip_has_spread. */
  double *energy_spread;
  double *virial_spread;
  /* [atoms]: the distance from the training data. Above 1, an atom has left them. */
  double *novelty;
  /* [atoms][mlip_feature_count]: among the training atoms of one element, their mean is 0 and their mean
   * squared length about 1. A domain does not give them. */
  double *features;
  /* These three need a potential with charges. In a periodic cell, the first two are NaN unless it
   * mlip_has_cell_dipole. */
  /* [structures][3]: μ, about the origin. Moving an atom by a lattice vector adds that times its carried
   * charge. */
  double *dipole;
  /* [atoms][3][3]: ∂μ[a]/∂r[b]. They need `forces`, and make an evaluation take four times as long. */
  double *born_charges;
  double *carried_charges; /* [atoms] */
} mlip_results;

/* `potential` must outlive the context. `options` may be NULL. */
mlip_status mlip_context_create(const mlip_potential *potential, const mlip_options *options,
                                mlip_context **context, mlip_error *error);
/* `context` may be NULL. */
void mlip_context_free(mlip_context *context);
/* Describes the device that was chosen, as in "cpu (avx2, 2 threads)". If it is slower than the user may
 * expect, the reason follows a semicolon. */
const char *mlip_device(const mlip_context *context);
bool mlip_on_gpu(const mlip_context *context);
/* A GPU's kernels have variants, which differ in speed and in rounding. This returns, as text, the choice
 * that was made with the context, for all members of a committee. On the CPU it is "". */
const char *mlip_variants(const mlip_context *context);
/* Like mlip_context_create, but it repeats such a choice, or takes "1" for the plain variants. The choice is
 * made as usual if `variants` is NULL, or is for other kernels. */
mlip_status mlip_context_create_pinned(const mlip_potential *potential, const mlip_options *options,
                                       const char *variants, mlip_context **context, mlip_error *error);
/* Returns how many bytes the context holds. */
size_t mlip_memory(const mlip_context *context);

typedef struct {
  double list_seconds;     /* the time spent on neighbour lists so far */
  double multiply_adds[2]; /* in one evaluation, by its plan: for each atom, and for each edge */
  double kept_bytes;       /* for each atom, from one stage of the plan to the next */
} mlip_costs;
/* Tells what the context costs. */
mlip_costs mlip_cost(const mlip_context *context);

/* Puts later evaluations in a uniform electric field of three components, in V/Å, which adds -field · μ to
 * the energy. The virial leaves out the forces on the carried charges, which are external. */
mlip_status mlip_set_field(mlip_context *context, const double *field, mlip_error *error);

/* Evaluates a batch of structures. A committee gives the mean of its members. */
mlip_status mlip_compute(mlip_context *context, const mlip_structure *structures, int n_structures,
                         const mlip_results *results, mlip_error *error);

/* ---- Warnings ---- */

/* Two atoms that the potential may not know how to treat. */
typedef struct {
  int structure; /* this and `atoms` are as in mlip_error */
  int atoms[2];
  int atomic_numbers[2];
  double distance;
  /* The least distance that can be trusted. It is infinite if the two elements never met in training. */
  double limit;
  /* The limit is from the training data. For an imported model it is from covalent radii instead. */
  bool is_from_data;
  /* A digest of the structure's elements, or 0 for a domain. */
  unsigned long long composition;
} mlip_close_pair;

/* Points `pairs` at the worst few of each structure of the last evaluation, worst first, and returns their
 * number. It finds none unless the context has the option `overlaps`. */
int mlip_close_pairs(const mlip_context *context, const mlip_close_pair **pairs);

/* This remembers what a user has been told, and may outlive contexts. Only mlip_warning uses its fields. */
typedef struct {
  unsigned long long composition;
  float last_distance[MLIP_MAX_ATOMIC_NUMBER + 1][MLIP_MAX_ATOMIC_NUMBER + 1];
  bool has_told_of[MLIP_MAX_ATOMIC_NUMBER + 1][MLIP_MAX_ATOMIC_NUMBER + 1];
  char text[256];
} mlip_watch;

/* Returns what to say after "atoms 3 and 7 ". It returns NULL if the pair is not much worse than what was
 * last said of its two elements, but a structure of another composition starts afresh. */
const char *mlip_warning(mlip_watch *watch, const mlip_close_pair *pair);

/* Returns why the potential cannot be trusted at another volume than its data's, or NULL if it can. */
const char *mlip_pressure_warning(const mlip_potential *potential);

/* ---- Relaxation ----
 *
 * Make a relaxation of each structure, give them all to mlip_relax, and then read their outcomes. */

typedef struct mlip_relaxation mlip_relaxation;

/* It keeps an atom from moving along a direction, except as a strain of the cell carries it. Three fix it. */
typedef struct {
  int atom;
  double direction[3];
  bool is_scaled; /* `direction` is in reciprocal cell vectors, so 1 0 0 keeps the first scaled coordinate */
} mlip_hold;

/* An atom that symmetry ties to another: it moves by `rotation` times the displacement of `original`. */
typedef struct {
  int original; /* the first of all that are tied together; that one names itself */
  double rotation[3][3];
} mlip_image;

typedef struct {
  /* It has converged once the force on each atom, and each row of (virial - pV) / n_atoms, is shorter than
   * this. What the constraints forbid is left out. 0 means 0.05 eV/Å. */
  double fmax;
  int max_steps;   /* 0 means 500 */
  bool fixed_cell; /* otherwise the cell is strained, within the span of its periodic vectors */
  double pressure; /* in eV/Å³; it needs three periodic directions */
  const mlip_hold *holds;
  int n_holds;
  /* To keep a symmetry, give these, and hold each original on its mirror planes and axes. */
  const mlip_image *images;  /* [n_atoms], or NULL */
  const double *point_group; /* [n_point_group][3][3]: the Cartesian rotations that a strain must keep */
  int n_point_group;
} mlip_goal;

typedef enum { MLIP_WAITING, MLIP_RELAXING, MLIP_CONVERGED, MLIP_OUT_OF_STEPS, MLIP_FAILED } mlip_progress;

typedef struct {
  mlip_progress progress;
  int steps;                /* each takes one evaluation, and the start takes another */
  mlip_structure structure; /* the best geometry so far, which the results below belong to */
  double energy;            /* without pV; it is NaN before the first evaluation */
  double virial[6];
  const double *forces; /* [n_atoms][3], including those that the constraints forbid */
  double fmax;          /* what is compared with the goal's */
  mlip_close_pair
      close_pair;   /* the worst, if the context has `overlaps`; its distance is 0 if there is none */
  mlip_error error; /* why it has failed */
} mlip_outcome;

/* Copies the structure and the goal. `goal` may be NULL. */
mlip_status mlip_relaxation_create(const mlip_structure *structure, const mlip_goal *goal,
                                   mlip_relaxation **relaxation, mlip_error *error);
/* `relaxation` may be NULL. */
void mlip_relaxation_free(mlip_relaxation *relaxation);
/* Starts the relaxations in order, as many at once as suit the device, and returns when all have ended.
 * Unless `seconds` is 0, it also returns after about that time, and another call goes on from there. A
 * structure that fails only ends its own relaxation, and is no failure of this call. List no relaxation
 * twice. */
mlip_status mlip_relax(mlip_context *context, mlip_relaxation *const *relaxations, int n, double seconds,
                       mlip_error *error);
/* The outcome lasts as long as the relaxation, and mlip_relax keeps it up to date. */
const mlip_outcome *mlip_outcome_of(const mlip_relaxation *relaxation);

/* ---- Evaluation under domain decomposition ----
 *
 * A site is a position that the caller holds. Its own atoms come first, and then periodic images and copies
 * of other ranks' atoms, out to one cutoff. The halo is the set of those other ranks' atoms, each counted
 * once. A call that is collective must be made by all ranks. */

typedef struct {
  double vectors[3][3]; /* one in each row; only the periodic ones are read */
  bool periodic[3];
} mlip_cell;

typedef struct {
  int n_atoms; /* this rank's own */
  int n_halo;
  int n_sites;
  /* [n_sites]: the own atom that each site is a copy of, or n_atoms + its slot in the halo, or -1 if it is in
   * no list. */
  const int *site_atom;
  /* [n_atoms]: the length of each atom's list. -1 leaves the atom out altogether. */
  const int *n_neighbours;
  /* [n_atoms][n_neighbours]: every site within the cutoff. A list may also have sites beyond it. */
  const int *const *neighbours;
  /* If this is not 0, those two are not read, and the context itself lists the sites within this distance. */
  double reach;
  /* The exports are the own atoms that are in other ranks' halos, once for each such rank. */
  int n_exports;
  const int *exports;
  /* This is collective. It moves a row of `bytes` from each export to its slot in a halo, or the other way if
   * `reverse`. On a single rank it is NULL. */
  void (*exchange)(void *user, bool reverse, void *exported, void *halo, size_t bytes);
  /* This is collective. It replaces each value with its total over all ranks. On a single rank it is NULL. */
  void (*sum)(void *user, double *values, int count);
  /* It is passed to all callbacks. */
  void *user;
  /* `exchange` can take pointers to GPU memory, so rows need not pass through the host. */
  bool takes_gpu_memory;
  mlip_state state;

  /* A potential with a lattice sum, such as Ewald's, needs the cell of the whole system. It is not copied, so
   * that it may change from one mlip_compute_domain to the next. On several ranks it needs the rest too. */
  const mlip_cell *cell;
  int rank;
  int n_ranks;
  /* This is collective, and works on host memory. `sent` holds sent_bytes[r] for each rank r in turn, this
   * one included, and `received` likewise gets received_bytes[r] from each. */
  void (*all_to_all)(void *user, const void *sent, const size_t *sent_bytes, void *received,
                     const size_t *received_bytes);

  /* Evaluations may ask for `novelty`, or for a single potential's spreads. That takes a second set of lists.
   */
  bool spreads;
} mlip_domain;

/* Copies the lists, which then hold until the next such call. `positions` is [n_sites][3]. */
mlip_status mlip_set_domain(mlip_context *context, const mlip_domain *domain, const double *positions,
                            mlip_error *error);
/* This is collective, and takes a position and an element for each site. It gives this rank's part of the
 * energy and the virial, and complete values for its own atoms. After a failure, other ranks may be left
 * waiting, so abort them. */
mlip_status mlip_compute_domain(mlip_context *context, const double *positions, const int *elements,
                                const mlip_results *results, mlip_error *error);

/* ---- Making potentials ---- */

/* A parameter is a named matrix of weights, which are stored row by row. */
typedef struct {
  const char *name;
  int rows;
  int columns;
  size_t offset; /* in the array of all weights */
} mlip_parameter;

/* Makes a new potential with random weights. `settings` is a JSON object, which may be "{}". For D3 alone,
 * the model is "d3", and its setting `functional` is a choice of mlip_set_dispersion. */
mlip_status mlip_create(const char *model, const char *settings, const int *atomic_numbers, int n_elements,
                        unsigned long long seed, mlip_potential **potential, mlip_error *error);
int mlip_parameter_count(const mlip_potential *potential);
mlip_parameter mlip_parameter_at(const mlip_potential *potential, int index);
size_t mlip_weight_count(const mlip_potential *potential);
const mlip_real *mlip_weights(const mlip_potential *potential);
/* Copies all the weights. Contexts without an optimiser use them from their next evaluation on. */
void mlip_set_weights(mlip_potential *potential, const mlip_real *weights);
/* Copies one energy for each element. */
void mlip_set_reference_energies(mlip_potential *potential, const double *energies);
/* Fails unless `json` is a JSON object. */
mlip_status mlip_set_provenance(mlip_potential *potential, const char *json, mlip_error *error);
/* For importers: returns the coefficient with which models couple component i1 of the irrep l1 and i2 of l2
 * into i3 of l3. Components run from 0 to 2l. */
double mlip_coupling(int l1, int l2, int l3, int i1, int i2, int i3);

/* ---- Surveying structures, which needs no potential ---- */

/* Lowers shortest[n_elements][n_elements] to the structure's least distance for each pair of elements,
 * and counts its ordered pairs of neighbours. */
mlip_status mlip_survey(const mlip_structure *structure, double cutoff, int n_elements, double *shortest,
                        size_t *n_pairs, mlip_error *error);

typedef struct {
  double distance; /* infinite if there is no such pair within the cutoff */
  int atoms[2];
  double direction[3]; /* the unit vector from the first atom to the second */
} mlip_nearest;
/* Fills in nearest[n_elements][n_elements] with the closest two atoms of each pair of elements, and counts
 * likewise. */
mlip_status mlip_nearest_pairs(const mlip_structure *structure, double cutoff, int n_elements,
                               mlip_nearest *nearest, size_t *n_pairs, mlip_error *error);

/* How hard an atom's neighbours press on it, judged by the screened nuclear repulsion of ZBL alone. */
typedef struct {
  double nearest;  /* the distance to its nearest neighbour, or the cutoff if it has none */
  double energy;   /* of all its pairs */
  double force[3]; /* the sum of those pairs' forces */
  double squeeze;  /* the sum of those forces' sizes */
  int n_neighbours;
  int nearest_atom; /* 0 if it has no neighbour */
} mlip_contact;
/* Fills in contacts[n_atoms]. For this call, the structure's elements are atomic numbers. */
mlip_status mlip_contacts(const mlip_structure *structure, double cutoff, mlip_contact *contacts,
                          mlip_error *error);

/* ---- Training ---- */

/* The derivatives of your loss by the results of the last mlip_compute, in the layout of those results. An
 * array that is NULL counts as zeros. */
typedef struct {
  const double *energy;
  const double *virial;
  const double *forces;
  const double *charges;
  const double *dipole;
} mlip_loss_slopes;

/* Gives the derivative of that loss by every weight. It may be called once after each mlip_compute, on a
 * context with the option `training`. */
mlip_status mlip_gradient(mlip_context *context, const mlip_loss_slopes *slopes, mlip_real *gradient,
                          mlip_error *error);

/* What the ranks divide among themselves. Each choice includes those before it. */
typedef enum {
  MLIP_SHARD_NOTHING,
  MLIP_SHARD_OPTIMISER,
  MLIP_SHARD_GRADIENTS,
  MLIP_SHARD_WEIGHTS
} mlip_sharding;

/* An optimiser lives where its context computes. It has weights of its own, which start as the potential's.
 * With several ranks, every call on the context is collective, and all ranks must make the same calls. */
struct mlip_optimiser {
  bool adam;           /* use AdamW instead of SOAP */
  double weight_decay; /* it is multiplied by the learning rate */
  double clip;         /* the gradient's greatest norm; with 0, that follows its usual norm */
  const bool *frozen;  /* for each parameter, whether it stays as it is; or NULL */
  mlip_sharding sharding;
  int rank;
  int n_ranks;
  /* These callbacks work on host memory. `values` holds counts[0] values for rank 0, then those for rank 1,
   * and so on. This one sends each rank's own part to all the others. */
  void (*gather)(void *user, mlip_real *values, const int *counts);
  /* This one starts to put the sum over ranks of this rank's part into `sums`. If `counts` is NULL, it does
   * so for all `total` values. */
  void (*start_sum)(void *user, const mlip_real *values, const int *counts, int total, mlip_real *sums);
  /* This one waits until that is done. */
  void (*finish_sum)(void *user);
  void *user;
  /* The fraction of the mean gradient that a step keeps; with 0, it is 0.97 for SOAP and 0.9 for AdamW. */
  double momentum;
};

/* Call this in place of mlip_gradient, to add the gradient to that of the optimiser's next step. On a GPU it
 * returns before that is done. */
mlip_status mlip_accumulate(mlip_context *context, const mlip_loss_slopes *slopes, mlip_error *error);
/* Takes a step with the learning rate `rate` on the gradient times `scale`, or skips the step if that is not
 * finite. It then moves the averaged weights the fraction `blend` towards the new ones. The sum over ranks
 * goes on during the caller's next work. */
mlip_status mlip_descend(mlip_context *context, double scale, double rate, double blend, mlip_error *error);
/* Replaces the optimiser's `weight_decay`, from the next mlip_descend on. */
mlip_status mlip_set_weight_decay(mlip_context *context, double weight_decay, mlip_error *error);
/* Makes mlip_compute use the averaged weights, or again the raw ones. */
mlip_status mlip_use_average(mlip_context *context, bool average, mlip_error *error);

/* These parts are an optimiser's whole state, in a form that does not depend on device, ranks or sharding.
 * Read them for a checkpoint, and write them to resume. */
typedef enum {
  MLIP_RAW,
  MLIP_AVERAGE,
  MLIP_MOMENTUM,
  MLIP_VARIANCE,
  MLIP_PRECONDITIONER,
  MLIP_COUNTERS,
  MLIP_N_PARTS
} mlip_part;
/* This is the index, in the part MLIP_COUNTERS, of the number of steps that were skipped. */
enum { MLIP_SKIPPED_STEPS };
/* Returns the number of values in a part. */
size_t mlip_part_size(const mlip_context *context, mlip_part part);
mlip_status mlip_read_part(mlip_context *context, mlip_part part, mlip_real *values, mlip_error *error);
mlip_status mlip_write_part(mlip_context *context, mlip_part part, const mlip_real *values,
                            mlip_error *error);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
