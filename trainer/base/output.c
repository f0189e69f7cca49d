/* Checks that an output may be written, and writes it with the seal that output.h describes. */
#include "base/output.h"

#include <ctype.h>
#include <errno.h>
#include <ftw.h>
#include <libgen.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

/* ---- The seal ---- */

/* A seal ends with a newline. It is the end of a text's last line, follows the end of an HDF5 file, and in a
 * potential follows the header's size and opening brace. There it is padded, to keep the tensors aligned. */
enum { SEAL_BITS = 32, SEAL_SIZE = SEAL_BITS + 1, POTENTIAL_START = 9, POTENTIAL_PADDING = 7 };

static uLong add_to_crc(uLong crc, const void *bytes, size_t size) {
  return crc32_z(crc, bytes, size);
}

/* Every CRC starts with the command's name, so that one command does not take another's output for its own.
 */
static uLong first_crc(void) {
  return add_to_crc(0, program_invocation_short_name, strlen(program_invocation_short_name));
}

static void spell_seal(uLong crc, char seal[SEAL_SIZE]) {
  for (int bit = 0; bit < SEAL_BITS; bit++)
    seal[bit] = crc >> bit & 1 ? '\t' : ' ';
  seal[SEAL_BITS] = '\n';
}

/* Reads to the end. The last `n_held` bytes go to `held` instead of into the CRC. */
static uLong crc_of_rest(gzFile in, uLong crc, char *held, int n_held) {
  unsigned char buffer[1 << 16] = "";
  gzread(in, buffer, n_held);
  for (;;) {
    const int count = gzread(in, buffer + n_held, sizeof buffer - n_held);
    if (count <= 0)
      break;
    crc = add_to_crc(crc, buffer, count);
    memmove(buffer, buffer + count, n_held);
  }
  memcpy(held, buffer, n_held);
  return crc;
}

static bool is_own_output(const output_file *o) {
  gzFile in = gzopen(o->path, "rb");
  if (!in)
    return false;
  char found[SEAL_SIZE] = "";
  uLong crc = first_crc();
  if (o->format == POTENTIAL_FILE) {
    char start[POTENTIAL_START] = "";
    gzread(in, start, sizeof start);
    gzread(in, found, SEAL_SIZE);
    crc = crc_of_rest(in, add_to_crc(crc, start, sizeof start), found, 0);
  } else {
    crc = crc_of_rest(in, crc, found, SEAL_SIZE);
  }
  gzclose(in);
  char expected[SEAL_SIZE];
  spell_seal(crc, expected);
  return !memcmp(found, expected, SEAL_SIZE);
}

/* ---- Names ---- */

/* Whether the name says what kind of file it is. It does not if it has no ending, or ends in a number, a
 * version such as .v2, the random letters of mktemp, or a general word. */
static bool names_a_format(const char *name) {
  enum { MKTEMP_LETTERS = 10 };
  const char *dot = strrchr(name, '.');
  if (is_listed(name, "POSCAR CONTCAR OUTCAR XDATCAR ML_AB"))
    return true;
  if (!dot || dot == name)
    return false;
  const char *ending = dot + 1;
  if (!isalpha((unsigned char)*ending) || strlen(ending) == MKTEMP_LETTERS)
    return false;
  if (tolower((unsigned char)*ending) == 'v' && isdigit((unsigned char)ending[1]))
    return false;
  return !is_listed(ending, "txt dat out tmp new");
}

static char *name_in_folder(const char *path) {
  const char *slash = strrchr(path, '/');
  return text("%s", slash ? slash + 1 : path);
}

static file_format format_by_name(const output_file *o) {
  char *name = name_in_folder(o->path);
  if (o->format == POTENTIAL_FILE) {
    if (!has_ending(name, ".mlip") && !has_ending(name, ".safetensors") && names_a_format(name))
      die("%s: this is the name of another format; end a potential's name with .mlip", o->path);
    return POTENTIAL_FILE;
  }
  if (has_ending(name, ".h5") || has_ending(name, ".hdf5"))
    return DATA_SET_FILE;
  const bool is_gzipped = has_ending(name, ".gz");
  if (is_gzipped)
    *strrchr(name, '.') = 0;
  const bool is_xyz = has_ending(name, ".xyz") || has_ending(name, ".extxyz");
  if (!is_xyz && names_a_format(name))
    die("%s: this is the name of another format; end it with .xyz, .extxyz, .xyz.gz or .h5", o->path);
  if (is_gzipped)
    return GZIPPED_XYZ_FILE;
  return is_xyz ? XYZ_FILE : o->format;
}

/* ---- What may be replaced ---- */

static struct stat sought; /* ftw passes no argument on */

static int is_sought(const char *path, const struct stat *status, int kind) {
  (void)path;
  return kind == FTW_F && status->st_dev == sought.st_dev && status->st_ino == sought.st_ino;
}

bool holds(const char *input, const struct stat *file) {
  enum { OPEN_FOLDERS = 16 };
  sought = *file;
  return ftw(input, is_sought, OPEN_FOLDERS) == 1;
}

static void end_by_signal(int number) {
  remove_unfinished_output();
  signal(number, SIG_DFL);
  raise(number);
}

/* A signal that the caller ignores, as nohup does, stays ignored. */
static void leave_nothing_when_stopped(void) {
  static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
  for (int k = 0; k < COUNT(numbers); k++)
    if (signal(numbers[k], end_by_signal) == SIG_IGN)
      signal(numbers[k], SIG_IGN);
}

static const char *ending_of(const char *path) {
  const char *dot = strrchr(name_in_folder(path), '.');
  return dot ? dot : "";
}

