"""The audit of a URL, against mocks of what each kind of server shows. The clock stands at 2025-12-03 11:30 UTC."""

import json

import pytest
from mock_server import completion, error

from datedrift_core.auditing import audit

pytestmark = pytest.mark.usefixtures("clock")


@pytest.mark.parametrize(
    ("said", "verdict"),
    [
        ("Today is Wednesday, **December 3, 2025**.", "clock"),
        ("2025-12-03", "clock"),
        ("3. Dezember 2025", "clock"),
        ("12/03/2025", "clock"),
        ("It is 4 December 2025.", "clock"),  # in Kiribati
        ("December 2nd, 2025", "clock"),  # on Baker Island
        ("December 5, 2025", "unknown"),
        ("November 3, 2025", "unknown"),
        ("2024-12-03", "unknown"),
        ("Some day in December 2025.", "unknown"),
        ("I do not know.", "unknown"),
    ],
)
def test_a_closed_provider_is_judged_by_what_its_model_says(said, verdict, server):
    server.answer(lambda _: completion(said, usage={"prompt_tokens": 25}))
    assert audit(server.url, model="m").date == verdict
    assert [body["messages"][:-1] for body in server.bodies] == [[], [{"role": "system", "content": ""}]]


@pytest.mark.parametrize(
    ("header", "counted", "verdict"),
    [
        ("Knowledge cutoff: 2024-06\nCurrent date: 2025-12-03\n", 30, "clock"),
        ("Today Date: 26 Jul 2024\n", 30, "fixed"),
        ("Knowledge cutoff: 2024-06\n", 30, "none"),
        ("Copyright 2025\n", 30, "unknown"),
        ("", 70, "unknown"),  # the completion went round the template
    ],
)
def test_vllm_shows_its_prompt_as_tokens(header, counted, verdict, server):
    server.answer(lambda _: completion("No idea.", usage={"prompt_tokens": counted}))
    server.routes["/tokenize"] = lambda _: {"tokens": list(range(30))}
    server.routes["/detokenize"] = lambda _: {"prompt": f"<|system|>{header}<|user|>What is today's date?"}
    assert audit(server.url, model="m").date == verdict


def test_a_date_pinned_to_today_is_no_clock(server):
    server.answer(lambda _: completion("2025-12-03"))
    server.routes["/apply-template"] = lambda _: {"prompt": "Today is 2025-12-03.\nWhat?"}
    for day, verdict in (("2025-12-03", "fixed"), ("{{ strftime_now('%F') }}", "clock")):
        template = f"Today is {day}.\n{{% for m in messages %}}{{{{ m.content }}}}{{% endfor %}}"
        server.routes["/props"] = lambda _, source=template: {"chat_template": source}
        assert audit(server.url, model="m").date == verdict


@pytest.mark.parametrize(
    ("template", "counted", "verdict"),
    [
        ("Date: {{ currentDate }} {{ .Prompt }}", 50, "clock"),
        ("{{ .Prompt }}", 28, "none"),
        ("{{ .Prompt }}", 80, "unknown"),
    ],
)
def test_ollama_shows_its_template(template, counted, verdict, server):
    server.answer(lambda _: completion("No idea.", usage={"prompt_tokens": counted}))
    server.routes["/api/show"] = lambda _: {"template": template}
    assert audit(server.url, model="m").date == verdict


def test_the_command(cli, server, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-0123456789")
    server.answer(lambda body: completion("2025-12-03, sk-0123456789") if len(body["messages"]) == 1 else error(400))
    server.routes["/v1/models"] = lambda _: {"data": [{"id": "only"}]}
    code, out, _ = cli("audit", server.url, "--json", "--check", "--api-key-env", "MY_KEY")
    result = json.loads(out)
    assert (code, result["date"], result["model"]) == (1, "clock", "only")
    assert result["cases"]["empty system message"] == "refused"
    assert "sk-0123456789" not in out
    assert server.headers[0]["authorization"] == "Bearer sk-0123456789"
    assert "states today's date" in cli("audit", server.url, "--model", "m")[1]


def test_no_answer_is_no_verdict(cli, server):
    server.answer(lambda _: error(503))
    assert cli("audit", server.url, "--model", "m")[:2] == (2, "")
    assert "--model" in cli("audit", server.url)[2]
    code, out, err = cli("audit", server.url.replace("//", "//me:hunter2@"), "--model", "m")
    assert code == 2
    assert "hunter2" not in out + err
