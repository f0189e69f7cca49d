#include "data/xyz.h"

#include "data/frame.h"

#include <ctype.h>
#include <emmintrin.h>
#include <stdarg.h>

#define BLANKS " \t"
enum { MAX_FIELDS = 100000, MAX_NAMES = 10000 };
enum { LAST_BYTES = 4096 }; /* in which numbers are compared with the file's last */

void xyz_die(const xyz_file *f, const char *format, ...) {
  char message[1024];
  va_list args;
  va_start(args, format);
  vsnprintf(message, sizeof message, format, args);
  va_end(args);
  die("%s:%ld (frame %ld): %s", f->in.path, f->in.number, f->index, message);
}

void xyz_open(xyz_file *f, const char *path) {
  *f = (xyz_file){.entries = NEW(xyz_entry, 1), .columns = NEW(xyz_column, 1)};
  lines_open(&f->in, path);
}

void xyz_close(xyz_file *f) {
  lines_close(&f->in);
  void *arrays[] = {f->entries, f->columns, f->fields, f->header, f->words, f->properties};
  for (int k = 0; k < COUNT(arrays); k++)
    free(arrays[k]);
}

static char *next_filled_line(xyz_file *f) {
  char *line = f->held_line;
  f->held_line = NULL;
  while (!line || !*line)
    if (!(line = next_line(&f->in)))
      break;
  return line;
}

static bool is_blank(char c) {
  return c == ' ' || c == '\t';
}

/* The end of the bracket that opens at `c`, or `c` itself if there is none. Text such as [300,600) closes
 * too. */
static const char *after_brackets(const char *c) {
  if (*c != '[' && *c != '{')
    return c;
  int depth = 0;
  for (const char *end = c; *end; end++) {
    if (strchr("[{(", *end))
      depth++;
    if (strchr("]})", *end) && !--depth)
      return end + 1;
  }
  return c;
}

/* Copies a key or value to *out, without quotes or escapes, and returns what follows it. */
static const char *take_word(const xyz_file *f, const char *c, bool is_key, char **out) {
  if (*c == '"' || (*c == '\'' && strchr(c + 1, '\''))) {
    char quote = *c++;
    for (; *c != quote; *(*out)++ = *c++) {
      if (*c == '\\' && c[1])
        c++;
      if (!*c)
        xyz_die(f, "a quotation mark in the header is never closed; is the file cut short?");
    }
    c++;
  } else {
    const char *end = after_brackets(c);
    while (*end && !is_blank(*end) && !(is_key && *end == '='))
      end++;
    *out = mempcpy(*out, c, end - c);
    c = end;
  }
  *(*out)++ = 0;
  return c;
}

static uint32_t initial_of(const char *key) {
  return UINT32_C(1) << (*key & 31);
}

static void parse_header(xyz_file *f, const char *line) {
  const size_t length = strlen(line);
  const char *c = memcpy(GROW(f->header, length + 1), line, length + 1);
  char *out = GROW(f->words, 3 * length + 2);
  f->initials = 0;
  for (f->n_entries = 0; *(c += strspn(c, BLANKS));) {
    if (f->n_entries == MAX_NAMES)
      xyz_die(f, "the header has over %d keys; check this line", MAX_NAMES);
    xyz_entry *entry = APPEND(f->entries, f->n_entries);
    *entry = (xyz_entry){.key = out, .value = "T", .source = c};
    c = take_word(f, c, true, &out);
    f->initials |= initial_of(entry->key);
    const char *sign = c + strspn(c, BLANKS);
    if (*sign == '=') {
      const char *start = sign + 1 + strspn(sign + 1, BLANKS);
      /* In `a= b=1`, a is empty. */
      bool empty = start > sign + 1 && start[strcspn(start, BLANKS "=\"'")] == '=';
      entry->value = out;
      c = take_word(f, empty ? sign + 1 : start, false, &out);
    }
    entry->source_length = (int)(c - entry->source);
  }
}

static void parse_columns(xyz_file *f) {
  const xyz_entry *given = xyz_find_entry(f, "Properties");
  const char *declared = given ? given->value : "species:S:1:pos:R:3";
  f->n_columns = f->n_fields = 0;
  for (char *rest = strcpy(GROW(f->properties, strlen(declared) + 1), declared); rest;) {
    char *name = strsep(&rest, ":"), *type = strsep(&rest, ":"), *digits = strsep(&rest, ":"), *end = NULL;
    long count = digits ? strtol(digits, &end, 10) : 0;
    if (count < 1 || count > MAX_FIELDS - f->n_fields || f->n_columns == MAX_NAMES || *end ||
        strlen(type) != 1 || !strchr("SRIL", toupper((unsigned char)*type)))
      xyz_die(f, "cannot read Properties at \"%.40s\"; write it like species:S:1:pos:R:3:forces:R:3", name);
    *APPEND(f->columns, f->n_columns) = (xyz_column){name, (char)toupper(*type), f->n_fields, (int)count};
    f->n_fields += (int)count;
  }
  GROW(f->fields, f->n_fields);
}

