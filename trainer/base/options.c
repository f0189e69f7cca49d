/* Prints a program's help, and sets its options from the command line. */
#include "base/options.h"

#include <ctype.h>
#include <errno.h>

void add_word(words *list, const char *word) {
  *APPEND(list->at, list->count) = word;
}

/* ---- The help ---- */

enum { HELP_WIDTH = 110, HELP_INDENT = 27 };
enum { LEAST_GAP = 2 }; /* before an explanation; mlip-convert tells it from an argument by that */

/* Breaks the lines between words. The first line is indented already. */
static void print_wrapped(const char *sentences) {
  const int width = HELP_WIDTH - HELP_INDENT;
  while ((int)strlen(sentences) > width) {
    const char *gap = memrchr(sentences, ' ', width + 1);
    printf("%.*s\n%*s", (int)(gap - sentences), sentences, HELP_INDENT, "");
    sentences = gap + 1;
  }
  puts(sentences);
}

static void print_option(const option *o) {
  int column = printf("  ");
  if (o->letter)
    column += printf("-%c, ", o->letter);
  column += printf("--%s", o->name);
  if (o->argument)
    column += printf(" %s", o->argument);
  if (column + LEAST_GAP > HELP_INDENT) {
    putchar('\n');
    column = 0;
  }
  printf("%*s", HELP_INDENT - column, "");
  print_wrapped(o->initial ? text("%s The default is %s.", o->help, o->initial) : o->help);
}

static _Noreturn void print_help(const command *c) {
  printf("%s\n", c->usage);
  for (const option *o = c->options; o->help; o++) {
    if (o->name)
      print_option(o);
    else
      printf("\n%s\n", o->help);
  }
  printf("\nExamples:\n%s", c->examples);
  exit(finish());
}

/* ---- Names ---- */

/* Levenshtein's distance, in which letter case, and _ for -, make no difference. row[j] is the distance from
 * the letters typed so far to the first j of the name. */
static int edit_distance(const char *typed, const char *name) {
  const int n = (int)strlen(name);
  int *row = NEW(int, n + 1);
  for (int j = 0; j <= n; j++)
    row[j] = j;
  for (; *typed; typed++) {
    const int letter = *typed == '_' ? '-' : tolower((unsigned char)*typed);
    int diagonal = row[0];
    row[0]++;
    for (int j = 1; j <= n; j++) {
      const int by_substitution = diagonal + (letter != name[j - 1]);
      const int by_insertion_or_deletion = 1 + MIN(row[j], row[j - 1]);
      diagonal = row[j];
      row[j] = MIN(by_substitution, by_insertion_or_deletion);
    }
  }
  const int distance = row[n];
  free(row);
  return distance;
}

const option *find_option(const command *c, const char *name, const char *where) {
  const option *nearest = NULL;
  int least = 1 + (int)strlen(name) / 2; /* a name is only suggested if half of the letters fit it */
  for (const option *o = c->options; o->help; o++) {
    if (!o->name)
      continue;
    const int distance = edit_distance(name, o->name);
    if (distance == 0 || (o->letter && name[0] == o->letter && !name[1]))
      return o;
    if (distance < least) {
      least = distance;
      nearest = o;
    }
  }
  const bool is_in_file = *where;
  const char *what = is_in_file ? "key" : "option";
  const char *dashes = is_in_file ? "" : "--";
  if (nearest)
    die("%sthere is no %s %s%.60s; did you mean %s%s?", where, what, dashes, name, dashes, nearest->name);
  die("%sthere is no %s %s%.60s; see %s --help", where, what, dashes, name, program_invocation_short_name);
}

/* ---- Values ---- */

static words words_of(const char *choices) {
  words all = {0};
  char *rest = text("%s", choices);
  while (rest)
    add_word(&all, strsep(&rest, "|"));
  return all;
}

/* KEY=VALUE. A value that is not valid JSON is taken as text. */
static void add_to_map(const option *o, const char *entry, const char *where) {
  const char *sign = strrchr(entry, '=');
  if (!sign || sign == entry || !sign[1])
    die("%s--%s is \"%.60s\"; write %s", where, o->name, entry, o->argument);
  json_t *value = json_loads(sign + 1, JSON_DECODE_ANY, NULL);
  if (!*o->map)
    *o->map = json_object();
  json_object_set_new(*o->map, printable(text("%.*s", (int)(sign - entry), entry)),
                      value ? value : json_string(printable(sign + 1)));
}

static void set_number(const option *o, const char *value, const char *where) {
  char *end;
  double number = strtod(value, &end);
  if (*end || !(number >= o->low && number <= o->high) || (o->integer && number != floor(number)))
    die("%s--%s is \"%.60s\"; give a %snumber from %.10g to %.10g", where, o->name, value,
        o->integer ? "whole " : "", o->low, o->high);
  if (o->integer)
    *o->integer = (int)number;
  else
    *o->number = number;
}

static int index_of_choice(const option *o, const char *value, const char *where) {
  const words choices = words_of(o->argument);
  for (int k = 0; k < choices.count; k++)
    if (!strcasecmp(choices.at[k], value))
      return k;
  die("%s--%s is \"%.60s\"; use %s", where, o->name, value, o->argument);
}

static bool truth_of(const option *o, const char *value, const char *where) {
  if (is_listed(value, "true yes on"))
    return true;
  if (is_listed(value, "false no off"))
    return false;
  die("%s--%s is \"%.60s\"; use true or false", where, o->name, value);
}

static void assign(const option *o, const char *value, const char *where) {
  if (o->string)
    *o->string = value;
  else if (o->path)
    *o->path = value;
  else if (o->paths)
    add_word(o->paths, value);
  else if (o->choice)
    *o->choice = index_of_choice(o, value, where);
  else if (o->flag)
    *o->flag = truth_of(o, value, where);
  else if (o->map)
    add_to_map(o, value, where);
  else
    set_number(o, value, where);
}

