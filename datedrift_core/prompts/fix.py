"""The fix, ready to use: a tokenizer folder with the pinned template, and the line that hands it to each tool."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date as Date
from pathlib import Path
from shlex import quote
from typing import Any

from datedrift_core.dates import parse_date
from datedrift_core.errors import InputError, log, suggest
from datedrift_core.prompts.auditing import HARMONY, preformatted
from datedrift_core.prompts.probes import usable_probes
from datedrift_core.prompts.rewriting import NO_DATE, rewrite
from datedrift_core.prompts.sources import Target, is_gguf, load_named, model_folder, name_of
from datedrift_core.prompts.template import ChatTemplate, limited

_VOCABULARIES = ("tokenizer.json", "vocab*", "*.model", "*.tiktoken")
_TOKENIZER_FILES = (*_VOCABULARIES, "tokeniz*", "merges.txt", "*_tokens*.json", "config.json", "configuration*.py")
_TEMPLATE_FILE, _RECIPES_FILE = "chat_template.jinja", "datedrift.txt"


@dataclass(frozen=True)
class Fix:
    """A template with its date pinned or removed. It shows itself in Jupyter."""

    template: str | None
    recipes: dict[str, str] = field(default_factory=dict)  # the line for each tool; none if there is nothing to pin
    notes: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n".join([*(f"{tool + ':':<23}{line}" for tool, line in self.recipes.items()), *self.notes])

    def _repr_html_(self) -> str:
        folded = f"<details><summary>The rewritten template</summary>{preformatted(self.template or '')}</details>"
        lines = (f"<b>{tool}</b>{preformatted(line)}" for tool, line in self.recipes.items())
        return "".join([*lines, *map(preformatted, self.notes), folded if self.recipes else ""])


@dataclass(frozen=True)
class Pin:
    """What to pin: the arguments of `datedrift pin`."""

    target: Target
    name: str | None = None
    revision: str | None = None
    variables: Mapping[str, Any] | None = None
    model: str | None = None  # whose template the target is, where that is a file

    def load(self) -> ChatTemplate:
        templates, origin = load_named(self.target, self.revision, self.variables), name_of(self.target)
        if not templates:
            raise InputError(f"{origin}: there is no chat template, so no date to pin. Give an instruct model.")
        chosen = self.name or (next(iter(templates)) if len(templates) == 1 else "default")
        if chosen not in templates:
            raise InputError(f'{origin}: no template is named "{chosen}" (--name). {suggest(chosen, templates)}')
        if others := [other for other in templates if other != chosen]:
            log.warning(f'{origin}: this is the template "{chosen}"; --name picks another: {", ".join(others)}.')
        return templates[chosen]

    def fix(self, template: ChatTemplate, date: Date | str | None, out: str | Path | None = None) -> Fix:
        """Pin `template` to `date`, or remove its date. Without `out`, the first recipe writes the folder."""
        day = None if date is None else parse_date(date)
        # A template that never ends should not get the longer time that a rewrite may need.
        limited(usable_probes, template)
        source, notes = limited(rewrite, template, day, patience=8)
        path, model = Path(name_of(self.target)).expanduser(), self.model
        in_folder = path.name == "tokenizer_config.json" or not path.is_file()
        if not model and isinstance(self.target, str | Path) and in_folder:
            model = str(path.parent if path.is_file() else path)
        folder = Path(out or f"{Path(model).name if model else path.stem}-{day or 'undated'}").expanduser()
        recipes = {} if out else {"datedrift": self._command(day, folder)}
        recipes |= self._recipes(model, path, folder)
        if HARMONY in notes and (line := recipes.pop("vLLM", None)):
            recipes |= {"vLLM": f"VLLM_SYSTEM_START_DATE={day} {line.rpartition(' --')[0]}"} if day else {}
            notes += [] if day else ["So the date cannot be removed there: use --date."]
        if not model and NO_DATE not in notes:
            notes.append("With --model ID, the folder gets that model's tokenizer, which lm-evaluation-harness needs.")
        fix = Fix(source, {} if NO_DATE in notes else recipes, notes)
        if out:
            _write_folder(folder, _tokenizer_files(model, self.revision, source) if model else {}, fix)
        return fix

    def _command(self, day: Date | None, folder: Path) -> str:
        flags = [("--name", self.name), ("--model", self.model), ("--revision", self.revision)]
        flags += [("--var", f"{name}:={json.dumps(value)}") for name, value in (self.variables or {}).items()]
        given = " ".join(f"{flag} {quote(value)}" for flag, value in [*flags, ("--out", str(folder))] if value)
        return f"datedrift pin {quote(name_of(self.target))} {f'--date {day}' if day else '--remove'} {given}"

    def _recipes(self, model: str | None, target: Path, folder: Path) -> dict[str, str]:
        file, revision = str(folder / _TEMPLATE_FILE), self.revision
        gguf = str(target) if is_gguf(target) else f"{Path(model or 'MODEL').name}.gguf"
        recipes = {"llama.cpp": f"llama-server -m {quote(gguf)} --jinja --chat-template-file {quote(file)}"}
        vllm = f"vllm serve {quote(model or 'MODEL')}" + (f" --revision {quote(revision)}" if revision else "")
        if model:
            settings = quote(f"pretrained={model},tokenizer={folder}" + (f",revision={revision}" if revision else ""))
            harness = f"lm_eval --model hf --model_args {settings} --apply_chat_template --tasks TASKS"
            recipes |= {"lm-evaluation-harness": harness, "vLLM": f"{vllm} --tokenizer {quote(str(folder))}"}
            recipes["transformers"] = f"tokenizer = AutoTokenizer.from_pretrained({str(folder)!r})"
        elif not is_gguf(target):
            recipes["vLLM"] = f"{vllm} --chat-template {quote(file)}"
            recipes["transformers"] = f"tokenizer.chat_template = open({file!r}, encoding='utf-8').read()"
        return recipes


def pin(
    target: Target,
    date: Date | str | None = None,
    *,
    remove: bool = False,
    name: str | None = None,
    revision: str | None = None,
    variables: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    model: str | None = None,
) -> str:
    """The source of the target's chat template, with its date fixed at `date` or removed.

    `name` picks a named template. `out` is a folder to write, which transformers, lm-evaluation-harness and vLLM take
    as a tokenizer. Where the target is a template's file, `model` says whose tokenizer goes with it.
    """
    if remove == (date is not None):
        raise InputError("Give either a date to pin the template to, or remove=True.")
    request = Pin(target, name, revision, variables, model)
    fix = request.fix(request.load(), date, out)
    for note in fix.notes:
        log.warning(f"{name_of(target)}: {note}")
    return str(fix.template)


def _tokenizer_files(model: str, revision: str | None, template: str) -> dict[str, bytes]:
    """Copies, since a tokenizer that one version of transformers has saved may not load in another."""
    folder = model_folder(model, revision, _TOKENIZER_FILES)
    if not any(any(folder.glob(pattern)) for pattern in _VOCABULARIES):
        raise InputError(f"{model} has no tokenizer.json or other vocabulary. Name the whole model with --model.")
    paths = (path for pattern in _TOKENIZER_FILES for path in folder.glob(pattern))
    files = {path.name: path.read_bytes() for path in paths if path.is_file()}
    config = json.loads(files.get("tokenizer_config.json", "{}")) | {"chat_template": template}
    return files | {"tokenizer_config.json": json.dumps(config, indent=2).encode()}


def _write_folder(folder: Path, files: Mapping[str, bytes], fix: Fix) -> None:
    if folder.is_file() or (any(folder.glob("*")) and not (folder / _RECIPES_FILE).is_file()):
        raise InputError(f"{folder} holds files that `pin` did not write. Give --out a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for stale in {path for pattern in _TOKENIZER_FILES for path in folder.glob(pattern)}:
        stale.unlink()
    contents = {_RECIPES_FILE: fix.text.encode(), **files, _TEMPLATE_FILE: str(fix.template).encode()}
    for name, content in contents.items():
        (folder / name).write_bytes(content)
