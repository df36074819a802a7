import numpy as np
import pytest

from scimc.data.elementary import expm1, log1p

VALUES = np.append(0, np.geomspace(1e-30, 1e15, 99_999)).astype(np.float32).reshape(400, 250)


@pytest.mark.parametrize("laid_out", [np.ascontiguousarray, np.asfortranarray, lambda values: values[::2, 1:]])
def test_log1p_is_numpys_in_any_layout(laid_out):
    np.testing.assert_allclose(log1p(laid_out(VALUES.copy())), np.log1p(laid_out(VALUES), dtype=float), rtol=4e-7)


def test_expm1_is_numpys():
    logs = np.log1p(VALUES)
    np.testing.assert_allclose(expm1(logs.copy()), np.expm1(logs, dtype=float), rtol=6e-7)
