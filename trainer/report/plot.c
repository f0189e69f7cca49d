#include "report/plot.h"

enum { WIDTH = 420, HEIGHT = 310, LEFT = 62, RIGHT = 408, TOP = 10, BOTTOM = 266, N_COLOURS = 6 };

typedef struct {
  double low, high, from, to; /* values, and pixels */
  bool is_log;
} axis;

void write_escaped(FILE *out, const char *words) {
  for (const char *c = printable(words); *c; c++)
    fprintf(out, strchr("<>&\"'", *c) ? "&#%d;" : "%c", *c);
}

static double scaled(const axis *a, double value) {
  return a->is_log ? log10(value) : value;
}
static double pixel(const axis *a, double value) {
  return a->from + (a->to - a->from) * (scaled(a, value) - a->low) / (a->high - a->low);
}
static bool is_shown(const axis axes[2], const double point[2]) {
  return isfinite(scaled(&axes[0], point[0]) + scaled(&axes[1], point[1]));
}

/* At 1, 2 or 5 times a power of ten. */
static void write_ticks(FILE *out, const axis *a, bool is_y) {
  const double rough = (a->high - a->low) / 6, power = pow(10, floor(log10(rough))),
               step = power * (rough > 5 * power   ? 10
                               : rough > 2 * power ? 5
                                                   : 2);
  const double range = a->is_log ? a->high - a->low : 0;
  const bool by_decade = range > 0.7;
  for (int k = 0; k < 100; k++) {
    double value = (ceil(a->low / step) + k) * step;
    if (by_decade)
      value = (double[]){1, 2, 5}[k % 3] * pow(10, floor(a->low) + k / 3);
    if (a->is_log && !by_decade)
      value = pow(10, value), value = atof(text("%.3g", value));
    if (scaled(a, value) < a->low || scaled(a, value) > a->high || (range > 2.5 && k % 3))
      continue;
    const double at = pixel(a, value);
    if (is_y)
      fprintf(out, "<path class=grid d='M%d %.1fH%d'/><text x=%d y=%.1f text-anchor=end>%g</text>", LEFT, at,
              RIGHT, LEFT - 5, at + 4, value + 0.0);
    else
      fprintf(out, "<path class=grid d='M%.1f %dV%d'/><text x=%.1f y=%d>%g</text>", at, TOP, BOTTOM, at,
              BOTTOM + 16, value + 0.0);
  }
}

/* Returns whether there is any point. */
static bool fit_axes(axis axes[2], bool are_equal, const series *all, int n_series) {
  for (const series *s = all; s < all + n_series; s++)
    for (int k = 0; k < s->count; k++)
      for (int c = 0; c < 2 && is_shown(axes, s->points[k]); c++)
        for (axis *a = axes + (are_equal ? 0 : c); a <= axes + (are_equal ? 1 : c); a++)
          a->low = fmin(a->low, scaled(a, s->points[k][c])),
          a->high = fmax(a->high, scaled(a, s->points[k][c]));
  for (axis *a = axes; a < axes + 2; a++) {
    const double margin = a->high - a->low > 1e-9 ? 0.04 * (a->high - a->low) : 0.5;
    a->low -= margin, a->high += margin;
  }
  return isfinite(axes->low);
}

void write_plot(FILE *out, plot_kind kind, const char *title, const char *x_label, const char *y_label,
                const series *all, int n_series) {
  axis axes[] = {{INFINITY, -INFINITY, LEFT, RIGHT, false},
                 {INFINITY, -INFINITY, BOTTOM, TOP, kind == LOG_LINES}};
  if (!fit_axes(axes, kind == PARITY, all, n_series))
    return;
  fprintf(out, "<figure><figcaption><b>%s</b>", title);
  for (int k = 0; k < n_series; k++)
    if (all[k].name)
      fprintf(out, " <span class=c%d>%s</span>", k % N_COLOURS, all[k].name);
  fprintf(out, "</figcaption><svg viewBox='0 0 %d %d' role=img aria-label='%s' text-anchor=middle>", WIDTH,
          HEIGHT, title);
  write_ticks(out, &axes[0], false), write_ticks(out, &axes[1], true);
  fprintf(out, "<text x=%d y=%d>%s</text><text transform='translate(12 %d)rotate(-90)'>%s</text>",
          (LEFT + RIGHT) / 2, HEIGHT - 6, x_label, (TOP + BOTTOM) / 2, y_label);
  if (kind == PARITY)
    fprintf(out, "<path class=ideal d='M%d %dL%d %d'/>", LEFT, BOTTOM, RIGHT, TOP);
  for (const series *s = all; s < all + n_series; s++) {
    fprintf(out, "<path class='%s c%d' d='", kind == PARITY || s->count == 1 ? "dots" : "line",
            (int)(s - all) % N_COLOURS);
    for (int k = 0, is_joined = false; k < s->count;
         is_joined = kind != PARITY && is_shown(axes, s->points[k]), k++)
      if (is_shown(axes, s->points[k]))
        fprintf(out, is_joined ? "L%.1f %.1f" : "M%.1f %.1fh0", pixel(&axes[0], s->points[k][0]),
                pixel(&axes[1], s->points[k][1]));
    fputs("'/>", out);
  }
  fputs("</svg></figure>\n", out);
}
