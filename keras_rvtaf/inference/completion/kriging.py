"""Interpolating a few hundred noisy values over a feature space, by kriging."""

import contextlib
import functools
import threading
from collections.abc import Iterator

import cv2
import numpy as np
from threadpoolctl import ThreadpoolController

_CHUNK_ELEMENTS = 2**17  # distances computed at a time, so that they stay in the CPU's cache
_BLAS_LOCK = threading.RLock()  # the thread limit belongs to the whole process
_get_thread_pools = functools.cache(ThreadpoolController)


@contextlib.contextmanager
def _limit_blas_threads() -> Iterator[None]:
    """Run BLAS on the calling thread. Its own threads spin against the runner's, which is up to 50 times slower."""
    with _BLAS_LOCK, _get_thread_pools().limit(limits=1, user_api="blas"):
        yield


@_limit_blas_threads()
def compute_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the Euclidean distances (M, N) between the rows of `first` (M, F) and `second` (N, F)."""
    squares = _expand_queries(first) @ _expand_samples(second)
    return np.sqrt(np.abs(squares, out=squares), out=squares)


@_limit_blas_threads()
def interpolate_values(
    features: np.ndarray,
    trends: np.ndarray,
    values: np.ndarray,
    noise: np.ndarray,
    query_features: np.ndarray,
    query_trends: np.ndarray,
) -> np.ndarray:
    """Return the posterior mean (M,) of a Brownian field plus an unknown constant and linear trends.

    Args:
        features: float32 (N, F). The variance of the difference between two values is twice their distance here.
        trends: float32 (N, T) basis functions, whose coefficients have a standard normal prior.
        values: (N,) observations.
        noise: (N,) their variances.
        query_features: float32 (M, F).
        query_trends: float32 (M, T).
    """
    count = len(values)
    system = np.ones((count + 1, count + 1), np.float32)
    system[:count, :count] = trends @ trends.T - compute_distances(features, features)
    np.fill_diagonal(system, [*((trends * trends).sum(axis=1) + noise), 0])
    solution = cv2.solve(system, np.append(values, 0).astype(np.float32)[:, None])[1][:, 0]
    weights, constant = solution[:count], solution[count]

    result = query_trends @ (weights @ trends) + constant
    queries, samples, step = _expand_queries(query_features), _expand_samples(features), _CHUNK_ELEMENTS // count
    buffer = np.empty((min(step, len(queries)), count), np.float32)
    for start in range(0, len(queries), step):
        chunk = queries[start : start + step]
        squares = np.matmul(chunk, samples, out=buffer[: len(chunk)])
        result[start : start + step] -= cv2.sqrt(np.abs(squares, out=squares), squares) @ weights
    return result


def _expand_queries(rows: np.ndarray) -> np.ndarray:
    """With `_expand_samples`, express |a - b|² = -2 a·b + |a|² + |b|² as one matrix product."""
    return np.column_stack([-2 * rows, np.einsum("ij,ij->i", rows, rows), np.ones(len(rows), rows.dtype)])


def _expand_samples(rows: np.ndarray) -> np.ndarray:
    return np.vstack([rows.T, np.ones(len(rows), rows.dtype), np.einsum("ij,ij->i", rows, rows)])
