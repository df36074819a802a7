"""A method that passes its test and then fails on all cells does not stay the advised one."""

import anndata
import pytest

import scimc
from scimc.comparison import spec, steps
from scimc.comparison.report import report_chunks
from scimc.comparison.spec import Kind
from scimc.errors import Refusal
from tests.support.planted import planted_study

METHODS = ["zinb-factor", "zinb-factor@rank=2"]


@pytest.fixture
def adata():
    study = planted_study(sizes=(90, 60), n_genes=150, dropouts=True)
    return anndata.AnnData(study.counts, obs={"cell_type": study.labels})


@pytest.fixture
def failures(monkeypatch):
    """The first method to run on all cells fails. Its name is listed, and it fails for as long as it stays so."""
    names, tried, impute = [], [], steps.WORK[Kind.IMPUTE]

    def failing(outcomes, name, workspace):
        if name != "raw" and (not tried or name in names):
            tried.append(name)
            names.append(name)
            raise Refusal("It ran out of memory.")
        return impute(outcomes, name, workspace)

    monkeypatch.setitem(steps.WORK, Kind.IMPUTE, failing)
    return names


@pytest.mark.parametrize("is_large", [False, True])
def test_the_advice_passes_to_a_method_whose_result_is_there(adata, failures, monkeypatch, capsys, is_large):
    if is_large:
        monkeypatch.setattr(spec, "SAMPLE_CELLS", 100)
        monkeypatch.setattr(spec, "LARGE_RESULT_BYTES", 1000)
    result = scimc.compare(adata, METHODS)
    (failed,), (other,) = failures, set(METHODS) - set(failures)
    assert (result.verdict.ranking[0], result.verdict.passed_over) == (failed, [failed])
    assert {item.method for item in result.verdict.advice} <= {other, "raw"}
    assert result.methods == [result.verdict.recommended] == [other]
    assert f"The verdict is now: {result.headline}" in capsys.readouterr().err
    assert "gave no result on the whole data" in result._repr_html_()
    assert b"would have been recommended" in b"".join(report_chunks(result._work.findings))

    result.make_results(other)
    assert failures == [failed], "only what is asked for is tried again"
    failures.clear()
    result.make_results(failed)
    assert (result.verdict.recommended, result.verdict.passed_over) == (failed, [])
