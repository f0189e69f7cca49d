/* The op graph. A tensor is a matrix with a row for each atom, each edge, or a fixed count of things. Ops
 * read and write views of tensors, and a tensor's value is the sum of all that is written to it: so sums,
 * concatenations and the accumulation of adjoints need no op. All writers come before the first reader. */
#pragma once
#include "graph/formula.h"
#include "lattice/kernel.h"

/* What a tensor or an op has a row for. Far edges are a second, longer set, for cheap terms such as
 * Coulomb's. They may reach beyond their cutoff. */
typedef enum { ON_FIXED, ON_ATOMS, ON_EDGES, ON_FAR_EDGES, N_DOMAINS } domain;

bool is_on_edges(domain on); /* near or far */

/* What a tensor means outside the graph. */
typedef enum {
  ROLE_NONE = 0,
  ROLE_PARAMETER,
  ROLE_CONSTANT,
  ROLE_GRADIENT, /* of the loss by a parameter */
  /* On atoms, copied from or to the caller. */
  ROLE_STATE,          /* of the atom's structure: see STATE_CHARGE */
  ROLE_LOSS_BY_CHARGE, /* ∂loss/∂charge */
  ROLE_CHARGE,
  ROLE_OVERLAP,   /* see layers/watch.h */
  ROLE_MOMENTS,   /* see moments.c */
  ROLE_DISTANCES, /* see layers/novelty.h */
  ROLE_FEATURES,
  /* Sources, which the back end fills on each tile. */
  ROLE_VECTOR,         /* edges: d = r_neighbour - r_centre */
  ROLE_ONE,            /* atoms */
  ROLE_LOSS_BY_ENERGY, /* atoms: ∂loss/∂E */
  ROLE_LOSS_BY_FORCE,  /* edges: ∂loss/∂(∂E/∂d) */
  /* Sinks, which it takes from each tile and sums in float64. */
  ROLE_ENERGY,     /* atoms */
  ROLE_EDGE_FORCE, /* edges: ∂E/∂d */
  N_ROLES
} role;

/* For `case ANY_ROLE_OFF_TILES:`, in a switch that deals with the sources and the sinks. */
// clang-format off
#define ANY_ROLE_OFF_TILES \
  ROLE_NONE: case ROLE_PARAMETER: case ROLE_CONSTANT: case ROLE_GRADIENT: case ROLE_STATE: \
  case ROLE_LOSS_BY_CHARGE: case ROLE_CHARGE: case ROLE_OVERLAP: case ROLE_MOMENTS: case ROLE_DISTANCES: \
  case ROLE_FEATURES: case N_ROLES
// clang-format on

bool is_copied(role r);
bool is_sink(role r);
bool is_result(role r);          /* the caller gets it from the forward pass */
bool is_loss_derivative(role r); /* the caller gives it after that pass */

/* The components of ROLE_STATE. The share is 1 / the number of atoms in the whole structure. */
enum {
  STATE_CHARGE,
  STATE_UNPAIRED,
  STATE_REPLAY,
  STATE_SHARE,
  STATE_POTENTIAL, /* of the electric field, at the atom; see polarisation.c */
  STATE_FIELD,
  STATE_WIDTH = STATE_FIELD + 3
};
/* Those of ROLE_CHARGE and ROLE_LOSS_BY_CHARGE; see layers/charges.h. */
enum { CHARGE_WHOLE, CHARGE_CARRIED, CHARGE_DIPOLE, CHARGE_WIDTH = CHARGE_DIPOLE + 3 };

/* What a parameter has a row for, so that mlip_derive can drop the rows of some elements. */
typedef enum { FOR_ALL_ELEMENTS = 0, FOR_EACH_ELEMENT, FOR_EACH_PAIR } parameter_extent;

typedef struct {
  domain on;
  role role;
  int rows; /* if fixed */
  int width;
  /* Edge tensors of one channel lie as [edge / EDGE_BLOCK][component][edge % EDGE_BLOCK], so that their
   * kernels can put edges in the SIMD lanes. Everything else is row-major. */
  bool blocked;
  const char *name;        /* of a parameter */
  int columns;             /* of a parameter: its values, in order, form a matrix of this width */
  parameter_extent extent; /* of a parameter */
  size_t offset;           /* of a parameter or its gradient among all weights */
  double mean, spread;     /* of a parameter's first values */
  const double *values;    /* of a constant */
} tensor;

