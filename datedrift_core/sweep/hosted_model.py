"""What can be known of a served model without asking its server."""

import re
from functools import cached_property
from typing import Any

from datedrift_core.engines import Sampling
from datedrift_core.errors import InputError
from datedrift_core.keys import digest
from datedrift_core.prompts import Composer
from datedrift_core.prompts.messages import IN_PLACE_OF_PREFILL, ChatComposer
from datedrift_core.study.api import Watch
from datedrift_core.study.schema import Model, Study
from datedrift_core.sweep.checkpoint import Checkpoint

CHARACTERS_A_TOKEN = 4
_LETTER_REPLY_TOKENS = 64
_PLAIN = r"[\w.-]{1,24}"


class ServedCheckpoint(Checkpoint):
    """The server holds the weights, so their version, precision and context are unknown here."""

    watch: Watch | None = None

    @property
    def revision(self) -> str:
        return "served"

    @property
    def engine_label(self) -> str:
        """With the request's own fields, which may overrule the decoding that the signature states."""
        values = {name: str(value) for name, value in sorted(self.spec.request.items())}
        fields = [
            f"{name}={text if re.fullmatch(_PLAIN, text) else '@' + digest(text)[:6]}" for name, text in values.items()
        ]
        return f"http({';'.join(fields)})" if fields else "http"

    @cached_property
    def context(self) -> int | None:
        return None

    @cached_property
    def stop_tokens(self) -> tuple[int, ...]:
        return ()

    def resolve_dtype(self, level: str) -> str:
        return "served"

    def _address(self) -> tuple[object, ...]:
        # A watched day cannot be asked again, so a setting that leaves the answers alone must not supersede it.
        return self.spec.url, self.spec.id, self.spec.request, None if self.watch else self.spec.top_logprobs


class RawCheckpoint(ServedCheckpoint):
    """Prompts are rendered and tokenised here, as for the local engines."""

    def __init__(self, spec: Model, study: Study) -> None:
        try:
            super().__init__(spec, study)
        except InputError as error:
            raise InputError(f"{error} To send {spec.label} chat messages instead, write `api: chat`.") from None

    @cached_property
    def definition(self) -> str:
        variables = dict(self.template.variables) if self.template else {}
        return digest(self._address(), self.source_revision, self.template_hash, variables)


class ChatCheckpoint(ServedCheckpoint):
    reading = "letter-in-text"

    def __init__(self, spec: Model, study: Study) -> None:
        self.spec, self.study, self.watch, self.engine_name = spec, study, study.watch, "http"
        self.local, self.is_base, self.template, self.template_hash = False, False, None, None
        self.letter_reply = Sampling(study.decoding.max_tokens or _LETTER_REPLY_TOKENS, ())

    @cached_property
    def definition(self) -> str:
        zone = self.watch and self.watch.timezone
        return digest(self._address(), IN_PLACE_OF_PREFILL, self.letter_reply.max_tokens, zone)

    @cached_property
    def generation_defaults(self) -> dict[str, Any]:
        return {}

    def composer(self, study: Study) -> Composer | ChatComposer:
        return ChatComposer(self.spec.label, None if self.watch else study.date_line)

    def count_tokens(self, text: str) -> int:
        """An estimate."""
        return len(text) // CHARACTERS_A_TOKEN

    def notes(self) -> list[str]:
        label = self.spec.label
        if self.watch:
            return [
                f"{label} was sent no date, on real days ({self.watch.timezone}). Its days may differ through a date "
                "that the provider adds, a change of model or back end, or noise. Notebook 07 weighs these."
            ]
        return [
            f"{label} got the date in a chat message. Its server may add the real date too, so that the model saw two. "
            f"Check with `datedrift audit {self.spec.url} --model {self.spec.id}`."
        ]
