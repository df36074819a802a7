"""The user's AnnData comes back whole, with what we add."""

import gzip
import json
import tracemalloc

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import scimc
from scimc.data.blocks import BlockMatrix
from scimc.errors import Refusal
from scimc.export import result as results
from scimc.export.h5ad import combined_h5ad_chunks, h5ad_chunks
from scimc.export.objects import as_anndata, genes_of_layers, restored_array
from scimc.export.result import Result
from scimc.reading.options import Limits, ReadOptions
from scimc.reading.reader import read_dataset
from scimc.storage.study_folder import load_dataset, save_dataset

pytestmark = pytest.mark.filterwarnings("ignore:.*names are not unique")

N_CELLS, N_GENES, N_ANTIBODIES = 30, 40, 2
COUNTS = np.random.default_rng(0).poisson(2, (N_CELLS, N_GENES)).astype(np.float32)
COUNTS[:, 5] = COUNTS[3, :-N_ANTIBODIES] = 0  # that cell has antibodies alone
HALVED = np.hstack([COUNTS[:, :-N_ANTIBODIES] / 2, COUNTS[:, -N_ANTIBODIES:]])
PROVENANCE = {"seed": 0, "compare": None, "groups": {"CD4/CD8": 3}, "notes": [], "advice": [{"purpose": "viewing"}]}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(results, "BLOCK_ENTRIES", 7 * N_CELLS)


def users_object():
    rng = np.random.default_rng(1)
    obs = pd.DataFrame(
        {
            "cell_type": pd.Categorical(["b", "a", None] * 10, ["b", "unused", "a"], ordered=True),
            "label": np.arange(N_CELLS, dtype=np.uint8),
            "reads": pd.array([None, *range(2**60, 2**60 + 29)], "Int64"),
            "passed": pd.array([True, None, False] * 10, "boolean"),
            "remark": pd.array(["é", None, ""] * 10, "string"),
            "well": [f"w{number}" for number in range(N_CELLS)],
        },
        pd.Index(["twin", "twin", *(f"c{number}" for number in range(28))], name="barcode"),
    )
    var = pd.DataFrame(
        {"feature_types": pd.Categorical(["Gene Expression"] * 38 + ["Antibody Capture"] * N_ANTIBODIES), "mark": 1.5},
        pd.Index(["TBCE", "TBCE", *(f"g{number}" for number in range(38))], name="symbol"),
    )
    adata = anndata.AnnData(
        np.log1p(COUNTS, dtype=np.float64),
        obs,
        var,
        uns={"provenance": "mine", "scimc": {"halved": "earlier"}, "deep": {"colors": np.array([1, 2]), "x": 0.5}},
        obsm={"X_pca": rng.random((N_CELLS, 3)), "table": obs[["reads"]]},
        varm={"PCs": rng.random((N_GENES, 3))},
        obsp={"distances": sparse.random(N_CELLS, N_CELLS, 0.2, "csr", random_state=0)},
        varp={"network": sparse.random(N_GENES, N_GENES, 0.2, "csc", random_state=0)},
        layers={"counts": sparse.csr_matrix(COUNTS.astype(np.int32)), "input": COUNTS + 0.5},
    )
    adata.raw = anndata.AnnData(rng.random((N_CELLS, 50)), varm={"loadings": rng.random((50, 2))})
    return adata


def written(adata, path, **how):
    with anndata.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad(path, convert_strings_to_categoricals=False, **how)
    return path


def dataset_of(matrix, tmp_path, labels=None, **options):
    dataset = read_dataset({"matrix": matrix, "labels": labels}, ReadOptions(**options), Limits(), tmp_path)
    if isinstance(matrix, anndata.AnnData):
        return dataset
    (folder := tmp_path / "stored").mkdir()
    save_dataset(dataset, folder)
    return load_dataset(folder)


def halved(dataset, **gene_columns):
    return Result("halved", BlockMatrix.of(dataset.study.counts / 2), PROVENANCE, gene_columns)


def opened(tmp_path, chunks):
    (path := tmp_path / "download.h5ad").write_bytes(b"".join(chunks))
    return anndata.read_h5ad(path)


