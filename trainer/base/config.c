/* Reads a program's options from a YAML file, and writes them to one. */
#include "base/options.h"

#include <errno.h>
#include <yaml.h>

typedef struct {
  yaml_document_t document;
  const char *where; /* the file and line, for messages */
} config;

/* libyaml refers to a node by its index in the document. */
static const char *scalar_of(config *c, int index) {
  const yaml_node_t *node = yaml_document_get_node(&c->document, index);
  if (node->type != YAML_SCALAR_NODE)
    die("%sthis is nested too deeply; give a value, a list, or for `set` a mapping", c->where);
  return text("%s", (const char *)node->data.scalar.value);
}

/* The items of a list, or one value. */
static words items_of(config *c, int index) {
  const yaml_node_t *node = yaml_document_get_node(&c->document, index);
  words items = {0};
  if (node->type != YAML_SEQUENCE_NODE) {
    add_word(&items, scalar_of(c, index));
    return items;
  }
  for (const int *item = node->data.sequence.items.start; item < node->data.sequence.items.top; item++)
    add_word(&items, scalar_of(c, *item));
  return items;
}

/* The items with commas between them, as on the command line. */
static const char *joined(config *c, int index) {
  const words items = items_of(c, index);
  const char *all = "";
  for (int k = 0; k < items.count; k++)
    all = text("%s%s%s", all, k ? "," : "", items.at[k]);
  return all;
}

/* A pair of a mapping as KEY=VALUE, with a list written as JSON. */
static const char *assignment_of(config *c, const yaml_node_pair_t *pair) {
  const char *key = scalar_of(c, pair->key);
  if (yaml_document_get_node(&c->document, pair->value)->type == YAML_SEQUENCE_NODE)
    return text("%s=[%s]", key, joined(c, pair->value));
  return text("%s=%s", key, scalar_of(c, pair->value));
}

static void read_value(config *c, const option *o, int index) {
  const yaml_node_t *node = yaml_document_get_node(&c->document, index);
  if (o->paths) {
    const words files = items_of(c, index);
    for (int k = 0; k < files.count; k++)
      set_option(o, files.at[k], c->where);
    return;
  }
  if (!o->map || node->type != YAML_MAPPING_NODE) {
    set_option(o, joined(c, index), c->where);
    return;
  }
  for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start; pair < node->data.mapping.pairs.top;
       pair++)
    set_option(o, assignment_of(c, pair), c->where);
}

/* The file must hold one document, which is a mapping. */
static void load_document(yaml_document_t *document, const char *path) {
  FILE *stream = fopen(path, "rb");
  if (!stream)
    die("%s: cannot open it: %s; check the path", path, strerror(errno));
  yaml_parser_t parser;
  yaml_document_t next;
  yaml_parser_initialize(&parser);
  yaml_parser_set_input_file(&parser, stream);
  if (!yaml_parser_load(&parser, document) || !yaml_parser_load(&parser, &next))
    die("%s:%zu: this is not YAML: %s; write lines like `epochs: 100`", path, parser.problem_mark.line + 1,
        parser.problem ? parser.problem : "it cannot be read");
  const yaml_node_t *second = yaml_document_get_root_node(&next);
  if (second && (second->type != YAML_SCALAR_NODE || second->data.scalar.length))
    die("%s: it has several documents; remove the --- between them", path);
  const yaml_node_t *root = yaml_document_get_root_node(document);
  if (!root || root->type != YAML_MAPPING_NODE)
    die("%s: it has no settings; write lines like `epochs: 100`", path);
  yaml_document_delete(&next);
  yaml_parser_delete(&parser);
  fclose(stream);
}

void read_config(const command *cmd, const char *path, arguments *found) {
  config c;
  load_document(&c.document, path);
  const yaml_node_t *root = yaml_document_get_root_node(&c.document);
  json_t *seen = json_object();
  for (const yaml_node_pair_t *pair = root->data.mapping.pairs.start; pair < root->data.mapping.pairs.top;
       pair++) {
    c.where = text("%s:%zu: ", path, yaml_document_get_node(&c.document, pair->key)->start_mark.line + 1);
    const char *key = scalar_of(&c, pair->key);
    const option *o = strcasecmp(key, cmd->operands) ? find_option(cmd, key, c.where) : NULL;
    const char *name = o ? o->name : cmd->operands;
    if (json_object_get(seen, name))
      die("%s%.60s is given twice; remove one", c.where, key);
    json_object_set_new(seen, name, json_true());
    if (!strcmp(name, CONFIG_OPTION))
      die("%sone file of settings cannot name another; give --config once for each", c.where);
    if (o)
      read_value(&c, o, pair->value);
    else
      found->operands = items_of(&c, pair->value);
  }
  json_object_update(found->given, seen);
  yaml_document_delete(&c.document);
}

/* JSON is YAML too. A number gets 15 digits, which hide the rounding of what a user typed, unless it
 * needs 17. */
static void write_entry(FILE *out, const char *key, json_t *value) {
  const char *shown = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
  if (!json_equal(json_loads(shown, JSON_DECODE_ANY, NULL), value))
    shown = json_dumps(value, JSON_ENCODE_ANY);
  fprintf(out, "%s: %s\n", key, shown);
}

void write_config(const command *c, words operands, const char *path) {
  FILE *out = open_output(path);
  write_entry(out, c->operands, option_value(&(option){.paths = &operands}));
  for (const option *o = c->options; o->help; o++)
    if (o->name && strcmp(o->name, CONFIG_OPTION) && option_value(o))
      write_entry(out, o->name, option_value(o));
  commit_output();
}
