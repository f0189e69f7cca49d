/* SPDX-License-Identifier: GPL-2.0-only
 * What `plugin load` opens. A pair style only works in the LAMMPS and the MPI that it was compiled for, and
 * LAMMPS checks neither. So this file uses no symbol of theirs: it asks which they are, and opens the build
 * for them, libmlip_lammps_VERSION_MPI.so, from its own folder. Updates of one version may need builds of
 * their own, whose names have a checksum of the headers before .so; each build knows whether it fits. */
#include "mlip.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define STEM "libmlip_lammps_"

/* The layout of lammpsplugin_t, whose header is not among those that LAMMPS installs. */
typedef struct {
  const char *lammps_version, *kind, *name, *description, *author;
  void *(*create)(void *lmp);
  void *handle;
} registration;

static char folder[PATH_MAX]; /* that holds this plugin */

/* As YYYYMMDD. */
static int version_of(void *lmp) {
  int (*ask)(void *) = (int (*)(void *))dlsym(RTLD_DEFAULT, "lammps_version");
  return ask ? ask(lmp) : 0;
}

/* Every MPI but OpenMPI has MPICH's binary interface. */
static const char *mpi_family(void) {
  int (*has_mpi)(void) = (int (*)(void))dlsym(RTLD_DEFAULT, "lammps_config_has_mpi_support");
  int (*ask)(char *, int *) = (int (*)(char *, int *))dlsym(RTLD_DEFAULT, "MPI_Get_library_version");
  if (!has_mpi || !has_mpi() || !ask)
    return "serial";
  char description[8192] = ""; /* the greatest MPI_MAX_LIBRARY_VERSION_STRING, which is MPICH's */
  ask(description, &(int){0});
  return strstr(description, "Open MPI") ? "openmpi" : "mpich";
}

/* The files of the plugin's folder whose names are `start`, anything, and "so". */
static glob_t builds_named(const char *start) {
  char pattern[2 * PATH_MAX + 256];
  char *end = pattern;
  for (const char *c = folder; *c; c++) {
    if (strchr("*?[\\", *c))
      *end++ = '\\';
    *end++ = *c;
  }
  sprintf(end, "/%s*so", start);
  glob_t builds = {0};
  glob(pattern, 0, NULL, &builds);
  return builds;
}

static _Noreturn void refuse(const char *wanted, const char *reason) {
  const glob_t builds = builds_named(STEM);
  printf("ERROR: pair_style mlip: this LAMMPS needs %sso (%s). The builds there are:", wanted, reason);
  for (size_t k = 0; k < builds.gl_pathc; k++)
    printf(" %s", strrchr(builds.gl_pathv[k], '/') + 1);
  puts(". Build mlip with this LAMMPS's MPI and headers: make install LAMMPS_INCLUDE=... PREFIX=...");
  exit(1);
}

/* With LAMMPS_BIGBIG, the atoms' IDs have 64 bits. */
static bool is_bigbig(void *lmp) {
  int (*setting)(void *, const char *) =
      (int (*)(void *, const char *))dlsym(RTLD_DEFAULT, "lammps_extract_setting");
  return setting && setting(lmp, "tagint") == sizeof(int64_t);
}

typedef void *pair_maker(void *lmp);

/* NULL, with the reason, if this build cannot be used. It is never closed, since libxsmm has work to do at
 * exit. */
static pair_maker *open_build(const char *path, void *lmp, const char **reason) {
  void *build = dlopen(path, RTLD_NOW);
  bool (*fits)(void *) = build ? (bool (*)(void *))dlsym(build, "mlip_fits_lammps") : NULL;
  if (fits && fits(lmp))
    return (pair_maker *)dlsym(build, "mlip_new_pair");
  *reason = fits ? "it was built for another update of this version" : dlerror();
  return NULL;
}

static void *create(void *lmp) {
  char name[128];
  snprintf(name, sizeof name, STEM "%d_%s%s.", version_of(lmp), mpi_family(),
           is_bigbig(lmp) ? "_bigbig" : "");
  const char *reason = "there is none beside mlipplugin.so";
  glob_t builds = builds_named(name);
  pair_maker *make_pair = NULL;
  for (size_t k = 0; k < builds.gl_pathc; k++) {
    make_pair = open_build(builds.gl_pathv[k], lmp, &reason);
    if (make_pair)
      break;
  }
  globfree(&builds);
  if (!make_pair)
    refuse(name, reason);
  return make_pair(lmp);
}

__attribute__((visibility("default"))) void lammpsplugin_init(void *lmp, void *handle,
                                                              void (*enrol)(registration *, void *)) {
  Dl_info self;
  dladdr(folder, &self);
  if (realpath(self.dli_fname, folder))
    *strrchr(folder, '/') = 0;
  /* LAMMPS warns unless this is its own, as "22 Jul 2025". */
  static char version[32];
  const int date = version_of(lmp);
  const struct tm day = {
      .tm_mday = date % 100, .tm_mon = date / 100 % 100 - 1, .tm_year = date / 10000 - 1900};
  strftime(version, sizeof version, "%-d %b %Y", &day);
  registration plugin = {.lammps_version = version,
                         .kind = "pair",
                         .name = "mlip",
                         .description = "machine-learned potentials, mlip " MLIP_VERSION,
                         .author = "the mlip developers",
                         .create = create,
                         .handle = handle};
  enrol(&plugin, lmp);
}
