/* Options, from the command line and from YAML. A program keeps its settings in a struct, and describes them
 * in a table whose entries point into it. */
#pragma once
#include "base/program.h"

typedef struct {
  int count;
  const char **at;
} words;

void add_word(words *list, const char *word);

/* An option without a name is a heading in the help. */
typedef struct {
  const char *name;     /* without its dashes */
  const char *argument; /* what stands for its value in the help, or NULL for a flag */
  const char *help;     /* whole sentences */
  const char *initial;  /* the default, as a user would type it; the help shows it */

  /* Exactly one of these targets is set. */
  const char **string;
  const char **path; /* likewise, but recorded in full */
  words *paths;      /* data files, as often as wanted */
  int *choice;       /* the index of one of the words in `argument`, which | separates */
  int *integer;
  double *number;
  bool *flag;
  json_t **map; /* KEY=VALUE, as often as wanted */

  bool *is_set;     /* for a choice or number that may be left open: it becomes true if a value is given */
  double low, high; /* the range of a number */
  char letter;      /* its short form, as in -o */
  /* It names one file or one list, so a second value on the command line is a slip. Of other options with one
   * target the last value counts. */
  bool is_single;
  const char **next_operand; /* if set, it gets the operand that directly follows `--name VALUE` */
  bool may_change;           /* when a run is resumed */
} option;

#define HEADING(title) {.help = (title)}
#define CONFIG_OPTION "config" /* the name of the option that reads others from a YAML file */

typedef struct {
  const char *usage, *examples;
  const option *options; /* up to one without help */
  const char *operands;  /* their key in a YAML file, if it takes --config */
} command;

typedef struct {
  words operands;
  json_t *given; /* its keys are the names of the options that the user gave */
} arguments;

/* Gives each target its default, then the value from --config, then that from the command line. Handles
 * --help and --version. */
arguments parse_options(const command *c, int argc, char **argv);
void set_defaults(const command *c);

/* By its name without dashes, in any case and with _ for -. Dies with the nearest, after `where`. */
const option *find_option(const command *c, const char *name, const char *where);
void set_option(const option *o, const char *value, const char *where);
json_t *option_value(const option *o);                                  /* NULL if it has none */
void restore_option(const option *o, json_t *value, const char *where); /* from what option_value gave */

/* config.c */
void read_config(const command *c, const char *path, arguments *found);
void write_config(const command *c, words operands, const char *path);

/* clang-format off */
#define DEVICE_OPTIONS(o) \
  {"device", "NAME", "Run on cpu or cuda; auto takes a GPU if there is one.", .initial = "auto", \
   .string = &(o).device, .may_change = true}, \
  {"threads", "N", "Use N CPU threads. By default, it uses all the cores that it may.", \
   .integer = &(o).threads, .high = 4096, .may_change = true}
/* clang-format on */
