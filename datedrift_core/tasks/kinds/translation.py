"""Translation, scored with sacreBLEU (Post, 2018). Each segment keeps its counts, and a corpus score sums them."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

from datedrift_core.errors import InputError, log
from datedrift_core.tasks.item import Item
from datedrift_core.tasks.kinds.base import Grade, Kind
from datedrift_core.tasks.kinds.replies import final_text
from datedrift_core.tasks.reading.translation import LANGUAGES, translation_items

_WITHOUT_SPACES = {"Chinese", "Japanese", "Khmer", "Thai"}


@cache
def _metrics() -> tuple[Any, Any]:
    """sacreBLEU has no public way to a segment's chrF counts, so its private ones are used, under a bounded version."""
    from sacrebleu.metrics import BLEU, CHRF

    return BLEU(references=[[""]]), CHRF(references=[[""]])  # a signature needs the number of references


def corpus_scores(bleu_stats_sum: Iterable[float], chrf_stats_sum: Iterable[float]) -> tuple[float, float]:
    """BLEU and chrF, from 0 to 100, of the segments whose statistics were summed element by element."""
    scored = zip(_metrics(), (bleu_stats_sum, chrf_stats_sum), strict=True)
    bleu, chrf = (float(metric._compute_score_from_stats(list(map(round, sums))).score) for metric, sums in scored)
    return bleu, chrf


def signatures() -> dict[str, str]:
    """sacreBLEU's signature under the keys "BLEU" and "chrF"."""
    bleu, chrf = _metrics()
    return {"BLEU": str(bleu.get_signature()), "chrF": str(chrf.get_signature())}


def _language(item: Item, side: str) -> str:
    name = item.extra.get(f"{side}_language", "")
    return LANGUAGES.get(name.lower(), name[:1].upper() + name[1:]) or side.capitalize()


@cache
def _warn_once(language: str) -> None:
    log.warning(f"BLEU's 13a tokeniser splits at spaces, which {language} does not use. Go by chrF for this task.")


class Translation(Kind):
    max_tokens = 384
    read = staticmethod(translation_items)

    def ask(self, item: Item, instruction: str | None = None) -> str:
        if not item.extra.get("target_language"):
            raise InputError("The file does not name the languages. Add `languages: en-de`, or the like, to the task.")
        default = f"Translate this text into {_language(item, 'target')}. Reply with the translation alone."
        return super().ask(item, default if instruction is None else instruction)

    def pose(self, item: Item) -> str:
        return f"{_language(item, 'source')}: {item.question}"

    def prefill(self, item: Item) -> str:
        return f"{_language(item, 'target')}:"

    def grade_one(self, item: Item, output: str) -> Grade:
        bleu, chrf = _metrics()
        language = _language(item, "target")
        if language in _WITHOUT_SPACES:
            _warn_once(language)
        text = re.sub(rf"\A\s*\**{re.escape(language)}(?::\*\*|\**:)", "", final_text(output))
        text = text.strip().partition(f"\n{_language(item, 'source')}:")[0]  # a next segment that the model invents
        # One line each, or BLEU's tokeniser would join the words around a hyphen at a line's end.
        segment, reference = " ".join(text.split()), " ".join(str(item.answer).split())
        [bleu_stats] = bleu._extract_corpus_statistics([segment], [[reference]])
        [chrf_stats] = chrf._extract_corpus_statistics([segment], [[reference]])
        score = chrf._compute_score_from_stats(chrf_stats).score / 100
        return Grade(None, None, score, bool(segment), list(bleu_stats), list(chrf_stats))


KINDS = {"translation": Translation()}
