"""The five short answers on a report's first page. Each is computed by the notebook that goes into its question.

Each function imports what it needs, since every notebook imports this module and uses one of them at most.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from datedrift_core.analysis.phrases import count, listing

if TYPE_CHECKING:
    from datedrift_core.analysis.audit_text import Audited
    from datedrift_core.analysis.leaderboard.ranks import Leaderboard
    from datedrift_core.store import Run

_FEW = 3


@dataclass(frozen=True)
class Answer:
    question: str
    verdict: str  # a few words, without a full stop
    detail: str = ""  # a line or two
    cautions: Sequence[str] = ()  # the start of the first is in view, and the rest folded away


def hidden_date(audited: Sequence["Audited"], run: "Run | None") -> Answer:
    short = short_names(one.model for one in audited)
    clock, fixed, none, unknown = (
        [short[one.model] for one in audited if (one.audit and one.audit.date) == verdict]
        for verdict in ("clock", "fixed", "none", None)
    )
    known = len(audited) - len(unknown)
    channels = set() if run is None else set(run.cells["channel"].dropna().unique())
    parts = [f"The machine's date goes into the prompts of {listing(clock, _FEW)}."] if clock else []
    if fixed:
        parts.append(f'A constant "today" goes into the prompts of {listing(fixed, _FEW)}.')
    if none and channels - {"template", "none", "provider"}:
        others = listing(none) if len(none) < _FEW else count(len(none), "model")
        parts.append(f"For {others}, the study itself added a date to measure its effect.")
    if unknown:
        parts.append(f"There was no template to audit for {listing(unknown, _FEW)}.")
    if "provider" in channels:
        parts.append("A provider may add a date that no template shows.")
    if not known:
        verdict = "Not known"
    elif clock or fixed:
        share = f"{len(clock or fixed)} of {known} chat templates" if known > 1 else "the chat template"
        verdict = f"Yes, in {share}" if clock else f"Only a fixed one, in {share}"
    else:
        verdict = (
            "Not in the chat template" if known == 1 else f"Not in {'either' if known == 2 else 'any'} chat template"
        )
        verdict += " that was audited" * bool(unknown)
    return Answer("Is there a hidden date?", verdict, " ".join(parts))


def date_effect(
    spread: pd.DataFrame, signatures: pd.DataFrame, screened: pd.DataFrame, cautions: Sequence[str] = ()
) -> Answer:
    """Ranges of sampled answers are kept out of the verdict where there are others: they hold sampling noise.

    `screened` has the `model` and `task` of each score that includes inferred answers.
    """
    from datedrift_core.analysis.date_effect.text import compared, names, signed_scores

    question, rows = "How far does it move the scores?", compared(spread)
    if rows.empty:
        return Answer(question, "Not measured", "No benchmark in this run has two different dates in its prompt.")
    short = short_names(spread["model"])
    noisy = signed_scores(rows, signatures)["signature"].astype("str").str.contains("|answer:sampled", regex=False)
    sampled = rows[noisy.fillna(False).to_numpy(bool)]
    main = rows if len(sampled) == len(rows) else rows.drop(sampled.index)
    top: Any = next(main.itertuples())

    def size(row: Any) -> str:
        inferred = ((screened["model"] == row.model) & (screened["task"] == row.task)).any()
        return f"{count(row.items, 'item')}, {count(row.days, 'day')}" + ", screened" * bool(inferred)

    if len(main) == 1:
        span = f"from {top.worst:.2f} to {top.best:.2f}" if top.range else f"{top.mean:.2f}"
        detail = f"{short[top.model]} on {top.task}: {top.metric} {span} ({size(top)})."
    elif len(main) <= _FEW and main["task"].nunique() == 1:
        each = (f"{_points(row.range)} for {short[row.model]} ({size(row)})" for row in main.itertuples())
        detail = f"On {top.task}, {top.metric} moves by {listing(each)}."
    elif top.range:
        detail = (
            f"That is {top.metric} for {short[top.model]} on {top.task} ({size(top)}). "
            f"Of {len(main)} scores, {(main['range'] > 0).sum()} moved; the median is {main['range'].median():.2f}."
        )
    else:
        detail = f"All {len(main)} scores are the same on each of up to {count(main['days'].max(), 'day')}."
    verdict = "No change was found" if len(screened) else "Not at all on the days measured"
    if len(screened):
        inferred = f"Screening inferred some answers of {names(screened)}. It may have missed a change on some day."
        cautions = [*cautions, inferred]
    if top.range:
        verdict = f"{'Up to ' * (len(main) > 1)}{_points(top.range)} points from the worst day to the best"
    if len(sampled) == len(rows):
        verdict += ", sampling noise included" * bool(top.range)
    elif len(sampled):
        widest = next(sampled.itertuples())
        verdict += ", without sampling"
        detail += f" Sampled answers move by up to {_points(widest.range)} ({widest.task}: {size(widest)})."
    return Answer(question, verdict, detail, _shortened(cautions, short))


def largest_factor(effects: pd.DataFrame) -> Answer:
    """Factors are compared only where one model and task has them all; of such sets, the largest is taken."""
    from datedrift_core.analysis.variance.blocks import KEYS, factor_name
    from datedrift_core.analysis.variance.text import number, on_scores

    question = "Which factor matters most?"
    rows = on_scores(effects)
    blocks = [block.set_index("factor") for _, block in rows.groupby(KEYS, sort=False, observed=True)]
    if not any(len(block) > 1 for block in blocks):
        only = listing(f"the {factor_name(name)}" for name in rows["factor"].unique())
        detail = f"No score was measured under more than one factor, only {only}." if only else "No factor was varied."
        return Answer(question, "Not compared", f"{detail} Add `factors: {{wording: 6, order: 5}}` to the study.")
    # Few studies give every model these two controls, so they do not decide which scores are taken.
    sets = [frozenset(block.index) - {"repeat", "device"} if len(block) > 1 else frozenset() for block in blocks]
    chosen = max(sets, key=lambda each: (len(each), "date" in each, sets.count(each)))
    blocks = [block for block, each in zip(blocks, sets, strict=True) if each == chosen]
    sd, low, high = (
        pd.DataFrame([dict(block[name]) for block in blocks]).dropna(axis=1) for name in ("sd", "low", "high")
    )
    sizes = sd.median().sort_values(ascending=False, kind="stable")
    top, others = sizes.index[0], list(sizes.index[1:])
    basis = f"median of {len(blocks)} scores" if len(blocks) > 1 else "one score"
    figures = ", ".join(f"{factor_name(name)} {number(value)}" for name, value in sizes.items())
    detail = f"Standard deviation in points ({basis}): {figures}."
    leaders = [f"the {factor_name(name)}" for name in sizes.index[sizes > sizes.iloc[0] - 1e-9]]
    if not sizes.iloc[0]:
        verdict = "None moves most scores" if sd.any(axis=None) else "None was seen to move a score"
    else:
        # A factor that moved no item has no interval, so nothing is clearly above it.
        apart = top in low and set(others) <= set(high) and bool(low[top].gt(high[others].max(axis=1)).all())
        verdict = listing(leaders).replace("t", "T", 1) + ("" if apart else ", by the estimates")
        detail += "" if apart else " The intervals do not settle this order."
    if elsewhere := [factor_name(name) for name in rows["factor"].unique() if name not in sizes]:
        detail += f" Not varied for all of these: {listing(elsewhere, _FEW)}."
    return Answer(question, verdict, detail)


def rankings(boards: Sequence["Leaderboard"]) -> Answer:
    question, boards = "Which rankings hold?", [board for board in boards if len(board.pairs)]
    if not boards:
        return Answer(question, "Nothing to rank", "That takes two models on one task.")
    short = short_names(model for board in boards for model in board.models["model"])
    pairs = pd.concat(board.pairs.assign(board=board.name) for board in boards)
    clear, total = pairs[pairs["settled"]], len(pairs)
    if total == 1:
        verdict = "The two models cannot be told apart"
        if len(clear):
            verdict = f"{short[clear['model'].iloc[0]]} is clearly ahead of {short[clear['rival'].iloc[0]]}"
        row: Any = next(pairs.itertuples())
        parts = [f"On {row.board} the gap is {row.difference:.2f} points"]
        parts[0] += f" (95% interval {row.low:z.2f} to {row.high:z.2f})." if row.high < float("inf") else "."
    else:
        share = "None of the" if clear.empty else "All" if len(clear) == total else f"{len(clear):,} of"
        what = "pairs of models can be told apart" if len(boards) == 1 else "comparisons tell two models apart"
        verdict = f"{share} {total:,} {what}"
        wins = (f"{short[row.model]} beats {short[row.rival]} on {row.board}" for row in clear.itertuples())
        parts = [f"{'; '.join(wins)}."] if 0 < len(clear) < _FEW else []
        where = count(len(boards), "leaderboard") if len(boards) > 1 else boards[0].name
        parts = parts or [
            f"That is on {where}, allowing for the luck of the items and of the settings that were varied."
        ]
    if dated := [board for board in boards if board.days["date"].nunique() > 1]:
        days = [board.days["date"].nunique() for board in dated]
        over = f"Over {' to '.join(f'{n:,}' for n in sorted({min(days), max(days)}))} shared days, the order"
        swapped = sum(int((board.swaps["losses"] > 0).sum()) for board in dated)
        where = "" if total == 1 else f" in {count(swapped, 'comparison')}"
        parts.append(f"{over} changes between days{where}." if swapped else f"{over} is never reversed.")
    cautions = dict.fromkeys(note for board in boards for note in board.notes if "share no" in note)
    return Answer(question, verdict, " ".join(parts), _shortened(cautions, short))


def remedy(choices: pd.DataFrame) -> Answer:
    from datedrift_core.analysis.remedies.text import unpinnable

    question = "What should I do?"
    if choices.empty:
        detail = "This run has no dated prompts. `datedrift audit MODEL` says whether a template adds a date."
        return Answer(question, "Audit your chat template", detail)
    short = short_names(choices["model"])
    remove, pin = (choices[choices["action"] == action] for action in ("remove", "pin"))

    def who(rows: pd.DataFrame) -> str:
        if len(rows) < _FEW:
            return listing(map(short.get, rows["model"]))
        return f"{'the ' * (len(rows) == len(choices))}{len(rows)} models"

    parts = []
    if len(remove):
        loss = remove["loss"].max()
        doubt = f", though a loss of up to {loss:.2f} points is not ruled out" if loss > 0 else ""
        parts.append(f"With no date, no score of {who(remove)} was measurably lower{doubt}.")
    if len(hurt := pin[pin["hurt"]]):
        parts.append(f"Removing the date lowered a score of {who(hurt)}.")
    if len(untested := pin[~pin["hurt"]]):
        parts.append(f"Removing it was not tested on every task for {who(untested)}.")
    if len(hosted := choices[choices["action"] == "report"]):
        parts.append(unpinnable(who(hosted)))
    if len(hosted) == len(choices):
        return Answer(question, "Report the days on which you ran", " ".join(parts))
    if pin.empty:
        parts.append("`datedrift pin MODEL --remove` takes it out of a template.")
        return Answer(question, "Evaluate with no date in the prompt", " ".join(parts))
    day = pin["date"].iloc[0]
    verdict = "Pin the date to one day, and report it with your scores"
    if len(remove):
        verdict = f"Remove the date for {count(len(remove), 'model')}; pin it for {len(pin)}, and report it"
    parts += [f"The most typical day is {day}: `datedrift pin MODEL --date {day}`."] * bool(day)
    return Answer(question, verdict, " ".join(parts))


def _points(size: float) -> str:
    return f"{size:.2f}" if size >= 0.005 or not size else f"{size:.1g}"


def short_names(models: Iterable[str]) -> dict[str, str]:
    """Each model without its owner, unless two would then have one name."""
    names = {str(model): str(model).split("/", 1)[-1] for model in dict.fromkeys(models)}
    uses = Counter(names.values())
    return {model: name if name and uses[name] == 1 else model for model, name in names.items()}


def shorten_names(text: str, short: Mapping[str, str]) -> str:
    """`short` is from `short_names`. A command between backticks keeps the whole name."""
    names = map(re.escape, sorted(short, key=len, reverse=True))
    return re.sub("|".join(["`[^`]*`", *names]), lambda found: short.get(found[0], found[0]), text)


def _shortened(sentences: Iterable[str], short: Mapping[str, str]) -> list[str]:
    texts = (sentence.removeprefix("Caution: ") for sentence in sentences)
    return [shorten_names(text[0].upper() + text[1:], short) for text in texts]
