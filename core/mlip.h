/* mlip: machine-learned interatomic potentials. This is the whole public interface.
 *
 * Units are eV, Å and the elementary charge. Virials are -stress × volume, in the order xx yy zz yz xz xy.
 * The library never prints or exits: a call that can fail returns a status and fills an mlip_error.
 * A potential may serve many contexts; a context serves one calling thread at a time.
 * Start every struct zeroed: zero is each field's default. */
#ifndef MLIP_H
#define MLIP_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define MLIP_VERSION "0.1.0"

/* The type of weights and features. Define MLIP_FLOAT64 when linking to libmlip64. */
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
  char message[512];
  /* For MLIP_BAD_STRUCTURE, so that a caller can name the culprits in its own terms. */
  const char *cause; /* the message without its subject, such as "are on the same spot" */
  int structure;     /* index in the batch */
  int atoms[2];      /* indices in the structure, or sites of the domain; -1 if unused */
} mlip_error;

/* ---- Elements ---- */

#define MLIP_MAX_ATOMIC_NUMBER 118
int mlip_atomic_number(const char *symbol); /* in any letter case; 0 if there is no such element */
const char *mlip_symbol(int atomic_number);
double mlip_mass(int atomic_number);            /* the standard atomic weight */
double mlip_covalent_radius(int atomic_number); /* in Å */

/* ---- Models ---- */

/* What a model can do. */
typedef struct {
  const char *name;
  /* It gives partial charges, takes any total charge, and has the setting `coulomb`. */
  bool has_charges;
  /* It takes any multiplicity, if its setting `spins` is 2. */
  bool takes_spin;
  /* It sums over the whole structure, so that atoms act on each other at any distance. */
  bool has_global_sums;
  /* It can give `moments`. */
  bool has_local_heat_flux;
  /* It has the setting `neighbours`, for their mean number in the training data. */
  bool takes_neighbours;
  /* A JSON object, or NULL, with the settings that are better than the defaults for a new fit. */
  const char *training_settings;
} mlip_model_info;

/* Lists the models from index 0 on, and gives NULL after the last. */
const mlip_model_info *mlip_model_at(int index);
mlip_status mlip_find_model(const char *name, const mlip_model_info **info, mlip_error *error);

/* ---- Potentials. A committee is several in one; what is asked of it here is its first member's. ---- */

typedef struct mlip_potential mlip_potential;

mlip_status mlip_load(const char *path, mlip_potential **potential, mlip_error *error);
/* Writes the whole file or leaves `path` as it was. */
mlip_status mlip_save(const mlip_potential *potential, const char *path, mlip_error *error);
void mlip_potential_free(mlip_potential *potential);
/* A copy with other settings, and only these elements, or all if `n_elements` is 0. `changes` is a JSON
 * object, in which null removes a setting. With few elements, a universal potential is smaller and faster. */
mlip_status mlip_derive(const mlip_potential *parent, const char *changes, const int *atomic_numbers,
                        int n_elements, mlip_potential **potential, mlip_error *error);
/* Makes `member` part of `committee`, which then frees it. Their elements must be the same. */
mlip_status mlip_join(mlip_potential *committee, mlip_potential *member, mlip_error *error);
int mlip_member_count(const mlip_potential *potential);

double mlip_cutoff(const mlip_potential *potential); /* the longest; infinite if all pairs interact */
/* Structures name elements by their index here: 0 <= element < mlip_element_count(). */
int mlip_element_count(const mlip_potential *potential);
int mlip_element_number(const mlip_potential *potential, int element);
int mlip_element_index(const mlip_potential *potential, int atomic_number); /* -1 if absent */
const char *mlip_element_list(const mlip_potential *potential);             /* "H C O" */
const double *mlip_reference_energies(const mlip_potential *potential);
const char *mlip_model(const mlip_potential *potential);
const mlip_model_info *mlip_model_of(const mlip_potential *potential);
const char *mlip_provenance(const mlip_potential *potential); /* a JSON object */
const char *mlip_settings(const mlip_potential *potential);   /* likewise; see docs/models.md */
/* One setting, or item `index` of it. NaN or NULL if there is none of that type. */
double mlip_number_setting(const mlip_potential *potential, const char *name, int index);
const char *mlip_text_setting(const mlip_potential *potential, const char *name);
bool mlip_has_charges(const mlip_potential *potential);
/* Whether the results depend on the multiplicity. */
bool mlip_takes_spin(const mlip_potential *potential);

