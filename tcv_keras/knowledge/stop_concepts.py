"""Stop concepts (section 4.1.2 of the TCV paper): too general to say anything about an entity."""

import numpy as np
import polars as pl

_MANY_MEMBERS = 200
_HIGH_SHARE = 0.3  # Of its members are concepts themselves.
_COHERENCE = 0.02  # The chance that two of its members agree on what else they are.


def find_stop_concepts(relations: pl.DataFrame, entity_is_concept: np.ndarray) -> np.ndarray:
    """The concepts with many, diverse members that stand high in the hierarchy.

    `relations` has entity, concept, count and rank, which is 0 for an entity's most typical concept.
    """
    large = relations.filter(pl.len().over("concept") >= _MANY_MEMBERS)
    high = large.with_columns(is_concept=entity_is_concept[large["entity"].to_numpy()])
    high = high.group_by("concept").agg(share=pl.col("is_concept").mean()).filter(pl.col("share") >= _HIGH_SHARE)
    leading = relations.filter(pl.col("rank") < 3).select("entity", other="concept")
    coherence = (
        large.join(high, on="concept", how="semi")
        .join(leading, on="entity")
        .filter(pl.col("other") != pl.col("concept"))
        .group_by("concept", "other")
        .agg(pl.col("count").sum())
        .group_by("concept")
        .agg(coherence=((pl.col("count") / pl.col("count").sum()) ** 2).sum())
    )
    return np.sort(coherence.filter(pl.col("coherence") < _COHERENCE)["concept"].to_numpy())
