/* A model is a function that builds a graph from settings. To add one, write it and list it in model.c. */
#pragma once
#include "layers/equivariant.h"
#include "models/settings.h"

graph *model_build(const char *name, settings *s);

void acenet(graph *g, settings *s);
void aimnet2(graph *g, settings *s);
void allegro(graph *g, settings *s);
void cgcnn(graph *g, settings *s);
void mace(graph *g, settings *s);
void nequip(graph *g, settings *s);
void painn(graph *g, settings *s);
void schnet(graph *g, settings *s);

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
