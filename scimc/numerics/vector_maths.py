"""How numba kernels are compiled, and their exponentials and logarithms in float32, good to five digits or more.

A call to the C library's stops a loop from using the processor's vectors. These are plain arithmetic, so the loop
takes 8 or 16 values at a time. That holds only while nothing in it is a float64, as every bare literal would be.
"""

import math
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

f32 = np.float32

# A call that is not inlined reaches another copy of the code, which rounds otherwise, in the run that compiles it.
FAST: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "forceinline": True}
kernel = njit(cache=True, nogil=True, **FAST)
subroutine = register_jitable(**FAST)  # with no entry from Python, it compiles sooner

ZERO, HALF, ONE = f32(0), f32(0.5), f32(1)
LN_2 = f32(math.log(2))
LARGEST_POWER = 126
MANTISSA_BITS, EXPONENT_BIAS = 23, 127
ROOT_HALF_BITS = f32(math.sqrt(0.5)).view(np.int32)


@kernel
def clamped(value: f32, lowest: float, highest: float) -> f32:
    return min(max(value, f32(lowest)), f32(highest))


@kernel
def exp(value: f32) -> f32:
    """Never 0 or infinite: it stays between 2^-126 and 2^126."""
    power = clamped(value / LN_2, -LARGEST_POWER, LARGEST_POWER)
    whole = np.floor(power + HALF)
    rest = (power - whole) * LN_2
    tail = f32(1 / 6) + rest * (f32(1 / 24) + rest * (f32(1 / 120) + rest * f32(1 / 720)))
    two_to_the_whole = np.int32((np.int32(whole) + EXPONENT_BIAS) << MANTISSA_BITS).view(f32)
    return (ONE + rest * (ONE + rest * (HALF + rest * tail))) * two_to_the_whole


@kernel
def log(value: f32) -> f32:
    """Of a positive number, as a power of 2 times a factor near 1, whose log is 2 atanh(ratio)."""
    bits = f32(value).view(np.int32)
    power = np.int32(bits - ROOT_HALF_BITS) >> MANTISSA_BITS
    factor = np.int32(bits - (power << MANTISSA_BITS)).view(f32)
    ratio = (factor - ONE) / (factor + ONE)
    square = ratio * ratio
    series = f32(2) + square * (f32(2 / 3) + square * (f32(2 / 5) + square * f32(2 / 7)))
    return f32(np.int32(power)) * LN_2 + ratio * series


@kernel
def sigmoid(value: f32) -> f32:
    return ONE / (ONE + exp(-value))
