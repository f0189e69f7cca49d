/* A text file, plain or gzipped, line by line, in memory that does not grow with it. */
#pragma once
#include "base/program.h"

#include <zlib.h>

enum { MAX_LINE = 16 << 20 };
enum { LINE_BLOCK = 16 }; /* a line may be read in blocks of this many bytes, even beyond its end */

typedef struct {
  const char *path;
  gzFile stream;
  char *buffer;
  char *next, *end; /* the part of it that has been read but not taken */
  size_t capacity;
  long number;        /* of the last line taken */
  bool is_exhausted;  /* the file has no more bytes */
  bool follows_cr;    /* the last line ended in CR, so an LF that comes next belongs to it */
  bool lacks_newline; /* the last line taken does, and so is the file's last */
} lines;

void lines_open(lines *l, const char *path);
void lines_close(lines *l);
/* Lines may end in LF, CRLF or CR. Returns one without its indent, which holds until the next call; or NULL.
 */
char *next_line(lines *l);