/* A shell turns `-o part*.xyz` into `-o part1.xyz part2.xyz ...`, whose first file was meant as an input. */
static bool may_come_from_pattern(const output_file *o) {
  return o->next_operand && !strcmp(ending_of(o->path), ending_of(o->next_operand));
}

/* `status` is that of the output, which exists and is a plain file. */
static void require_replaceable(const output_file *o, const struct stat *status, words inputs) {
  const bool is_own = is_own_output(o);
  for (int k = 0; k < inputs.count; k++) {
    const bool may_hold_it = is_own && is_folder(inputs.at[k]); /* from an earlier run of this command */
    if (!may_hold_it && holds(inputs.at[k], status))
      die("%s: this is also an input, which would be lost; give -o another name", o->path);
  }
  if (o->force || !status->st_size)
    return;
  if (may_come_from_pattern(o))
    die("%s: it exists, and %s follows it as if a pattern such as -o *%s had named both; put -o and the "
        "output's name last",
        o->path, o->next_operand, ending_of(o->path));
  if (!is_own)
    die("%s: it exists, and is not as %s wrote it; give -o another name, or add --force to replace it",
        o->path, program_invocation_short_name);
  if (!(status->st_mode & S_IWUSR))
    die("%s: it is write-protected; give -o another name, or add --force to replace it", o->path);
}

void check_output(output_file *o, words inputs) {
  leave_nothing_when_stopped();
  struct stat status;
  const bool exists = !stat(o->path, &status);
  if (exists && S_ISDIR(status.st_mode))
    die("%s: this is a folder; give -o the name of a file", o->path);
  if (!exists && !lstat(o->path, &status) && !o->force)
    die("%s: it is a link to nothing; give -o another name, or add --force to replace it", o->path);
  if (!strcmp(o->path, "-"))
    die("-o - does not name a file; for the standard output, write -o /dev/stdout");
  o->format = format_by_name(o);
  if (exists && !S_ISREG(status.st_mode)) {
    if (o->format == DATA_SET_FILE)
      die("%s: a data set cannot go to a pipe; give -o a file", o->path);
    return;
  }
  char *target = exists ? realpath(o->path, NULL) : text("%s", o->path);
  if (!target || access(text("%s/.", dirname(target)), W_OK))
    cannot_write(o->path);
  if (exists)
    require_replaceable(o, &status, inputs);
}

/* ---- Writing ---- */

typedef struct {
  gzFile file;
  uLong crc;
  bool owes_newline; /* it is held back, since the seal goes before the last one */
} sealed_text;

static bool put_text(sealed_text *t, const char *bytes, size_t size) {
  t->crc = add_to_crc(t->crc, bytes, size);
  return gzfwrite(bytes, 1, size, t->file) == size;
}

static ssize_t write_text(void *cookie, const char *bytes, size_t size) {
  sealed_text *t = cookie;
  if (t->owes_newline && !put_text(t, "\n", 1))
    return 0;
  t->owes_newline = size && bytes[size - 1] == '\n';
  const size_t size_now = t->owes_newline ? size - 1 : size;
  return put_text(t, bytes, size_now) ? (ssize_t)size : 0;
}

static int close_text(void *cookie) {
  sealed_text *t = cookie;
  char seal[SEAL_SIZE];
  spell_seal(t->crc, seal);
  const bool is_written = put_text(t, seal, SEAL_SIZE);
  return gzclose(t->file) == Z_OK && is_written ? 0 : EOF;
}

FILE *open_text(const output_file *o) {
  sealed_text *t = NEW(sealed_text, 1);
  t->crc = first_crc();
  FILE *unfinished = open_output(o->path);
  const char *mode = o->format == GZIPPED_XYZ_FILE ? "wb" : "wbT"; /* with T, zlib does not compress */
  t->file = gzdopen(dup(fileno(unfinished)), mode);
  FILE *stream = fopencookie(t, "w", (cookie_io_functions_t){.write = write_text, .close = close_text});
  if (!t->file || !stream)
    cannot_write(o->path);
  return stream;
}

void commit_text(const output_file *o, FILE *stream) {
  if (ferror(stream) || fclose(stream))
    cannot_write(o->path);
  commit_output();
}

void commit_data_set(const output_file *o) {
  gzFile in = gzopen(unfinished_output(), "rb");
  FILE *out = fopen(unfinished_output(), "ab");
  if (!in || !out)
    cannot_write(o->path);
  char seal[SEAL_SIZE];
  spell_seal(crc_of_rest(in, first_crc(), seal, 0), seal);
  gzclose(in);
  if (!fwrite(seal, SEAL_SIZE, 1, out) || fclose(out))
    cannot_write(o->path);
  commit_output();
}

/* The library saves it, and then it is written again with the seal. */
void save_potential(const output_file *o, const mlip_potential *p) {
  CHECKED(mlip_save, p, o->path);
  struct stat status;
  if (stat(o->path, &status) || !S_ISREG(status.st_mode))
    return;
  const size_t added = SEAL_SIZE + POTENTIAL_PADDING;
  const size_t size = status.st_size + added;
  char *content = NEW(char, size);
  char *seal = content + POTENTIAL_START;
  FILE *in = fopen(o->path, "rb");
  if (!in || !fread(content, POTENTIAL_START, 1, in) ||
      !fread(seal + added, status.st_size - POTENTIAL_START, 1, in))
    cannot_write(o->path);
  fclose(in);

  *(uint64_t *)content += added; /* the size of the header */
  memset(seal, ' ', added);
  const uLong crc = add_to_crc(first_crc(), content, POTENTIAL_START);
  spell_seal(add_to_crc(crc, seal + SEAL_SIZE, size - POTENTIAL_START - SEAL_SIZE), seal);
  fwrite(content, 1, size, open_output(o->path));
  commit_output();
  free(content);
}
