"""`scimc.compare` and `Client.compare`, which must give the same."""

import json

import anndata
import numpy as np
import pandas as pd
import pytest

import scimc
from benchmarks.services import free_port
from tests.support.objects import assert_same, rich_anndata

OPTIONS = {"methods": ["magic", "alra"], "set": {"magic": {"t": 2}}, "compare": ("group1", "group2"), "seed": 3}


@pytest.fixture(scope="module")
def here():
    adata = rich_anndata()
    result = scimc.compare(adata, **OPTIONS)
    assert_same(adata, rich_anndata())
    return result


@pytest.fixture(scope="module")
def there(server):
    adata = rich_anndata()
    result = scimc.Client(server.url).compare(adata, **OPTIONS)
    assert_same(adata, rich_anndata())
    return result


@pytest.fixture(params=["here", "there"])
def result(request):
    return request.getfixturevalue(request.param)


def test_a_server_gives_the_same_verdict_scores_layers_and_figures(here, there):
    assert here.verdict == there.verdict and set(here.verdict.ranking) == {"raw", "magic", "alra"}
    assert here.verdict["headline"] == here.headline == there.headline
    ours, theirs = (side.scores.query("analysis != 'cost'").reset_index(drop=True) for side in (here, there))
    pd.testing.assert_frame_equal(ours, theirs)
    first, second = rich_anndata(), rich_anndata()
    here.add_layers(first), there.add_layers(second)
    np.testing.assert_array_equal(first.layers["magic"], second.layers["magic"])
    pd.testing.assert_frame_equal(first.var, second.var)
    assert here.figures == there.figures and here.figure("umap") == there.figure("umap")
    pd.testing.assert_frame_equal(here.table("pseudobulk"), there.table("pseudobulk"))


def test_layers_follow_the_names_and_bring_their_marks_and_warnings(result):
    whole, cut = rich_anndata(), rich_anndata()[::-2, 5:50].copy()
    result.add_layers(whole), result.add_layers(cut, "magic")
    np.testing.assert_array_equal(cut.layers["magic"], whole.layers["magic"][::-2, 5:50])
    assert set(cut.var) == {"is_chosen", "magic_gain", "magic_leaks"} and "alra" not in cut.layers
    assert "ecommended for" in cut.uns["scimc"]["magic"]["guidance"]["magic"]["sentence"]
    cut.obs_names = [f"other {name}" for name in cut.obs_names]
    with pytest.raises(scimc.Refusal, match="not among those compared"):
        result.add_layers(cut)


def test_every_figure_is_valid_plotly(here):
    drawn = {id: here.figure(id) for id in here.figures if id != "pseudobulk-changes"}
    assert {"pca", "umap", "gene"} <= drawn.keys() and all(
        figure.data or figure.layout.annotations for figure in drawn.values()
    )
    with pytest.raises(scimc.Refusal, match="no gene called"):
        here.figure("gene", gene="nope")