bool xyz_next_frame(xyz_file *f) {
  const char *line = next_filled_line(f);
  if (!line && !f->index)
    die("%s: the file is empty; give an extended XYZ file with at least one frame", f->in.path);
  if (!line)
    return false;
  f->index++;
  char *end;
  long n_atoms = strtol(line, &end, 10);
  if (end[strspn(end, BLANKS)] || n_atoms < 1 || n_atoms > MAX_ATOMS)
    xyz_die(f, "expected a number of atoms, from 1 to %d, but found \"%.40s\"; %s", MAX_ATOMS, line,
            f->index > 1 ? "check the count of the frame before"
                         : "give extended XYZ, or convert this with mlip-convert");
  f->n_atoms = (int)n_atoms;
  char *header = next_line(&f->in);
  f->header_line = f->in.number;
  if (header && !*header) { /* a blank header is plain XYZ, unless the real one follows it */
    header = next_filled_line(f);
    if (header && strchr(header, '=')) {
      f->header_line = f->in.number;
    } else {
      f->held_line = header;
      header = NULL;
    }
  }
  parse_header(f, header ? header : "");
  parse_columns(f);
  return true;
}

/* A bit for each of the next 16 characters that is the one wanted. */
static unsigned bits_of(const char *text, char wanted) {
  return (unsigned)_mm_movemask_epi8(
      _mm_cmpeq_epi8(_mm_loadu_si128((const void *)text), _mm_set1_epi8(wanted)));
}

/* The characters after the point, or -1. */
static int decimals_of(xyz_field field) {
  const char *point = memchr(field.text, '.', field.length);
  return point ? (int)(field.text + field.length - point) - 1 : -1;
}

/* A file that ends without a newline is cut short if its last number has fewer decimals than those above it
 * and beside it, and they all have the same. */
static void check_last_number(xyz_file *f) {
  enum { ENOUGH_NUMBERS = 5 };
  const xyz_column *column = &f->columns[f->n_columns - 1];
  for (int k = column->first; k < f->n_fields && column->type == 'R'; k++) {
    const int decimals = decimals_of(f->fields[k]);
    const bool is_very_last = k == f->n_fields - 1 && f->in.lacks_newline;
    if (is_very_last && f->n_alike >= ENOUGH_NUMBERS && decimals < f->decimals)
      xyz_die(f, "the file ends inside a number, which should have %d decimals; copy it again", f->decimals);
    if (f->n_alike == 0)
      f->decimals = decimals;
    if (f->n_alike >= 0)
      f->n_alike = decimals == f->decimals ? f->n_alike + 1 : -1;
  }
}

void xyz_next_atom(xyz_file *f, int atom) {
  const char *c = next_filled_line(f);
  if (!c)
    xyz_die(f, "the file ends after %d of %d atoms; copy it again, or remove this frame", atom, f->n_atoms);
  int count = 0;
  const char *start = c;
  for (unsigned ends = 0, follows_gap = 1; !ends; c += 16) {
    ends = bits_of(c, 0);
    const unsigned gaps = (bits_of(c, ' ') | bits_of(c, '\t') | ends | -ends) & 0xffff;
    for (unsigned edges = (gaps ^ (gaps << 1 | follows_gap)) & 0xffff; edges; edges &= edges - 1) {
      const int at = __builtin_ctz(edges);
      if (!(gaps >> at & 1))
        start = c + at;
      else if (count++ < f->n_fields)
        f->fields[count - 1] = (xyz_field){start, (int)(c + at - start)};
    }
    follows_gap = gaps >> 15;
  }
  if (count != f->n_fields)
    xyz_die(f,
            "atom %d of %d has %d fields where Properties declares %d; check the line, Properties and the "
            "atom count",
            atom + 1, f->n_atoms, count, f->n_fields);
  if (f->in.end - f->in.next < LAST_BYTES && gzeof(f->in.stream))
    check_last_number(f);
}

static bool is_named(const char *a, const char *b) {
  return (*a | ' ') == (*b | ' ') && !strcasecmp(a, b);
}

