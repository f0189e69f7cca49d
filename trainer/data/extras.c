/* Copies the entries and columns of a frame that are to be written again, as text. */
#include "data/extras.h"

void extras_free(extras *e) {
  free(e->entries);
  free(e->columns);
  free(e->fields);
  free(e->forces);
}

static FILE *open_memory(char **to, size_t *size) {
  return require_memory(open_memstream(to, size));
}

static void close_memory(FILE *stream) {
  if (fclose(stream))
    require_memory(NULL);
}

/* OLD_ as often as it takes to make the name new in this frame. */
static void write_old_name(FILE *out, const xyz_file *x, const char *name, bool is_column) {
  char *old = text("OLD_%s", name);
  if (is_column ? xyz_find_column(x, old) != NULL : xyz_find_entry(x, old) != NULL)
    write_old_name(out, x, old, is_column);
  else
    fputs(old, out);
  free(old);
}

static void keep_entry(FILE *out, const xyz_file *x, const xyz_entry *entry, fate its_fate) {
  if (its_fate == DROPPED)
    return;
  fputc(' ', out);
  const char *from = entry->source;
  const char *end = from + entry->source_length;
  if (its_fate == RENAMED) {
    write_old_name(out, x, entry->key, false);
    from = memchr(from, '=', entry->source_length);
  }
  if (from)
    fwrite(from, 1, end - from, out);
  if (!*entry->value && end[-1] == '=')
    fputs("\"\"", out); /* or it would take the next key for its value */
}

void begin_extras(extras_keeper *k, extras *e, const xyz_file *x, fate_of decide, const void *context) {
  FILE *out = open_memory(&e->entries, &k->size);
  for (const xyz_entry *entry = x->entries; entry < x->entries + x->n_entries; entry++)
    keep_entry(out, x, entry, decide(context, entry, entry->key, false));
  close_memory(out);

  out = open_memory(&e->columns, &k->size);
  k->is_kept = NEW(bool, x->n_fields);
  for (const xyz_column *column = x->columns; column < x->columns + x->n_columns; column++) {
    const fate its_fate = decide(context, column, column->name, true);
    if (its_fate == DROPPED)
      continue;
    fputc(':', out);
    if (its_fate == RENAMED)
      write_old_name(out, x, column->name, true);
    else
      fputs(column->name, out);
    fprintf(out, ":%c:%d", column->type, column->count);
    memset(k->is_kept + column->first, true, column->count);
  }
  close_memory(out);
  k->fields = open_memory(&e->fields, &k->size);
}

void add_extra_fields(extras_keeper *k, const xyz_file *x) {
  for (int field = 0; field < x->n_fields; field++)
    if (k->is_kept[field])
      fprintf(k->fields, " %.*s", x->fields[field].length, x->fields[field].text);
  fputc('\n', k->fields);
}

void end_extras(extras_keeper *k) {
  close_memory(k->fields);
  free(k->is_kept);
}