def test_it_writes_what_the_command_writes_and_never_mixes_two(result, tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    result.write(tmp_path, downloads=["h5ad", "combined"])
    result.write(tmp_path, downloads="csv")
    assert json.loads((tmp_path / "verdict.json").read_text())["headline"] == result.headline
    assert result.headline in (tmp_path / "report.html").read_text()
    combined = anndata.read_h5ad(tmp_path / "all.h5ad")
    assert (
        {"scaled", "magic", "alra"} <= set(combined.layers)
        and "X_pca" in combined.obsm
        and "magic_gain" in combined.var
    )

    other = scimc.compare(rich_anndata()[20:], "raw")
    with pytest.raises(scimc.Refusal, match="other results"):
        other.write(tmp_path)
    other.write(tmp_path, overwrite=True)
    assert not [*tmp_path.rglob("*magic*"), *tmp_path.glob("verdict.json")] and (tmp_path / "mine.txt").exists()


def test_another_pair_is_compared_without_imputing_again(result):
    before = result.table("pseudobulk")
    result.recompare(compare_conditions=["treated, 2 h", "control"])
    changes = next(title for title in before if "log2" in title)
    np.testing.assert_allclose(result.table("pseudobulk")[changes].sum(), -before[changes].sum(), rtol=0.01)
    result.recompare(compare_conditions=["control", "treated, 2 h"])
    with pytest.raises(scimc.Refusal, match="nope"):
        result.recompare(["nope", "group1"])


def test_with_no_method_there_is_no_verdict_and_layers_of_the_object_are_scored():
    adata = scimc.simulate(cells=60, genes=80)
    adata.layers["mine"] = adata.layers["truth"].copy()
    result = scimc.compare(adata, "raw", truth="truth", imputed=["mine"], labels=adata.obs["label"])
    assert result.verdict is None and "no method was chosen" in result.headline
    errors = result.scores.query("metric == 'rmse'").set_index("method")["value"]
    assert errors["mine"] < 0.01 * errors["raw"]


def test_a_method_that_fails_is_named_and_costs_only_itself():
    result = scimc.compare(rich_anndata(), "magic,tdimpute", no_verdict=True)
    assert result.methods == ["magic"] and "methylation" in result.problems[0].error and "skipped" in repr(result)
    with pytest.raises(scimc.Refusal, match="No method gave a result"):
        scimc.compare(rich_anndata(), "tdimpute")


def test_a_users_text_stays_text_in_a_notebook():
    adata = rich_anndata()
    adata.obs = pd.DataFrame({"<script>": adata.obs["cell_type"]})
    html = scimc.compare(adata, "magic", set="magic.t=50")._repr_html_()
    assert "<script>" not in html and "MAGIC" in html


def test_a_client_takes_frames_and_files_and_passes_on_refusals(server, labelled):
    client, adata = scimc.Client(server.url, "a secret of my own"), rich_anndata()
    result = client.compare(adata.to_df(), "raw", labels=adata.obs["cell_type"])
    assert result.verdict is None and result.provenance["input"]["groups"]["group2"] == 28
    assert client.result(result.url).scores.equals(result.scores)
    result.delete()
    with pytest.raises(scimc.Refusal, match="no such job"):
        client.result(result.url)
    with pytest.raises(scimc.Refusal, match="no group called"):
        client.compare(labelled["matrix"], "raw", labels=labelled["labels"], compare="a,b")
    with pytest.raises(scimc.Refusal, match="did not answer"):
        scimc.Client(f"http://127.0.0.1:{free_port()}").compare(adata)


def test_what_is_done_to_the_object_afterwards_does_not_reach_the_comparison(tmp_path):
    adata, before = rich_anndata(), rich_anndata()
    result = scimc.compare(adata, "raw")
    adata.X.data[:] = np.log1p(adata.X.data)
    adata._inplace_subset_obs(np.arange(adata.n_obs)[::-1])  # as scanpy's functions do
    fresh = scimc.compare(before, "raw")
    for side in (result, fresh):
        side.recompare(["group2", "group1"])
    pd.testing.assert_frame_equal(result.table("differential"), fresh.table("differential"))
    result.write(tmp_path)
    pd.testing.assert_frame_equal(anndata.read_h5ad(tmp_path / "imputed/raw.h5ad").to_df(), before.to_df())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda result: result.figure("pca", color="donor"), "no option called 'color'.*colour"),
        (lambda result: result.table("cells", "nope"), "no matrix called 'nope'"),
        (lambda result: result.recompare(5), "two different groups"),
        (lambda result: result.add_layers(rich_anndata(), 5), "no result called 5"),
        (lambda result: result.make_results(5), '"5" is not among this job'),
        (lambda result: result.write(None), "path of a folder.*not None"),
    ],
)
def test_a_slip_in_asking_a_result_is_named(here, call, message):
    with pytest.raises(scimc.Refusal, match=message):
        call(here)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda url: scimc.Client(None), "server's address.*not None"),
        (lambda url: scimc.Client(url.removeprefix("http://")), "such as http://"),
        (lambda url: scimc.Client(f"{url}x"), "server's address"),
        (lambda url: scimc.Client(url, "the first line\nand the second"), "one line of ASCII"),
        (lambda url: scimc.Client(url).result(None), "Job ID or a job's link"),
        (lambda url: scimc.Client(url).result(url), "Job ID or a job's link"),
    ],
)
def test_a_slip_in_naming_a_server_or_a_job_is_named_at_once(call, message):
    with pytest.raises(scimc.Refusal, match=message):
        call(f"http://127.0.0.1:{free_port()}")


def test_a_server_takes_a_frames_rows_for_cells_where_nothing_shows_it(server):
    frame = rich_anndata().to_df().iloc[1:, 1:60]
    frame = frame.set_axis([f"a{row}" for row in range(127)]).set_axis([f"b{gene}" for gene in range(59)], axis=1)
    assert scimc.Client(server.url).compare(frame, "raw", no_verdict=True).provenance["input"]["cells"] == 127


def test_a_client_sends_what_write_h5ad_could_not_and_names_what_it_cannot(server):
    client, adata = scimc.Client(server.url), rich_anndata()
    adata.obs["taken"], adata.obsm["panel"] = pd.Timestamp("2024-05-01"), np.arange(256).reshape(128, 2)
    result = client.compare(adata, "raw", protein="panel", truth=adata.X.toarray(), no_verdict=True)
    assert {"protein", "truth"} <= set(result.provenance["input"]["inputs"])
    adata.uns["model"] = print
    with pytest.raises(scimc.Refusal, match="key 'model'"):
        client.compare(adata)
    with pytest.raises(scimc.Refusal, match="type int"):
        client.compare(5)
