import pytest
import torch
from norms.rms_norm import rms_norm


@pytest.mark.parametrize(("rows", "columns"), [(2, 64), (4, 256)])
def test_rms_norm(rows, columns):
    x = torch.randn(rows, columns, device="cuda")
    weight = torch.ones(columns, device="cuda")
    expected = torch.nn.functional.rms_norm(x, [columns], weight, eps=1e-5)
    torch.testing.assert_close(rms_norm(x, weight), expected, atol=1e-2, rtol=1e-2)
