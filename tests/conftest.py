import os

# Tests run side by side, one to a core. This must come before numpy is imported.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

pytest_plugins = ["tests.support.fixtures", "tests.support.browser"]
