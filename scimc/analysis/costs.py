"""What the analyses of one matrix take on one core, above a bare interpreter. `benchmarks/analyses.py` checks them.

`is_sparse` says that the matrix is the sparse counts, and not a dense result.
"""

from scimc.analysis.clusters import CONSENSUS_CELLS
from scimc.analysis.expression import N_HVGS, PICTURE_CELLS
from scimc.analysis.groups import SAMPLED_CELLS
from scimc.analysis.trajectory.components import EXACT_ENTRIES, EXACT_SIDE, is_exact
from scimc.analysis.trajectory.on_request import ranked_genes
from scimc.costs import Cost, in_turn
from scimc.data.blocks import BLOCK_ENTRIES, MIN_BLOCK_GENES
from scimc.data.summary import Summary

USUAL_GROUPS = 6  # where their number is yet to be estimated


def embed_cost(summary: Summary, *, with_tsne: bool) -> Cost:
    """Scoring usually leaves the components, but this step may come first, so it has the memory for them."""
    components = Cost(0, clustering_cost(summary).bytes)
    return in_turn(components, umap_cost(summary), *([tsne_cost(summary)] if with_tsne else []))


def group_cost(summary: Summary) -> Cost:
    cells = min(summary.cells, SAMPLED_CELLS)
    values = cells * min(summary.genes, N_HVGS)
    return Cost(0.2 + 2e-7 * values + 1e-8 * cells * summary.genes, 24 * values + 16 * summary.nonzeros)


def recovery_cost(summary: Summary) -> Cost:
    pairs = min(summary.cells, 1000) ** 2  # of the cells whose similarity is compared
    seconds = 0.2 + 1.4e-8 * summary.shape.entries + 3e-11 * pairs * summary.genes
    return Cost(seconds, 16 * summary.nonzeros + 48 * pairs + 8 * _block_bytes(summary))


def clustering_cost(summary: Summary) -> Cost:
    held = summary.cells * (4 * min(summary.genes, N_HVGS) + 2500)
    return Cost(0.15 + 6e-9 * summary.shape.entries + 2.3e-4 * summary.cells, held + _reading_bytes(summary))


def differential_cost(summary: Summary, is_sparse: bool) -> Cost:
    """For the two largest groups. A gene's stand-ins are a few hundred, and far fewer where most values are zero."""
    cells = sum(sorted(summary.groups.values())[-2:])
    compared, stand_ins = cells * summary.genes, min(cells, 100 if is_sparse else 400) * summary.genes
    seconds = 0.4 + 1.5e-7 * stand_ins + (1.5e-8 if is_sparse else 4e-8) * compared + 1.2e-8 * summary.shape.entries
    held = 4 * min(compared, max(50e6, compared / 8))  # by TMM
    return Cost(seconds, held + _reading_bytes(summary))


def tscan_cost(summary: Summary) -> Cost:
    mixtures = Cost(0.2 + 4e-4 * min(summary.cells, 2000) + 2.5e-4 * summary.cells, 0)
    return in_turn(scaled_components_cost(summary), scaled_components_cost(summary), mixtures)


def graph_cost(summary: Summary) -> Cost:
    return in_turn(scaled_components_cost(summary), graph_alone_cost(summary))


def ddrtree_cost(summary: Summary) -> Cost:
    """Six trees. A small matrix gets all of its components; a large one has TSCAN's."""
    trees = Cost(0.5 + 2e-4 * summary.cells, 2000 * summary.cells)
    if not is_exact(summary.cells, summary.genes):
        return trees
    side = min(summary.cells, summary.genes)
    return in_turn(
        scaled_components_cost(summary), trees, Cost(3e-6 * side**2 + 1e-10 * side * summary.shape.entries, 0)
    )


def scorpius_cost(summary: Summary) -> Cost:
    genes = ranked_genes(summary.cells, summary.genes)
    ranks = 6e-8 * summary.cells * genes + 2e-11 * min(summary.cells, 1000) ** 2 * genes
    curves = 0.1 + 1e-4 * min(summary.cells, PICTURE_CELLS) + 1e-5 * summary.cells
    return Cost(
        6e-9 * summary.shape.entries + ranks + curves, 4 * (summary.cells + 1000) * genes + _reading_bytes(summary)
    )


def sc3_cost(summary: Summary, n_groups: int | None) -> Cost:
    """Its filter passes the genes that a tenth of the cells have: at most ten times the genes of a cell."""
    cells, k = min(summary.cells, CONSENSUS_CELLS), n_groups or USUAL_GROUPS
    genes = min(summary.genes, 10 * summary.nonzeros / summary.cells)
    runs = 0.2 + 1e-4 * cells * k + 5e-7 * cells**2 * k
    views = 1e-9 * cells**3 + (6e-8 + 5e-11 * cells) * cells * genes
    margins = (summary.cells > cells) * summary.cells * k * (k - 1) / 2
    seconds = runs + views + 2e-8 * summary.shape.entries + 3e-11 * margins * summary.genes
    return Cost(seconds, 8 * cells * genes + 56 * cells**2 + 12 * margins + _reading_bytes(summary))


def umap_cost(summary: Summary) -> Cost:
    return Cost(0.8 + 2.5e-4 * min(summary.cells, PICTURE_CELLS), 50e6)


def tsne_cost(summary: Summary) -> Cost:
    return Cost(0.1 + 2.4e-3 * min(summary.cells, PICTURE_CELLS), 50e6)


def graph_alone_cost(summary: Summary) -> Cost:
    """Its components are TSCAN's."""
    return in_turn(umap_cost(summary), Cost(1.5e-4 * min(summary.cells, PICTURE_CELLS), 0))


def scaled_components_cost(summary: Summary) -> Cost:
    """A matrix that is too large for the exact way may still take it, with only the genes that vary."""
    exact_entries = min(summary.shape.entries, EXACT_ENTRIES) if min(summary.cells, summary.genes) <= EXACT_SIDE else 0
    return Cost(3e-8 * summary.shape.entries, 12 * exact_entries + 5000 * summary.cells + _reading_bytes(summary))


def _block_bytes(summary: Summary) -> int:
    return 4 * min(max(BLOCK_ENTRIES, MIN_BLOCK_GENES * summary.cells), summary.shape.entries)


def _reading_bytes(summary: Summary) -> int:
    """The counts, whose totals set the scale, and a few blocks."""
    return 4 * summary.nonzeros + 4 * _block_bytes(summary)
