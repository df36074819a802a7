"""zinb-factor, our own method: a low-rank count model with one dropout curve, tuned on held-out entries."""

from typing import Literal

import numpy as np
from pydantic import Field
from scipy import sparse

from methods.core.record import Context, Cost, Data, Family, Imputed, Method, MethodParameters, Shape
from scimc.arrays import Array, Sparse
from scimc.errors import NotApplicable

AUTOMATIC_MAX_RANK = 20
MAX_HELD_OUT = 100_000
HELD_OUT_SHARE = 0.05
SETTLED = 1e-4  # the relative fall in held-out loss under which sweeps stop
FINAL_SWEEPS = 2


class Parameters(MethodParameters):
    rank: int | None = Field(None, ge=1, le=50, description="Factors; automatic chooses on held-out entries.")
    dropouts: Literal["automatic", "yes", "no"] = Field(
        "automatic",
        description="Whether counts are lost beyond sampling. If so, only zeros change; if not, all counts are denoised.",
    )
    max_sweeps: int = Field(30, ge=1, le=500, description="Most rounds of fitting; held-out entries stop it sooner.")
    tuning_cells: int = Field(4000, ge=100, le=50_000, description="Cells from which the factors are learnt.")
    tuning_genes: int = Field(3000, ge=100, le=20_000, description="Genes from which the factors are learnt.")


def impute(data: Data, parameters: Parameters, context: Context) -> Imputed:
    from methods.networks import zinb_factor_fit as fitting
    from scimc.numerics.dropout_model import fit_clusters, fit_one_population
    from scimc.numerics.training import Rows, lazy_result, seeded

    counts, rng = data.matrix, context.rng
    if min(counts.shape) < 3:
        raise NotApplicable("zinb-factor needs at least 3 cells and 3 genes with counts.")
    gene_totals = counts.sum(axis=0, dtype=np.float64)
    genes = _most_deviant(counts, data.totals, gene_totals, parameters.tuning_genes)
    cells = np.sort(rng.permutation(counts.shape[0])[: parameters.tuning_cells])
    sample = counts[cells][:, genes].toarray()

    start = fit_one_population(sample, rng, dropouts=parameters.dropouts != "no")
    if parameters.dropouts == "automatic" and not fit_clusters(start, rng).has_dropouts():
        start = fit_one_population(sample, rng, dropouts=False)
    context.progress(0.1)

    with seeded(context.seed(), context.device):
        rank = min(parameters.rank or AUTOMATIC_MAX_RANK, min(sample.shape) // 3)
        held_out = rng.choice(sample.size, min(int(HELD_OUT_SHARE * sample.size) + 1, MAX_HELD_OUT), replace=False)
        fit = fitting.first_guess(start, rank, held_out, context)
        tuner = fitting.Tuner(sample, fit, held_out, context)
        best = np.inf
        for sweeps in range(1, parameters.max_sweeps + 1):
            tuner.sweep()
            losses = tuner.held_out_losses()
            context.progress(0.1 + 0.4 * sweeps / parameters.max_sweeps)
            if losses.min() > best - SETTLED * abs(best) and sweeps > 5:
                break
            best = losses.min()
        if parameters.rank is None:
            fit.keep_factors(max(int(losses.argmin()), 1))
            tuner.prior = fitting.Prior.standard(fit.cells.rank, context.device).learnt_from(fit.genes)
        tuner.show_all()
        for _ in range(FINAL_SWEEPS):
            tuner.sweep()
        if len(cells) < counts.shape[0]:
            fitting.extend_to_cells(fit, counts[:, genes], cells, context.part(0.5, 0.6))
        by_gene = Rows(sparse.csr_array(counts.T), context.device)
        fitting.extend_to_genes(fit, by_gene, genes, gene_totals, tuner.prior, context.part(0.6, 1))

    chosen: dict[str, int | float | str] = {"rank": fit.cells.rank, "sweeps": sweeps}
    chosen["dropouts"] = "yes" if fit.curve else "no"
    if fit.curve:
        chosen |= {f"dropout {name}": round(value, 2) for name, value in fit.curve._asdict().items()}
    values = lazy_result(counts.shape, lambda span: fitting.expression(fit, by_gene[by_gene.all()[span]], span).T)
    return Imputed(values, chosen=chosen)


def _most_deviant(counts: Sparse, cell_totals: Array, gene_totals: Array, n_genes: int) -> Array:
    """The genes that one profile, scaled to each cell's depth, fits worst by Poisson deviance."""
    terms = counts.astype(np.float32)
    terms.data *= np.log(terms.data)
    deviances = terms.sum(axis=0, dtype=np.float64) - np.log(cell_totals) @ counts
    deviances -= gene_totals * np.log(gene_totals / gene_totals.sum())
    return np.sort(np.argsort(-deviances, kind="stable")[:n_genes])


def cost(shape: Shape, parameters: Parameters) -> Cost:
    sample = min(shape.cells, parameters.tuning_cells) * min(shape.genes, parameters.tuning_genes)
    return Cost(seconds=0.2 + 5e-7 * sample + 1e-7 * shape.entries, bytes=3e8 + 50 * sample + 30 * shape.nonzeros)


METHOD = Method(
    id="zinb-factor",
    label="zinb-factor",
    family=Family.STATISTICAL,
    summary="Explains the counts by a few factors, sampling noise and, where there are any, dropouts; "
    "then gives each value's best estimate.",
    citation="A relative of ZINB-WaVE: Risso et al. (2018), Nature Communications 9:284; "
    "and of GLM-PCA: Townes et al. (2019), Genome Biology 20:295.",
    run=impute,
    cost=cost,
    parameters=Parameters,
    gpu=True,
    caveat="our own method",
)
