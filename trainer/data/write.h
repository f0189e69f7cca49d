/* Writes frames in the format that the output's name asks for. */
#pragma once
#include "base/output.h"
#include "data/store.h"

typedef struct {
  output_file file;
  FILE *text; /* NULL if the frames go to `packed` */
  store packed;
  long n_frames;
} frame_writer;

/* `file` must have passed check_output. */
void writer_open(frame_writer *w, const output_file *file);
/* `predicted` starts at this frame, and may be all NULL. If it has an energy, predictions get ASE's keys and
 * labels become REF_*; a data set holds the predictions only. */
void write_frame(frame_writer *w, const frame *f, const extras *kept, const mlip_results *predicted);
void writer_commit(frame_writer *w);
