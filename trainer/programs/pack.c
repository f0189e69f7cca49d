/* mlip-pack: data files into one of the native form, which is streamed. */
#include "data/store.h"

#include <unistd.h>

typedef struct {
  words inputs;
  const char *output;
  reading how;
} pack_settings;

static pack_settings read_settings(int argc, char **argv) {
  pack_settings settings = {0};
  const option options[] = {
      {NULL, NULL, "Options:", .low = 0},
      {"output", "FILE.h5", "the data set to write", .string = &settings.output, .letter = 'o'},
      READING_OPTIONS(settings.how),
      {0}};

  const command pack_command = {
      "Usage: mlip-pack FILE... -o DATA.h5\n\n"
      "Packs extended XYZ and HDF5 files into one data set, which mlip-train streams.",
      "  mlip-pack part1.xyz part2.xyz.gz -o train.h5\n  mlip-pack qm9.xyz --energy-unit Hartree -o qm9.h5\n",
      options, NULL};
  settings.inputs = parse_options(&pack_command, argc, argv).operands;
  return settings;
}

int main(int argc, char **argv) {
  const pack_settings settings = read_settings(argc, argv);
  const words inputs = settings.inputs;
  const char *output = settings.output;
  if (!inputs.count || !output)
    die("give data files and an output; try mlip-pack train.xyz -o train.h5, or see --help");
  for (int k = 0; k < inputs.count; k++) protect_input(output, inputs.at[k]);
  store old;
  if (!access(output, F_OK) && !store_open(&old, output))
    die("%s: it exists and is no data set of mlip's; remove it, or give -o another name", output);
  printf("Wrote %ld frames to %s.\n", store_pack(inputs, &settings.how, output, ""), output);
  return finish();
}
