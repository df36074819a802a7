"""Many small symmetric matrices, each as its upper triangle, row after row."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from scimc.arrays import Array
from scimc.methods.zinb_factor import kernels


def packed(matrices: Tensor) -> Tensor:
    size = matrices.shape[-1]
    rows, columns = _pairs(size, matrices.device)
    return matrices.flatten(-2).index_select(-1, rows * size + columns)


def unpacked(triangles: Tensor, size: int) -> Tensor:
    return triangles.index_select(-1, _places(size, triangles.device).flatten()).unflatten(-1, (size, size))


def outer_squares(vectors: Tensor) -> Tensor:
    """v v' for each row."""
    rows, columns = _pairs(vectors.shape[1], vectors.device)
    by_entry = vectors.T.contiguous()
    return by_entry.index_select(0, rows).mul_(by_entry.index_select(0, columns)).T.contiguous()


def as_form(matrices: Tensor) -> Tensor:
    """What a triangle is multiplied by to give the trace of the two matrices' product."""
    return packed(2 * matrices - matrices.diagonal(dim1=-2, dim2=-1).diag_embed())


def solved(triangles: Tensor, vectors: Tensor) -> tuple[Tensor, Tensor]:
    """Their inverses, and those times the vectors, worked out in double precision. The arguments may be overwritten."""
    size = vectors.shape[1]
    if not triangles.is_cpu:
        return solved_by_torch(triangles, vectors)
    triangles, vectors = triangles.contiguous(), vectors.contiguous()
    length = (size + 1) * kernels.LANES
    scratch = np.zeros(((size + 1) // 2 + 1) * length), np.empty(length), np.empty(2 * length)
    kernels.solved(triangles.numpy(), vectors.numpy(), _by_diagonals(size + 1), *scratch)
    return triangles, vectors


def solved_by_torch(triangles: Tensor, vectors: Tensor) -> tuple[Tensor, Tensor]:
    inverses = torch.linalg.inv_ex(unpacked(triangles, vectors.shape[1]).double()).inverse
    return packed(inverses).float(), (inverses @ vectors.double()[:, :, None])[:, :, 0].float()


@cache
def _by_diagonals(size: int) -> Array:
    """The kernel's `places`."""
    rows, columns = np.indices((size, size))
    places = (columns - rows) % size * size + rows
    return (kernels.LANES * np.minimum(places, places.T)).astype(np.uint64)


@cache
def _pairs(size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    rows, columns = torch.triu_indices(size, size, device=device)
    return rows, columns


@cache
def _places(size: int, device: torch.device) -> Tensor:
    index = torch.arange(size, device=device)
    low, high = torch.minimum(index[:, None], index), torch.maximum(index[:, None], index)
    return low * (2 * size - low - 1) // 2 + high
