"""The one training loop, with its seeding, batches and optimisers. Nothing in a step waits for a GPU.

with seeded(seed, device):
    rows, network = Rows(matrix, device), Network().to(device)
    adam = Adam(network.parameters(), 1e-3)
    train(lambda cells: adam.descend(loss(rows[cells])), rows.all(), batch_size=64, epochs=80, progress=progress)
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice, repeat

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from scimc.arrays import Array, Progress, Sparse
from scimc.matrices.blocks import BlockMatrix

DENSE_ENTRIES = 8_000_000  # a matrix up to this size is held dense
PASS_ENTRIES = {"cpu": 500_000, "cuda": 30_000_000}  # in one batch of a pass that trains nothing


@contextmanager
def seeded(seed: int, device: str) -> Iterator[None]:
    """Inside, torch's draws follow from the seed, and denormal numbers, which slow a CPU many times, are zero."""
    with torch.random.fork_rng(devices=[] if device == "cpu" else [torch.cuda.current_device()]):
        torch.default_generator.manual_seed(seed)
        if device != "cpu":
            torch.cuda.manual_seed(seed)
        torch.set_flush_denormal(True)
        try:
            yield
        finally:
            torch.set_flush_denormal(False)


def as_tensor(values: Array, device: str | torch.device) -> Tensor:
    """In float32. It may share the array's memory."""
    return torch.as_tensor(np.ascontiguousarray(values, np.float32), device=device)


def as_array(values: Tensor) -> Array:
    return values.detach().cpu().numpy()


def lazy_result(shape: tuple[int, int], predict: Callable[[slice], Tensor]) -> BlockMatrix:
    """The matrix whose genes `predict` gives when they are read. It must draw nothing at random."""
    return BlockMatrix(shape, torch.no_grad()(lambda genes: as_array(predict(genes))))


