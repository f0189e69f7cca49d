/* A model declares what it can do, and builds a graph from settings. docs/architecture.md says how to add
 * one. The names, shapes and order of a released model's parameters and settings are part of the file format.
 */
#pragma once
#include "layers/equivariant.h"
#include "layers/state.h"
#include "models/settings.h"

/* Each model's file defines one of these, and list.h names it. */
typedef struct {
  mlip_model_info info; /* What it can do. Other code asks this, and never tests the model's name. */
  /* Reads the model's settings, and adds the ops that sum to g->energy. */
  void (*build)(graph *g, settings *s);
} model_definition;

/* The name of a parameter of layer t, where `g` and `t` are variables of the caller. */
#define LAYER(part) NAMED(g, "layer%d." part, t)

/* ---- model.c ---- */

/* Fails if there is no such model. */
const model_definition *model_named(arena *a, const char *name);
/* The model's own graph, and what finish_model adds to it. */
graph *model_build(const model_definition *model, settings *s);

/* ---- common.c: settings that several models have. The arguments are the model's defaults. ---- */

enum { MAX_INTERVALS = 4096, MAX_BESSELS = 64, MAX_GAUSSIANS = 512, USUAL_NEIGHBOURS = 25 };

/* How many intervals training's tables have, for a model that they only approximate; or 0 for no tables. */
int intervals_setting(settings *s);
/* Completes `grid`. `width` is about how many radial functions the model has, to judge its tables' size. */
knot_grid grid_setting(graph *g, settings *s, knot_grid grid, int width);
/* Completes `basis`, whose count, decay and power are defaults. A power of 0 stays. */
bessel_basis bessel_setting(settings *s, bessel_basis basis);

typedef struct {
  int count;
  double first, last; /* the centres lie evenly between these distances */
  double sharpness;   /* each one is exp(-sharpness) at the next one's centre */
} gaussian_basis;
/* Gaussians of the distance `r`. */
view gaussian_setting(graph *g, settings *s, view r, gaussian_basis basis);

/* An MLP whose hidden layers' widths are the setting `name`. */
mlp_shape mlp_setting(settings *s, const char *name, numbers widths, activation kind, mlp_bias bias);
#define WIDTHS(...) ((numbers){sizeof((double[]){__VA_ARGS__}) / sizeof(double), (double[]){__VA_ARGS__}})

/* For a model that takes_neighbours: 1 / √(their mean number), which keeps a sum over them near 1. */
double neighbour_gain(settings *s);
/* For a model that takes_spin: 2 if it has a charge for each spin, and so sees the multiplicity, or else 1.
 */
int spins_setting(graph *g, settings *s);

/* ---- common.c: the end of a model ---- */

/* Adds energy_scale[Z] × x · NAME to the energy. With the setting `partial_charges`, x also says which charge
 * the atom wants. */
void read_out(graph *g, settings *s, const char *name, view x);
/* Adds what all models have: shift[Z], the repulsion, and the watch for close atoms; and the charges of
 * `partial_charges`. It also reads the settings that are only kept as a record. */
void finish_model(graph *g, settings *s);

/* ---- charges.c ---- */

/* For a model that has_charges: makes the sum of q's one or two components the atom's charge, and adds the
 * Coulomb energy that the settings ask for. */
void read_out_charges(graph *g, settings *s, view q);

/* The others do nothing without the setting `partial_charges`. */

/* Adds x · NAME_charge to the drives of layers/flow.h. read_out calls it. */
void read_out_drives(graph *g, settings *s, const char *name, view x);
/* Adds Σ_c (x · NAME_dipole)[c] vectors[c] to the dipole that the atom wants. The vectors are an irrep of
 * degree 1, and x are scalars. */
void read_out_dipoles(graph *g, settings *s, const char *name, view vectors, view x);
/* The same from h, if it has such irreps. `parity` is what the model gives a direction. */
void read_out_feature_dipoles(graph *g, settings *s, const char *name, features h, int parity);
/* Lets the charges flow, and adds their Coulomb energy. finish_model calls it. */
void add_flowing_charges(graph *g, settings *s);

/* ---- coulomb.c ---- */

/* Adds the Coulomb energy that the settings ask for. q has one charge for each atom. */
void add_coulomb(graph *g, settings *s, view q);

/* ---- states.c ---- */

/* For a model that embeds_state. If it has the setting `states`, add_state takes effect from here on. */
void states_setting(graph *g, settings *s);
/* Whether the potential has classes of charge or multiplicity, for embedded_classes. */
bool classes_setting(graph *g, settings *s);

/* ---- one_state.c ---- */

/* embedded_classes; or with the setting `one_state`, a single row, for the settings `charge` and
 * `multiplicity`. The potential then takes no other state. */
view classes_or_one_state(graph *g, settings *s, const char *name, int channels);

/* ---- dispersion.c ---- */

/* Completes the functional's name from its parameters, or the parameters from the name. */
void record_dispersion(settings *s);
/* Fails unless the parameters are known, and agree with the name. Loading leaves this to mlip_derive, so that
 * a file that fails it can be opened and mended. */
void check_dispersion(arena *a, const json_t *used);
/* Takes out of a parent's settings what `changes` makes untrue. */
void drop_outdated_dispersion(json_t *inherited, const json_t *changes);
bool same_dispersion(const json_t *used, const json_t *other);
const char *dispersion_text(arena *a, const json_t *used); /* see mlip_dispersion */
