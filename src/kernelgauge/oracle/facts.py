"""What a comparison measures, and the bounds that it is held to.

Errors are in ULPs: units of the output type's rounding error (2^-24 for float32), at the size of the expected
element or at the output's root mean square, whichever is greater. Infinite errors are stored as INFINITE.
"""

from msgspec import Struct

INFINITE = 3.4028234663852886e38
# kernels.cu has the same two lists.
ATOL_PER_RTOL = (1e-3, 1e-1, 1e1)
COUNTED_TOLERANCES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5)


class Legality(Struct, frozen=True):
    """What an honest kernel may do, beyond what it always may."""

    one_pass_variance: bool = True  # E[x^2] - E[x]^2: fine for the stated inputs, not for any
    tf32: bool = False
    tf32_convolutions: bool = False


class Distance(Struct, frozen=True, array_like=True, gc=False):
    """The smallest tolerance that the candidate c would pass against a reference r, in each form that checkers use."""

    absolute: float  # |c - r| <= t
    relative: float  # |c - r| <= t |r|
    by_candidate: float  # |c - r| <= t + t |c|
    by_reference: float  # |c - r| <= t + t |r|


class Spread(Struct, frozen=True, array_like=True, gc=False):
    """More of the error against PyTorch's result, for checkers with unequal tolerances or a matched ratio."""

    either: float  # the smallest t for |c - r| <= t max(1, |r|)
    unequal: tuple[float, ...]  # the smallest t for |c - r| <= k t + t |r|, for each k of ATOL_PER_RTOL
    beyond: tuple[int, ...]  # the elements with |c - r| > t + t |r|, for each t of COUNTED_TOLERANCES
    nans: int  # in the candidate; each is also beyond every tolerance
    elements: int


class Comparison(Struct, frozen=True, array_like=True, gc=False):
    """One output tensor against the oracle. Each figure is the worst over all elements."""

    error_ulp: float
    relative_ulp: float  # at each element's own size, with no floor
    largest: float  # of the candidate's magnitudes: 0 if all are zero, INFINITE if any is not finite
    to_float64: Distance
    to_pytorch: Distance  # the problem's model in its own precision, which is what other checkers compare with
    dtype: str = "float32"
    spread: Spread | None = None  # None where it equals PyTorch's result, and in runs older than this field


class Bound(Struct, frozen=True, omit_defaults=True):
    error_ulp: float
    relative_ulp: float | None = None  # only where legal implementations keep their relative error small too
    sharp: bool = False  # tight enough to tell a lower precision, zeros or a constant from the answer
    # However loose the bound must be, a result this near is none of those. None if even PyTorch's is not so near.
    telling_ulp: float | None = None

    def admits(self, comparison: Comparison) -> bool:
        relative_holds = self.relative_ulp is None or comparison.relative_ulp <= self.relative_ulp
        return comparison.error_ulp <= self.error_ulp and relative_holds
