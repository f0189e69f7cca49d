/* When to write a checkpoint and when to stop: signals, the clock, and the end of a SLURM job. */
#pragma once

enum { SAVE = 1, STOP = 2 };

/* At the start. SIGUSR1 then waits for the first step, while other signals still end the process at once. */
void start_clock(const char *max_time);
void catch_signals(void);
/* Collective, once a step: what some rank asked for a step ago. */
int poll_interrupts(void);
/* The next checkpoint is due in `interval` seconds. */
void note_checkpoint(double interval);