void set_defaults(const command *c) {
  for (const option *o = c->options; o->help; o++)
    if (o->initial)
      assign(o, o->initial, "");
}

void set_option(const option *o, const char *value, const char *where) {
  if (!value || !*value || !strncmp(value, "--", 2))
    die("%s--%s needs a value: %s", where, o->name, o->argument ? o->argument : "true or false");
  assign(o, value, where);
  if (o->is_set)
    *o->is_set = true;
}

static json_t *full_path(const char *path) {
  const char *full = realpath(path, NULL);
  return json_string(full ? full : path);
}

json_t *option_value(const option *o) {
  if (o->is_set && !*o->is_set)
    return NULL;
  if (o->string)
    return *o->string ? json_string(*o->string) : NULL;
  if (o->path)
    return *o->path ? full_path(*o->path) : NULL;
  if (o->choice)
    return json_string(words_of(o->argument).at[*o->choice]);
  if (o->integer)
    return json_integer(*o->integer);
  if (o->number)
    return json_real(*o->number);
  if (o->flag)
    return json_boolean(*o->flag);
  if (o->map)
    return json_deep_copy(*o->map);
  if (!o->paths->count)
    return NULL;
  json_t *list = json_array();
  for (int k = 0; k < o->paths->count; k++)
    json_array_append_new(list, full_path(o->paths->at[k]));
  return list;
}

void restore_option(const option *o, json_t *value, const char *where) {
  if (o->map) {
    *o->map = value;
  } else if (json_is_array(value)) {
    for (size_t k = 0; k < json_array_size(value); k++)
      restore_option(o, json_array_get(value, k), where);
  } else {
    set_option(o, json_is_string(value) ? json_string_value(value) : json_dumps(value, JSON_ENCODE_ANY),
               where);
  }
}

/* ---- The command line ---- */

static bool is_operand(const char *word) {
  return word[0] != '-' || !word[1];
}

/* An option as it was typed. */
typedef struct {
  const option *option;
  const char *value;        /* NULL if the command line ends too soon */
  int n_words;              /* that it takes up */
  const char *next_operand; /* the next word, if that is no option */
  bool follows_operands;
} typed_option;

typedef struct {
  words operands;
  typed_option *options;
  int n_options;
} command_line;

/* Reads `--name VALUE`, `--name=VALUE` or `--flag` from the start of `rest`, which ends with NULL. */
static typed_option read_option(const command *c, char **rest) {
  char *after_name = text("%s", rest[0] + strspn(rest[0], "-"));
  const char *name = strsep(&after_name, "=");
  typed_option typed = {.option = find_option(c, name, ""), .value = after_name, .n_words = 1};
  if (!typed.value && typed.option->flag) {
    typed.value = "true";
  } else if (!typed.value && rest[1]) {
    typed.value = rest[1];
    typed.n_words = 2;
  }
  if (rest[typed.n_words] && is_operand(rest[typed.n_words]))
    typed.next_operand = rest[typed.n_words];
  return typed;
}

static command_line split_command_line(const command *c, int argc, char **argv) {
  command_line line = {0};
  bool only_operands = false;
  for (int k = 1; k < argc; k++) {
    const char *word = argv[k];
    if (only_operands || is_operand(word)) {
      add_word(&line.operands, word);
    } else if (!strcmp(word, "--")) {
      only_operands = true;
    } else if (!strcmp(word, "--help") || !strcmp(word, "-h")) {
      print_help(c);
    } else if (!strcmp(word, "--version")) {
      puts("mlip " MLIP_VERSION);
      exit(finish());
    } else {
      typed_option typed = read_option(c, argv + k);
      typed.follows_operands = line.operands.count > 0;
      *APPEND(line.options, line.n_options) = typed;
      k += typed.n_words - 1;
    }
  }
  return line;
}

/* `earlier` has the last value of each option that has been taken from the command line. */
static void take_option(const typed_option *typed, bool config_has_operands, json_t *earlier) {
  const option *o = typed->option;
  const char *before = json_string_value(json_object_get(earlier, o->name));
  if (o->paths && !before)
    *o->paths = (words){0}; /* these files replace those of the YAML file */
  set_option(o, typed->value, "");
  if (o->is_single && before && strcmp(before, typed->value))
    die("--%s is given twice, as %.200s and as %.200s; give it once", o->name, before, typed->value);
  json_object_set_new(earlier, o->name, json_string_nocheck(typed->value));

  /* A shell turns `--test test*.xyz` into the option's value and some operands. */
  if (!typed->next_operand)
    return;
  if (o->next_operand && typed->n_words == 2)
    *o->next_operand = typed->next_operand;
  if (o->paths && (typed->follows_operands || config_has_operands))
    die("%s would be trained on, though it follows --%s %s; give it a --%s of its own, or put it with the "
        "other training files",
        typed->next_operand, o->name, typed->value, o->name);
}

arguments parse_options(const command *c, int argc, char **argv) {
  const command_line line = split_command_line(c, argc, argv);
  const typed_option *end = line.options + line.n_options;
  arguments found = {.given = json_object()};
  set_defaults(c);
  for (const typed_option *typed = line.options; typed < end; typed++) {
    if (strcmp(typed->option->name, CONFIG_OPTION))
      continue;
    set_option(typed->option, typed->value, "");
    read_config(c, typed->value, &found);
  }
  json_t *taken = json_object();
  for (const typed_option *typed = line.options; typed < end; typed++)
    take_option(typed, found.operands.count > 0, taken);
  json_object_update(found.given, taken);
  if (line.operands.count)
    found.operands = line.operands;
  return found;
}
