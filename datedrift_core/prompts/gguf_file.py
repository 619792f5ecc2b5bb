"""Read the chat templates and special tokens in a GGUF file's header (format versions 2 and 3).

The `gguf` package's reader makes NumPy views of every token, which takes many seconds for a real vocabulary.
"""

import struct
from pathlib import Path
from typing import Any, BinaryIO

from datedrift_core.errors import InputError

_TEMPLATE = "tokenizer.chat_template"
_TOKENS = {"bos_token": "bos", "eos_token": "eos", "unk_token": "unknown", "pad_token": "padding"}
#: GGUF's types by number, as `struct` spells them; "s" is a string and "a" an array.
_TYPES = "BbHhIif?saQqd"


def read_gguf(path: Path) -> tuple[dict[str, str], dict[str, str]]:
    """The templates by name, and the special tokens."""
    try:
        with path.open("rb") as file:
            order = {b"GGUF\2\0\0\0": "<", b"GGUF\3\0\0\0": "<", b"GGUF\0\0\0\3": ">"}[file.read(8)]
            _, count = struct.unpack(f"{order}QQ", file.read(16))
            header = {_read(file, order, "s"): _read(file, order) for _ in range(count)}
        names = [key for key in header if f"{key}.".startswith(f"{_TEMPLATE}.")]
        sources = {key[len(_TEMPLATE) + 1 :] or "default": str(header[key]) for key in names}
        ids = {name: header.get(f"tokenizer.ggml.{key}_token_id") for name, key in _TOKENS.items()}
        vocabulary = header.get("tokenizer.ggml.tokens")
        return sources, {name: vocabulary[index] for name, index in ids.items() if vocabulary and index is not None}
    except (LookupError, TypeError, RecursionError, struct.error):
        raise InputError(f"{path}: not a readable GGUF file; it may be cut short. Download it again.") from None


def _read(file: BinaryIO, order: str, code: str = "") -> Any:
    """The next value. Without a `code`, its type comes first."""
    code = code or _TYPES[_read(file, order, "I")]
    if code == "a":
        code = _TYPES[_read(file, order, "I")]
        return [_read(file, order, code) for _ in range(_read(file, order, "Q"))]
    if code == "s":
        size = _read(file, order, "Q")
        # A damaged length must not become an allocation. `unpack` refuses a read that falls short.
        return struct.unpack(f"{size}s", file.read(min(size, 1 << 26)))[0].decode(errors="replace")
    return struct.unpack(order + code, file.read(struct.calcsize(code)))[0]
