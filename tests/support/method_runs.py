"""For tests of single methods."""

import numpy as np

from benchmarks import datasets
from methods.core.record import Context
from methods.core.runner import run_method
from scimc.arrays import no_progress
from tests.support.needs import shared


def quiet_context(seed=0):
    return Context(np.random.default_rng(seed), "cpu", no_progress)


def agreement_at_the_bulks_own_depth(method, dataset):
    """The originals were given the bulk as it is, which is deeper than the cells."""
    shared("reference/agreement.py")
    study = datasets.load(dataset)
    depth = study.bulk.values.sum() / study.counts.sum(axis=1).mean()
    return datasets.agreement(method.id, dataset, run_method(method, study, method.parameters(bulk_depth=depth)).matrix)
