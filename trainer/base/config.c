/* A YAML file of options. */
#include "base/options.h"

#include <errno.h>
#include <yaml.h>

typedef struct {
  yaml_document_t document;
  const char *where; /* the file and line, for messages */
} config;

static const char *scalar_of(const config *c, int index) {
  const yaml_node_t *node = yaml_document_get_node((yaml_document_t *)&c->document, index);
  if (node->type != YAML_SCALAR_NODE)
    die("%sthis is nested too deeply; give a value, a list, or for `set` a mapping", c->where);
  return text("%s", (const char *)node->data.scalar.value);
}

/* The items of a list, or one value. */
static words items_of(config *c, int index) {
  const yaml_node_t *node = yaml_document_get_node(&c->document, index);
  words items = {0};
  if (node->type != YAML_SEQUENCE_NODE)
    *APPEND(items.at, items.count) = scalar_of(c, index);
  for (const int *item = node->data.sequence.items.start;
       node->type == YAML_SEQUENCE_NODE && item < node->data.sequence.items.top; item++)
    *APPEND(items.at, items.count) = scalar_of(c, *item);
  return items;
}

static const char *joined(config *c, int index, bool in_brackets) {
  const words items = items_of(c, index);
  const char *all = "";
  for (int k = 0; k < items.count; k++)
    all = text("%s%s%s", all, k ? "," : "", items.at[k]);
  return in_brackets && yaml_document_get_node(&c->document, index)->type == YAML_SEQUENCE_NODE
             ? text("[%s]", all)
             : all;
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
    set_option(o, joined(c, index, false), c->where);
    return;
  }
  for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start; pair < node->data.mapping.pairs.top;
       pair++)
    set_option(o, text("%s=%s", scalar_of(c, pair->key), joined(c, pair->value, true)), c->where);
}

void read_config(const command *cmd, const char *path, arguments *found) {
  FILE *stream = fopen(path, "rb");
  if (!stream)
    die("%s: cannot open it: %s; check the path", path, strerror(errno));
  yaml_parser_t parser;
  config c;
  yaml_document_t more;
  yaml_parser_initialize(&parser);
  yaml_parser_set_input_file(&parser, stream);
  if (!yaml_parser_load(&parser, &c.document) || !yaml_parser_load(&parser, &more))
    die("%s:%zu: this is not YAML: %s; write lines like `epochs: 100`", path, parser.problem_mark.line + 1,
        parser.problem ? parser.problem : "it cannot be read");
  const yaml_node_t *root = yaml_document_get_root_node(&c.document),
                    *second = yaml_document_get_root_node(&more);
  if (second && (second->type != YAML_SCALAR_NODE || second->data.scalar.length))
    die("%s: it has several documents; remove the --- between them", path);
  if (!root || root->type != YAML_MAPPING_NODE)
    die("%s: it has no settings; write lines like `epochs: 100`", path);

  json_t *seen = json_object();
  for (const yaml_node_pair_t *pair = root->data.mapping.pairs.start; pair < root->data.mapping.pairs.top;
       pair++) {
    c.where = text("%s:%zu: ", path, yaml_document_get_node(&c.document, pair->key)->start_mark.line + 1);
    const char *key = scalar_of(&c, pair->key);
    const option *o = strcasecmp(key, cmd->operands) ? find_option(cmd, key, c.where) : NULL;
    if (json_object_get(seen, o ? o->name : cmd->operands))
      die("%s%.60s is given twice; remove one", c.where, key);
    json_object_set_new(seen, o ? o->name : cmd->operands, json_true());
    if (o && !strcmp(o->name, "config"))
      die("%sone file of settings cannot name another", c.where);
    if (o)
      read_value(&c, o, pair->value);
    else
      found->operands = items_of(&c, pair->value);
  }
  json_object_update(found->given, seen);
  yaml_document_delete(&c.document);
  yaml_document_delete(&more);
  yaml_parser_delete(&parser);
  fclose(stream);
}

/* JSON is YAML too. A number gets the fewest digits that give it back. */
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
    if (o->name && strcmp(o->name, "config") && option_value(o))
      write_entry(out, o->name, option_value(o));
  commit_output();
}
