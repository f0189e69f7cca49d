/* A model declares what it can do, and builds a graph from settings. docs/architecture.md says how to add
 * one. */
#pragma once
#include "layers/equivariant.h"
#include "models/settings.h"

/* Each model's file defines one of these, and list.h names it. */
typedef struct {
  mlip_model_info info; /* What it can do. Other code asks this, and never tests the model's name. */
  /* Reads the model's settings, and adds the ops that sum to g->energy. */
  void (*build)(graph *g, settings *s);
} model_definition;

/* Fails if there is no such model. */
const model_definition *model_named(arena *a, const char *name);
/* The model's own graph, and what all models have: a shift for each element, and the repulsion. */
graph *model_build(const model_definition *model, settings *s);

/* The name of a parameter of layer t. */
#define LAYER(part) NAMED(g, "layer%d." part, t)

/* ---- common.c: settings that several models have ---- */

/* Completes `grid` from the settings. `width` is about how many radial functions the model has. */
knot_grid grid_setting(graph *g, settings *s, knot_grid grid, int width);
/* Of the tables for training, where they only approximate the model. */
int intervals_setting(settings *s);
bessel_basis bessel_setting(settings *s, int count, int power, double decay);
/* Gaussians of `r`, evenly from `first` to `last` by default, each with exp(-sharpness) at the next one's
 * centre. */
view gaussian_setting(graph *g, settings *s, view r, int count, double first, double last, double sharpness);
mlp_shape mlp_setting(settings *s, const char *name, numbers widths, activation kind, bool has_bias);
#define WIDTHS(...) ((numbers){sizeof((double[]){__VA_ARGS__}) / sizeof(double), (double[]){__VA_ARGS__}})
/* 1 / √(the mean number of neighbours), which keeps their sum near 1. */
double neighbour_gain(settings *s);
/* For a model that takes_spin: 2 if it has a charge for each spin, and so sees the multiplicity, or else 1.
 */
int spins_setting(graph *g, settings *s);
/* For a model that has_charges: makes the sum of q's one or two components the atom's charge, and adds the
 * Coulomb energy that the settings ask for. */
void read_out_charges(graph *g, settings *s, view q);
/* Adds energy_scale[Z] × x · NAME to the energy. */
void read_out(graph *g, settings *s, const char *name, view x);
/* Adds shift[Z] and the repulsion, and reads what is only recorded. */
void finish_model(graph *g, settings *s);

/* ---- dispersion.c ---- */

/* Completes the functional's name from its parameters, or the parameters from the name. */
void record_dispersion(settings *s);
/* Fails unless the parameters are known, and agree with the name. Loading leaves this to mlip_derive, so that
 * a file that fails it can be opened and mended. */
void check_dispersion(arena *a, const json_t *used);
/* Takes out of a parent's settings what `changes` makes untrue. */
void drop_outdated_dispersion(json_t *inherited, const json_t *changes);
bool same_dispersion(const json_t *used, const json_t *other);
