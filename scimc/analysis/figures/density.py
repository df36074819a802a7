"""Every entry of a matrix against its true value."""

from dataclasses import replace

import numpy as np

from scimc.analysis.drawing import SEQUENTIAL, axis, colour_axis, compact, matrix_panels
from scimc.analysis.figure import Plot, Results, Selection, figure
from scimc.analysis.metrics.recovery import RECOVERY, stored_density
from scimc.analysis.recovery import DENSITY_BIN
from scimc.data.study import TRUTH


@figure(
    "density",
    "True against imputed values",
    RECOVERY,
    available=lambda results: results.study.truth is not None,
    per_matrix=True,
)
def density(results: Results, selection: Selection) -> Plot:
    """Every entry against its true value, both as ln(1 + normalised count). A perfect result lies on the diagonal;
    dropouts that are left lie along the bottom, and true zeros that were filled along the left edge.
    """
    selection = replace(selection, matrices=[name for name in selection.matrices if name != TRUTH])
    grid, loaded = matrix_panels(results, selection, lambda name: results.load(stored_density, name)["entries"])
    n_bins = 1 + max(int(np.max(np.nonzero(entries))) for _, _, entries in loaded)
    extent = [0, n_bins * DENSITY_BIN]
    for panel, name, entries in loaded:
        shown = entries[:n_bins, :n_bins]
        bins = {"x0": DENSITY_BIN / 2, "dx": DENSITY_BIN, "y0": DENSITY_BIN / 2, "dy": DENSITY_BIN}
        decades = compact(np.log10(np.where(shown > 0, shown, np.nan)), 3)
        panel.add({"type": "heatmap", "z": decades, "coloraxis": "coloraxis", "hoverinfo": "skip"} | bins)
        panel.line((0, 0), (extent[1], extent[1]))
        panel.axes(axis("true", range=extent), axis("this matrix" if panel.starts_row else "", range=extent))
        if (score := results.score(name, "log_rmse")) and score.value is not None:
            panel.note_inside(f"log RMSE {score.value:.2f}")
    # The one bin of zeros on both sides would take up the top of the scale.
    top = max(1, np.log10(max(entries.ravel()[1:].max(initial=1) for _, _, entries in loaded)))
    powers = list(range(int(top) + 1))
    ticks = {"tickvals": powers, "ticktext": [f"{10**power:,}" for power in powers]}
    return grid.plot(coloraxis=colour_axis("entries", 0, top, SEQUENTIAL, **ticks))
