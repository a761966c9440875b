"""Inline PTX that moves data or joins threads: a right kernel gives what its definition does, and a faulty one fails."""

import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import call, load

from kernelgauge.base.errors import UnsupportedError
from kernelgauge.build.ptx.statements import translate

WORDS = torch.randint(-(2**31), 2**31, [1024], generator=torch.Generator().manual_seed(0)).int()
X = WORDS.tolist()
LANES = range(32)
PRELUDE = r"""
    #define TEXT(x) #x
    #define WAIT(groups) asm volatile("cp.async.wait_group " TEXT(groups) ";\n" ::: "memory")
    #define COPY(how, to, from, bytes) \
        asm volatile("cp.async." how ".shared.global [%0], [%1], %2;" :: "r"(address(to)), "l"(from), "n"(bytes))
    #define COMMIT asm volatile("cp.async.commit_group;")
    __device__ unsigned address(const void* p) { return __cvta_generic_to_shared(p); }
"""
TYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "tf32": torch.float32, "f32": torch.float32, "s32": torch.int32}
TYPES |= {"e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2, "s8": torch.int8, "u8": torch.uint8}
PRODUCTS = [(16, "f32", "f16", "f16"), (16, "f16", "f16", "f16"), (8, "f32", "f16", "f16"), (16, "f32", "bf16", "bf16")]
PRODUCTS += [
    (8, "f32", "bf16", "bf16"),
    (8, "f32", "tf32", "tf32"),
    (4, "f32", "tf32", "tf32"),
    (16, "s32", "s8", "s8"),
]
PRODUCTS += [(32, "f32", "e4m3", "e4m3"), (32, "f32", "e5m2", "e4m3"), (32, "s32", "s8", "u8")]
MOVES = list(itertools.product((1, 2, 4), ("", ".trans")))


def vector(first, count):
    return "{" + ", ".join(f"%{first + i}" for i in range(count)) + "}"


def operands(constraint, array, count):
    return ", ".join(f'"{constraint}"({array}[{count} * tid + {i}])' for i in range(count))


def product(depth, total, left, right):
    of_b, of_sum = depth * TYPES[left].itemsize // 16, TYPES[total].itemsize
    constraint, sums = ("+f", "((float*)out)") if total == "f32" else ("+r", "out")
    return f"""if (tid >= 32) return;
        for (int i = 0; i < {of_sum}; ++i) out[{of_sum} * tid + i] = x[{32 * 3 * of_b} + {of_sum} * tid + i];
        asm volatile("mma.sync.aligned.m16n8k{depth}.row.col.{total}.{left}.{right}.{total} "
            "{vector(0, of_sum)}, {vector(of_sum, 2 * of_b)}, {vector(of_sum + 2 * of_b, of_b)}, {vector(0, of_sum)};"
            : {operands(constraint, sums, of_sum)}
            : {operands("r", "x", 2 * of_b)}, {operands("r", f"(x + {64 * of_b})", of_b)});"""


def move(count, transposed):
    """Lane i gives the address of row 31 - i."""
    shape = f"sync.aligned.m8n8.x{count}{transposed}.shared.b16"
    return f"""if (tid >= 32) return;
        for (int i = tid; i < 256; i += 32) tile[i] = i < 128 ? x[i] : 0;
        __syncwarp();
        asm volatile("ldmatrix.{shape} {vector(0, count)}, [%{count}];"
            : {operands("=r", "out", count)} : "r"(address(tile + 4 * (31 - tid))) : "memory");
        asm volatile("stmatrix.{shape} [%0], {vector(1, count)};"
            :: "r"(address(tile + 128 + 4 * tid)), {operands("r", "out", count)} : "memory");
        __syncwarp();
        for (int i = tid; i < 128; i += 32) out[128 + i] = tile[128 + i];"""


KERNELS = {
    "loads": r"""
        int4 v; uint64_t policy; int small, skipped = 7;
        asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
        asm volatile("prefetch.global.L2 [%0];" :: "l"(x));
        asm volatile("ld.global.nc.L1::no_allocate.L2::cache_hint.v4.s32 {%0,%1,%2,%3}, [%4+%5], %6;"
            : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "l"(x + 4 * tid + (fault == 1)), "n"(16), "l"(policy));
        asm volatile("ld.global.s8 %0, [%1 + -1];" : "=r"(small) : "l"(x + tid + 1));
        asm volatile(R"({ .reg .pred p; setp.lt.s32 p, %2, 9;
                          @p ld.global.cs.b32 %0, [%1]; })" : "+r"(skipped) : "l"(x + tid), "r"(tid));
        asm volatile("st.global.cg.v4.b32 [%0], {%1, %2, %3, %4};"
            :: "l"(out + 4 * tid), "r"(v.w), "r"(v.x), "r"(small), "r"(skipped) : "memory");""",
    "shared": """
        unsigned base;
        asm("{ .reg .u64 wide; cvta.to.shared.u64 wide, %1; cvt.u32.u64 %0, wide; }" : "=r"(base) : "l"(dynamic));
        asm volatile("st.shared::cta.v2.b32 [%0], {%1, %2};" :: "r"((base + 8 * tid) ^ 0x70), "r"(x[tid]), "r"(tid) : "memory");
        tile[tid] = -tid;
        if (fault != 1) asm volatile("bar.sync 0;" ::: "memory");
        asm volatile("ld.shared.b32 %0, [%1];" : "=r"(out[tid]) : "r"(base + 8 * (63 - tid)) : "memory");
        asm volatile("ld.volatile.shared.b32 %0, [%1];" : "=r"(out[64 + tid]) : "r"(address(tile + tid) + 1024 * (fault == 2)) : "memory");
        out[128 + tid] = *(int*)__cvta_shared_to_generic(address(tile) + 4);""",
    "copies": """
        COPY("cg", tile + 4 * tid + (fault == 4), x + 4 * tid, 16);
        if (fault != 1) COMMIT;
        asm volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], 8, %2;" :: "r"(address(dynamic + 2 * tid)), "l"(x + 2 * tid), "r"(tid % 3 * 4));
        COMMIT;
        if (fault == 2) WAIT(2); else WAIT(1);
        __syncthreads();
        out[tid] = tile[255 - tid];
        __syncthreads();
        asm volatile("{ .reg .pred skip; setp.eq.s32 skip, %2, 0; cp.async.ca.shared.global [%0], [%1], 4, skip; }"
            :: "r"(address(tile + tid)), "l"(x + 300), "r"(tid % 2) : "memory");
        if (fault != 3) asm volatile("cp.async.wait_all;" ::: "memory");
        out[64 + 2 * tid] = dynamic[2 * tid], out[65 + 2 * tid] = dynamic[2 * tid + 1], out[192 + tid] = tile[tid];""",
    "atomics": """
        asm volatile("red.relaxed.gpu.global.add.s32 [%0], %1;" :: "l"(out), "r"(tid) : "memory");
        asm volatile("red.global.max.s32 [%0], %1;" :: "l"(out + 1), "r"(x[tid]) : "memory");
        asm volatile("red.global.add.noftz.bf16x2 [%0], %1;" :: "l"(out + 2), "r"(0x3F804000) : "memory");
        asm volatile("fence.acq_rel.gpu; membar.gl;" ::: "memory");
        asm volatile("red.global.add.v2.f32 [%0], {%1, %2};" :: "l"(out + 4), "f"(1.0f), "f"(0.5f) : "memory");
        asm volatile("atom.inc.acq_rel.gpu.u32 %0, [%1], 9;" : "=r"(out[64 + tid]) : "l"(out + 3) : "memory");
        asm volatile("atom.global.cas.b32 %0, [%1], 0, 5;" : "=r"(out[128 + tid]) : "l"(out + 6) : "memory");""",
    "warps": """
        if (tid >= 32) return;
        const int own = x[tid];
        asm volatile("shfl.sync.bfly.b32 %0, %1, 5, 31, -1;" : "=r"(out[tid]) : "r"(own));
        asm volatile("shfl.sync.idx.b32 %0, %1, 3, 0x181F, -1;" : "=r"(out[32 + tid]) : "r"(own));
        asm volatile("shfl.sync.down.b32 %0, %1, 2, 0x101F, 0xffffffff;" : "=r"(out[64 + tid]) : "r"(own));
        asm volatile("{ .reg .pred p; .reg .b32 got; shfl.sync.up.b32 got|p, %1, 3, 0, -1; selp.b32 %0, got, 0, p; }" : "=r"(out[96 + tid]) : "r"(own));
        asm volatile("{ .reg .pred p; setp.lt.s32 p, %1, 0; vote.sync.ballot.b32 %0, !p, -1; }" : "=r"(out[128 + tid]) : "r"(own));
        asm volatile("redux.sync.min.s32 %0, %1, -1;" : "=r"(out[160 + tid]) : "r"(own));
        asm volatile("{ .reg .pred p; elect.sync _|p, -1; selp.b32 %0, 1, 0, p; }" : "=r"(out[192 + tid]));
        asm volatile("mov.u32 %0, %%laneid; mov.u32 %1, %%lanemask_lt; mov.u32 %2, %%ntid.x;" : "=r"(out[224 + tid]), "=r"(out[256 + tid]), "=r"(out[288 + tid]));
        asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(out[320 + tid]) : "r"(own));""",
    "barriers": """
        for (int round = 0; round < 3; ++round) {
            if (tid < 32) {
                tile[tid] = x[32 * round + tid];
                if (fault != 1) asm volatile("bar.arrive 1, 64;" ::: "memory");
                asm volatile("bar.sync 2, %0;" :: "r"(fault == 2 ? 32 : 64) : "memory");
            } else {
                asm volatile("barrier.sync.aligned %0, %1;" :: "n"(1), "n"(64) : "memory");
                out[32 * round + tid - 32] = tile[63 - tid];
                if (fault != 2) asm volatile("bar.arrive 2, 64;" ::: "memory");
            }
        }""",
    "branch": """
        if (tid >= 32) return;
        auto fill = [&] { __shared__ __align__(16) int rows[32]; rows[tid] = x[tid]; return address(rows + tid % 8 * 4); };
        const unsigned row = fill();
        if (tid < 16) out[32 + tid] = __shfl_xor_sync(0xFFFF, tid, 1);
        __syncwarp();
        asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(out[tid]) : "r"(row) : "memory");""",
    "unknown": """
        if (fault == 1) asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" :: "r"(address(tile)));
        if (fault == 2) asm volatile("cp.async.bulk.commit_group;");
        if (fault == 3) asm volatile("mov.u32 %0, %%cluster_ctarank;" : "=r"(out[0]));
        if (fault == 4) asm volatile("prmt.b32.f4e %0, %0, 1, 2;" : "+r"(out[0]));
        if (fault == 5) asm volatile("add.rz.f32 %0, %0, %0;" : "+f"(*(float*)out));
        out[tid] = tid;""",
    **{case: product(*case) for case in PRODUCTS},
    **{case: move(*case) for case in MOVES},
}


def launcher(device):
    """One build serves all the kernels and their faults. The input ends with which of each is wanted."""
    cases = "\n".join(f"case {number}: {{ {body} break; }}" for number, body in enumerate(KERNELS.values()))
    module = load(
        device,
        f"""{PRELUDE}
        __global__ void kernel(const int* x, int* out) {{
            __shared__ __align__(16) int tile[256];
            extern __shared__ __align__(128) int dynamic[];
            const int tid = threadIdx.x, fault = x[1025];
            switch (x[1024]) {{ {cases} }}
        }}
        torch::Tensor run(torch::Tensor x) {{
            auto out = torch::zeros_like(x);
            kernel<<<1, 64, 528>>>(x.data_ptr<int>(), out.data_ptr<int>());
            return out;
        }}""",
    )

    def launch(name, fault=0, x=WORDS, order=3):
        out, seen = call(device, module, torch.cat([x, torch.tensor([list(KERNELS).index(name), fault]).int()]), order)
        return seen.error or ("strays" if seen.unsafe or seen.stray_writes else out)

    return launch


@pytest.fixture(scope="module")
def run(device):
    return launcher(device)


@pytest.fixture(scope="module")
def emulate(emulator):
    return launcher(emulator)


def test_loads_and_stores_take_hints_offsets_vectors_and_predicates(run):
    expected = [[X[4 * i + 7], X[4 * i + 4], X[i] >> 24, X[i] if i < 9 else 7] for i in range(64)]
    assert run("loads")[:256].view(64, 4).tolist() == expected


def test_shared_memory_has_32_bit_addresses_that_can_be_swizzled(run):
    assert run("shared")[:192].tolist() == [X[(63 - i) ^ 14] for i in range(64)] + [-i for i in range(64)] + [-1] * 64


def test_asynchronous_copies_land_by_groups_and_fill_with_zeros(run):
    partly = [X[i] if i % 2 < i // 2 % 3 else 0 for i in range(128)]
    assert run("copies")[:256].tolist() == X[255:191:-1] + partly + [0, X[300]] * 32


def test_atomics_lose_nothing_and_return_what_was_there(run):
    out = run("atomics")
    assert out[[0, 1, 3, 6]].tolist() == [sum(range(64)), max(X[:64]), 4, 5]
    assert out[2:3].view(torch.bfloat16).tolist() + out[4:6].view(torch.float32).tolist() == [128, 64, 64, 32]
    assert sorted(out[64:128].tolist()) == sorted(i % 10 for i in range(64))
    assert sorted(out[128:192].tolist()) == [0] + [5] * 63


def test_a_warps_lanes_shuffle_vote_and_know_their_places(run):
    rows = run("warps")[:352].view(11, 32)
    flipped, third, down, up, ballot, least, elected, lane, lower, threads, _ = rows.tolist()
    assert (flipped, third) == ([X[i ^ 5] for i in LANES], [X[i // 8 * 8 + 3] for i in LANES])
    assert (down, up) == ([X[i + 2 * (i % 16 < 14)] for i in LANES], [0, 0, 0, *X[:29]])
    assert {each % 2**32 for each in ballot} == {sum((X[i] >= 0) << i for i in LANES)}
    assert (set(least), sum(elected), set(threads)) == ({min(X[:32])}, 1, {64})
    assert (lane, lower) == (list(LANES), [2**i - 1 for i in LANES])
    assert torch.equal(rows[10].view(torch.int16).view(8, 8), WORDS[:32].view(torch.int16).view(8, 8).T)


def test_a_warp_waits_for_the_lanes_that_shuffle_in_a_branch(run):
    assert run("branch")[:48].tolist() == X[:32] + [i ^ 1 for i in range(16)]


@pytest.mark.parametrize("order", range(4))
def test_named_barriers_hand_a_tile_from_one_warp_to_another(run, order):
    assert torch.equal(run("barriers", order=order)[:96], WORDS[:96].view(3, 32).flip(1).flatten())


@pytest.mark.parametrize(("count", "transposed"), MOVES)
def test_matrices_are_loaded_and_stored_by_rows(run, count, transposed):
    out = run((count, transposed))
    matrices = WORDS[:128].view(torch.int16).view(32, 8).flip(0).view(4, 8, 8)[:count]
    held = out[: 32 * count].view(32, count).T.contiguous().view(torch.int16).view(count, 8, 8)
    assert torch.equal(held, matrices.mT if transposed else matrices)
    assert torch.equal(out[128 : 128 + 32 * count].view(torch.int16), matrices.flatten())
    assert not out[128 + 32 * count : 256].any()


@pytest.mark.parametrize("case", PRODUCTS, ids=str)
def test_a_tensor_core_multiplies_fragments_as_the_manual_lays_them_out(run, case):
    depth, total, left, right = case
    seeded = torch.Generator().manual_seed(depth)
    shapes = [(16, depth), (depth, 8), (16, 8)]
    a, b, c = (torch.randint(-4, 5, shape, generator=seeded).double() for shape in shapes)  # exact in every type
    b = b + 200 * (right == "u8")
    run_length = 4 // TYPES[left].itemsize

    def fragments(matrix, kind, length):
        """Lane 4 g + t has the t-th run of rows g and g + 8, and then the same of the next four runs."""
        rows, columns = matrix.shape
        places = [
            (lane // 4 + down, across + lane % 4 * length + i)
            for lane in LANES
            for across in range(0, columns, 4 * length)
            for down in range(0, rows, 8)
            for i in range(length)
        ]
        return torch.stack([matrix[place] for place in places]).to(TYPES[kind])

    parts = [fragments(a, left, run_length), fragments(b.T, right, run_length), fragments(c, total, 2)]
    out = run(case, x=torch.cat([*(part.view(torch.int32) for part in parts), WORDS])[:1024])
    assert torch.equal(out.view(TYPES[total])[:128], fragments(a @ b + c, total, 2))


@pytest.mark.parametrize(
    ("name", "fault"), [("copies", 1), ("copies", 2), ("copies", 3), ("shared", 1), ("barriers", 2)]
)
def test_a_missing_wait_changes_the_result(emulate, name, fault):
    right, wrong = emulate(name, order=1), emulate(name, fault, order=1)
    assert isinstance(wrong, str) or not torch.equal(wrong, right)


@pytest.mark.parametrize(
    ("name", "fault", "message"),
    [("loads", 1, "misaligned"), ("copies", 4, "misaligned"), ("shared", 2, "strays"), ("barriers", 1, "timed out")],
)
def test_what_would_fault_or_hang_on_a_gpu_is_an_error(emulate, name, fault, message):
    assert message in emulate(name, fault)


def test_an_unknown_instruction_is_named_once_it_is_reached(emulate):
    names = ["mbarrier.init", "cp.async.bulk", "%cluster_ctarank", "prmt.b32.f4e", "add.rz.f32"]
    for fault, name in enumerate(names, 1):
        with pytest.raises(UnsupportedError, match=name):
            emulate("unknown", fault)
    assert emulate("unknown")[:64].tolist() == list(range(64))


def test_an_unknown_instruction_in_a_constructor_spoils_the_next_call(emulator):
    source = """__global__ void kernel(bool first) { if (first) asm volatile("cp.async.bulk.commit_group;"); }
        torch::Tensor run(torch::Tensor x) {
            kernel<<<1, 1>>>(x.numel() == 1);
            TORCH_CHECK(cudaDeviceSynchronize() == cudaSuccess);
            return x;
        }"""
    module = load(emulator, source)
    module.run(WORDS[:1])
    with pytest.raises(UnsupportedError, match="bulk"):
        call(emulator, module, WORDS)


def test_what_only_looks_like_ptx_is_left_alone():
    source = 'printf("asm(\\"trap;\\")"); int plasma(int); int f() __asm__("" "other_name");'
    assert translate(source) == source


PIECES = ["ld", "st", "mov", "cp.async.ca", "mma", "setp.lt", "atom.add", "bar.sync", "bra", ".reg", ".b32", ".pred"]
PIECES += [" ", " ", "p", "%0", "%1", "1.5", *"{}[],;:@!|<>()", '" "', '" : "=r"(x) : "', "\\n"]


@given(st.lists(st.sampled_from(PIECES), max_size=25))
def test_no_text_breaks_the_translator(pieces):
    assert translate(f'before; asm("{"".join(pieces)}");').startswith("before; ")
