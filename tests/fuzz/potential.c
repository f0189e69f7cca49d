/* libFuzzer's target for the potential loader. */
#include "input.h"
#include "mlip.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  mlip_potential *p;
  mlip_error error;
  if (!mlip_load(as_file(bytes, size), &p, &error))
    mlip_potential_free(p);
  return 0;
}
