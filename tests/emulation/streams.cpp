// Streams, events and graphs. Work is only queued, and runs when something waits for it.
#include "emulation.h"

#include <algorithm>
#include <climits>
#include <deque>
#include <memory>
#include <numeric>
#include <set>
#include <vector>

struct recording {
  std::vector<std::function<void()>> work;
};

struct stream {
  std::deque<std::function<void()>> waiting;
  long done = 0;
  recording *capture = nullptr;
};

struct event {
  bool timed;
  stream *on = nullptr;
  long after = 0;                // this many of the stream's operations
  std::shared_ptr<double> clock; // shared with the stream, since an event may be destroyed while it waits
};

namespace {

std::set<stream *> &streams = *new std::set<stream *>;
double device_clock; // ms

long end_of(const stream *s) {
  return s->done + (long)s->waiting.size();
}

long place_of(const event *e) {
  return std::min(e->after, end_of(e->on));
}

// A device that is lost drops its work.
void drain(stream *s, long until) {
  if (s->capture)
    misuse("waiting for a stream that is being captured");
  if (s->done >= until)
    return;
  const bool is_lost = device_status() != cudaSuccess;
  expose_device_memory(true);
  while (s->done < until) {
    if (!is_lost)
      s->waiting.front()();
    s->waiting.pop_front();
    s->done++;
    counts.queued--;
  }
  expose_device_memory(false);
}

cudaError_t wait_for(stream *s, long until) {
  counts.waits++;
  drain(s, until);
  return device_status();
}

} // namespace

cudaError_t enqueue(cudaStream_t s, std::function<void()> work) {
  if (!streams.count(s))
    misuse("work for the default stream, or for none");
  if (s->capture) {
    s->capture->work.push_back(std::move(work));
  } else {
    s->waiting.push_back(std::move(work));
    counts.queued++;
  }
  return device_status();
}

cudaError_t device_status() {
  return counts.waits > setting("EMULATED_LOST_AFTER", LONG_MAX) ? cudaErrorLaunchFailure : cudaSuccess;
}

cudaError_t launch(cudaStream_t s, double milliseconds, std::function<void()> work) {
  counts.launches++;
  return enqueue(s, [=] {
    work();
    device_clock += milliseconds;
  });
}

library_status launch_library(const library *handle, std::function<void()> work) {
  return launch(handle->on, 1, std::move(work)) == cudaSuccess ? SUCCEEDED : EXECUTION_FAILED;
}

void drain_all() {
  for (stream *s : streams)
    drain(s, end_of(s));
}

// ---- Streams ----

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *s, unsigned) {
  *s = new stream;
  streams.insert(*s);
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t s) {
  return wait_for(s, end_of(s));
}

cudaError_t cudaStreamDestroy(cudaStream_t s) {
  drain(s, end_of(s));
  streams.erase(s);
  delete s;
  return cudaSuccess;
}

// ---- Events ----

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *e, unsigned flags) {
  *e = new event;
  (*e)->timed = !(flags & cudaEventDisableTiming);
  return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t *e) {
  return cudaEventCreateWithFlags(e, cudaEventDefault);
}

cudaError_t cudaEventDestroy(cudaEvent_t e) {
  delete e;
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t e) {
  return wait_for(e->on, place_of(e));
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t e, cudaStream_t s, unsigned flags) {
  if ((s->capture != nullptr) != (flags == cudaEventRecordExternal))
    misuse("an event that the host waits for must be external inside a graph, and only there");
  if (e->timed) {
    e->clock = std::make_shared<double>();
    enqueue(s, [clock = e->clock] { *clock = device_clock; });
  }
  e->on = s;
  e->after = s->capture ? LONG_MAX : end_of(s);
  return device_status();
}

cudaError_t cudaEventRecord(cudaEvent_t e, cudaStream_t s) {
  return cudaEventRecordWithFlags(e, s, cudaEventRecordDefault);
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end) {
  for (const event *e : {start, end}) {
    if (!e->clock)
      return cudaErrorInvalidResourceHandle;
    if (e->on->done < place_of(e))
      return cudaErrorNotReady;
  }
  *milliseconds = (float)(*end->clock - *start->clock);
  return cudaSuccess;
}

// ---- Graphs ----

cudaError_t cudaStreamBeginCapture(cudaStream_t s, int) {
  if (s->capture)
    misuse("a capture within a capture");
  if (device_status() != cudaSuccess)
    return device_status();
  counts.captures++;
  s->capture = new recording;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t s, cudaGraph_t *graph) {
  *graph = s->capture;
  s->capture = nullptr;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *instance, cudaGraph_t graph, unsigned long long) {
  *instance = new recording(*graph);
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t instance) {
  delete instance;
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t instance, cudaStream_t s) {
  if (s->capture)
    misuse("launching a graph into a capture");
  counts.graph_launches++;
  for (const auto &work : instance->work)
    enqueue(s, work);
  return device_status();
}

// ---- Work other than kernels ----

// Even pageable memory is copied late, since CUDA does not promise more.
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, int, cudaStream_t s) {
  const bool to_pageable = space_of(to, bytes) == space::pageable;
  const bool from_pageable = space_of(from, bytes) == space::pageable;
  if ((to_pageable || from_pageable) && s->capture)
    misuse("pageable memory in a graph");
  if (space_of(to, bytes) == space::pinned)
    bytes = std::min<size_t>(bytes, setting("EMULATED_COPY_LIMIT", LONG_MAX));
  return enqueue(s, [=] { memcpy(to, from, bytes); });
}

cudaError_t cudaMemsetAsync(void *memory, int value, size_t bytes, cudaStream_t s) {
  require_device(memory, bytes);
  return enqueue(s, [=] { memset(memory, value, bytes); });
}

cudaError_t emulated_sort_pairs(void *work, size_t *bytes, const unsigned *keys, unsigned *sorted_keys,
                                const int *values, int *sorted_values, int n, int first_bit, int end_bit,
                                cudaStream_t s) {
  const size_t needed = 512 + n * (sizeof *keys + sizeof *values);
  if (!work) {
    *bytes = needed;
    return cudaSuccess;
  }
  if (*bytes < needed)
    return cudaErrorInvalidValue;
  require_device(work, *bytes);
  for (const void *array : std::initializer_list<const void *>{keys, sorted_keys, values, sorted_values})
    require_device(array, n * sizeof(int));
  return launch(s, 1, [=] {
    const auto bits_at = [=](int k) { return (keys[k] & ((1ull << end_bit) - 1)) >> first_bit; };
    std::vector<int> order(n);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return bits_at(a) < bits_at(b); });
    for (int k = 0; k < n; k++) {
      sorted_keys[k] = keys[order[k]];
      sorted_values[k] = values[order[k]];
    }
  });
}

// As in CUB, a call without memory to work in asks how much is needed, which grows with n.
cudaError_t emulated_prefix_sum(void *work, size_t *bytes, const int *in, int *out, int n, cudaStream_t s) {
  const size_t needed = 512 + n / 8;
  if (!work) {
    *bytes = needed;
    return cudaSuccess;
  }
  if (*bytes < needed)
    return cudaErrorInvalidValue;
  require_device(work, *bytes);
  require_device(in, n * sizeof(int));
  require_device(out, n * sizeof(int));
  return launch(s, 1, [=] { std::exclusive_scan(in, in + n, out, 0); });
}
