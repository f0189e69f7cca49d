#include "base/whole_file.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

bool whole_file_open(whole_file *f, const char *path) {
  /* Renaming must replace what a link points to, not the link, and never a pipe or a device. */
  struct stat status;
  *f->temporary = 0;
  const bool exists = stat(path, &status) == 0;
  if (exists && !S_ISREG(status.st_mode))
    return (f->stream = fopen(path, "wb"));
  if (!realpath(path, f->path))
    snprintf(f->path, sizeof f->path, "%s", path);
  snprintf(f->temporary, sizeof f->temporary, "%s.%ld.part", f->path, (long)getpid());
  unlink(f->temporary);
  f->stream = fopen(f->temporary, "wbx");
  /* A private file stays private. */
  if (f->stream && exists)
    fchmod(fileno(f->stream), (status.st_mode & 0777) | S_IWUSR | S_IRUSR);
  return f->stream;
}

bool whole_file_commit(whole_file *f) {
  bool written = !fflush(f->stream) && !ferror(f->stream) && (!*f->temporary || !fsync(fileno(f->stream)));
  written = !fclose(f->stream) && written;
  if (!*f->temporary)
    return written;
  if (written && !rename(f->temporary, f->path))
    return true;
  int cause = errno;
  unlink(f->temporary);
  errno = cause;
  return false;
}