/* ---- Evaluation ---- */

typedef struct mlip_context mlip_context;
typedef struct mlip_optimiser mlip_optimiser;
typedef enum { MLIP_FULL, MLIP_TF32, MLIP_BF16, MLIP_FP16 } mlip_precision;

typedef struct {
  const char *device; /* "auto" (also NULL), "cpu" or "cuda" */
  int threads;        /* 0: as OpenMP would; never more than the cores the process may use */
  int local_rank;     /* among the processes on this node: it picks one of the visible GPUs */
  double skin;        /* mlip_compute keeps its lists until a cell changes or an atom moves half this far */
  bool no_forces;     /* give only energies and charges, in a third of the time */
  bool moments, overlaps;   /* also give these results */
  bool first_member;        /* a committee's others only run for force_spread */
  mlip_precision precision; /* of the operands of matrix products */
  bool training;            /* keep what a gradient needs */
  const mlip_optimiser *optimiser;
} mlip_options;

/* Unless given, charge and multiplicity are those of the training data. Where they varied, they must be. */
typedef struct {
  bool has_charge;
  double charge, multiplicity;
  bool replay; /* use the second read-out of a potential that is being fine-tuned */
} mlip_state;

typedef struct {
  int n_atoms;
  const double *positions; /* [n_atoms][3], inside the cell or not */
  const int *elements;     /* [n_atoms] */
  double cell[3][3];       /* one vector a row; only the periodic ones are read */
  bool periodic[3];
  mlip_state state;
} mlip_structure;

/* Arrays over atoms run through the structures in order. All but `energy` may be NULL. */
typedef struct {
  double *energy;        /* [structures] */
  double *virial;        /* [structures][6] */
  double *forces;        /* [atoms][3] */
  double *atom_energies; /* [atoms] */
  double *atom_virials;  /* [atoms][6]: each pair's term is split evenly between its atoms */
  double *charges;       /* [atoms] */
  double *moments; /* [atoms][3][3]: Σ_i (r_i - r_j)[a] ∂U_i/∂r_j[b] for atom j, which gives the heat flux */
  double
      *overlaps; /* [atoms]: by how many Å, in all, its neighbours are closer than their limits; see below */
  double *force_spread; /* [atoms]: the standard deviation of a committee's forces; it needs `forces` */
} mlip_results;

/* `potential` must outlive the context. `options` may be NULL. */
mlip_status mlip_context_create(const mlip_potential *potential, const mlip_options *options,
                                mlip_context **context, mlip_error *error);
void mlip_context_free(mlip_context *context);
const char *mlip_device(const mlip_context *context); /* such as "cpu (avx2, 2 threads)" */
bool mlip_on_gpu(const mlip_context *context);
size_t mlip_memory(const mlip_context *context); /* bytes held */

mlip_status mlip_compute(mlip_context *context, const mlip_structure *structures, int n_structures,
                         const mlip_results *results, mlip_error *error);

/* ---- Warnings; they need the option `overlaps` ---- */

/* Two atoms that the potential may not know how to treat. */
typedef struct {
  int structure, atoms[2]; /* as in mlip_error */
  int atomic_numbers[2];
  double distance;
  double limit;      /* the least that can be trusted; infinite if the two elements never met in training */
  bool is_from_data; /* the limit; for an imported model it is from covalent radii */
  unsigned long long composition; /* a digest of the structure's elements; 0 for a domain */
} mlip_close_pair;

/* The worst few of each structure of the last evaluation, worst first. Returns their number. */
int mlip_close_pairs(const mlip_context *context, const mlip_close_pair **pairs);

/* What a user has been told. It may outlive contexts. */
typedef struct {
  unsigned long long composition;
  float last_distance[MLIP_MAX_ATOMIC_NUMBER + 1][MLIP_MAX_ATOMIC_NUMBER + 1];
  bool has_told_of[MLIP_MAX_ATOMIC_NUMBER + 1][MLIP_MAX_ATOMIC_NUMBER + 1];
  char text[256];
} mlip_watch;

