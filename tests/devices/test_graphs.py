"""CUDA graphs mean on the emulator what they mean on a GPU."""

import contextlib

import pytest
import torch
from support import load

pytestmark = pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")

EXTENSION = """
#include <ATen/cuda/CUDAContext.h>
__global__ void add(const float* x, float* out, float amount) { out[threadIdx.x] = x[threadIdx.x] + amount; }

// Adds 1 in its first call, 2 in its second, and so on.
torch::Tensor run(torch::Tensor x, std::string how) {
    static int calls;
    if (how == "reset") return calls = 0, x;
    auto out = torch::empty_like(x);
    cudaStream_t stream = how == "default stream" ? nullptr : at::cuda::getCurrentCUDAStream().stream();
    if (how != "own graph") {
        add<<<1, 4, 0, stream>>>(x.data_ptr<float>(), out.data_ptr<float>(), ++calls);
        return out;
    }
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    cudaStream_t side;
    cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
    cudaStreamBeginCapture(side, cudaStreamCaptureModeThreadLocal);
    add<<<1, 4, 0, side>>>(x.data_ptr<float>(), x.data_ptr<float>(), ++calls);
    cudaStreamEndCapture(side, &graph);
    cudaGraphInstantiate(&ready, graph, 0);
    for (int i = 0; i < 3; ++i) cudaGraphLaunch(ready, stream);
    return x;
}"""


@contextlib.contextmanager
def as_a_solution(device):
    with torch.no_grad(), device.solution_scope() if device.emulated else contextlib.nullcontext():
        yield torch.arange(4.0, device="cuda")


@pytest.fixture
def extension(device):
    if not device.emulated:
        pytest.skip("on a GPU, the real load_inline builds what captures a graph")
    module = load(device, EXTENSION, "torch::Tensor run(torch::Tensor x, std::string how);")
    with as_a_solution(device) as x:
        module.run(x, "current stream")  # a GPU loads a kernel at its first launch
        module.run(x, "reset")
    return module


def captured(work):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = work()
    return graph, result


# On a GPU, a capture in inference mode can spoil later ones outside it.
@pytest.mark.parametrize(("where", "mode"), [("device", contextlib.nullcontext), ("emulator", torch.inference_mode)])
def test_capturing_runs_nothing_and_a_replay_runs_no_python(request, where, mode):
    device, amounts, states = request.getfixturevalue(where), [10], []

    def work():
        states.append(torch.cuda.is_current_stream_capturing())
        x[1:].add_(amounts[0])
        total = torch.zeros(2, 2, device="cuda")
        total += x.reshape(2, 2).t().contiguous()
        torch.mul(x, 2, out=doubled)
        return total.max(1)

    with as_a_solution(device) as x, mode():
        doubled = torch.zeros_like(x)
        graph, (values, indices) = captured(work)
        assert (x.tolist(), doubled.tolist()) == ([0, 1, 2, 3], [0] * 4)
        amounts[0] = 1000
        graph.replay()
        graph.replay()
        assert (values.tolist(), indices.tolist(), doubled.tolist()) == ([22, 23], [1, 1], [0, 42, 44, 46])
        assert (states, torch.cuda.is_current_stream_capturing()) == ([True], False)


def test_a_replay_reads_the_memory_of_its_capture_whatever_the_tensor_now_points_to(device):
    with as_a_solution(device) as x:
        graph, out = captured(lambda: x * 2)
        old = x.data
        x.data = torch.full_like(x, 7)
        old += 1
        graph.replay()
        assert out.tolist() == [2, 4, 6, 8]


def test_layers_give_in_a_replay_what_they_give_outside_one(device):
    nn = torch.nn
    layers = [nn.Conv1d(2, 4, 1), nn.BatchNorm1d(4), nn.Flatten(), nn.Linear(8, 8), nn.LayerNorm(8), nn.Softmax(1)]
    with as_a_solution(device) as x:
        model, x = nn.Sequential(*layers).to("cuda").eval(), x.view(1, 2, 2)
        with torch.cuda.stream(side := torch.cuda.Stream()):
            torch.cuda.synchronize()
            model(x)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, torch.cuda.graph_pool_handle(), side):
            out = model(x)
        x.neg_()
        graph.replay()
        assert out[0].tolist() == pytest.approx(model(x)[0].tolist(), abs=1e-5)


