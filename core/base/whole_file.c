/* Writes to PATH.PID.part, and renames that to PATH once it is safely on the disk. */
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
  if (exists && !S_ISREG(status.st_mode)) {
    f->stream = fopen(path, "wb");
    return f->stream != NULL;
  }
  if (!realpath(path, f->path))
    snprintf(f->path, sizeof f->path, "%s", path);
  snprintf(f->temporary, sizeof f->temporary, "%s.%ld.part", f->path, (long)getpid());
  unlink(f->temporary);
  f->stream = fopen(f->temporary, "wbx");
  /* A private file stays private. */
  if (f->stream && exists)
    fchmod(fileno(f->stream), (status.st_mode & ACCESSPERMS) | S_IWUSR | S_IRUSR);
  return f->stream != NULL;
}

bool whole_file_commit(whole_file *f) {
  const bool has_temporary = *f->temporary != 0;
  bool written = fflush(f->stream) == 0 && !ferror(f->stream);
  if (written && has_temporary)
    written = fsync(fileno(f->stream)) == 0;
  if (fclose(f->stream) != 0)
    written = false;
  if (!has_temporary)
    return written;
  if (written && rename(f->temporary, f->path) == 0)
    return true;
  int cause = errno;
  unlink(f->temporary);
  errno = cause;
  return false;
}