/* What to say after "atoms 3 and 7 ", or NULL if the pair is not much worse than what was last said of
 * its two elements. A structure of another composition starts afresh. */
const char *mlip_warning(mlip_watch *watch, const mlip_close_pair *pair);

/* Why the potential cannot be trusted at another volume than its data's, or NULL. This needs no option. */
const char *mlip_pressure_warning(const mlip_potential *potential);

/* What a context costs. */
typedef struct {
  double list_seconds;     /* so far */
  double multiply_adds[2]; /* of one evaluation, by its plan: for each atom, and for each edge */
  double kept_bytes;       /* for each atom, from one stage of the plan to the next */
} mlip_costs;
mlip_costs mlip_cost(const mlip_context *context);

/* ---- Evaluation under domain decomposition ----
 *
 * A site is a position that the caller holds: first its own atoms, then periodic images and copies of
 * other ranks' atoms, out to one cutoff. The halo is the set of other ranks' atoms, each counted once. */

typedef struct {
  int n_atoms, n_halo, n_sites;
  const int *site_atom;         /* [n_sites]: an own atom, n_atoms + a halo slot, or -1 if in no list */
  const int *n_neighbours;      /* [n_atoms]; -1 leaves the atom out altogether */
  const int *const *neighbours; /* [n_atoms][n_neighbours]: every site within the cutoff, and maybe more */
  double reach;  /* if not 0, those two are not read: the context finds the sites within this distance */
  int n_exports; /* own atoms in other ranks' halos, once for each such rank */
  const int *exports;
  /* Collective. Moves a row of `bytes` from each export to its halo slot, or the other way if `reverse`.
   * NULL on a single rank, like `sum`. */
  void (*exchange)(void *user, bool reverse, void *exported, void *halo, size_t bytes);
  void (*sum)(void *user, double *values, int count); /* collective: the total over ranks, in place */
  void *user;
  bool takes_gpu_memory; /* `exchange` does, so rows need not pass through the host */
  mlip_state state;
} mlip_domain;

/* Copies the lists, which hold until the next call. */
mlip_status mlip_set_domain(mlip_context *context, const mlip_domain *domain, const double *positions,
                            mlip_error *error);
/* Collective; positions and elements are per site. Gives this rank's share of the energy and virial, and
 * complete values for its own atoms. After a failure other ranks may be left waiting: abort them. */
mlip_status mlip_compute_domain(mlip_context *context, const double *positions, const int *elements,
                                const mlip_results *results, mlip_error *error);

/* ---- Making potentials ---- */

typedef struct {
  const char *name;
  int rows, columns;
  size_t offset; /* in the array of all weights */
} mlip_parameter;

/* A new potential with random weights. */
mlip_status mlip_create(const char *model, const char *settings, const int *atomic_numbers, int n_elements,
                        unsigned long long seed, mlip_potential **potential, mlip_error *error);
int mlip_parameter_count(const mlip_potential *potential);
mlip_parameter mlip_parameter_at(const mlip_potential *potential, int index);
size_t mlip_weight_count(const mlip_potential *potential);
const mlip_real *mlip_weights(const mlip_potential *potential);
void mlip_set_weights(mlip_potential *potential, const mlip_real *weights);
void mlip_set_reference_energies(mlip_potential *potential, const double *energies);
mlip_status mlip_set_provenance(mlip_potential *potential, const char *json, mlip_error *error);
/* How models couple components i1 of l1 and i2 of l2 into i3 of l3, each from 0 to 2l. For importers. */
double mlip_coupling(int l1, int l2, int l3, int i1, int i2, int i3);

/* Lowers shortest[n_elements][n_elements] to the structure's least distance for each pair of elements,
 * and counts its ordered pairs of neighbours. */
mlip_status mlip_survey(const mlip_structure *structure, double cutoff, int n_elements, double *shortest,
                        size_t *n_pairs, mlip_error *error);

