/* libFuzzer's target for extended XYZ, plain or gzipped, and for YAML. A program ends on bad input and frees
 * nothing, so leaks are not looked for, and each process makes only a few thousand runs. */
#include "base/hdf5_file.h"
#include "data/reader.h"
#include "input.h"
#include "settings.h"

#include <setjmp.h>

static jmp_buf refused;
static void survive(const char *line) {
  (void)line;
  longjmp(refused, 1);
}

static void read_frames(const char *path, const char *energy_keys) {
  reader r;
  reader_open(&r, path, &(reading){.keys[ENERGY] = energy_keys, .may_lack_labels = true});
  r.keeps = EXTRAS_BESIDE_PREDICTIONS;
  while (reader_next(&r))
    continue;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  const char *path = as_file(bytes, size);
  if (is_hdf5(path))
    return -1; /* that would only test HDF5 */
  const int first_free = dup(0);
  last_words = survive;
  if (!setjmp(refused))
    read_frames(path, NULL);
  if (!setjmp(refused))
    read_frames(path, "E,pbe_energy");
  train_settings settings = {0};
  const command train = train_command(&settings);
  if (!setjmp(refused))
    read_config(&train, path, &(arguments){.given = json_object()});
  enum { MOST_LEFT_OPEN = 8 }; /* by readers that were refused */
  for (int file = first_free; file < first_free + MOST_LEFT_OPEN; file++)
    close(file);
  return 0;
}
