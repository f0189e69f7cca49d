/* The file that a command's -o names: its format, and whether it may be replaced.
 *
 * A command knows its own output by a seal: 32 spaces and tabs, at a place where the format ignores blanks.
 * They spell the CRC-32 of the command's name and the rest of the content. So the seal moves with the file,
 * on any file system, and any change breaks it. */
#pragma once
#include "base/options.h"

#include <sys/stat.h>

typedef enum { XYZ_FILE, GZIPPED_XYZ_FILE, DATA_SET_FILE, POTENTIAL_FILE } file_format;

typedef struct {
  const char *path;
  const char *next_operand; /* the file that directly follows it on the command line, or NULL */
  bool force;
  file_format format; /* the command's usual one, until check_output has seen the name */
} output_file;

/* clang-format off */
#define OUTPUT_OPTIONS(o, argument, help) \
  {"output", argument, help, .string = &(o).path, .letter = 'o', .is_single = true, \
   .next_operand = &(o).next_operand}, \
  {"force", NULL, "Replace that file even if it is not this command's own output.", .flag = &(o).force}
#define DRY_RUN_OPTION(target) {"dry-run", NULL, "Only check that the output may be written.", .flag = &(target)}
/* clang-format on */

/* To be called before the work. Sets the format by the name, and dies if the name is that of another format,
 * if the file cannot be written, or if it must not be replaced. An input may be a folder of inputs. */
void check_output(output_file *o, words inputs);

/* Whether the input is that file, or a folder that holds it. Links are followed. */
bool holds(const char *input, const struct stat *file);

/* Text that is compressed if the format says so, and gets its seal when commit_text closes it. */
FILE *open_text(const output_file *o);
void commit_text(const output_file *o, FILE *stream);
/* Seals and commits the HDF5 file that has been written to unfinished_output(). */
void commit_data_set(const output_file *o);
void save_potential(const output_file *o, const mlip_potential *p);