typedef struct {
  double distance; /* infinite if there is none within the cutoff */
  int atoms[2];
  double direction[3]; /* the unit vector from the first to the second */
} mlip_nearest;
/* Fills in nearest[n_elements][n_elements] with the closest two atoms of each pair of elements, and counts
 * likewise. */
mlip_status mlip_nearest_pairs(const mlip_structure *structure, double cutoff, int n_elements,
                               mlip_nearest *nearest, size_t *n_pairs, mlip_error *error);

/* How hard an atom's neighbours press on it, by the screened nuclear repulsion of ZBL alone. */
typedef struct {
  double nearest;           /* the distance to its nearest neighbour, or the cutoff */
  double energy;            /* of all its pairs */
  double force[3], squeeze; /* the sum of the pairs' forces, and that of their sizes */
  int n_neighbours;
  int nearest_atom; /* 0 if it has no neighbour */
} mlip_contact;
/* Fills in contacts[n_atoms]. Here the structure's elements are atomic numbers. */
mlip_status mlip_contacts(const mlip_structure *structure, double cutoff, mlip_contact *contacts,
                          mlip_error *error);

/* ---- Training ---- */

/* The derivatives of a loss by the results of the last mlip_compute, in their layout. NULL is zero. */
typedef struct {
  const double *energy, *virial, *forces, *charges;
} mlip_loss_slopes;

/* The derivative of that loss by every weight. Once per mlip_compute, on a training context. */
mlip_status mlip_gradient(mlip_context *context, const mlip_loss_slopes *slopes, mlip_real *gradient,
                          mlip_error *error);

/* What each rank holds only its share of; each includes those before it. */
typedef enum {
  MLIP_SHARD_NOTHING,
  MLIP_SHARD_OPTIMISER,
  MLIP_SHARD_GRADIENTS,
  MLIP_SHARD_WEIGHTS
} mlip_sharding;

/* An optimiser lives where its context computes, and has weights of its own, at first the potential's. With
 * several ranks, every call on the context is collective, and all ranks make the same calls. */
struct mlip_optimiser {
  bool adam;           /* AdamW instead of SOAP */
  double weight_decay; /* times the rate */
  double clip;         /* the gradient's greatest norm; 0 follows its usual norm */
  const bool *frozen;  /* by parameter, or NULL */
  mlip_sharding sharding;
  int rank, n_ranks;
  /* On host memory. `values` holds counts[0] values for rank 0, then those for rank 1, and so on. */
  void (*gather)(void *user, mlip_real *values, const int *counts); /* each rank's own part goes to all */
  /* Starts to put the sum of this rank's part into `sums`; without `counts`, of all `total` values. */
  void (*start_sum)(void *user, const mlip_real *values, const int *counts, int total, mlip_real *sums);
  void (*finish_sum)(void *user);
  void *user;
};

/* In place of mlip_gradient: adds it to that of the next step. On a GPU it returns before that is done. */
mlip_status mlip_accumulate(mlip_context *context, const mlip_loss_slopes *slopes, mlip_error *error);
/* Takes a step on the gradient times `scale`, or skips it if that is not finite, and moves the average the
 * fraction `blend` towards the new weights. The sum over ranks overlaps with the caller's next work. */
mlip_status mlip_descend(mlip_context *context, double scale, double rate, double blend, mlip_error *error);
/* Makes mlip_compute use the averaged weights, or again the raw ones. */
mlip_status mlip_use_average(mlip_context *context, bool average, mlip_error *error);

/* An optimiser's whole state, in a form that does not depend on device, ranks or sharding. */
typedef enum {
  MLIP_RAW,
  MLIP_AVERAGE,
  MLIP_MOMENTUM,
  MLIP_VARIANCE,
  MLIP_PRECONDITIONER,
  MLIP_COUNTERS,
  MLIP_N_PARTS
} mlip_part;
enum { MLIP_SKIPPED_STEPS }; /* the first of the counters */
size_t mlip_part_size(const mlip_context *context, mlip_part part);
mlip_status mlip_read_part(mlip_context *context, mlip_part part, mlip_real *values, mlip_error *error);
mlip_status mlip_write_part(mlip_context *context, mlip_part part, const mlip_real *values,
                            mlip_error *error);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