const xyz_entry *xyz_find_entry(const xyz_file *f, const char *key) {
  if (!(f->initials & initial_of(key)))
    return NULL;
  const xyz_entry *found[2] = {0}; /* in another case, and exactly */
  bool conflicts[2] = {0};
  for (const xyz_entry *e = f->entries; e < f->entries + f->n_entries; e++) {
    if (!is_named(e->key, key))
      continue;
    bool exact = !strcmp(e->key, key);
    conflicts[exact] |= found[exact] && strcmp(found[exact]->value, e->value);
    found[exact] = e;
  }
  if (conflicts[found[1] != NULL])
    xyz_die(f, "the header has two values for %s; remove one", key);
  return found[found[1] != NULL];
}

const xyz_column *xyz_find_column(const xyz_file *f, const char *name) {
  const xyz_column *found[2] = {0};
  int counts[2] = {0};
  for (const xyz_column *c = f->columns; c < f->columns + f->n_columns; c++) {
    if (!is_named(c->name, name))
      continue;
    const bool exact = !strcmp(c->name, name);
    found[exact] = c;
    counts[exact]++;
  }
  if (counts[found[1] != NULL] > 1)
    xyz_die(f, "Properties has two columns named %s; rename one", name);
  return found[found[1] != NULL];
}

int xyz_items(const xyz_entry *entry, xyz_field *items, int room) {
  const char *c = entry->value, *separators = BLANKS ",[]{}";
  if (*c == '_' && !strncmp(c, "_JSON", 5))
    c += 5; /* as ASE writes a matrix */
  int count = 0;
  for (int length; (length = (int)strcspn(c += strspn(c, separators), separators)); c += length, count++)
    if (count < room)
      items[count] = (xyz_field){c, length};
  return count;
}

/* Eight characters as a number, by adding up neighbours three times; or -1 if one is no digit. */
static int64_t eight_digits(const char *text) {
  uint64_t x;
  memcpy(&x, text, sizeof x);
  x ^= 0x3030303030303030;
  if ((x | (x + 0x0606060606060606)) & 0xf0f0f0f0f0f0f0f0)
    return -1;
  x = (10 * x + (x >> 8)) & 0x00ff00ff00ff00ff;
  x = (100 * x + (x >> 16)) & 0x0000ffff0000ffff;
  return (uint32_t)(10000 * x + (x >> 32));
}

static __attribute__((noinline)) double any_number(const xyz_file *f, const char *what, xyz_field field) {
  char digits[64] = "", *end, *exponent;
  if (field.length < (int)sizeof digits)
    memcpy(digits, field.text, field.length);
  if ((exponent = strpbrk(digits, "dD")))
    *exponent = 'e'; /* Fortran's */
  const double value = strtod(digits, &end);
  if (!field.length || end - digits != field.length || !isfinite(value))
    xyz_die(f, "%s has \"%.*s\", which is not a finite number; correct it, or remove this frame", what,
            MIN(field.length, 40), field.text);
  return value;
}

/* A plain decimal whose digits fit in 53 bits is one exact division (Clinger 1990). */
double xyz_number(const xyz_file *f, const char *what, xyz_field field) {
  static const double powers[] = {1,    1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8, 1e9,
                                  1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18};
  const int is_negative = field.length && *field.text == '-';
  const char *first = field.text + is_negative, *c = first, *end = field.text + field.length;
  if (end - c > 19)
    return any_number(f, what, field);
  uint64_t digits = 0;
  for (; c < end && (unsigned)(*c - '0') <= 9; c++)
    digits = 10 * digits + (*c - '0');
  if (c == first)
    return any_number(f, what, field);
  const char *fraction = c += c < end && *c == '.';
  for (int64_t eight; end - c >= 8 && (eight = eight_digits(c)) >= 0; c += 8)
    digits = 100000000 * digits + eight;
  for (; c < end && (unsigned)(*c - '0') <= 9; c++)
    digits = 10 * digits + (*c - '0');
  if (c < end || digits >> 53)
    return any_number(f, what, field);
  return (1 - 2 * is_negative) * (double)(int64_t)digits / powers[end - fraction];
}

bool xyz_logical(const xyz_file *f, const char *what, xyz_field field) {
  static const char *const spellings[] = {"F", "T", "false", "true", "0", "1"};
  for (int k = 0; k < COUNT(spellings); k++)
    if ((int)strlen(spellings[k]) == field.length && !strncasecmp(spellings[k], field.text, field.length))
      return k % 2;
  xyz_die(f, "%s has \"%.*s\"; write T or F", what, MIN(field.length, 40), field.text);
}
