// Streams and events. Work on a non-blocking stream runs only when something waits for it, so a missing join always
// shows. The default stream and blocking streams are ordered with each other on a GPU too, and run at once.
#include <algorithm>
#include <deque>
#include <list>

#include "emulator.h"

struct CUstream_st {
  bool deferred;
  std::deque<std::function<void()>> queue;
  unsigned long long started = 0;

  unsigned long long end() const { return started + queue.size(); }
  void run_until(unsigned long long position) {
    while (started < position) {
      const auto work = std::move(queue.front());
      queue.pop_front();
      ++started;
      work();
    }
  }
};

struct CUevent_st {
  CUstream_st* stream = nullptr;
  unsigned long long position = 0;
  void wait() const { if (stream) stream->run_until(position); }
};

namespace {
std::list<CUstream_st> streams;  // never freed: a destroyed stream's work still runs

CUstream_st* deferred(cudaStream_t stream) {
  const bool built_in = !stream || stream == cudaStreamLegacy || stream == cudaStreamPerThread;
  return !built_in && stream->deferred ? stream : nullptr;
}

cudaError_t status() { return kg::set_error(cudaError_t(kg::report.error)); }
}  // namespace

void kg::enqueue(cudaStream_t stream, std::function<void()> work) {
  if (is_capturing(stream)) return capture_work(stream, std::move(work));
  deferred(stream) ? stream->queue.push_back(std::move(work)) : work();
}

bool kg::streams_idle() {
  return std::all_of(streams.begin(), streams.end(), [](const auto& stream) { return stream.queue.empty(); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  *stream = &streams.emplace_back(CUstream_st{bool(flags & cudaStreamNonBlocking)});
  return cudaSuccess;
}
cudaError_t cudaStreamCreate(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, 0); }
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int) {
  return cudaStreamCreateWithFlags(stream, flags);
}
cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (kg::is_capturing(stream)) return kg::spoil_capture();
  if (deferred(stream)) stream->run_until(stream->end());
  return status();
}
cudaError_t cudaStreamQuery(cudaStream_t stream) { return cudaStreamSynchronize(stream); }

cudaError_t cudaDeviceSynchronize() {
  if (const cudaError_t error = kg::spoil_capture()) return error;
  for (auto& stream : streams) stream.run_until(stream.end());
  return status();
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return *event = new CUevent_st, cudaSuccess; }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return cudaEventCreate(event); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return delete event, cudaSuccess; }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  kg::note_record(event, stream);
  *event = {deferred(stream), deferred(stream) ? stream->end() : 0};
  return cudaSuccess;
}
cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return kg::is_captured(event) ? kg::spoil_capture() : (event->wait(), status());
}
cudaError_t cudaEventQuery(cudaEvent_t event) { return cudaEventSynchronize(event); }
cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t, cudaEvent_t) { return *ms = 1, cudaSuccess; }  // no clock here

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  if (kg::is_captured(event)) return kg::capture_wait(stream, event), cudaSuccess;
  kg::enqueue(stream, [recorded = *event] { recorded.wait(); });
  return cudaSuccess;
}
