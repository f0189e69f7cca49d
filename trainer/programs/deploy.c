/* mlip-deploy: from run folders to a potential file, and what such a file holds. */
#include "base/options.h"
#include "lammps_lines.h"
#include "run_folder.h"

#include <sys/stat.h>
#include <unistd.h>

typedef struct {
  words inputs;
  const char *output, *elements;
  json_t *changes;
  bool info;
} deploy_settings;

static deploy_settings read_settings(int argc, char **argv) {
  deploy_settings settings = {0};
  const option options[] = {
      {NULL, NULL, "Options:", .low = 0},
      {"output", "FILE", "the potential to write", .string = &settings.output, .letter = 'o'},
      {"elements", "A,B,...", "keep only these", .string = &settings.elements},
      {"set", "KEY=VALUE", "change a setting that leaves the weights' shapes, such as coulomb=dsf",
       .map = &settings.changes},
      {"info", NULL, "only describe a potential or a run", .flag = &settings.info},
      {0}};

  const command deploy_command = {
      "Usage: mlip-deploy RUN_FOLDER... -o FILE.mlip\n       mlip-deploy --info FILE.mlip\n\n"
      "Freezes the best model of a training run into one file, for LAMMPS, ASE and mlip-eval.\n"
      "Several runs or potentials make a committee.",
      "  mlip-deploy si -o Si.mlip\n  mlip-deploy si1 si2 si3 -o committee.mlip\n"
      "  mlip-deploy universal.mlip --elements Sr,Ti,O -o SrTiO3.mlip\n  mlip-deploy --info Si.mlip\n",
      options, NULL};
  settings.inputs = parse_options(&deploy_command, argc, argv).operands;
  return settings;
}

/* `key value` pairs, without long lists. They are shown as JSON, so that a file's text cannot steer a
 * terminal. */
static void print_pairs(const char *title, json_t *object) {
  const char *key;
  json_t *value;
  int column = printf("%-11s", title);
  json_object_foreach(object, key, value) {
    const char *shown = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(4)),
               *pair = text(" %s=%s", printable(key), shown);
    if (!strcmp(key, "errors") || (json_is_array(value) && strlen(shown) > 40)) continue;
    if (column + strlen(pair) > 100) column = printf("\n%11s", "") - 1;
    column += printf("%s", pair);
  }
  putchar('\n');
}

static void print_errors(const json_t *errors) {
  static const char *const sets[] = {"train", "valid", "test"};
  if (!errors) puts("Errors      not recorded");
  for (int k = 0; k < 3; k++) {
    const json_t *set = json_object_get(errors, sets[k]), *energy = json_object_get(set, "energy_mae"),
                 *force = json_object_get(set, "force_mae");
    if (!set) continue;
    printf("%-12s%-5s %6d frames", k ? "" : "Errors", sets[k],
           (int)json_integer_value(json_object_get(set, "frames")));
    if (json_is_number(energy)) printf(", energy MAE %.2f meV/atom", 1e3 * json_number_value(energy));
    if (json_is_number(force)) printf(", force MAE %.1f meV/Å", 1e3 * json_number_value(force));
    putchar('\n');
  }
}

static void describe(const mlip_potential *p, const char *path) {
  json_t *provenance = json_loads(mlip_provenance(p), 0, NULL);
  printf("Potential   %s\nModel       %s, %zu weights\n", path, mlip_model(p), mlip_weight_count(p));
  if (mlip_member_count(p) > 1)
    printf("Committee   %d members; the figures here are the first one's\n", mlip_member_count(p));
  printf("Elements    %s\nCutoff      %g Å\n", mlip_element_list(p), mlip_number_setting(p, "r_max", 0));
  for (int k = 0; k < mlip_element_count(p) && mlip_element_count(p) <= 20; k++)
    printf("%-12s%-2s %.6f eV\n", k ? "" : "References", mlip_symbol(mlip_element_number(p, k)),
           mlip_reference_energies(p)[k]);
  print_pairs("Settings", json_loads(mlip_settings(p), 0, NULL));
  print_pairs("Provenance", provenance);
  print_errors(json_object_get(provenance, "errors"));
  print_lammps_lines(p, path);
}

/* A slip such as -o train.xyz must not cost the data, nor trimming a potential its other elements. */
static void protect_other_files(const deploy_settings *settings) {
  const words inputs = settings->inputs;
  struct stat status;
  mlip_potential *old;
  const char *suffix = strrchr(settings->output, '.');
  for (int k = 0; k < inputs.count && (settings->elements || inputs.count > 1); k++)
    protect_input(settings->output, inputs.at[k]);
  if (stat(settings->output, &status) || !S_ISREG(status.st_mode) || !status.st_size ||
      (suffix && !strcmp(suffix, ".mlip")))
    return;
  if (mlip_load(settings->output, &old, NULL))
    die("%s: it exists and is no potential; remove it, or give -o another name", settings->output);
}

static bool is_folder(const char *path) {
  struct stat status;
  return !stat(path, &status) && S_ISDIR(status.st_mode);
}

static void add_potentials(mlip_potential **committee, const char *path, const deploy_settings *settings) {
  if (is_folder(text("%s/1", path)) && access(text("%s/" RUN_MODEL, path), F_OK)) {
    for (int k = 1; is_folder(text("%s/%d", path, k)); k++)
      add_potentials(committee, text("%s/%d", path, k), settings);
    return;
  }
  const char *file = is_folder(path) ? text("%s/" RUN_MODEL, path) : path;
  if (file != path && access(file, F_OK))
    die("%s: no " RUN_MODEL
        " in this folder; give the --out folder of mlip-train, once it has finished an epoch",
        path);
  int atomic_numbers[MLIP_MAX_ATOMIC_NUMBER], n = 0;
  for (char *rest = settings->elements ? text("%s", settings->elements) : NULL, *symbol;
       (symbol = strsep(&rest, ", ")) && n < COUNT(atomic_numbers);)
    if (*symbol && !(atomic_numbers[n++] = mlip_atomic_number(symbol)))
      die("--elements has \"%s\", which is no element; write it like Sr,Ti,O", symbol);
  mlip_potential *loaded, *member;
  mlip_error error;
  CHECKED(mlip_load, file, &loaded);
  if (mlip_derive(loaded, settings->changes ? json_dumps(settings->changes, 0) : NULL, atomic_numbers, n,
                  &member, &error) ||
      (*committee && mlip_join(*committee, member, &error)))
    die("%s: %s", file, error.message);
  mlip_potential_free(loaded);
  if (!*committee) *committee = member;
}

int main(int argc, char **argv) {
  const deploy_settings settings = read_settings(argc, argv);
  const words inputs = settings.inputs;
  if (!inputs.count) die("give a run folder or a potential; try mlip-deploy si -o Si.mlip, or see --help");
  if (settings.info == (settings.output != NULL))
    die("give either -o FILE.mlip, to write a potential, or --info");
  if (settings.output) protect_other_files(&settings);
  mlip_potential *potential = NULL;
  for (int k = 0; k < inputs.count; k++) add_potentials(&potential, inputs.at[k], &settings);
  if (settings.output) CHECKED(mlip_save, potential, settings.output);
  describe(potential, settings.output           ? settings.output
                      : is_folder(inputs.at[0]) ? "FILE.mlip"
                                                : inputs.at[0]);
  return finish();
}
