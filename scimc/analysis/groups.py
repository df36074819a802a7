"""How many groups of cells there are, from the counts alone."""

import numpy as np

from scimc.analysis.evaluation import AnalysisOptions, Evaluation
from scimc.analysis.expression import COMPONENTS, log_normalised, variable_genes
from scimc.arrays import Array
from scimc.errors import NotApplicable
from scimc.matrices.blocks import BlockMatrix
from scimc.matrices.study import Study
from scimc.numerics.decomposition import truncated_svd
from scimc.numerics.partitions import silhouette

SAMPLED_CELLS = 2000
MOST_GROUPS = 15
FEWEST_CELLS_A_GROUP = 5
NOISE_MARGIN = 1.05
NEARLY_AS_GOOD = 0.9


def estimate_groups(study: Study, seed: int = 0) -> int:
    """The most k-means clusters whose silhouette is nearly the best; 1 if no component stands out from noise."""
    from scimc.numerics.kmeans import kmeans

    sample = _sample(study)
    most = min(MOST_GROUPS, len(sample.cells) // FEWEST_CELLS_A_GROUP)
    view = Evaluation(sample, BlockMatrix.of(sample.counts), AnalysisOptions(n_groups=1, seed=seed))
    try:
        values = log_normalised(view).take(variable_genes(view))
    except NotApplicable:
        return 1
    rng = view.rng("number of groups")
    if most < 2 or not (points := _components_above_noise(values, view.matrix.cell_totals, rng)).size:
        return 1
    widths = {k: silhouette(points, kmeans(points, k, rng, starts=5).clusters) for k in range(2, most + 1)}
    return max((k for k, width in widths.items() if width >= NEARLY_AS_GOOD * max(widths.values())), default=1)


def _sample(study: Study) -> Study:
    """Evenly from the cells as sorted by their counts, so that their order in the file does not matter."""
    order = np.argsort(study.counts @ np.random.default_rng(0).random(len(study.genes)), kind="stable")
    cells = order[np.linspace(0, len(order) - 1, min(len(order), SAMPLED_CELLS)).round().astype(int)]
    return Study(study.counts[cells], [study.cells[cell] for cell in cells], study.genes)


def _components_above_noise(values: Array, totals: Array, rng: np.random.Generator) -> Array:
    """Parallel analysis: keep what exceeds the first component of the same values with their signs drawn anew."""
    values = values - values.mean(axis=0)
    # Depth decides how many zeros a cell has, which is structure but not a group.
    depth = np.log1p(totals) - np.log1p(totals).mean()
    trend = np.linalg.qr(np.vander(depth, 3))[0].astype(np.float32)
    residuals = values - trend @ (trend.T @ values)
    signs = rng.integers(2, size=values.shape, dtype=np.int8) * 2 - 1
    noise = truncated_svd(residuals * signs, 1, rng).values[0]
    n_real = np.count_nonzero(truncated_svd(residuals, COMPONENTS, rng).values > NOISE_MARGIN * noise)
    return truncated_svd(values, n_real + 1, rng).scores if n_real else values[:, :0]
