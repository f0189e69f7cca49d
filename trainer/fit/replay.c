/* Holds out some replay frames, to watch the drift on. */
#include "fit/replay.h"

/* Every epoch evaluates the watched frames, so they are few. */
enum { ONE_IN = 10, MOST_WATCHED = 50 };

int frames_to_watch(long n_frames) {
  return (int)MIN(MOST_WATCHED, (n_frames + ONE_IN / 2) / ONE_IN);
}

/* At even intervals, since a file may be sorted by material. */
void split_replay(trainer *t) {
  const frame_set all = t->prepared->data.sets[REPLAY];
  const long n = t->state.n_watched;
  for (long k = 0; k < all.count; k++) {
    const bool is_watched = (k + 1) * n / all.count > k * n / all.count;
    frame_set *set = is_watched ? &t->watched : &t->replayed;
    *APPEND(set->at, set->count) = all.at[k];
  }
}
