"""Concept clusters (section 3.3 of the TCV paper) and the similarity between them (equation 3)."""

import itertools
from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.preprocessing import normalize

from tcv_keras.knowledge.packing import SIMILAR_CLUSTERS, owners_of

CORE_CONCEPTS = 50_000  # Only the concepts with the most members are compared with one another.
_SAME_SENSE = 0.15  # Two concepts may share a cluster if the cosine between their members is at least this.
# This cosine is needed where one shared member, which may be a homonym, could account for the likeness.
_SAME_BY_ONE_MEMBER = 0.5
_ROUNDS = 10
_BLOCK_ENTRIES = 200_000


def core_concepts(members: sparse.csr_array) -> np.ndarray:
    """The largest concepts of a [concepts, entities] matrix, the largest first."""
    sizes = np.diff(members.indptr)
    return np.argsort(-sizes, kind="stable")[: min(CORE_CONCEPTS, np.count_nonzero(sizes))]


def cluster_concepts(members: sparse.csr_array) -> np.ndarray:
    """K-Medoids over counts [concepts, entities]. Returns the central concept of each concept's cluster.

    K is not fixed: going from the largest concept down, one that is like no medoid so far becomes a medoid.
    """
    central = np.arange(members.shape[0])
    core = core_concepts(members)
    if not len(core):
        return central
    unit = sparse.csr_array(normalize(members.sqrt()))
    alike = sparse.vstack([block for _, block in _close_cosines(unit[core], unit[core])], format="csr")
    is_medoid = np.zeros(len(core), bool)
    for concept in range(len(core)):
        is_medoid[concept] = not is_medoid[alike.indices[alike.indptr[concept] : alike.indptr[concept + 1]]].any()
    medoids, weights = np.flatnonzero(is_medoid), members.sum(axis=1)[core]
    pairs = alike.tocoo()
    for _ in range(_ROUNDS):
        cluster = _nearest(alike[:, medoids])
        together = (cluster[pairs.row] == cluster[pairs.col]) & (cluster[pairs.row] >= 0)
        closeness = np.bincount(pairs.row, pairs.data * weights[pairs.col] * together, len(core))
        ranked = np.lexsort((-closeness.round(6), cluster))
        ranked = ranked[cluster[ranked] >= 0]
        moved = np.sort(ranked[np.unique(cluster[ranked], return_index=True)[1]])
        if np.array_equal(moved, medoids):
            break
        medoids = moved
    for start, block in _close_cosines(unit, unit[core[medoids]]):
        nearest = _nearest(block)
        placed = np.flatnonzero(nearest >= 0)
        central[start + placed] = core[medoids[nearest[placed]]]
    central[core[medoids]] = core[medoids]
    return central


def cluster_similarities(members: sparse.csr_array, central: np.ndarray) -> pl.DataFrame:
    """Equation 3 over the core concepts: for each cluster n, the clusters m with the largest CS(m, n)."""
    core = core_concepts(members)
    core = core[np.argsort(central[core], kind="stable")]
    belongs = members[core].sign().astype(np.float32)
    sizes, cluster = np.diff(belongs.indptr), central[core]
    cluster_sizes = np.bincount(cluster, minlength=len(central))
    sums = [pl.DataFrame(schema={"m": pl.Int64, "n": pl.Int64, "similarity": pl.Float64})]
    for start, block in _products(belongs, belongs):
        shared = block.tocoo()
        k, j = start + shared.row, shared.col
        jaccard = shared.data.astype(np.float64) / (sizes[k] + sizes[j] - shared.data)
        pairs = pl.DataFrame(
            {"k": k, "m": cluster[k], "n": cluster[j], "similarity": jaccard / cluster_sizes[cluster[k]]}
        )
        best = pairs.filter(pl.col("m") != pl.col("n")).group_by("k", "m", "n").agg(pl.col("similarity").max())
        sums.append(best.group_by("m", "n").agg(pl.col("similarity").sum()))
    clusters = np.unique(central)
    sums.append(pl.DataFrame({"m": clusters, "n": clusters, "similarity": np.ones(len(clusters))}))
    return (
        pl.concat(sums)
        .group_by("m", "n")
        .agg(pl.col("similarity").sum().round(9))
        .sort("n", "similarity", "m", descending=[False, True, False])
        .filter(pl.int_range(pl.len()).over("n") < SIMILAR_CLUSTERS)
    )


def _products(left: sparse.csr_array, right: sparse.csr_array) -> Iterator[tuple[int, sparse.csr_array]]:
    """Yields left @ right.T in blocks of rows that fit in memory, each with its first row."""
    transposed = right.T.tocsr()
    cuts = np.searchsorted(left.indptr, np.arange(_BLOCK_ENTRIES, left.nnz, _BLOCK_ENTRIES))
    edges = np.unique([0, *cuts, left.shape[0]])
    for start, end in itertools.pairwise(edges):
        yield int(start), left[start:end] @ transposed


def _close_cosines(left: sparse.csr_array, right: sparse.csr_array) -> Iterator[tuple[int, sparse.csr_array]]:
    """Yields the `_products` of unit rows, keeping only the cosines at which two concepts may share a cluster."""
    # A concept with one member is spared the stricter cosine, since it has nothing else to go by.
    left_peak, right_peak = (rows.max(axis=1).toarray() * (np.diff(rows.indptr) > 1) for rows in (left, right))
    for start, cosines in _products(left, right):
        cosines.data[cosines.data < _SAME_SENSE] = 0
        cosines.eliminate_zeros()
        by_one = left_peak[start + owners_of(cosines.indptr)] * right_peak[cosines.indices]
        cosines.data[cosines.data < np.minimum(by_one + 1e-6, _SAME_BY_ONE_MEMBER)] = 0
        cosines.eliminate_zeros()
        yield start, cosines


def _nearest(cosines: sparse.csr_array) -> np.ndarray:
    """Each row's largest column, the first of equals, or -1 for an empty row."""
    entries = cosines.tocoo()
    order = np.lexsort((entries.col, -entries.data.round(6), entries.row))
    rows, first = np.unique(entries.row[order], return_index=True)
    nearest = np.full(cosines.shape[0], -1)
    nearest[rows] = entries.col[order[first]]
    return nearest
