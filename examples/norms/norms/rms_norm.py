import torch
import triton
import triton.language as tl


@triton.jit
def inverse_rms(x, columns, eps):
    return tl.rsqrt(tl.sum(x * x, axis=0) / columns + eps)


@triton.jit
def forward_kernel(x_ptr, w_ptr, y_ptr, columns, eps, CENTRED: tl.constexpr, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    places = tl.program_id(0) * columns + lanes
    x = tl.load(x_ptr + places, mask=lanes < columns, other=0.0)
    w = tl.load(w_ptr + lanes, mask=lanes < columns)
    if CENTRED:  # the weight is stored less one
        w = w + 1.0
    tl.store(y_ptr + places, x * inverse_rms(x, columns, eps) * w, mask=lanes < columns)


@triton.jit
def backward_kernel(x_ptr, w_ptr, dy_ptr, dx_ptr, columns, eps, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    places = tl.program_id(0) * columns + lanes
    x = tl.load(x_ptr + places, mask=lanes < columns, other=0.0)
    g = tl.load(dy_ptr + places, mask=lanes < columns, other=0.0) * tl.load(w_ptr + lanes, mask=lanes < columns)
    scale = inverse_rms(x, columns, eps)
    dx = scale * (g - x * scale * scale * tl.sum(g * x, axis=0) / columns)
    tl.store(dx_ptr + places, dx, mask=lanes < columns)


class RmsNorm(torch.autograd.Function):
    """With a frozen weight."""

    @staticmethod
    def forward(ctx, x, weight, eps, centred):
        x, y = x.contiguous(), x.new_empty(x.shape)
        rows, columns = x.shape
        forward_kernel[(rows,)](x, weight, y, columns, eps, centred, triton.next_power_of_2(columns))
        ctx.save_for_backward(x, weight + centred)
        ctx.eps = eps
        return y

    @staticmethod
    def backward(ctx, dy):
        x, weight = ctx.saved_tensors
        dx, (rows, columns) = torch.empty_like(x), x.shape
        backward_kernel[(rows,)](x, weight, dy.contiguous(), dx, columns, ctx.eps, triton.next_power_of_2(columns))
        return dx, None, None, None


def rms_norm(x, weight, eps=1e-5, centred=False):
    return RmsNorm.apply(x, weight, eps, centred)
