"""A look at the data before any method runs: what the values are, where the zeros come from, whether cells differ."""

import numpy as np
from scipy import special

from scimc.analysis.verdict.models import Diagnosis, Kind, Protocol
from scimc.arrays import Array, Sparse
from scimc.numerics.decomposition import randomised_svd
from scimc.numerics.dropout_model import CoarseModel

# Expected read counts have fractions where reads map to several genes, but many of them are whole.
WHOLE_SHARE_OF_COUNTS = 0.25
# The quietest genes of UMI data have a variance of 1 to 2 times their mean; amplification multiplies that.
READS_VARIANCE_RATIO = 5
STRUCTURE_COMPONENTS = 4
STRUCTURE_LEVEL = 1e-4
DEPTH_TERMS = 5  # of the polynomial that takes out what follows depth

KIND_SENTENCES = {
    Kind.UMI: "The values behave as UMI counts: the quietest genes vary about as much as counted molecules do.",
    Kind.READS: "The values behave as read counts: even the quietest genes vary far more than counted molecules do.",
    Kind.NOT_COUNTS: "The values are not counts: most are fractions, as after normalisation. "
    "Raw counts would give a surer verdict.",
}
PROTOCOL_SENTENCES = {
    Protocol.MOLECULES: "Sampling is the main source of error, so {share:.0%} of the molecules were hidden, and each "
    "method was scored on how well it predicts them.",
    Protocol.ENTRIES: "{why}, so {share:.0%} of the non-zero values were set to zero, and each method was scored on "
    "restoring them, on keeping the others, and on leaving true zeros alone.",
}
HIDDEN_SHARE = {Protocol.MOLECULES: 0.15, Protocol.ENTRIES: 0.1}


def are_counts(counts: Sparse) -> bool:
    values = counts.data[counts.data > 0]
    return bool(np.mean(np.abs(values - np.rint(values)) < 1e-3) >= WHOLE_SHARE_OF_COUNTS)


def diagnose(counts: Sparse, population: CoarseModel, clustered: CoarseModel, rng: np.random.Generator) -> Diagnosis:
    """The models are of a sample of `counts`."""
    variance_ratios = 1 + clustered.dispersions * clustered.means.mean(axis=0)
    kind = Kind.READS if np.quantile(variance_ratios, 0.1) > READS_VARIANCE_RATIO else Kind.UMI
    kind = kind if are_counts(counts) else Kind.NOT_COUNTS
    zeros = 1 - int(counts.count_nonzero()) / (counts.shape[0] * counts.shape[1])
    has_dropouts, has_structure = clustered.has_dropouts(), _has_structure(population, rng)
    excess = min(clustered.excess_zeros(), zeros)
    protocol = Protocol.MOLECULES if kind is Kind.UMI and not has_dropouts else Protocol.ENTRIES
    why = "Dropouts are the main source of error" if has_dropouts else "These values cannot be split into molecules"
    return Diagnosis(
        kind=kind,
        zeros=zeros,
        excess_zeros=excess,
        has_dropouts=has_dropouts,
        has_structure=has_structure,
        protocol=protocol,
        protocol_sentence=PROTOCOL_SENTENCES[protocol].format(why=why, share=HIDDEN_SHARE[protocol]),
        sentences=[
            KIND_SENTENCES[kind],
            f"{zeros:.0%} of the values are zero. "
            + (
                f"About {excess:.0%} of all values are zeros beyond a negative binomial: dropouts."
                if has_dropouts
                else "A negative binomial explains them: they come from sampling, with no sign of extra dropouts."
            ),
            "The cells differ in ways that separate halves of the genes agree on."
            if has_structure
            else "Separate halves of the genes agree on no difference between cells but depth.",
        ],
    )


def _has_structure(population: CoarseModel, rng: np.random.Generator) -> bool:
    """Noise is independent between genes, so only real differences make two halves' components correlate."""
    residuals, n_cells = population.residuals(), len(population.counts)
    depth = np.log(population.sizes)
    depth = (depth - depth.mean()) / (depth.std() + 1e-9)
    basis = np.linalg.qr(np.vander(depth, DEPTH_TERMS)).Q.astype(np.float32)
    # A cell's estimated size ties its two halves together along this direction.
    means = population.means
    along_size = np.sqrt(means / (1 + population.dispersions * means)) * population.kept
    first, second = (
        _leading_components(residuals[:, half], along_size[:, half], basis, rng)
        for half in np.array_split(rng.permutation(residuals.shape[1]), 2)
    )
    correlations = first.T @ second
    p_value = special.betainc((n_cells - basis.shape[1] - 1) / 2, 0.5, max(1 - float((correlations**2).max()), 0))
    return bool(p_value < STRUCTURE_LEVEL / correlations.size)


def _leading_components(residuals: Array, nuisance: Array, trends: Array, rng: np.random.Generator) -> Array:
    slopes = (residuals * nuisance).sum(axis=1) / ((nuisance**2).sum(axis=1) + 1e-12)
    residuals = residuals - slopes[:, None] * nuisance
    # Equal lengths, or the noisiest cells would lead in both halves.
    residuals /= np.linalg.norm(residuals, axis=1, keepdims=True) + 1e-12
    residuals -= trends @ (trends.T @ residuals)
    return randomised_svd(residuals, STRUCTURE_COMPONENTS, rng, iterations=4, centre=True).left
