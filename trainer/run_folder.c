/* Keeps a run from overwriting another run's files, or a user's. */
#include "run_folder.h"

#include "provenance.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const outputs[] = {RUN_MODEL,  RUN_METRICS, RUN_CHECKPOINT,   RUN_CONFIG,
                                      RUN_REPORT, RUN_EVENTS,  "packed[0-9]*.h5"};

/* What a killed job was writing. */
static void remove_unfinished_files(const char *folder) {
  DIR *listing = opendir(folder);
  if (!listing)
    return;
  for (const struct dirent *item = readdir(listing); item; item = readdir(listing))
    for (int k = 0; k < COUNT(outputs); k++)
      if (!fnmatch(text("%s.[0-9]*.part", outputs[k]), item->d_name, 0))
        unlinkat(dirfd(listing), item->d_name, 0);
  closedir(listing);
}

/* As mkdir -p, for the folders that lead to a file. A failure shows when the file is opened. */
static void make_folders_for(const char *path) {
  for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/'))
    mkdir(text("%.*s", (int)(slash - path), path), 0777);
}

/* A job that was just killed gets a second to go. On a file system without locks, as some clusters have, the
 * run goes ahead. */
static bool take_lock(int file) {
  enum { TRIES = 20, MICROSECONDS_BETWEEN = 50000 };
  for (int k = 0; k < TRIES; k++) {
    if (!flock(file, LOCK_EX | LOCK_NB) || errno != EWOULDBLOCK)
      return true;
    usleep(MICROSECONDS_BETWEEN);
  }
  return false;
}

/* The lock ends with its process, so none goes stale. */
void claim_folder(const char *folder) {
  static json_t
      *claimed; /* the folders that this process holds, since a second lock would wait for the first */
  if (!claimed)
    claimed = json_object();
  if (json_object_get(claimed, folder))
    return;
  json_object_set_new_nocheck(claimed, folder, json_true());
  const char *path = text("%s/" RUN_LOCK, folder);
  make_folders_for(path);
  const int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (lock < 0)
    die("%s: cannot make a run folder there: %s; choose another with --out", folder, strerror(errno));
  if (!take_lock(lock))
    die("%s: another job is training in this folder; wait for it, or choose another with --out", folder);
  remove_unfinished_files(folder);
}

void require_own_model(const char *folder, const mlip_potential *trained) {
  const char *path = text("%s/" RUN_MODEL, folder);
  mlip_potential *found;
  if (mlip_load(path, &found, NULL))
    return; /* there is none yet, or it is damaged */
  if (!has_same_origin(found, trained))
    die("%s: it is not from this run, and would be overwritten; move it away to go on", path);
  mlip_potential_free(found);
}

void require_unused(const char *folder) {
  for (int k = 0; k < COUNT(outputs); k++)
    if (!access(text("%s/%s", folder, outputs[k]), F_OK))
      die("%s: it has a %s, which a new run would overwrite, and no checkpoint to go on from; choose another "
          "folder with --out",
          folder, outputs[k]);
}
