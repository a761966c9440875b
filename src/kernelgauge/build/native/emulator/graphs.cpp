// Graphs that are made by capturing a stream. What is put on a capturing stream is kept and not run; what is put on
// any other runs as usual. A launch repeats the kept work in the order of its capture.
#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "emulator.h"

using Work = std::vector<std::function<void()>>;
struct CUgraph_st { std::shared_ptr<Work> work; };
struct CUgraphExec_st { std::shared_ptr<Work> work; };

namespace {
using Progress = std::map<cudaStream_t, size_t>;  // how much of each stream's work has been waited for

struct Capture {
  cudaStream_t origin;
  std::map<cudaStream_t, Progress> streams;  // the origin, and those that have waited for one of `events`
  std::map<cudaEvent_t, Progress> events;
  Work work;
  bool spoilt = false;

  cudaError_t outcome() {
    if (spoilt) return cudaErrorStreamCaptureInvalidated;
    for (auto& [stream, progress] : streams)
      if (streams[origin][stream] < progress[stream]) return cudaErrorStreamCaptureUnjoined;
    return cudaSuccess;
  }
};
std::optional<Capture> capture;
}  // namespace

bool kg::is_capturing(cudaStream_t stream) { return capture && capture->streams.count(stream); }
bool kg::is_captured(cudaEvent_t event) { return capture && capture->events.count(event); }
extern "C" void kg_abandon_capture() { capture.reset(); }

cudaError_t kg::spoil_capture() {
  if (!capture) return cudaSuccess;
  capture->spoilt = true;
  return set_error(cudaErrorStreamCaptureUnsupported);
}

void kg::capture_work(cudaStream_t stream, std::function<void()> work) {
  capture->work.push_back(std::move(work));
  ++capture->streams[stream][stream];
}

void kg::note_record(cudaEvent_t event, cudaStream_t stream) {
  if (is_capturing(stream)) capture->events[event] = capture->streams[stream];
  else if (capture) capture->events.erase(event);
}

void kg::capture_wait(cudaStream_t stream, cudaEvent_t event) {
  Progress& progress = capture->streams[stream];
  for (const auto& [other, count] : capture->events[event]) progress[other] = std::max(progress[other], count);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  if (!stream || stream == cudaStreamLegacy || capture) return kg::set_error(cudaErrorStreamCaptureUnsupported);
  capture = Capture{stream, {{stream, {}}}};
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = nullptr;
  if (!capture || stream != capture->origin) return kg::set_error(cudaErrorStreamCaptureUnmatched);
  const cudaError_t outcome = capture->outcome();
  if (outcome == cudaSuccess) *graph = new CUgraph_st{std::make_shared<Work>(std::move(capture->work))};
  capture.reset();
  return kg::set_error(outcome);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  *status = cudaStreamCaptureStatusNone;
  if (kg::is_capturing(stream))
    *status = capture->spoilt ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* ready, cudaGraph_t graph, unsigned long long) {
  if (!graph) return kg::set_error(cudaErrorInvalidValue);
  return *ready = new CUgraphExec_st{graph->work}, cudaSuccess;
}
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* ready, cudaGraph_t graph, unsigned long long flags) {
  return cudaGraphInstantiateWithFlags(ready, graph, flags);
}
cudaError_t cudaGraphUpload(cudaGraphExec_t, cudaStream_t) { return cudaSuccess; }
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return delete graph, cudaSuccess; }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t ready) { return delete ready, cudaSuccess; }

cudaError_t cudaGraphLaunch(cudaGraphExec_t ready, cudaStream_t stream) {
  if (!ready) return kg::set_error(cudaErrorInvalidValue);
  if (kg::is_capturing(stream)) return kg::spoil_capture();
  kg::enqueue(stream, [work = ready->work] { for (const auto& step : *work) step(); });
  return cudaSuccess;
}

// How PyTorch's operators and Triton's kernels take their places among a graph's launches.
cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return kg::enqueue(stream, [=] { function(data); }), cudaSuccess;
}
