"""Everything about a model but its weights: its version, its tokenizer, its context and how it decodes."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from datedrift_core.engines import (
    Engine,
    describe_engine,
    engine_arguments,
    load_engine,
    resolve_dtype,
    resolve_engine,
    settle,
)
from datedrift_core.errors import InputError
from datedrift_core.keys import digest
from datedrift_core.prompts import Composer, load_template
from datedrift_core.prompts.messages import ChatComposer
from datedrift_core.prompts.sources import model_folder
from datedrift_core.store.cache import cached
from datedrift_core.study.schema import Model, Study

_MODEL_FILES = (
    "*.safetensors",
    "*model*.bin",
    "*.py",
    "*config.json",
    "*token*.json",
    "vocab.*",
    "merges.txt",
    "*.model",
)
_CONTEXT_KEYS = ("max_position_embeddings", "max_seq_len", "max_sequence_length", "seq_length")


def open_checkpoint(spec: Model, study: Study) -> "Checkpoint":
    if not spec.url:
        return Checkpoint(spec, study)
    from datedrift_core.sweep.hosted_model import ChatCheckpoint, RawCheckpoint

    return (RawCheckpoint if spec.rendered_from and not study.watch else ChatCheckpoint)(spec, study)


class Checkpoint:
    """Each part is read when it is first needed, so that showing prompts needs the template alone."""

    #: How a direct answer to a multiple-choice question is read, for the signature.
    reading = "letter-probability"

    def __init__(self, spec: Model, study: Study | None = None) -> None:
        self.spec, self.study, self.source = spec, study, spec.rendered_from or spec.id
        self.local = Path(self.source).is_absolute()
        self.engine_name = resolve_engine(spec.engine, spec.device)
        self.template = load_template(
            self.source, revision=spec.revision, file=spec.chat_template, variables=spec.template_variables
        )
        self.is_base = self.template is None
        if self.template and any(
            name in self.template.source and name not in self.template.variables for name in ("bos_token", "eos_token")
        ):
            # A tokenizer class may have special tokens that none of the model's files names.
            variables = {**self.tokenizer.special_tokens_map, **self.template.variables}
            self.template = replace(self.template, variables=variables)
        self.template_hash = self.template and hashlib.sha256(self.template.source.encode()).hexdigest()[:16]

    @cached_property
    def folder(self) -> Path:
        return model_folder(self.source, self.spec.revision)

    @property
    def revision(self) -> str:
        return self.source_revision

    @cached_property
    def source_revision(self) -> str:
        """The Hub's commit, or a hash of a folder's weights, configuration and tokenizer."""
        if not self.local:
            return self.folder.name
        files = sorted({path for pattern in _MODEL_FILES for path in self.folder.glob(pattern)})
        return digest([(path.name, _file_hash(path)) for path in files])

    @cached_property
    def definition(self) -> str:
        """Differs for any two models that could answer differently at the same precision on the same engine."""
        variables = self.template.variables if self.template else {}
        return digest(self.revision, self.template_hash, dict(variables))

    @cached_property
    def config(self) -> Any:
        return self._load("AutoConfig")

    @cached_property
    def tokenizer(self) -> Any:
        return self._load("AutoTokenizer")

    @cached_property
    def generation_defaults(self) -> dict[str, Any]:
        path = self.folder / "generation_config.json"
        try:
            return dict(json.loads(path.read_bytes())) if path.is_file() else {}
        except ValueError as error:
            raise InputError(f"{path}: not valid JSON ({error}). Mend it, or delete it.") from None

    @cached_property
    def context(self) -> int | None:
        config = self.config.get_text_config()
        return next((int(size) for name in _CONTEXT_KEYS if (size := getattr(config, name, None))), None)

    @cached_property
    def stop_tokens(self) -> tuple[int, ...]:
        named = (
            self.generation_defaults.get("eos_token_id"),
            getattr(self.config.get_text_config(), "eos_token_id", None),
            self.tokenizer.eos_token_id,
        )
        tokens = {token for ids in named for token in (ids if isinstance(ids, list) else [ids])}
        return tuple(sorted(token for token in tokens if token is not None))

    def encode(self, prompts: Sequence[str]) -> list[list[int]]:
        # A chat template writes its own special tokens; adding them again would double the BOS.
        special = self.template is None
        return list(self.tokenizer(list(prompts), add_special_tokens=special, verbose=False)["input_ids"])

    def count_tokens(self, text: str) -> int:
        return len(self.tokenizer.encode(text, add_special_tokens=False))

    def decode(self, tokens: Sequence[int]) -> str:
        # Graders need the special tokens that mark a model's thinking.
        return str(self.tokenizer.decode(list(tokens), skip_special_tokens=False, clean_up_tokenization_spaces=False))

    def letter_tokens(self, prefill: str, count: int) -> tuple[list[int], list[int]]:
        """The tokens of " A", " B", … after `prefill`: those shared, such as a lone space, and each one's own."""
        start, *answers = (
            self.tokenizer.encode(prefill + ending, add_special_tokens=False)
            for ending in ("", *(f" {letter}" for letter in ascii_uppercase[:count]))
        )
        shared, letters = answers[0][:-1], [tokens[-1] for tokens in answers]
        if (
            any(tokens[:-1] != shared for tokens in answers)
            or shared[: len(start)] != start
            or len(set(letters)) < count
        ):
            raise InputError(
                f'{self.spec.label}: its tokenizer lacks a token for each of {count} letters after "{prefill}". '
                "Let it write its answer instead, with `reasoning: [cot]` among the factors."
            )
        return shared[len(start) :], letters

    @cached_property
    def spellings(self) -> dict[str, list[int]]:
        """For each capital letter, the tokens that are that letter alone, with or without white space."""
        found: dict[str, list[int]] = {letter: [] for letter in ascii_uppercase}
        for piece, token in sorted(self.tokenizer.get_vocab().items()):
            if len(piece) <= 2 and piece[-1:] in found and self.decode([token]).strip() == piece[-1]:
                found[piece[-1]].append(token)
        return found

    def composer(self, study: Study) -> Composer | ChatComposer:
        return Composer(
            self.template,
            self.count_tokens,
            date_line=study.date_line,
            wordings=list(study.factors.wordings().values()),
            metadata=study.factors.metadata or [""],
        )

    def notes(self) -> list[str]:
        """What belongs beside any figure from this model."""
        return []

    @cached_property
    def settled(self) -> Model:
        return settle(self.spec, self.study, lambda: self.config)

    @property
    def engine_label(self) -> str:
        return describe_engine(self.settled)

    def resolve_dtype(self, level: str) -> str:
        return resolve_dtype(self.spec.dtype if level == "auto" else level, self.spec.device, self.engine_name)

    def engine_arguments(self, dtype: str) -> dict[str, Any]:
        """Plain data, which a Ray worker can be sent."""
        return {**engine_arguments(self.settled), "dtype": dtype, **self._options()}

    def load_engine(self, dtype: str) -> Engine:
        return load_engine(**self.engine_arguments(dtype))

    def _options(self) -> dict[str, Any]:
        return {
            "revision": None if self.local else self.source_revision,
            "trust_remote_code": self.spec.trust_remote_code,
        }

    def _load(self, auto_class: str) -> Any:
        import transformers

        options = self._options()
        try:
            return getattr(transformers, auto_class).from_pretrained(self.source, **options)
        except (OSError, ValueError) as error:
            remedy = "Check that it is a complete transformers model."
            if "trust_remote_code" in str(error):
                remedy = "It brings code of its own: read that, then set `trust_remote_code: true` for this model."
            raise InputError(f"{self.source}: {str(error).splitlines()[0]} {remedy}") from None


def _file_hash(path: Path) -> str:
    def compute() -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    stat = path.stat()
    large = stat.st_size > 50_000_000
    return cached((path.resolve(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns), compute) if large else compute()
