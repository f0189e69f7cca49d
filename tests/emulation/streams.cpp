#include "emulation.h"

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

double device_clock;

namespace {

std::set<stream *> &streams = *new std::set<stream *>;

void drain(stream *s, long until) {
  if (s->capture)
    misuse("waiting for a stream that is being captured");
  if (s->done >= until)
    return;
  expose_device_memory(true);
  for (; s->done < until; s->done++, counts.queued--, s->waiting.pop_front())
    s->waiting.front()();
  expose_device_memory(false);
}

long end_of(const stream *s) {
  return s->done + (long)s->waiting.size();
}

} // namespace

void enqueue(cudaStream_t s, std::function<void()> work) {
  if (!streams.count(s))
    misuse("work for the default stream, or for none");
  if (s->capture)
    return s->capture->work.push_back(std::move(work));
  s->waiting.push_back(std::move(work));
  counts.queued++;
}

void drain_all() {
  for (stream *s : streams)
    drain(s, end_of(s));
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *s, unsigned) {
  return streams.insert(*s = new stream), cudaSuccess;
}
cudaError_t cudaStreamSynchronize(cudaStream_t s) {
  return counts.waits++, drain(s, end_of(s)), cudaSuccess;
}
cudaError_t cudaStreamDestroy(cudaStream_t s) {
  return drain(s, end_of(s)), streams.erase(s), delete s, cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *e, unsigned flags) {
  *e = new event;
  (*e)->timed = !(flags & cudaEventDisableTiming);
  return cudaSuccess;
}
cudaError_t cudaEventCreate(cudaEvent_t *e) {
  return cudaEventCreateWithFlags(e, cudaEventDefault);
}
cudaError_t cudaEventDestroy(cudaEvent_t e) {
  return delete e, cudaSuccess;
}
cudaError_t cudaEventSynchronize(cudaEvent_t e) {
  return counts.waits++, drain(e->on, e->after), cudaSuccess;
}
cudaError_t cudaEventRecord(cudaEvent_t e, cudaStream_t s) {
  if (s->capture)
    misuse("an event that the host waits for, inside a graph");
  if (e->timed) {
    e->clock = std::make_shared<double>();
    enqueue(s, [clock = e->clock] { *clock = device_clock; });
  }
  e->on = s;
  e->after = end_of(s);
  return cudaSuccess;
}
cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end) {
  for (const event *e : {start, end}) {
    if (!e->clock)
      return cudaErrorInvalidResourceHandle;
    if (e->on->done < e->after)
      return cudaErrorNotReady;
  }
  *milliseconds = (float)(*end->clock - *start->clock);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t s, int) {
  if (s->capture)
    misuse("a capture within a capture");
  return counts.captures++, s->capture = new recording, cudaSuccess;
}
cudaError_t cudaStreamEndCapture(cudaStream_t s, cudaGraph_t *graph) {
  return *graph = s->capture, s->capture = nullptr, cudaSuccess;
}
cudaError_t cudaGraphInstantiate(cudaGraphExec_t *instance, cudaGraph_t graph, unsigned long long) {
  return *instance = new recording(*graph), cudaSuccess;
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return delete graph, cudaSuccess;
}
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t instance) {
  return delete instance, cudaSuccess;
}
cudaError_t cudaGraphLaunch(cudaGraphExec_t instance, cudaStream_t s) {
  if (s->capture)
    misuse("launching a graph into a capture");
  for (const auto &work : instance->work)
    enqueue(s, work);
  return counts.graph_launches++, cudaSuccess;
}

// Even pageable memory is copied late, since CUDA does not promise more.
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, int, cudaStream_t s) {
  if ((space_of(to, bytes) == space::pageable || space_of(from, bytes) == space::pageable) && s->capture)
    misuse("pageable memory in a graph");
  return enqueue(s, [=] { memcpy(to, from, bytes); }), cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *memory, int value, size_t bytes, cudaStream_t s) {
  require_device(memory, bytes);
  return enqueue(s, [=] { memset(memory, value, bytes); }), cudaSuccess;
}

cudaError_t emulated_prefix_sum(void *work, size_t *bytes, const int *in, int *out, int n, cudaStream_t s) {
  size_t needed = 512 + n / 8;
  if (!work)
    return *bytes = needed, cudaSuccess;
  if (*bytes < needed)
    return cudaErrorInvalidValue;
  require_device(work, *bytes), require_device(in, n * sizeof(int)), require_device(out, n * sizeof(int));
  return enqueue(s, [=] { std::exclusive_scan(in, in + n, out, 0); }), cudaSuccess;
}
