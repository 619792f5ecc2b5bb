"""Hashes that tell one checkpoint from another."""

import hashlib
import json
from pathlib import Path
from typing import Any

from datedrift_core.errors import InputError
from datedrift_core.keys import digest
from datedrift_core.store.cache import cached

_FILES = ("*.safetensors", "*model*.bin", "*.py", "*config.json", "*token*.json", "vocab.*", "merges.txt", "*.model")
#: Saving or loading a model changes these, and nothing that it computes.
_BOOKKEEPING = {"_name_or_path", "architectures", "dtype", "transformers_version", "use_cache"}


def hash_folder(folder: Path) -> str:
    files = sorted({path for pattern in _FILES for path in folder.glob(pattern)})
    return digest([(path.name, _hash_file(path)) for path in files])


def _hash_file(path: Path) -> str:
    def compute() -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    stat = path.stat()
    large = stat.st_size > 50_000_000
    return cached((path.resolve(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns), compute) if large else compute()


def hash_model_in(value: Any) -> str | None:
    """Of a transformers model or pipeline that a function refers to."""
    models = (each for each in (value, getattr(value, "model", None)) if not isinstance(each, type))
    return next(
        (hash_model(each) for each in models if hasattr(type(each), "state_dict") and hasattr(each, "config")), None
    )


def hash_model(model: Any) -> str:
    import torch

    config = {name: value for name, value in model.config.to_dict().items() if name not in _BOOKKEEPING}
    # An adapter that is switched off, or scaled, has the same weights.
    adapters = [[getattr(each, name, None) for name in ("disable_adapters", "scaling")] for each in model.modules()]
    found = hashlib.sha256(json.dumps([config, adapters], sort_keys=True, default=lambda _: "").encode())
    for name, weights in model.state_dict().items():
        if weights.is_meta:
            raise InputError(f"The weights of {name} are not in memory. Save the model, and give its folder.")
        found.update(name.encode())
        found.update(weights.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy())
    return found.hexdigest()
