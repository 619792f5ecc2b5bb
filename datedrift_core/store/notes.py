"""Warnings that follow from a run's cells."""

import re

import pandas as pd

LOW_LETTER_MASS = 0.5
NOTED_COLUMNS = (
    "model", "task", "date", "shots", "date_via", "channel",
    "letter_mass", "margin", "measured", "inclusion", "device", "fingerprint",
)  # fmt: skip


def letter_mass_warning(model: str, task: str, mass: float, where: str = "") -> str:
    return (
        f"The answer letters hold only {mass:.1%} of the probability of {model}'s next token on {task}"
        f"{where}. The model mostly wants to write something else, so these scores may not show what it would answer. "
        "Read the prompt with `datedrift prompts`; try shots, or `reasoning: [cot]`."
    )


def notes_on(cells: pd.DataFrame, progress: pd.DataFrame) -> list[str]:
    notes = []
    done, failed, left = (int(progress[column].sum()) for column in ("done", "failed", "left"))
    if failed or left:
        remedy = "try the failed cells again, and see why they fail." if failed else "finish it."
        notes.append(
            f"This run is unfinished: {done:,} of {done + failed + left:,} cells are done and {failed:,} failed. "
            "Days are compared on the same items only. "
            + (
                "`datedrift watch` finishes today only; a past day cannot be filled."
                if (cells["channel"] == "provider").any()
                else f"Run the study again to {remedy}"
            )
        )
    if inferred := int((~cells["measured"]).sum()):
        notes.append(
            f"{inferred:,} of {len(cells):,} cells are inferred by screening (`measured` is false) and have no "
            "probabilities."
        )
    # These change how the question is put, so a sound level must not hide a poor one in the mean.
    arms = [name for name in ("shots", "date_via") if cells[name].nunique() > 1]
    unpicked = cells["letter_mass"].where(cells["inclusion"].isna())  # screening picks the other cells by outcome
    masses = unpicked.groupby([cells[name] for name in ("model", "task", *arms)], observed=True).mean().dropna()
    for (model, task), mass in masses[masses < LOW_LETTER_MASS].groupby(level=["model", "task"], observed=True):
        where = ", ".join(f"{name} {level}" for name, level in zip(arms, mass.idxmin()[2:], strict=True))
        notes.append(letter_mass_warning(model, task, mass.min(), f" (with {where})" if where else ""))
    if (tied := cells.loc[cells["margin"] == 0, "model"].value_counts()).any():
        known = cells["margin"].groupby(cells["model"], observed=True).count()
        counts = ", ".join(f"{n:,} of {known[model]:,} measured cells of {model}" for model, n in tied.items() if n)
        notes.append(
            f"The two likeliest options tie exactly in {counts}. The earlier option wins, as in a harness, which can "
            "look like a bias for early letters. In half precision, `head_dtype: float32` separates them."
        )
    for task, block in cells[["task", "model", "date"]].drop_duplicates().groupby("task", observed=True):
        seen = [set(days) for _, days in block.dropna().groupby("model", observed=True)["date"]]
        if len(seen) > 1 and not set.intersection(*seen) and not left:
            notes.append(f"The models compared on {task} share no date, so a gap between them may be the date's doing.")
    served = cells.loc[cells["fingerprint"].notna(), ["model", "fingerprint"]].drop_duplicates()
    for model, names in served.groupby("model", observed=True)["fingerprint"]:
        if len(names) > 1:
            notes.append(
                f"The server of {model} reported {len(names):,} different models or back ends during this run "
                f"({', '.join(names[:5])}{', …' * (len(names) > 5)}), so a difference between days may be theirs."
            )
    if cells["device"].nunique() > 1:
        notes.append(f"The cells come from several devices: {', '.join(map(str, cells['device'].unique()))}.")
    return notes


def notes_that_remain(notes: list[str], whole: pd.DataFrame, progress: pd.DataFrame, part: pd.DataFrame) -> list[str]:
    """The notes that a run stored, less those which name only models or tasks that this part of it lacks."""

    def about(note: str, cells: pd.DataFrame, column: str) -> bool:
        return any(re.search(rf"(?<![\w/-]){re.escape(name)}(?![\w/-])", note) for name in cells[column].cat.categories)

    computed = notes_on(whole, progress)
    return [
        note
        for note in notes
        if note not in computed
        and all(about(note, part, name) or not about(note, whole, name) for name in ("model", "task"))
    ]
