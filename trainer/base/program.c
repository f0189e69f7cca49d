/* Fatal errors, memory, text, and the output that is being written. */
#include "base/program.h"

#include <ctype.h>
#include <errno.h>
#include <malloc.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <unistd.h>

void (*last_words)(const char *line);
static whole_file output;
static const char *output_path;

void remove_unfinished_output(void) {
  if (output_path && *output.temporary)
    unlink(output.temporary);
}

static bool is_control(char c) {
  return (unsigned char)c < ' ' || c == '\x7f';
}

void die(const char *format, ...) {
  char message[2048];
  va_list args;
  va_start(args, format);
  vsnprintf(message, sizeof message, format, args);
  va_end(args);
  for (char *c = message; *c; c++) /* it may quote a file's bytes */
    if (is_control(*c))
      *c = '?';
  remove_unfinished_output();
  fflush(stdout);
  char line[sizeof message + 64];
  snprintf(line, sizeof line, "%.40s: error: %s\n", program_invocation_short_name, message);
  if (last_words)
    last_words(line);
  fputs(line, stderr);
  _exit(1); /* HDF5's handlers would try to finish its files */
}

void check(mlip_status status, const mlip_error *error) {
  if (status)
    die("%s", error->message);
}

void *require_memory(void *memory) {
  if (!memory)
    die("it has run out of memory; give the job more, or use smaller frames or batches");
  return memory;
}

void *allocate(size_t count, size_t size) {
  return require_memory(calloc(MAX(count, 1), size));
}

void *copy_of(const void *bytes, size_t size) {
  return memcpy(allocate(1, size), bytes, size);
}

void *with_capacity(void *array, size_t count, size_t size) {
  if (array && count <= malloc_usable_size(array) / size)
    return array;
  return require_memory(reallocarray(array, count + count / 2 + 1, size));
}

int compare_doubles(const void *a, const void *b) {
  const double first = *(const double *)a;
  const double second = *(const double *)b;
  return (first > second) - (first < second);
}

char *text(const char *format, ...) {
  char *result;
  va_list args;
  va_start(args, format);
  int length = vasprintf(&result, format, args);
  va_end(args);
  return require_memory(length < 0 ? NULL : result);
}

char *printable(const char *name) {
  char *copy = text("%s", name);
  json_t *valid = json_string(name); /* NULL unless it is UTF-8 */
  for (char *c = copy; *c; c++)
    if (is_control(*c) || (!valid && !isascii(*c)))
      *c = '?';
  json_decref(valid);
  return copy;
}

bool is_listed(const char *name, const char *list) {
  const size_t length = strlen(name);
  while (*list) {
    const size_t word = strcspn(list, " ");
    if (word == length && !strncasecmp(name, list, length))
      return true;
    list += word + (list[word] != 0);
  }
  return false;
}

bool has_ending(const char *name, const char *ending) {
  const size_t length = strlen(name);
  const size_t size = strlen(ending);
  return length >= size && !strcasecmp(name + length - size, ending);
}

bool is_folder(const char *path) {
  struct stat status;
  return !stat(path, &status) && S_ISDIR(status.st_mode);
}

int atomic_numbers_of(const char *symbols, int numbers[MLIP_MAX_ATOMIC_NUMBER]) {
  int count = 0;
  char *rest = text("%s", symbols);
  while (rest && count < MLIP_MAX_ATOMIC_NUMBER) {
    const char *symbol = strsep(&rest, ", ");
    if (!*symbol)
      continue;
    numbers[count] = mlip_atomic_number(symbol);
    if (!numbers[count])
      die("--elements has \"%s\", which is no element; write it like Sr,Ti,O", symbol);
    count++;
  }
  return count;
}

void cannot_write(const char *path) {
  die("%s: cannot write it: %s; check the folder and its free space", path, strerror(errno));
}

FILE *open_output(const char *path) {
  if (!whole_file_open(&output, path))
    cannot_write(path);
  output_path = path;
  return output.stream;
}

const char *unfinished_output(void) {
  return *output.temporary ? output.temporary : output_path;
}

void commit_output(void) {
  if (!whole_file_commit(&output))
    cannot_write(output_path);
  output_path = NULL;
}

int finish(void) {
  if (fflush(stdout) || ferror(stdout))
    cannot_write("standard output");
  return 0;
}
