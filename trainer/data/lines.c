/* Reads a file in large blocks, and cuts them into lines in place. */
#include "data/lines.h"

#include <errno.h>

enum { LEAST_CAPACITY = 1 << 18 };

/* Moves the unfinished line to the start of the buffer, and reads on behind it. */
static void refill(lines *l) {
  const size_t kept = l->end - l->next;
  const size_t offset = l->next - l->buffer;
  if (kept > MAX_LINE)
    die("%s:%ld: this line is over %d MB long; give an extended XYZ file", l->path, l->number + 1,
        MAX_LINE >> 20);
  l->capacity = MAX(l->capacity, MAX(2 * kept, LEAST_CAPACITY));
  GROW(l->buffer, l->capacity + LINE_BLOCK);
  l->next = memmove(l->buffer, l->buffer + offset, kept);
  const int count = gzread(l->stream, l->buffer + kept, (unsigned)(l->capacity - kept));
  int status;
  const char *problem = gzerror(l->stream, &status); /* as "path: cause" */
  if (count < 0 && status == Z_ERRNO)
    die("%s: cannot read it: %s; give an extended XYZ file, or convert this with mlip-convert", l->path,
        strerror(errno));
  if (count < 0 || status)
    die("%s: after line %ld, gzip says \"%s\"; copy the file again", l->path, l->number,
        strrchr(problem, ':') ? strrchr(problem, ':') + 2 : problem);
  if (memchr(l->buffer + kept, 0, count))
    die("%s: this is not text; give extended XYZ in ASCII or UTF-8, or convert it with mlip-convert",
        l->path);
  l->end = l->buffer + kept + count;
  *l->end = 0;
  l->is_exhausted = count == 0;
}

void lines_open(lines *l, const char *path) {
  *l = (lines){.path = path, .stream = gzopen(path, "rb"), .buffer = NEW(char, 1)};
  if (!l->stream)
    die("%s: cannot open it: %s; check the path", path, strerror(errno));
  l->next = l->buffer;
  l->end = l->buffer;
  refill(l);
  static const char byte_order_mark[] = "\xef\xbb\xbf";
  if (!strncmp(l->next, byte_order_mark, strlen(byte_order_mark)))
    l->next += strlen(byte_order_mark);
}

void lines_close(lines *l) {
  gzclose(l->stream);
  free(l->buffer);
}

/* The first CR or LF that has been read, or else the end of what has. */
static char *find_line_end(const lines *l) {
  enum { USUAL_LINE = 4096 }; /* memchr is fastest, but must not search the whole buffer if lines end in CR */
  char *end = memchr(l->next, '\n', MIN(l->end - l->next, USUAL_LINE));
  if (!end)
    return l->next + strcspn(l->next, "\r\n");
  char *cr = memchr(l->next, '\r', end - l->next);
  return cr ? cr : end;
}

char *next_line(lines *l) {
  char *end;
  for (;;) {
    if (l->follows_cr && l->next < l->end) {
      if (*l->next == '\n')
        l->next++;
      l->follows_cr = false;
    }
    end = find_line_end(l);
    if (end < l->end || l->is_exhausted)
      break;
    refill(l);
  }
  if (l->next == l->end)
    return NULL;
  char *line = l->next;
  l->follows_cr = *end == '\r';
  l->lacks_newline = end == l->end;
  l->next = l->lacks_newline ? end : end + 1;
  l->number++;
  *end = 0;
  while (*line == ' ' || *line == '\t')
    line++;
  return line;
}
