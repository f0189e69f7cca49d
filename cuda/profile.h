/* If MLIP_CUDA_PROFILE names a file, each launch is timed by two events, and the totals are added to that
 * file when the GPU is closed or the program ends. Otherwise these do nothing. */
#pragma once
#include "runtime.h"

void open_profile(gpu *g);
void close_profile(gpu *g); /* cannot fail */

/* Around a launch, whether it is being recorded or not. Launches of one name are summed. */
void begin_timing(gpu *g, const char *name_format, ...) __attribute__((format(printf, 2, 3)));
void end_timing(gpu *g);

void add_times(gpu *g, const launch_timers *timers); /* waits for their launches */
void destroy_timers(launch_timers *timers);
