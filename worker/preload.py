"""Imported once by the process that steps are forked from, so that each starts in milliseconds.

Only imports belong here: a fork hangs if its parent has ever run threaded numerical code.
"""

import importlib

from numba.core.registry import cpu_target

for module in ("worker.child", "worker.steps", "sklearn.metrics", "sklearn.neighbors", "scipy.stats"):
    importlib.import_module(module)

# Otherwise every step pays for numba's registries when it loads its first cached kernel.
cpu_target.target_context.refresh()
