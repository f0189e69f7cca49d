/* How steep the wall is just outside the data. Labels give the force that pushes the closest pairs apart, and
 * how it grows as they get closer. The settings `wall` and `wall_stiffness` are those two over ZBL's. */
#include "layers/wall.h"
#include "base/ranks.h"
#include "layers/zbl.h"
#include "prepare/prepare.h"

/* Times the distance at which the ordinary frames end. The force is taken up to the first. Close contacts
 * help to find the stiffness down to the second, below which the wall soon becomes ZBL. */
#define AT_THE_EDGE 1.05
#define DEEPEST_CONTACT 0.65

#define USUAL_FORCE 0.6 /* where the labels do not tell */
#define LEAST_FORCE 0.1
#define GREATEST_FORCE 1.5 /* more than that comes from other neighbours, which the network still sees */

/* ZBL is about twice too stiff for transition metals, and too soft for silicon. Labels tell only if enough of
 * them follow one line. A much flatter line comes from relaxed frames, in which every force vanishes. */
enum { LEAST_ENCOUNTERS = 8 };
#define LEAST_CORRELATION 0.7
#define LEAST_VARIANCE 1e-4 /* of ZBL's force, over its mean square; copies of one frame make no line */
#define RELAXED_STIFFNESS 0.25
#define LEAST_STIFFNESS 0.5
#define GREATEST_STIFFNESS 1.5

/* A network that has seen only a few pairs at the edge may shoot up or down right beyond it. If the wall is
 * well known, it then takes over at the edge itself. */
#define EARLY_BEND 1

/* Sums for a line through the points (ZBL's force, the labelled force). Only doubles, so that ranks can sum
 * them. */
typedef struct {
  double count, x, y, xx, xy, yy;
  double n_at_the_edge;
} line_sums;

static void add_point(line_sums *sums, double x, double y) {
  sums->count++;
  sums->x += x;
  sums->y += y;
  sums->xx += x * x;
  sums->xy += x * y;
  sums->yy += y * y;
}

/* NaN if the labels do not tell. */
static double stiffness_of(const line_sums *sums) {
  if (sums->count < LEAST_ENCOUNTERS)
    return NAN;
  const double xx = sums->xx - sums->x * sums->x / sums->count;
  const double xy = sums->xy - sums->x * sums->y / sums->count;
  const double yy = sums->yy - sums->y * sums->y / sums->count;
  const bool is_clear = xy > LEAST_CORRELATION * sqrt(xx * yy) && xy > RELAXED_STIFFNESS * xx;
  return is_clear && xx > LEAST_VARIANCE * sums->xx ? xy / xx : NAN;
}

/* NaN if the labels do not tell. */
static double bend_of(const line_sums *sums) {
  if (isnan(stiffness_of(sums)))
    return NAN;
  return sums->n_at_the_edge < LEAST_ENCOUNTERS ? EARLY_BEND : NETWORK_BENDS;
}

/* By pair. The force is the greatest, since other neighbours mostly push back; it is -∞ where there is none.
 * `edges` lists where the data ends. */
static void measure(const statistics *s, const json_t *edges, double *forces, line_sums *lines) {
  const int n = s->n_elements;
  for (int pair = 0; pair < n * n; pair++)
    forces[pair] = -INFINITY;
  for (const encounter *e = s->encounters; e < s->encounters + s->n_encounters; e++) {
    const double edge = json_number_value(json_array_get(edges, e->pair));
    const double zbl = zbl_force(s->atomic_numbers[e->pair / n], s->atomic_numbers[e->pair % n], e->distance);
    if (e->distance >= edge && e->distance <= AT_THE_EDGE * edge) {
      forces[e->pair] = fmax(forces[e->pair], e->force / zbl);
      lines[e->pair].n_at_the_edge++;
    }
    if (e->distance >= DEEPEST_CONTACT * edge && e->distance <= NEAR_THE_EDGE * edge)
      add_point(&lines[e->pair], zbl, e->force);
  }
  ranks_max(forces, n * n);
  ranks_sum((double *)lines, n * n * (sizeof *lines / sizeof(double)));
}

/* What the labels show, or else what the parent has, or else the usual value. */
static double first_known(double measured, const mlip_potential *parent, const char *name, int pair,
                          double usual) {
  if (isfinite(measured))
    return measured;
  const double inherited = parent ? mlip_number_setting(parent, name, pair) : NAN;
  return inherited > 0 ? inherited : usual;
}

/* To two decimals. */
static void append_within(json_t *list, double value, double least, double greatest) {
  json_array_append_new(list, json_real(round(100 * fmin(fmax(value, least), greatest)) / 100));
}

void add_wall(json_t *model, const statistics *s, const mlip_potential *parent) {
  const int n = s->n_elements;
  const int n_pairs = n * n;
  const json_t *handover = json_object_get(model, "handover");
  double *forces = NEW(double, n_pairs);
  line_sums *lines = NEW(line_sums, n_pairs);
  measure(s, handover ? handover : json_object_get(model, "shortest"), forces, lines);
  json_t *wall = json_array();
  json_t *wall_stiffness = json_array();
  json_t *bend = json_array();
  for (int pair = 0; pair < n_pairs; pair++) {
    const int reverse = pair % n * n + pair / n; /* it differs only where a tie has parted them */
    const double force = fmax(forces[pair], forces[reverse]);
    const line_sums *line = &lines[MIN(pair, reverse)];
    append_within(wall, first_known(force, parent, "wall", pair, USUAL_FORCE), LEAST_FORCE, GREATEST_FORCE);
    append_within(wall_stiffness, first_known(stiffness_of(line), parent, "wall_stiffness", pair, 1),
                  LEAST_STIFFNESS, GREATEST_STIFFNESS);
    json_array_append_new(bend, json_real(first_known(bend_of(line), parent, "bend", pair, NETWORK_BENDS)));
  }
  json_object_set_new(model, "wall", wall);
  json_object_set_new(model, "wall_stiffness", wall_stiffness);
  json_object_set_new(model, "bend", bend);
  free(forces);
  free(lines);
}