def assert_same(ours, theirs):
    if isinstance(theirs, pd.DataFrame):
        pd.testing.assert_frame_equal(ours, theirs)
    elif hasattr(theirs, "items") and not sparse.issparse(theirs):
        assert set(ours) - {None} == set(theirs) - {None}  # the key of X among the layers
        for key in set(theirs) - {None}:
            assert_same(ours[key], theirs[key])
    elif sparse.issparse(theirs):
        assert ours.format == theirs.format
        assert_same(ours.toarray(), theirs.toarray())
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True)


def assert_whole(ours, theirs):
    for part in ("X", "obs", "var", "obsm", "varm", "obsp", "varp", "uns", "layers"):
        assert_same(getattr(ours, part), getattr(theirs, part))
    for part in ("X", "var", "varm"):
        assert_same(getattr(ours.raw, part), getattr(theirs.raw, part))


@pytest.fixture(params=["file", "compressed inside", "gzipped", "in memory", "view", "backed"])
def source(request, tmp_path):
    path = written(users_object(), tmp_path / "in.h5ad", compression="gzip" if "inside" in request.param else None)
    if request.param == "gzipped":
        path.write_bytes(gzip.compress(path.read_bytes()))
    objects = {
        "in memory": users_object,
        "view": lambda: users_object()[:N_CELLS],
        "backed": lambda: anndata.read_h5ad(path, backed="r"),
    }
    return objects.get(request.param, lambda: path)()


def as_it_would_be_saved(source, tmp_path):
    is_view = getattr(source, "is_view", False)  # a view has lost the unused categories
    return anndata.read_h5ad(written(source.copy() if is_view else users_object(), tmp_path / "expected.h5ad"))


def test_a_result_takes_the_place_of_x_and_overwrites_nothing(source, tmp_path):
    dataset = dataset_of(source, tmp_path, label_column="cell_type")
    is_even = np.arange(37) % 2 == 0
    ours = opened(tmp_path, h5ad_chunks(dataset, halved(dataset, mark=is_even, note=["a"] * 37)))

    np.testing.assert_array_equal(ours.X, HALVED)
    assert json.loads(ours.uns.pop("scimc_provenance")) == PROVENANCE
    record = ours.uns["scimc"].pop("scimc_halved")
    assert (record["seed"], record["groups"], record["advice"]) == (0, {"CD4_CD8": 3}, {"0": {"purpose": "viewing"}})
    assert ours.obs.pop("scimc_label").tolist()[:2] == ["b", "a"]
    assert ours.var.pop("scimc_mark").tolist() == [*is_even[:5], False, *is_even[5:], False, False]
    assert np.flatnonzero(ours.var.pop("note").isna()).tolist() == [5, 38, 39]
    ours.X, theirs = None, ours.layers.pop("scimc_input")
    ours.X = theirs
    assert_whole(ours, as_it_would_be_saved(source, tmp_path))


def test_the_combined_file_adds_layers_and_overwrites_nothing(source, tmp_path):
    dataset = dataset_of(source, tmp_path, label_column="none")
    matrices = dict.fromkeys(["counts", "a/b"], halved(dataset).matrix)
    ours = opened(tmp_path, combined_h5ad_chunks(dataset, matrices, PROVENANCE, {}))
    assert json.loads(ours.uns.pop("scimc_provenance"))["layers"] == {"counts": "scimc_counts", "a/b": "a_b"}
    assert ours.uns["scimc"].pop("comparison")["seed"] == 0
    for key in ("scimc_counts", "a_b"):
        np.testing.assert_array_equal(ours.layers.pop(key), HALVED)
    assert_whole(ours, as_it_would_be_saved(source, tmp_path))


def test_the_users_file_is_not_touched_and_a_download_can_be_written_again(tmp_path):
    before = (path := written(users_object(), tmp_path / "in.h5ad")).read_bytes()
    dataset = dataset_of(path, tmp_path)
    ours = opened(tmp_path, h5ad_chunks(dataset, halved(dataset)))
    assert path.read_bytes() == before
    assert_whole(anndata.read_h5ad(written(ours, tmp_path / "again.h5ad")), ours)


