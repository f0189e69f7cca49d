#include "data/lines.h"

#include <errno.h>

static void refill(lines *l) {
  const size_t kept = l->end - l->next, offset = l->next - l->buffer;
  if (kept > MAX_LINE)
    die("%s:%ld: this line is over %d MB long; give an extended XYZ file", l->path, l->number + 1,
        MAX_LINE >> 20);
  l->room = MAX(l->room, MAX(2 * kept, (size_t)1 << 18));
  GROW(l->buffer, l->room + 16); /* so that a line can be read 16 bytes at a time */
  l->next = memmove(l->buffer, l->buffer + offset, kept);
  int status, count = gzread(l->stream, l->buffer + kept, (unsigned)(l->room - kept));
  const char *problem = gzerror(l->stream, &status);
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
  l->next = l->end = l->buffer;
  refill(l);
  if (!strncmp(l->next, "\xef\xbb\xbf", 3))
    l->next += 3;
}

void lines_close(lines *l) {
  gzclose(l->stream);
  free(l->buffer);
}

char *next_line(lines *l) {
  char *end;
  for (;;) {
    if (l->follows_cr && l->next < l->end) {
      l->next += *l->next == '\n';
      l->follows_cr = false;
    }
    end = memchr(l->next, '\n', MIN(l->end - l->next, 4096));
    if (!end)
      end = l->next + strcspn(l->next, "\r\n");
    char *cr = memchr(l->next, '\r', end - l->next);
    if (cr)
      end = cr;
    if (end < l->end || l->is_exhausted)
      break;
    refill(l);
  }
  if (l->next == l->end)
    return NULL;
  char *line = l->next;
  l->follows_cr = *end == '\r';
  l->lacks_newline = end == l->end;
  l->next = end + !l->lacks_newline;
  l->number++;
  *end = 0;
  while (*line == ' ' || *line == '\t')
    line++;
  return line;
}
