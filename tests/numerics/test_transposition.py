import numpy as np
import pytest
from scipy import sparse

from scimc.numerics.linalg import transposition


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("band_values", [1, 37, 10**6])
def test_it_gives_the_arrays_that_scipy_gives(band_values, dtype, monkeypatch):
    monkeypatch.setattr(transposition, "BAND_VALUES", band_values)
    monkeypatch.setattr(transposition, "LEAST_RUN", 0)
    values = np.random.default_rng(0).poisson(0.4, (60, 25)).astype(dtype)
    values[[0, 30, 31, 59]] = values[:, [0, 7, 24]] = 0
    ours, theirs = transposition.transposed(sparse.csr_array(values)), sparse.csr_array(values.T)
    assert (ours.format, ours.shape) == ("csr", theirs.shape)
    for part in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(ours, part), getattr(theirs, part), strict=True)
