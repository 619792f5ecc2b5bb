"""The settings that an engine is given, and the record that describes an engine before it is loaded."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self

from datedrift_core.engines import devices


@dataclass(frozen=True)
class Settings:
    """Which weights to run, and how. The fields are named as a model's keys are in a study file."""

    id: str
    label: str
    engine: str = "auto"
    revision: str | None = None
    dtype: str = "auto"
    device: str = "auto"
    trust_remote_code: bool = False
    tensor_parallel: int = 1
    batch_invariant: bool | Literal["auto"] = "auto"
    engine_options: Mapping[str, Any] = field(default_factory=dict)
    head_dtype: str | None = None

    @classmethod
    def of(cls, model: object) -> Self:
        """From any object that has these attributes."""
        return cls(**{each.name: getattr(model, each.name) for each in fields(cls)})


@dataclass(frozen=True)
class Backend:
    #: Imported on first use. It has `load(model, *, revision, dtype, device, trust_remote_code) -> Engine`.
    module: str
    #: The further settings that `load` takes. A model that sets any other is refused.
    honours: Sequence[str] = ()
    #: What `dtype: auto` means on a device.
    default_dtype: Callable[[str], str] = devices.default_dtype
    #: The values that it decides for itself, given the arguments of `resolve_settings`.
    decide: Callable[[Settings, Callable[[], Any], bool], dict[str, Any]] = lambda *_: {"batch_invariant": False}
    #: Those of its settings that can change a result, each as "name=value".
    describe: Callable[[Settings], list[str]] = lambda _: []