def test_a_labels_file_adds_its_columns(tmp_path):
    adata = anndata.AnnData(COUNTS, pd.DataFrame({"kind": "mine"}, [f"c{number}" for number in range(N_CELLS)]))
    labels = pd.DataFrame({"kind": ["x", "y"] * 15, "donor": ["d1"] * 15 + ["d2"] * 15}, adata.obs_names)
    with h5py.File(path := written(adata, tmp_path / "in.h5ad"), "r+") as file:
        file["obs"].attrs["column-order"] = np.array([b"kind"])  # as R writes it
    dataset = dataset_of(path, tmp_path, labels, label_column="kind")
    obs = opened(tmp_path, h5ad_chunks(dataset, halved(dataset))).obs
    assert set(obs["kind"]) == {"mine"}
    assert (obs["label"].tolist(), obs["donor"].tolist()) == (labels["kind"].tolist(), labels["donor"].tolist())


@pytest.mark.parametrize("in_memory", [False, True])
def test_counts_in_raw_give_x_its_own_genes_and_obsm_all_of_them(tmp_path, in_memory):
    adata = anndata.AnnData(COUNTS, var=users_object().var)
    adata.raw = adata
    adata.var_names_make_unique()
    places = [9, 1, 0, 39, 20]
    adata = adata[:, places].copy()
    adata.X = np.full(adata.shape, -0.5, np.float32)
    dataset = dataset_of(adata if in_memory else written(adata, tmp_path / "in.h5ad"), tmp_path)
    result = halved(dataset, place=np.delete(np.arange(38.0), 5))

    ours = opened(tmp_path, h5ad_chunks(dataset, result))
    np.testing.assert_array_equal(ours.X, HALVED[:, places])
    np.testing.assert_array_equal(ours.obsm["halved_raw_genes"], HALVED)
    np.testing.assert_array_equal(ours.layers["input"], adata.X)
    np.testing.assert_array_equal(ours.var["place"], [9, 1, 0, np.nan, 20])
    genes = genes_of_layers(dataset.original, adata)
    np.testing.assert_array_equal(restored_array(dataset, result.matrix, genes), HALVED[:, places])
    with pytest.raises(Refusal, match="lacks some"):
        genes_of_layers(dataset.original, anndata.AnnData(var=pd.DataFrame(index=["g3", "another"])))


GENES = [f"g{number}" for number in range(38)]
IDS = [f"ID{number}" for number in range(38)]
TWINS = ["TBCE", "TBCE", *GENES[2:]]
BACKWARDS = list(range(38))[::-1]


def with_raw(raw_names, names, places, **columns):
    """The counts are in raw. Since that was set, var has got other names, and has been cut or sorted."""
    adata = anndata.AnnData(COUNTS[:, :38], var=pd.DataFrame(columns, raw_names))
    adata.raw = adata.copy()
    adata.var_names = names
    adata = adata[:, places].copy()
    adata.X = np.full(adata.shape, -0.5, np.float32)
    return adata


@pytest.mark.parametrize("in_memory", [False, True])
@pytest.mark.parametrize(
    ("raw_names", "names", "places", "columns"),
    [
        (IDS, GENES, BACKWARDS, {"symbol": GENES}),
        (GENES, IDS, [9, 1, 20], {"accession": IDS}),
        (GENES, [name.upper() for name in GENES], BACKWARDS, {}),
        (GENES, ["renamed", *GENES[1:]], list(range(38)), {}),
        (TWINS, TWINS, list(range(38)), {}),
        (TWINS, TWINS, BACKWARDS, {"gene_ids": IDS}),
        (TWINS, TWINS, [1, 9, 20], {"gene_ids": IDS}),
        (list(map(str, range(38))), list(map(str, BACKWARDS)), BACKWARDS, {"gene_ids": IDS}),
    ],
    ids=["symbols", "ids", "capitals", "one renamed", "twins", "twins sorted", "second twin", "numbered anew"],
)
def test_the_genes_of_var_are_found_in_raw_by_what_they_share(tmp_path, in_memory, raw_names, names, places, columns):
    adata = with_raw(raw_names, names, places, **columns)
    dataset = dataset_of(adata if in_memory else written(adata, tmp_path / "in.h5ad"), tmp_path)
    ours = opened(tmp_path, h5ad_chunks(dataset, halved(dataset)))
    assert ours.var_names.equals(adata.var_names)
    np.testing.assert_array_equal(ours.X, HALVED[:, places])


