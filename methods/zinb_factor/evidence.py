"""Whether a column of the design matters, and in which genes. All evidence is the log of a Bayes factor.

By chance, evidence exceeds x at most once in e^x.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from scimc.arrays import Array
from scimc.data.elementary import log1p
from scimc.methods import Input
from scimc.methods.zinb_factor.strata import Strata, membership

SIGNALS = (3, 30)  # the variance of a weak and of a strong change, over that of chance
# The shares of the genes that a level may change, and their prior weights. The first is as good as none.
CHANGED_SHARES = np.array([1e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1, 0.3])
SHARE_PRIOR = np.array([20, 1, 1, 1, 1, 1, 1]) / 26
RANKED_CELLS = 5000
TINY = 1e-9


class Sums(NamedTuple):
    """Over some groups of cells, with genes along the last axis."""

    observed: Array
    expected: Array
    squares: Array  # of the cells' residuals


def gene_evidence(sums: Sums, strata: Strata, role: Input) -> Array:
    """Branches by levels by genes: that on this branch the level's cells differ from the others."""
    own = Sums(*(np.tensordot(strata.branches(role), strata.table(part, role), 1) for part in sums))
    others = Sums(*(np.maximum(part.sum(axis=1, keepdims=True) - part, 0) for part in own))
    ratio = (own.observed + others.observed + TINY) / (own.expected + others.expected + TINY)
    sides = [side._replace(expected=ratio * side.expected) for side in (own, others)]
    # Quasi-Poisson, by the noisier side, so that a few outlying cells cannot pass for a change.
    noise = np.maximum(*(side.squares / (np.maximum(side.observed, side.expected) + TINY) for side in sides))
    return _evidence(sum(deviances(side.observed, side.expected) for side in sides) / np.maximum(noise, 1))


def deviances(observed: Array, expected: Array) -> Array:
    """Poisson's."""
    return 2 * (observed * np.log((observed + TINY) / (expected + TINY)) - observed + expected)


class Changes(NamedTuple):
    evidence: float  # that on some branch some level changes some genes
    log_odds: Array  # that it changes each, given the share of the genes that it seems to change there

    @classmethod
    def judged_from(cls, evidence: Array) -> "Changes":
        """From `gene_evidence` of genes that are independent, as they are once the factors have had their part."""
        prior_odds = special.logit(CHANGED_SHARES)
        by_share = np.stack([_softplus(evidence + float(odds)).sum(axis=2, dtype=float) for odds in prior_odds], -1)
        by_share += evidence.shape[2] * np.log1p(-CHANGED_SHARES)
        learnt_odds = special.softmax(by_share + np.log(SHARE_PRIOR), axis=2) @ prior_odds
        return cls(_of_any(by_share), evidence + learnt_odds[:, :, None].astype(np.float32))


def factor_evidence(factors: Array, levels: Array, on_branches: Array) -> float:
    """That on some branch some level's cells rank higher or lower than the others on some factor.

    `on_branches` is branches by cells. The cells are in no order, so the first few are a fair sample.
    """
    chi_squares, n_levels = [], levels.max() + 1
    for on_branch in on_branches:
        cells = np.flatnonzero(on_branch)[:RANKED_CELLS]
        ranks = pd.DataFrame(factors[cells]).rank().to_numpy() / (len(cells) + 1) - 0.5
        sizes = np.bincount(levels[cells], minlength=n_levels)[:, None]
        variances = sizes * (1 - sizes / (len(cells) + 1)) / 12
        chi_squares.append((membership(levels[cells], n_levels) @ ranks) ** 2 / (variances + TINY))
    return _of_any(_evidence(np.array(chi_squares)))


def _evidence(chi_squares: Array) -> Array:
    weak, strong = ((chi_squares * (signal / (1 + signal)) - math.log1p(signal)) / 2 for signal in SIGNALS)
    return weak + _softplus(strong - weak) - math.log(2)


def _of_any(evidences: Array) -> float:
    return float(special.logsumexp(evidences) - math.log(evidences.size))


def _softplus(values: Array) -> Array:
    """Several times quicker than `logaddexp(0, values)`."""
    return np.maximum(values, 0) + log1p(np.exp(-np.abs(values)))
