"""The keys of a study file. docs/study-files.md explains each."""

import re
import unicodedata
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from datedrift_core.columns import CALENDAR_TASK
from datedrift_core.study.days import expand_dates
from datedrift_core.study.executor import Executor
from datedrift_core.study.factors import Dtype, Factors, full_dtype_name
from datedrift_core.study.section import Count, ExistingPath, OneOrMore, Section, beside_study
from datedrift_core.tasks.item import KindName
from datedrift_core.tasks.sources import is_benchmark

Text = Annotated[str, Field(min_length=1)]


class Model(Section):
    shorthand = "id"

    id: Text
    name: Text | None = None
    revision: str | None = None
    engine: Literal["auto", "torch", "vllm", "http"] = "auto"
    dtype: Annotated[Literal["auto", Dtype], BeforeValidator(full_dtype_name)] = "auto"
    device: str = "auto"
    tensor_parallel: Count = 1
    batch_invariant: bool | Literal["auto"] = "auto"
    engine_options: dict[str, Any] = Field(default_factory=dict)
    chat_template: ExistingPath | None = None
    template_variables: dict[str, Any] = Field(default_factory=dict)
    trust_remote_code: bool = False

    @field_validator("id")
    @classmethod
    def _find_folder(cls, model: str, info: ValidationInfo) -> str:
        folder = beside_study(model, info)
        if folder.is_dir():
            return str(folder)
        if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", model):
            raise ValueError(f"{folder} is not a folder. Give a model's folder, or its Hugging Face id (owner/name).")
        return model

    @property
    def label(self) -> str:
        return self.name or (Path(self.id).name if Path(self.id).is_absolute() else self.id)


class TimeDependent(Section):
    """How to find the items whose right answer may change with the date."""

    rules: bool = True
    judge: Model | None = None
    items: Annotated[list[str], OneOrMore] = Field(default_factory=list)
    keep: bool = False


class Task(Section):
    shorthand = "source"

    source: Text
    name: Text | None = None
    limit: Count | None = None
    per_subject: Count | None = None
    exclude: Annotated[list[str], OneOrMore] = Field(default_factory=list)
    time_dependent: TimeDependent = TimeDependent()
    kind: KindName | None = None
    columns: dict[str, str | list[str]] | None = None
    answer_base: Literal[0, 1] | None = None
    languages: str | None = None
    shots_from: Text | None = None
    shots_by_subject: bool = True
    instruction: str | None = None
    cot_instruction: str | None = None
    max_tokens: Count | None = None

    @field_validator("source", "shots_from")
    @classmethod
    def _find_file(cls, source: str | None, info: ValidationInfo) -> str | None:
        if source is None or is_benchmark(source):
            return source
        path = beside_study(source, info)
        # A bare word that is no file is probably a misspelt benchmark, and the reader suggests the right name.
        return str(path) if path.exists() or re.search(r"[./\\]", source) else source

    @field_validator("time_dependent", mode="before")
    @classmethod
    def _expand(cls, value: Any) -> Any:
        if isinstance(value, list):
            return {"items": value}
        if not isinstance(value, dict | TimeDependent) and value not in ("keep", "rules"):
            raise ValueError("write `rules`, `keep`, a list of item ids, or `{judge: MODEL}`.")
        return {"keep": value == "keep"} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _keep_calendar_name(self) -> Self:
        if self.name and (self.name == CALENDAR_TASK) != (self.source == CALENDAR_TASK):
            raise ValueError(
                f'the statistics know the questions about today by the name "{CALENDAR_TASK}". Remove `name`.'
            )
        return self


class Decoding(Section):
    shorthand = "mode"

    mode: Literal["greedy", "sampled"] = "greedy"
    temperature: Annotated[float, Field(gt=0)] | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    top_k: Annotated[int, Field(ge=0)] | None = None
    max_tokens: Count | None = None

    @model_validator(mode="before")
    @classmethod
    def _values_imply_sampling(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        if str(value.get("temperature")) in ("0", "0.0"):
            return {**value, "temperature": None, "top_p": None, "top_k": None, "mode": "greedy"}
        if any(value.get(name) is not None for name in ("temperature", "top_p", "top_k")):
            if value.get("mode") == "greedy":
                raise ValueError("greedy decoding takes no temperature, top_p or top_k. Write `mode: sampled`.")
            return {"mode": "sampled", **value}
        return value


class Study(Section):
    name: str = "study"
    models: Annotated[list[Model], OneOrMore, Field(min_length=1)]
    tasks: Annotated[list[Task], OneOrMore, Field(min_length=1)]
    dates: Annotated[list[date], BeforeValidator(expand_dates), Field(min_length=1)]
    factors: Factors = Factors()
    design: Literal["full", "one_at_a_time", "sampled"] = "full"
    budget: Count | None = None
    order_per_item: bool = False
    decoding: Decoding = Decoding()
    date_line: str = "Current date: {date}."
    sample_seed: int = 0
    data_dir: ExistingPath | None = None
    keep_text: bool = True
    unsafe_code: bool = False
    notebooks: Annotated[list[ExistingPath], OneOrMore] = Field(default_factory=list)
    screen: bool = False
    executor: Executor = Executor()

    @field_validator("name")
    @classmethod
    def _stay_inside_outputs(cls, name: str) -> str:
        name = unicodedata.normalize("NFC", name)
        if not re.fullmatch(r"\w[\w .,+()=-]{0,119}", name):
            raise ValueError(
                f'"{name}" names the run\'s folder, so use letters, digits, spaces, "-", "_" and "." only.'
            )
        return name

    @field_validator("date_line")
    @classmethod
    def _hold_one_date(cls, line: str) -> str:
        if line.count("{date}") != 1:
            raise ValueError('write {date} exactly once, as in "Current date: {date}."')
        return line

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        labels = [model.label for model in self.models]
        if twice := next((label for label in labels if labels.count(label) > 1), None):
            raise ValueError(f'two models are called "{twice}". Give each its own `name`.')
        if self.budget and self.design != "sampled":
            raise ValueError("`budget` needs `design: sampled`. Add that line, or remove the budget.")
        if len(self.factors.seed or ()) > 1 and self.decoding.mode == "greedy":
            raise ValueError("the factor `seed` changes nothing under greedy decoding. Add `decoding: sampled`.")
        if len(self.factors.shot_set or ()) > 1 and not any(self.factors.shots or ()):
            raise ValueError("the factor `shot_set` needs examples. Add `shots: [0, 5]` to the factors.")
        return self

    def as_written(self) -> dict[str, Any]:
        """Plain data that `load_study` reads back as this study, from any folder."""
        return self.model_dump(mode="json", exclude_defaults=True)