/* Which row of a tensor goes with a row of the op. Reading through a map gathers; writing sums. */
typedef enum {
  ROW_SAME = 0,
  ROW_FIRST,   /* for all rows */
  ROW_ELEMENT, /* of the atom */
  /* Of the edge: */
  ROW_CENTRE,
  ROW_NEIGHBOUR,
  ROW_NEIGHBOUR_ELEMENT,
  ROW_PAIR,  /* centre's element × elements + neighbour's */
  ROW_LOOKUP /* given by the output of an OP_INDEX; the view may run on into the next rows */
} row_map;

bool is_remote(row_map map); /* whether the row may be that of another tile's atom */

/* `dim` components of `channels` values each, from a column on. In a formula over many channels, a view of
 * one channel is broadcast when read and summed over channels when written. */
typedef struct {
  int tensor, column, dim, channels;
  row_map map;
  int lookup; /* tensor, for ROW_LOOKUP */
} view;

typedef struct {
  int n;
  view at[MAX_OPERANDS];
} views;
#define VIEWS(...) ((views){sizeof((view[]){__VA_ARGS__}) / sizeof(view), {__VA_ARGS__}})

typedef enum {
  OP_FORMULA,
  /* The matrix of these two is a whole fixed tensor or, by ROW_ELEMENT, one row of it. */
  OP_LINEAR,     /* out[row][m] += in0[row][m] · in1, or its transpose, for each component m */
  OP_OUTER,      /* out += Σ_row,m in0[row][m] ⊗ in1[row][m] */
  OP_INDEX,      /* out = in0 as a whole number, at most `limit`, plus any in1 */
  OP_TOTAL,      /* out[atom] += the sum of `in` over the atom's whole structure */
  OP_LATTICE_SUM /* out += K in0, a sum over all atoms and their images; see lattice/kernel.h */
} op_kind;

/* What an OP_LATTICE_SUM does besides. A model has only the first two. */
typedef enum {
  LATTICE_SUM = 0,
  LATTICE_ENERGY, /* nothing, but its output is only used for the energy ½ in0 · out */
  LATTICE_FORCES, /* it adds the forces and virials of that energy or, if there is an in1, of in0 · K in1 */
  LATTICE_TANGENT /* out += the derivative by in1 of the loss on the forces and virials of ½ in1 · K in1 */
} lattice_pass;

typedef struct {
  op_kind kind;
  domain on;
  views in, out;
  const formula *formula;
  int channels; /* of a formula */
  double reach; /* if not 0, an edge formula may be skipped beyond this distance, where it adds nothing */
  const double *pair_reaches;   /* or NULL: the same for each pair of elements; `reach` is the greatest */
  bool transposed;              /* OP_LINEAR */
  int limit;                    /* OP_INDEX */
  const lattice_kernel *kernel; /* OP_LATTICE_SUM */
  lattice_pass lattice;
} op;

/* Whether the op runs on all atoms at once, rather than on tiles. */
static inline bool is_global(const op *o) {
  return o->kind == OP_TOTAL || o->kind == OP_LATTICE_SUM;
}

/* Whether it gives results that are in no tensor. */
static inline bool adds_forces(const op *o) {
  return o->kind == OP_LATTICE_SUM && o->lattice == LATTICE_FORCES;
}

typedef struct {
  arena *arena;
  tensor *tensors;
  op *ops;
  int n_tensors, n_ops;
  int n_elements;
  double cutoff, far_cutoff; /* the latter is 0 without far edges, and infinite for all pairs */
  size_t budget; /* how many values an atom should keep between stages; the rest are computed again */
  size_t n_weights;
  size_t n_table_values;                 /* that follow the weights; see tables/tables.h */
  struct radial_functions *radial;       /* that are evaluated on the edges, or NULL; see layers/radial.h */
  views read_out;                        /* the features that the read-outs see */
  const struct novelty_tensors *novelty; /* or NULL; see layers/novelty.h */
  struct pair_limits *limits;            /* see layers/watch.h */
  const struct known_states *states;     /* or NULL; see layers/state.h */
  bool has_charges;                      /* it gives partial charges */
  bool has_flow;                         /* they are those of layers/flow.h */
  view flow_drives, flow_dipoles;        /* for that; the read-outs add to them */
  bool sees_charge, sees_spin;           /* it takes a varying total charge, and multiplicity */
  view vector, energy;                   /* the model's input and its output */
} graph;

