"""Where a sweep runs."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from datedrift_core.study.section import Count, Section


class Executor(Section):
    shorthand = "kind"

    kind: Literal["local", "ray"] = "local"
    workers: Count | None = None  # the most replicas of a model; by default all that the GPUs hold, or one a node
    address: Annotated[str, Field(min_length=1)] | None = None  # "auto" or HOST:PORT; by default, this machine alone

    @model_validator(mode="after")
    def _need_ray(self) -> Self:
        if self.kind == "local" and (self.workers or self.address):
            raise ValueError("`workers` and `address` need `kind: ray`. Add that, or remove them.")
        return self