@pytest.mark.parametrize(
    ("raw_names", "names", "places"),
    [(GENES, IDS, BACKWARDS), (GENES, ["renamed", *GENES[1:]], BACKWARDS), (TWINS, TWINS, [1, 9, 20])],
    ids=["all renamed", "one renamed", "second twin"],
)
def test_genes_that_cannot_be_found_in_raw_are_not_guessed(tmp_path, raw_names, names, places):
    adata = with_raw(raw_names, names, places)
    dataset = dataset_of(written(adata, tmp_path / "in.h5ad"), tmp_path)
    ours = opened(tmp_path, h5ad_chunks(dataset, halved(dataset)))
    assert ours.var_names[2:].tolist() == GENES[2:]
    np.testing.assert_array_equal(ours.X, HALVED[:, :38])
    with pytest.raises(Refusal, match="which of its genes"):
        scimc.impute(adata, "magic")


def test_raw_is_known_as_such_in_a_file_that_was_chosen_among_several(tmp_path):
    (folder := tmp_path / "days").mkdir()
    for name in ("day1.h5ad", "day2.h5ad"):
        written(with_raw(GENES, GENES, BACKWARDS), folder / name)
    dataset = dataset_of(folder, tmp_path, layer="day2.h5ad")
    ours = opened(tmp_path, h5ad_chunks(dataset, halved(dataset)))
    np.testing.assert_array_equal(ours[:, GENES].X, HALVED[:, :38])
    np.testing.assert_array_equal(as_anndata(dataset)[:, GENES].X, COUNTS[:, :38])


def test_a_mudata_gives_its_rna_back_also_where_the_counts_are_in_raw(tmp_path):
    adata = anndata.AnnData(np.full((N_CELLS, 5), -0.5), obsm={"X_pca": np.ones((N_CELLS, 2))})
    adata.raw = anndata.AnnData(COUNTS[:, :38])
    with h5py.File(path := tmp_path / "in.h5mu", "w") as file:
        anndata.io.write_elem(file, "mod", {"rna": adata})
        anndata.io.write_elem(file, "obs", adata.obs)
        anndata.io.write_elem(file, "var", adata.var)
    dataset = dataset_of(path, tmp_path)
    ours = opened(tmp_path, h5ad_chunks(dataset, halved(dataset)))
    np.testing.assert_array_equal(ours.X, HALVED[:, :5])
    assert set(ours.obsm) == {"X_pca", "halved_raw_genes"}
    np.testing.assert_array_equal(as_anndata(dataset).X, COUNTS[:, :38])


def test_an_object_that_was_filtered_since_is_written_as_it_was_read(tmp_path):
    dataset = dataset_of(adata := users_object(), tmp_path)
    adata._inplace_subset_obs(np.arange(10))
    np.testing.assert_array_equal(opened(tmp_path, h5ad_chunks(dataset, halved(dataset))).X, HALVED)


@pytest.mark.filterwarnings("ignore::anndata.OldFormatWarning")
def test_a_file_from_before_anndata_0_7_comes_back(tmp_path):
    cells = [(f"c{number}", number % 2) for number in range(N_CELLS)]
    with h5py.File(path := tmp_path / "old.h5ad", "w", userblock_size=512) as file:
        file["X"] = COUNTS[:, :38]
        file["obs"] = np.array(cells, [("index", "S8"), ("louvain", "i1")])
        file["var"] = np.array([(f"g{number}",) for number in range(38)], [("index", "S8")])
        file["obsm"] = np.ones(N_CELLS, [("X_umap", "f4", 2)])
        file["uns/louvain_categories"] = np.array([b"T", b"B"])
    dataset = dataset_of(path, tmp_path)
    ours = opened(tmp_path, h5ad_chunks(dataset, halved(dataset)))
    np.testing.assert_array_equal([ours.X, ours.layers["input"]], [HALVED[:, :38], COUNTS[:, :38]])
    assert ours.obs["louvain"].tolist() == ours.obs["label"].tolist() == ["T", "B"] * 15
    assert (ours.obsm["X_umap"].shape, set(ours.uns)) == ((N_CELLS, 2), {"provenance", "scimc"})


