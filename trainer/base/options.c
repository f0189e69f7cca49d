#include "base/options.h"

#include <ctype.h>
#include <errno.h>

static _Noreturn void print_help(const command *c) {
  printf("%s\n", c->usage);
  for (const option *o = c->options; o->help; o++) {
    if (!o->name) {
      printf("\n%s\n", o->help);
      continue;
    }
    const char *form =
        text("%s--%s %s", o->letter ? text("-%c, ", o->letter) : "", o->name, o->argument ? o->argument : "");
    printf(strlen(form) > 24 ? "  %s\n                           %s" : "  %-24s %s", form, o->help);
    if (o->initial)
      printf("%s(default: %s)", *o->help ? " " : "", o->initial);
    putchar('\n');
  }
  printf("\nExamples:\n%s", c->examples);
  exit(finish());
}

/* Levenshtein's. */
static int edit_distance(const char *typed, const char *name) {
  int n = (int)strlen(name), *row = NEW(int, n + 1);
  for (int j = 0; j <= n; j++)
    row[j] = j;
  for (; *typed; typed++)
    for (int j = 1, diagonal = row[0]++; j <= n; j++) {
      int best = MIN(diagonal + ((*typed == '_' ? '-' : tolower((unsigned char)*typed)) != name[j - 1]),
                     1 + MIN(row[j], row[j - 1]));
      diagonal = row[j];
      row[j] = best;
    }
  int distance = row[n];
  free(row);
  return distance;
}

const option *find_option(const command *c, const char *name, const char *where) {
  const option *nearest = NULL;
  int least = 1 + (int)strlen(name) / 2;
  for (const option *o = c->options; o->help; o++) {
    int distance = o->name ? edit_distance(name, o->name) : least;
    if (distance == 0 || (o->letter && name[0] == o->letter && !name[1]))
      return o;
    if (distance < least)
      least = distance, nearest = o;
  }
  const char *what = *where ? "key " : "option --";
  if (nearest)
    die("%sunknown %s%.60s; did you mean %s%s?", where, what, name, *where ? "" : "--", nearest->name);
  die("%sunknown %s%.60s; see %s --help", where, what, name, program_invocation_short_name);
}

static const char *nth_choice(const char *choices, int index) {
  for (; choices && index > 0; index--)
    choices = strchr(choices, '|') ? strchr(choices, '|') + 1 : NULL;
  return choices ? text("%.*s", (int)strcspn(choices, "|"), choices) : NULL;
}

/* What is no JSON is text. */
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

static int index_of_choice(const option *o, const char *choices, const char *value, const char *where) {
  const char *word;
  for (int k = 0; (word = nth_choice(choices, k)); k++)
    if (!strcasecmp(word, value))
      return k;
  die("%s--%s is \"%.60s\"; use %s", where, o->name, value, choices);
}

static void assign(const option *o, const char *value, const char *where) {
  if (o->string || o->path)
    *(o->string ? o->string : o->path) = value;
  else if (o->paths)
    *APPEND(o->paths->at, o->paths->count) = value;
  else if (o->choice)
    *o->choice = index_of_choice(o, o->argument, value, where);
  else if (o->flag)
    *o->flag = index_of_choice(o, "false|true|no|yes|off|on", value, where) % 2;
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
    return json_string(nth_choice(o->argument, *o->choice));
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

static bool is_operand(const char *word) {
  return word[0] != '-' || !word[1];
}

/* Takes the option at words[0], and returns how many words that used. Files on the command line replace those
 * of --config. `typed` has the names of the options taken so far. */
static int take_option(const command *c, char **words_left, bool follows_operands, json_t *typed) {
  const char *name = words_left[0] + strspn(words_left[0], "-");
  const char *sign = strchr(name, '=');
  const option *o = find_option(c, sign ? text("%.*s", (int)(sign - name), name) : name, "");
  if (o->paths && !json_object_get(typed, o->name))
    *o->paths = (words){0};
  json_object_set_new(typed, o->name, json_true());
  const char *value = sign ? sign + 1 : o->flag ? "true" : words_left[1];
  set_option(o, value, "");

  const int n_used = sign || o->flag ? 1 : 2;
  const char *next = words_left[n_used];
  if (o->paths && follows_operands && next && is_operand(next)) /* as a shell makes of --test test*.xyz */
    die("%s would be trained on, though it follows --%s %s; give it a --%s of its own, or put it with the "
        "other "
        "training files",
        next, o->name, value, o->name);
  return n_used;
}

arguments parse_options(const command *c, int argc, char **argv) {
  set_defaults(c);
  arguments found = {.given = json_object()};
  for (int k = 1; k < argc && c->operands && strcmp(argv[k], "--"); k++)
    if (!strncmp(argv[k], "--config=", 9) || (!strcmp(argv[k], "--config") && argv[k + 1]))
      read_config(c, argv[k][8] ? argv[k] + 9 : argv[k + 1], &found);

  words operands = {0};
  json_t *typed = json_object();
  bool only_operands = false;
  for (int k = 1; k < argc; k++) {
    const char *word = argv[k];
    if (only_operands || is_operand(word)) {
      *APPEND(operands.at, operands.count) = word;
    } else if (!strcmp(word, "--")) {
      only_operands = true;
    } else if (!strcmp(word, "--help") || !strcmp(word, "-h")) {
      print_help(c);
    } else if (!strcmp(word, "--version")) {
      puts("mlip " MLIP_VERSION);
      exit(finish());
    } else {
      k += take_option(c, argv + k, operands.count || found.operands.count, typed) - 1;
    }
  }
  if (operands.count)
    found.operands = operands;
  json_object_update(found.given, typed);
  return found;
}