graph *graph_new(arena *a, int n_elements, double cutoff);
graph *graph_copy(arena *a, const graph *original); /* it shares formulas and constants */
int graph_add_tensor(graph *g, tensor t);
void graph_add_op(graph *g, op o);

view graph_tensor(graph *g, domain on, int dim, int channels); /* all of a new one */
view graph_like(graph *g, view model, int dim, int channels);  /* a new tensor with the rows of `model` */
/* Asking for a name again gives the same parameter. */
view graph_parameter(graph *g, const char *name, int rows, int columns, double mean, double spread);
/* A rows × columns matrix for each element, read by ROW_ELEMENT as `rows` components. */
view graph_element_parameter(graph *g, const char *name, int rows, int columns, double mean, double spread);
/* The same for each ordered pair of elements, read by ROW_PAIR. */
view graph_pair_parameter(graph *g, const char *name, int rows, int columns, double mean, double spread);
/* The one tensor with this role on these rows, made if there is none yet. */
view graph_role(graph *g, domain on, role r, int dim);
int find_role(const graph *g, domain on, role r);                                     /* or -1 */
view graph_constant(graph *g, int rows, int dim, int channels, const double *values); /* not copied */

/* Returns the op, for setting its reach; the pointer holds until the next op is added. */
op *graph_formula(graph *g, formula *f, views in, views out);
void set_reach(const graph *g, op *o, const double *by_pair); /* not copied */
void graph_linear(graph *g, view x, view weights, view y);
view graph_total(graph *g, view x); /* a new tensor: see OP_TOTAL */
/* K x, as a new tensor. x has a value for each channel of the kernel, which is not copied. This cannot be
 * trained. */
view graph_lattice_sum(graph *g, view x, const lattice_kernel *kernel);
/* E_i += ½ x_i · (K x)_i. This takes a third of the time, and can be trained. */
void graph_lattice_energy(graph *g, view x, const lattice_kernel *kernel);
/* For each row of `position`, `span` rows of `table` as one view, from row first + trunc(position) on. The
 * position is kept within `rows`. `first` may be NULL. */
view graph_lookup(graph *g, view table, view position, const view *first, int rows, int span);

static inline view by(view v, row_map map) {
  v.map = map;
  return v;
}
static inline view components(view v, int first, int count) {
  v.column += first * v.channels;
  v.dim = count;
  return v;
}
static inline view reshaped(view v, int dim, int channels) {
  v.dim = dim;
  v.channels = channels;
  return v;
}
/* Of a flat view: dim × channels values, from `offset` on. */
static inline view part_of(view v, int offset, int dim, int channels) {
  v.column += offset;
  return reshaped(v, dim, channels);
}
static inline view flattened(view v) {
  return reshaped(v, 1, v.dim * v.channels);
}

/* Such an output is summed in registers, so its formula loops in an order of its own. */
static inline bool is_wide_sum_onto_centres(view output) {
  return output.map == ROW_CENTRE && output.channels > 1;
}

/* Inputs, then outputs. */
static inline view operand_view(const op *o, int k) {
  return k < o->in.n ? o->in.at[k] : o->out.at[k - o->in.n];
}

/* Sets marks[t] for each tensor that the op reads. */
void mark_inputs(const op *o, bool *marks);

/* Whether another output of the op is in the same tensor as this one. */
bool is_aliased(const op *o, int slot);

/* The op that computes only some outputs of `o`, from only the inputs that they need. */
op op_restrict(arena *a, const op *o, slot_set outputs);

/* A copy of a model's graph in which formulas compute the edge scalars that they read; see inline.c. */
graph *graph_inline_edge_scalars(arena *a, const graph *model);
/* A copy of a model's graph that also gives ∂E/∂d on each edge and, for training, the gradient of a loss on
 * its results. */
graph *graph_derive(arena *a, const graph *model, const mlip_options *options);
/* Adds ROLE_MOMENTS to a graph that gives forces. Its ops from `first_reverse` on are the reverse pass, and
 * its tensors from `first_adjoint` on are the adjoints. */
void graph_add_moments(graph *g, int first_reverse, int first_adjoint);
