"""Chat templates: render one for a date, find the date in it, pin it or remove it."""

from datedrift_core.prompts.auditing import Audit, audit, audit_each, audit_template
from datedrift_core.prompts.composer import CHANNELS, Composer, Frame
from datedrift_core.prompts.fix import pin
from datedrift_core.prompts.sources import load_template
from datedrift_core.prompts.template import ChatTemplate

__all__ = [
    "CHANNELS", "Audit", "ChatTemplate", "Composer", "Frame",
    "audit", "audit_each", "audit_template", "load_template", "pin",
]  # fmt: skip