@pytest.mark.filterwarnings("ignore::anndata.OldFormatWarning")
def test_a_file_of_anndata_0_7_gets_its_tables_in_the_layout_of_our_columns(tmp_path):
    adata = anndata.AnnData(COUNTS, pd.DataFrame({"louvain": np.int8([0, 1] * 15)}).rename(index=str))
    with h5py.File(path := written(adata, tmp_path / "old.h5ad"), "r+") as file:
        file["obs"].attrs["encoding-version"] = "0.1.0"
        del file["obs/_index"]
        file["obs/_index"] = np.array(adata.obs_names, h5py.string_dtype())
        file["obs/__categories/louvain"] = np.array(["T", "B"], h5py.string_dtype())
        file["obs/louvain"].attrs["categories"] = file["obs/__categories/louvain"].ref
    dataset = dataset_of(path, tmp_path)
    obs = opened(tmp_path, h5ad_chunks(dataset, halved(dataset))).obs
    assert obs["louvain"].tolist() == obs["label"].tolist() == ["T", "B"] * 15
    with h5py.File(tmp_path / "download.h5ad") as file:
        assert file["obs"].attrs["encoding-version"] == "0.2.0"


@pytest.mark.parametrize("in_memory", [False, True])
def test_the_users_large_arrays_are_never_held_whole(tmp_path, in_memory):
    adata = anndata.AnnData(COUNTS, obsm={"wide": np.ones((N_CELLS, 10**5))})
    dataset = dataset_of(adata if in_memory else written(adata, tmp_path / "in.h5ad"), tmp_path)
    chunks = h5ad_chunks(dataset, halved(dataset))
    tracemalloc.start()
    size = sum(map(len, chunks))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size / 4


def test_a_dataset_becomes_an_anndata_whose_x_is_what_was_read(tmp_path):
    theirs = anndata.read_h5ad(path := written(users_object(), tmp_path / "in.h5ad"))
    ours = as_anndata(dataset_of(path, tmp_path, label_column="none"))
    np.testing.assert_array_equal(ours.X.toarray(), COUNTS)
    ours.X, x = None, ours.layers.pop("scimc_input")
    ours.X = x
    assert_whole(ours, theirs)

    table = pd.DataFrame(COUNTS.T, [f"gene{n}" for n in range(N_GENES)], [f"cell{n}" for n in range(N_CELLS)])
    table.to_csv(path := tmp_path / "counts.csv")
    ours = as_anndata(read_dataset({"matrix": path, "labels": ["a", "b"] * 15}, ReadOptions(), Limits(), tmp_path))
    np.testing.assert_array_equal(ours.X.toarray(), COUNTS)
    assert (list(ours.var_names), list(ours.obs_names)) == (list(table.index), list(table.columns))
    assert (ours.X.format, ours.obs["label"].tolist()) == ("csr", ["a", "b"] * 15)


def test_antibodies_from_another_file_go_into_obsm_once(tmp_path):
    def read(**sources):
        return read_dataset(sources, ReadOptions(), Limits(), tmp_path)

    adata = anndata.AnnData(COUNTS[:, :38], pd.DataFrame(index=[f"cell{number}" for number in range(N_CELLS)]))
    antibodies = pd.DataFrame(COUNTS[:, 38:], adata.obs_names, ["CD3", "CD4"])
    ours = as_anndata(read(matrix=written(adata, tmp_path / "in.h5ad"), protein=antibodies))
    pd.testing.assert_frame_equal(ours.obsm["protein_counts"].dropna(), antibodies.drop("cell3"))
    again = read(matrix=written(ours, tmp_path / "again.h5ad"))
    assert (again.study.protein.antibodies, list(as_anndata(again).obsm)) == (["CD3", "CD4"], ["protein_counts"])
