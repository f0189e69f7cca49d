/* What a launch does, and which of its bytes pass L1, L2 and HBM. traffic.cpp states the model. */
#pragma once
#include "warp.h"

/* Instructions, loads and stores are those of whole warps. Atomics are those of single lanes. */
#define COUNTS(C)                                                                                            \
  C(instructions)                                                                                            \
  C(loads)                                                                                                   \
  C(stores) C(shared) C(shuffles) C(local) C(atomics) C(library_flops) C(l1_bytes) C(l2_bytes) C(hbm_bytes)

struct tally {
#define FIELD(name) double name = 0;
  COUNTS(FIELD)
#undef FIELD
  bool grows = false; /* it touches an array that grows with the atoms */
};
extern tally counted; /* of the present launch */

enum { LINE_BYTES = 128, SECTOR_BYTES = 32 };
enum class access_kind { load, store, atomic };

void add_array(const void *start, size_t bytes);
void remove_array(const void *start);
/* Arrays from now on grow with the atoms, of which the real system has `factor` times as many. */
void set_growth(double factor);

void begin_launch();
void set_l1_capacity(size_t bytes);
/* The active lanes' accesses to global memory, in one instruction. */
void count_global(const warp &w, const lanes<uint64_t> &addresses, int bytes, access_kind kind);
void count_shared(const warp &w, const lanes<uint64_t> &addresses, int bytes);
/* What a library or a memset reads or writes, once. */
void count_range(const void *start, size_t bytes, access_kind kind);
/* The launch's counts in the real system. */
tally end_launch();
