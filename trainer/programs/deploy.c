/* mlip-deploy: from run folders to a potential file, and what such a file holds. */
#include "base/output.h"
#include "lammps_lines.h"
#include "run_folder.h"

#include <unistd.h>

typedef struct {
  words inputs;
  output_file output;
  const char *elements;
  json_t *changes;
  bool info, is_dry_run;
} deploy_settings;

static deploy_settings read_settings(int argc, char **argv) {
  deploy_settings settings = {.output.format = POTENTIAL_FILE};
  const option options[] = {{NULL, NULL, "Options:", .low = 0},
                            OUTPUT_OPTIONS(settings.output, "FILE", "the potential to write"),
                            DRY_RUN_OPTION(settings.is_dry_run),
                            {"elements", "A,B,...", "keep only these", .string = &settings.elements},
                            {"set", "KEY=VALUE",
                             "change a setting that needs no new fit, such as coulomb=dsf",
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
    if (!strcmp(key, "errors") || (json_is_array(value) && strlen(shown) > 40))
      continue;
    if (column + strlen(pair) > 100)
      column = printf("\n%11s", "") - 1;
    column += printf("%s", pair);
  }
  putchar('\n');
}

static void print_errors(const json_t *errors) {
  static const char *const sets[] = {"train", "valid", "test"};
  if (!errors)
    puts("Errors      not recorded");
  for (int k = 0; k < 3; k++) {
    const json_t *set = json_object_get(errors, sets[k]), *energy = json_object_get(set, "energy_mae"),
                 *force = json_object_get(set, "force_mae");
    if (!set)
      continue;
    printf("%-12s%-5s %6d frames", k ? "" : "Errors", sets[k],
           (int)json_integer_value(json_object_get(set, "frames")));
    if (json_is_number(energy))
      printf(", energy MAE %.2f meV/atom", 1e3 * json_number_value(energy));
    if (json_is_number(force))
      printf(", force MAE %.1f meV/Å", 1e3 * json_number_value(force));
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
  if (mlip_pressure_warning(p))
    printf("Warning     %s\n", mlip_pressure_warning(p));
  print_lammps_lines(p, path);
}

/* A folder stands for its best potential, or for those of a committee's members. */
static void find_potentials(words *files, const char *path) {
  const char *best = text("%s/" RUN_MODEL, path);
  if (!is_folder(path)) {
    *APPEND(files->at, files->count) = path;
  } else if (!access(best, F_OK)) {
    *APPEND(files->at, files->count) = best;
  } else if (is_folder(text("%s/1", path))) {
    for (int k = 1; is_folder(text("%s/%d", path, k)); k++)
      find_potentials(files, text("%s/%d", path, k));
  } else {
    die("%s: no " RUN_MODEL
        " in this folder; give the --out folder of mlip-train, once it has finished an epoch",
        path);
  }
}

/* The weights were fitted to all other settings, such as the cutoff, and mean nothing with another value. */
static void check_changes(json_t *changes) {
  static const char free_settings[] = " coulomb dsf_cutoff dsf_damping dispersion dispersion_functional "
                                      "dispersion_parameters charge multiplicity zbl wall tables ";
  const char *key;
  json_t *value;
  json_object_foreach(changes, key, value) {
    if (!strstr(free_settings, text(" %s ", key)))
      die("--set cannot change %s without a new fit, as by mlip-train --init; it can change:%.*s",
          printable(key), (int)strlen(free_settings) - 1, free_settings);
  }
}

static mlip_potential *join_potentials(words files, const deploy_settings *settings) {
  int atomic_numbers[MLIP_MAX_ATOMIC_NUMBER];
  const int n = settings->elements ? atomic_numbers_of(settings->elements, atomic_numbers) : 0;
  const char *changes = settings->changes ? json_dumps(settings->changes, 0) : NULL;
  mlip_potential *committee = NULL;
  for (int k = 0; k < files.count; k++) {
    mlip_potential *loaded, *member;
    mlip_error error;
    CHECKED(mlip_load, files.at[k], &loaded);
    if (mlip_derive(loaded, changes, atomic_numbers, n, &member, &error) ||
        (committee && mlip_join(committee, member, &error)))
      die("%s: %s", files.at[k], error.message);
    mlip_potential_free(loaded);
    if (!committee)
      committee = member;
  }
  return committee;
}

int main(int argc, char **argv) {
  deploy_settings settings = read_settings(argc, argv);
  const words inputs = settings.inputs;
  const char *output = settings.output.path;
  if (!inputs.count && !settings.is_dry_run)
    die("give a run folder or a potential; try mlip-deploy si -o Si.mlip, or see --help");
  if (settings.info == (output != NULL))
    die("give either -o FILE.mlip, to write a potential, or --info");
  check_changes(settings.changes);
  words files = {0};
  for (int k = 0; k < inputs.count; k++)
    find_potentials(&files, inputs.at[k]);
  if (output)
    check_output(&settings.output, files);
  if (settings.is_dry_run)
    return finish();

  const mlip_potential *potential = join_potentials(files, &settings);
  if (output)
    save_potential(&settings.output, potential);
  describe(potential, output ? output : is_folder(inputs.at[0]) ? "FILE.mlip" : inputs.at[0]);
  return finish();
}
