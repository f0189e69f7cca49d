// SPDX-License-Identifier: GPL-2.0-only
#include "core.h"

#include <dlfcn.h>

// Both libraries are linked, so both are loaded. Plain calls of mlip_* go to libmlip, which comes first.
static Core functions_of(const char *name) {
  void *library = dlopen(name, RTLD_NOW | RTLD_NOLOAD);
#define FIND(function) reinterpret_cast<decltype(&function)>(dlsym(library, #function))
  return {FIND(mlip_load),           FIND(mlip_derive),       FIND(mlip_potential_free),
          FIND(mlip_context_create), FIND(mlip_context_free), FIND(mlip_on_gpu),
          FIND(mlip_memory),         FIND(mlip_set_domain),   FIND(mlip_compute_domain),
          FIND(mlip_close_pairs)};
}

const Core &core_in(Precision precision) {
  static const Core cores[] = {functions_of("libmlip.so"), functions_of("libmlip64.so")};
  return cores[precision];
}
