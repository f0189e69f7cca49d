/* Prints what a potential holds, and how to run it in LAMMPS. */
#include "deploy/describe.h"

#include "errors.h"
#include "fit/calibrate.h"

enum { TITLE_WIDTH = 11, LINE_WIDTH = 100, LONGEST_LIST = 40 }; /* in characters */

/* As key=value, without long lists. Values are shown as JSON, so that a file's text cannot steer a terminal.
 */
static void print_pairs(const char *title, json_t *object) {
  const char *key;
  json_t *value;
  int column = printf("%-*s", TITLE_WIDTH, title);
  json_object_foreach(object, key, value) {
    const char *shown = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(4));
    if (!strcmp(key, "errors") || (json_is_array(value) && strlen(shown) > LONGEST_LIST))
      continue;
    const char *pair = text(" %s=%s", printable(key), shown);
    if (column + strlen(pair) > LINE_WIDTH) {
      putchar('\n');
      column = printf("%*s", TITLE_WIDTH, "");
    }
    column += printf("%s", pair);
  }
  putchar('\n');
}

static void print_errors(const json_t *by_set) {
  static const char *const sets[] = {"train", "valid", "test"};
  if (!by_set)
    puts("Errors      not recorded");
  for (int k = 0; k < COUNT(sets); k++) {
    const json_t *set = json_object_get(by_set, sets[k]);
    if (!set)
      continue;
    const json_t *energy = json_object_get(set, "energy_mae");
    const json_t *force = json_object_get(set, "force_mae");
    printf("%-*s %-5s %6d frames", TITLE_WIDTH, k ? "" : "Errors", sets[k],
           (int)json_integer_value(json_object_get(set, "frames")));
    if (json_is_number(energy))
      printf(", energy MAE %.2f meV/atom", MEV * json_number_value(energy));
    if (json_is_number(force))
      printf(", force MAE %.1f meV/Å", MEV * json_number_value(force));
    putchar('\n');
  }
}

static void print_references(const mlip_potential *p) {
  enum { MOST_ELEMENTS_LISTED = 20 };
  if (mlip_element_count(p) > MOST_ELEMENTS_LISTED)
    return;
  for (int k = 0; k < mlip_element_count(p); k++)
    printf("%-*s %-2s %.6f eV\n", TITLE_WIDTH, k ? "" : "References", mlip_symbol(mlip_element_number(p, k)),
           mlip_reference_energies(p)[k]);
}

/* What must enclose a word of a LAMMPS command. */
static const char *quotes_for(const char *word) {
  if (!strpbrk(word, " \t#$&'\""))
    return "";
  return strchr(word, '"') ? "'" : "\"";
}

static void print_lammps_lines(const mlip_potential *p, const char *path) {
  enum { MOST_ELEMENTS_LISTED = 8 };
  if (isinf(mlip_cutoff(p))) {
    puts("\nIt sums Coulomb's energy over all pairs. For LAMMPS and periodic cells, deploy it with --set "
         "coulomb=ewald.");
    return;
  }
  const char *elements = mlip_element_count(p) > MOST_ELEMENTS_LISTED ? "ELEMENT..." : mlip_element_list(p);
  const char *quote = quotes_for(path);
  printf("\nIn LAMMPS, with one element for each atom type:\n  units metal\n  plugin load mlipplugin.so\n");
  printf("  pair_style mlip%s%s\n", mlip_text_setting(p, "charge") ? " charge 0" : "",
         mlip_text_setting(p, "multiplicity") ? " multiplicity 1" : "");
  printf("  pair_coeff * * %s%s%s %s\n", quote, path, quote, elements);
}

void describe_potential(const mlip_potential *p, const char *path) {
  json_t *provenance = json_loads(mlip_provenance(p), 0, NULL);
  printf("Potential   %s\nModel       %s, %zu weights\n", path, mlip_model(p), count_model_weights(p));
  if (mlip_member_count(p) > 1)
    printf("Committee   %d members; the figures here are the first one's\n", mlip_member_count(p));
  printf("Elements    %s\nCutoff      %g Å\n", mlip_element_list(p), mlip_number_setting(p, "r_max", 0));
  if (mlip_dispersion(p))
    printf("Dispersion  D3 for %s, which is added wherever it runs\n", printable(mlip_dispersion(p)));
  print_references(p);
  print_pairs("Settings", json_loads(mlip_settings(p), 0, NULL));
  print_pairs("Provenance", provenance);
  print_errors(json_object_get(provenance, "errors"));
  if (mlip_feature_count(p))
    printf("Spread      from %d features of each atom\n", mlip_feature_count(p));
  if (mlip_pressure_warning(p))
    printf("Warning     %s\n", mlip_pressure_warning(p));
  print_lammps_lines(p, path);
}