class Rows:
    """A sparse matrix kept on the device. `rows[cells]` is a fresh dense batch, which the caller may change."""

    def __init__(self, matrix: Sparse, device: str) -> None:
        self.shape, self.device = matrix.shape, device
        self._matrix = matrix
        self._dense = as_tensor(matrix.toarray(), device) if math.prod(self.shape) <= DENSE_ENTRIES else None
        self._padded = PaddedRows(matrix, device) if self._dense is None and device != "cpu" else None

    def __getitem__(self, cells: Tensor) -> Tensor:
        if self._dense is not None:
            return self._dense.index_select(0, cells)
        if self._padded is not None:
            return self._padded[cells]
        return as_tensor(self._matrix[cells.numpy()].toarray(), "cpu")

    def all(self) -> Tensor:
        return torch.arange(self.shape[0], device=self.device)

    def split(self, n_held_out: int) -> tuple[Tensor, Tensor]:
        """Cells to train on and cells held out, at random."""
        order = torch.randperm(self.shape[0]).to(self.device)
        return order[n_held_out:], order[:n_held_out]

    @torch.no_grad()
    def map(self, function: Callable[[Tensor], Tensor], cells: Tensor | None = None) -> Tensor:
        """What `function` gives for each batch of these cells, or of all, joined along the first axis."""
        size = max(PASS_ENTRIES[self.device] // self.shape[1], 64)
        return torch.cat([function(batch) for batch in (self.all() if cells is None else cells).split(size)])


class PaddedRows:
    """Reads every row as if it were as long as the longest, so that no shape depends on values on the device."""

    def __init__(self, matrix: Sparse, device: str) -> None:
        self._n_genes = matrix.shape[1]
        self._starts = torch.as_tensor(matrix.indptr.astype(np.int64), device=device)
        self._genes = torch.as_tensor(matrix.indices, device=device)
        self._values = as_tensor(matrix.data, device)
        self._offsets = torch.arange(int(np.diff(matrix.indptr).max()), device=device)

    def __getitem__(self, cells: Tensor) -> Tensor:
        places = self._starts[cells, None] + self._offsets
        inside = places < self._starts[cells + 1, None]
        places *= inside
        # Padding goes to a spare column.
        genes = torch.where(inside, self._genes[places], self._n_genes).long()
        batch = self._values.new_zeros(len(cells), self._n_genes + 1)
        return batch.scatter_(1, genes, self._values[places])[:, :-1].contiguous()


class Optimiser:
    """Unlike torch's classes, these do not import its compiler, which takes longer than most small fits."""

    def __init__(self, parameters: Iterable[Tensor], rate: float) -> None:
        self.parameters, self.rate = list(parameters), rate

    def descend(self, loss: Tensor) -> None:
        self.apply(torch.autograd.grad(loss, self.parameters))

    def apply(self, gradients: Sequence[Tensor]) -> None:
        """One step from gradients in the parameters' order, which may be overwritten."""
        with torch.no_grad():
            self._update([gradient.contiguous() for gradient in gradients])

    def _update(self, gradients: list[Tensor]) -> None:
        raise NotImplementedError


class Adam(Optimiser):
    """Fused, so parameters must be contiguous. `weight_decay` is added to the gradient."""

    def __init__(
        self,
        parameters: Iterable[Tensor],
        rate: float,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(parameters, rate)
        self.betas, self.eps, self.weight_decay = betas, eps, weight_decay
        self._means = [torch.zeros_like(parameter) for parameter in self.parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in self.parameters]
        self._steps = [torch.zeros((), device=parameter.device) for parameter in self.parameters]

    def _update(self, gradients: list[Tensor]) -> None:
        adam(
            self.parameters,
            gradients,
            self._means,
            self._squares,
            [],
            self._steps,
            fused=True,
            amsgrad=False,
            beta1=self.betas[0],
            beta2=self.betas[1],
            lr=self.rate,
            weight_decay=self.weight_decay,
            eps=self.eps,
            maximize=False,
        )


class Plateau:
    """Counts the losses since the last that was a new low by more than `margin`."""

    def __init__(self, patience: int, margin: float = 0) -> None:
        self.patience, self.margin = patience, margin
        self.best, self.waited = math.inf, 0

    def reached(self, loss: float) -> bool:
        """True at every `patience`-th such loss."""
        if loss < self.best - self.margin:
            self.best, self.waited = loss, 0
            return False
        self.waited += 1
        return self.waited % self.patience == 0


def train(
    step: Callable[[Tensor], object],
    cells: Tensor,
    *,
    batch_size: int,
    epochs: float,
    progress: Progress,
    max_steps: int | None = None,
    set_schedule: Callable[[float], object] | None = None,
    should_stop: Callable[[], bool] | None = None,
    check_every: int | None = None,
) -> int:
    """Call `step` on batches of `cells`, and return the number of steps taken.

    Each epoch is shuffled and cut evenly into batches of at most `batch_size`; a single batch keeps its order.
    `set_schedule` is told, before each step, the share of the steps that is done. `should_stop` is asked after each
    epoch, or after `check_every` steps if that is sooner. `epochs` may be infinite if there is a `max_steps`.
    """
    per_epoch = math.ceil(len(cells) / batch_size)
    n_steps = math.ceil(min(epochs * per_epoch, max_steps or math.inf))
    check_every = min(check_every or per_epoch, per_epoch)
    report_every = max(n_steps // 200, 1)
    shuffled = (cells[torch.randperm(len(cells), device=cells.device)].tensor_split(per_epoch) for _ in repeat(None))
    batches: Iterable[Tensor] = repeat(cells) if per_epoch == 1 else chain.from_iterable(shuffled)
    taken = 0
    for taken, batch in enumerate(islice(batches, n_steps), 1):
        if set_schedule:
            set_schedule((taken - 1) / n_steps)
        step(batch)
        if taken % report_every == 0:
            progress(taken / n_steps)
        if should_stop and taken % check_every == 0 and should_stop():
            break
    progress(1)
    return taken
