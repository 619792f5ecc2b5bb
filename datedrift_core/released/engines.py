from collections.abc import Callable
from typing import Any

from datedrift_core.engines import Settings, resolve_settings


def settle(spec: Any, study: Any, config: Callable[[], Any]) -> Any:
    keep_noise = bool(study and (len(study.factors.repeat or ()) > 1 or any(study.factors.batch_size or ())))
    found = vars(resolve_settings(Settings.of(spec), config, keep_noise))
    return spec.model_copy(update={name: found[name] for name in ("engine", "batch_invariant", "engine_options")})