def test_an_extensions_launches_are_replayed_among_the_operators_and_its_host_code_is_not(device, extension):
    with as_a_solution(device) as x:
        graph, out = captured(lambda: extension.run(extension.run(x * 2, "current stream"), "current stream") * 10)
        for _ in range(2):
            x += 1
            graph.replay()
        assert out.tolist() == [70, 90, 110, 130]


def test_a_launch_on_the_default_stream_misses_the_graph_so_replays_are_stale(device, extension):
    with as_a_solution(device) as x:
        graph, out = captured(lambda: extension.run(x, "default stream"))
        x += 100
        graph.replay()
        assert out.tolist() == [1, 2, 3, 4]


def test_an_extension_can_capture_a_graph_itself(device, extension):
    with as_a_solution(device) as x:
        assert extension.run(x, "own graph").tolist() == [3, 4, 5, 6]


def forked(x, joins):
    main, side = torch.cuda.current_stream(), torch.cuda.Stream()
    side.wait_stream(main)
    with torch.cuda.stream(side):
        x += 1
    if joins:
        main.wait_stream(side)
        x *= 2


def test_a_stream_that_waits_for_a_capturing_one_is_captured_too(device):
    with as_a_solution(device) as x:
        graph, _ = captured(lambda: forked(x, joins=True))
        assert x.tolist() == [0, 1, 2, 3]
        graph.replay()
        assert x.tolist() == [2, 4, 6, 8]


# A failed capture can leave PyTorch unable to draw random numbers on a GPU, so these keep off it.
@pytest.mark.parametrize(
    "wait",
    [
        lambda x: x.sum().item(),
        lambda x: bool(x[0]),
        lambda x: x.cpu(),
        lambda x: x.tolist(),
        lambda x: x[x > 1],
        lambda x: torch.cuda.synchronize(),
        lambda x: torch.cuda.current_stream().record_event().synchronize(),
    ],
    ids=["item", "bool", "cpu", "tolist", "mask", "device", "event"],
)
def test_waiting_for_the_device_raises_and_spoils_the_capture(emulator, wait):
    def work():
        with pytest.raises(RuntimeError, match="not permitted when stream is capturing"):
            wait(x)

    with as_a_solution(emulator) as x:
        with pytest.raises(RuntimeError, match="previous error during capture"):
            captured(work)
        assert (x + 1).tolist() == [1, 2, 3, 4]


def test_a_graph_that_is_misused_says_how(emulator):
    with as_a_solution(emulator) as x:
        with pytest.raises(RuntimeError, match="unjoined"):
            captured(lambda: forked(x, joins=False))
        with pytest.raises(RuntimeError, match="non-default stream"):
            torch.cuda.CUDAGraph().capture_begin()
        with pytest.raises(RuntimeError, match="without a preceding successful capture"):
            torch.cuda.CUDAGraph().replay()


def test_a_capture_that_is_left_open_ends_with_the_call(emulator):
    with as_a_solution(emulator) as x, torch.cuda.stream(side := torch.cuda.Stream()):
        torch.cuda.CUDAGraph().capture_begin()
    with as_a_solution(emulator) as x, side:
        torch.cuda.synchronize()
        assert (x + 1).tolist() == [1, 2, 3, 4]


def test_an_operators_work_and_its_errors_belong_to_the_replay(emulator):
    with as_a_solution(emulator) as x:
        places = torch.zeros(4, dtype=torch.int64, device="cuda")
        emulator.operator_elements = 0
        graph, _ = captured(lambda: x.gather(0, places))
        assert emulator.operator_elements == 0
        graph.replay()
        assert emulator.operator_elements == 12
        places += 9
        with pytest.raises(RuntimeError, match="out of bounds"):
            graph.replay()


def test_the_device_has_the_properties_that_solutions_size_their_grids_by(device):
    with as_a_solution(device):
        properties = torch.cuda.get_device_properties("cuda")
        assert properties.shared_memory_per_block_optin >= properties.shared_memory_per_block == 48 * 1024
        assert properties.L2_cache_size > 0 and properties.multi_processor_count > 0 and properties.warp_size == 32
        assert torch._C._cuda_getCurrentRawStream(0) == torch.cuda.current_stream().cuda_stream
