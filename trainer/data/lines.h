/* A text file, plain or gzipped, line by line, in memory that does not grow with it. */
#pragma once
#include "base/program.h"

#include <zlib.h>

enum { MAX_LINE = 16 << 20 };

typedef struct {
  const char *path;
  gzFile stream;
  char *buffer, *next, *end;
  size_t room;
  long number; /* of the last line taken */
  bool is_exhausted, follows_cr;
  bool lacks_newline; /* the last line taken does, and so is the file's last */
} lines;

void lines_open(lines *l, const char *path);
void lines_close(lines *l);
/* Lines may end in LF, CRLF or CR. Returns one without its indent, which holds until the next call; or NULL.
 */
char *next_line(lines *l);
