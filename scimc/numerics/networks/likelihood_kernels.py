"""The gradients of `likelihoods` in one pass, for a CPU, where torch needs thirty."""

import math

import numpy as np

from scimc.arrays import Array
from scimc.numerics.vector_maths import HALF, ONE, ZERO, clamped, exp, f32, kernel, log, sigmoid

LOG_MEAN_RANGE = (math.log(1e-5), math.log(1e6))
THETA_RANGE = (1e-4, 1e4)
DIGAMMA_OFFSET = 0.175


@kernel
def plain_gradients(count: f32, log_mean: f32, theta: f32) -> tuple[f32, f32, f32]:
    """Without zero inflation: by the log mean and by theta, then minus the log probability of a zero."""
    mean = exp(log_mean)
    log_ratio = log(ONE + mean / theta)
    residual = (mean - count) / (mean + theta)
    low, offset = theta + HALF, f32(DIGAMMA_OFFSET)
    high = low + count
    series = f32(1 / 24) / (low * low + offset) - f32(1 / 24) / (high * high + offset)
    digamma_fall = log(low / high) - count / ((count + theta) * theta) + series if count > ZERO else ZERO
    return residual * theta, digamma_fall + log_ratio - residual, theta * log_ratio


@kernel
def kept_chance(count: f32, dropout_logit: f32, zero_loss: f32) -> f32:
    """The chance that the entry is no dropout, given its count."""
    return ONE if count > ZERO else sigmoid(-dropout_logit - zero_loss)


@kernel
def fill_gradients(counts: Array, log_means: Array, thetas: Array, logits: Array | None, out: Array) -> None:
    """`NegativeBinomial.gradients` where `thetas` has one value a gene."""
    for cell in range(len(counts)):
        by_log_means, by_thetas, by_logits = out[0, cell], out[1, cell], out[-1, cell]
        for gene in range(len(thetas)):
            count = counts[cell, gene]
            by_log_mean, by_theta, zero_loss = plain_gradients(count, log_means[cell, gene], thetas[gene])
            kept = ONE
            if logits is not None:
                logit = logits[cell, gene]
                kept = kept_chance(count, logit, zero_loss)
                by_logits[gene] = sigmoid(logit) + kept - ONE
            by_log_means[gene], by_thetas[gene] = by_log_mean * kept, by_theta * kept


@kernel
def overwrite_heads(counts: Array, log_sizes: Array, means: Array, thetas: Array, logits: Array | None = None) -> None:
    """Replaces each output of the `Heads` with the gradient by it."""
    for cell in range(len(counts)):
        log_size = log_sizes[cell]
        for gene in range(counts.shape[1]):
            count, of_mean, of_theta = counts[cell, gene], means[cell, gene], thetas[cell, gene]
            small = exp(-np.abs(of_theta))
            softplus = max(of_theta, ZERO) + log(ONE + small)
            slope = (ONE if of_theta > ZERO else small) / (ONE + small)
            log_mean, theta = clamped(of_mean, *LOG_MEAN_RANGE), clamped(softplus, *THETA_RANGE)
            by_log_mean, by_theta, zero_loss = plain_gradients(count, log_mean + log_size, theta)
            kept = ONE
            if logits is not None:
                logit = logits[cell, gene]
                kept = kept_chance(count, logit, zero_loss)
                logits[cell, gene] = sigmoid(logit) + kept - ONE
            means[cell, gene] = by_log_mean * kept if log_mean == of_mean else ZERO
            thetas[cell, gene] = by_theta * kept * slope if theta == softplus else ZERO
