"""Benchmark scores from cells."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from datedrift_core.analysis.selection import rows_where


def unit_scores(cells: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """One row for each group: `by`, then `metric`, `score` in points, `chrf` and the number of `items`.

    A translation's `score` is corpus BLEU and its `chrf` corpus chrF; neither is a mean over segments. Include `task`
    in `by` unless the cells are of one task.
    """
    cells = rows_where(cells, cells["score"].notna())
    graded = cells.loc[(cells["score"] != 0) & (cells["score"] != 1), "task"]
    binary = ~cells["task"].isin(graded.unique()).to_numpy(bool)
    corpus = (cells["kind"] == "translation").to_numpy(bool)
    if corpus.any():
        corpus = corpus & cells["bleu_stats"].notna().to_numpy()
    cases = [corpus, ~binary, (cells["kind"] == "code").to_numpy(bool)]
    names = np.array(["BLEU", "mean score", "pass@1", "accuracy"])
    table = cells[list(dict.fromkeys([*by, "item", "score"]))].assign(metric=np.select(cases, [0, 1, 2], 3))
    groups = table.groupby(list(by), observed=True, dropna=False)
    scores = groups.agg(metric=("metric", "max"), score=("score", "mean"), items=("item", "nunique"))
    points, chrf = 100 * scores["score"].to_numpy(float), np.full(len(scores), np.nan)
    if corpus.any():
        from datedrift_core.tasks.kinds.translation import corpus_scores

        segments = cells.loc[corpus, ["bleu_stats", "chrf_stats"]]
        for group, block in segments.groupby(groups.ngroup().to_numpy()[corpus]):
            if scores["metric"].iloc[group] == 0:
                points[group], chrf[group] = corpus_scores(*(np.sum(list(block[name]), axis=0) for name in block))
    scores = scores.assign(metric=names[scores["metric"].to_numpy(int)], score=points, chrf=chrf)
    return scores[["metric", "score", "chrf", "items"]].reset_index()
