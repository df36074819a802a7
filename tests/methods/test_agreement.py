"""A method may carry a published name only while it agrees with its original."""

import pytest

from benchmarks.agreement import VARIANTS, compare
from benchmarks.datasets import reference_record
from methods.core.registry import method_ids
from tests.support.needs import shared

CASES = [
    (name, dataset)
    for name in [*method_ids(), *VARIANTS]
    for dataset in ("sim", "real")
    if reference_record(name, dataset)
]


def test_the_references_are_there():
    shared("reference/agreement.py")
    assert ("magic", "real") in CASES


@pytest.mark.parametrize("seed", [0, 1, 2])
@pytest.mark.parametrize(("name", "dataset"), CASES)
def test_agrees_with_the_original(name, dataset, seed):
    outcome = compare(name, dataset, seed)
    assert outcome.agrees, outcome.figures
