import numpy as np
import pytest
from scipy import sparse

from scimc.numerics.products import multiplier


@pytest.mark.parametrize("width", [1, 64, 110])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
def test_the_compiled_product_is_the_dense_one_even_of_its_own_result(width, order, form):
    rng = np.random.default_rng(0)
    matrix = rng.random((40, 40), np.float32) * (rng.random((40, 40)) < np.linspace(0, 0.5, 40)[:, None])
    block = np.asarray(rng.random((40, width), np.float32), order=order)
    multiply = multiplier(form(matrix), width=110, repeats=10**9)
    product = multiply(multiply(block))
    assert product.dtype == np.float32
    np.testing.assert_allclose(product, matrix @ matrix @ block, rtol=1e-5)
