"""An audit's mutants in CUDA code that nothing runs."""

from support import GOOD, audit, cli_json

IDLE = """
__device__ float never_called(float v) { return v + 2.0f; }
__global__ void never_launched(float* y) { y[0] = y[0] + 3.0f; }
void never_asked(torch::Tensor y) { never_launched<<<1, 1>>>(y.data_ptr<float>()); }
__device__ float same(float v) {
    const float unused = v + 4.0f;
    if (sizeof(float) == 8) v = v + 5.0f;
    return v;
}
"""


def test_they_are_not_reached_and_a_harmless_one_is_still_equivalent(tmp_path):
    text = GOOD.replace("\n__global__", f"{IDLE}__global__", 1).replace("fmaxf(x[i]", "fmaxf(same(x[i])")
    (tmp_path / "relu.py").write_text(text)
    audit(
        "relu", "--solution", tmp_path / "relu.py", "--only-rule", "add-to-subtract", "--jobs", 1, out=tmp_path / "run"
    )
    rows = {
        row["diff"].rpartition(".0f")[0][-1]: (row["status"], row["not_reached"])
        for row in cli_json("mutants", tmp_path / "run")
    }
    assert rows == {**dict.fromkeys("235", ("unwitnessed", True)), "4": ("equivalent", False)}
