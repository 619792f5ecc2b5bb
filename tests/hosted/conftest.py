import json
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from mock_server import MockServer
from quizzes import write_quiz

from datedrift_core.engines.http.client import Server
from datedrift_core.study import api


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The pauses between retries, which are recorded and not taken."""
    seconds = []
    monkeypatch.setattr(Server, "_pause", lambda _, wait: seconds.append(wait))
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    return seconds


@pytest.fixture
def clock(monkeypatch):
    time = SimpleNamespace(now=datetime(2025, 12, 3, 11, 30, tzinfo=UTC))
    monkeypatch.setattr(api, "now", lambda: time.now)
    return time


@pytest.fixture
def server():
    mock = MockServer()
    yield mock
    mock.close()


@pytest.fixture
def write_study(tmp_path, server):
    """Eight sums for the mock server. Gives the study's file, whose run belongs in `tmp_path / "run"`."""

    def write(model=(), **keys):
        models = [{"id": "mock:1b", "url": server.url, **dict(model)}]
        study = {"name": "week", "models": models, "tasks": [str(write_quiz(tmp_path / "quiz.jsonl"))], **keys}
        (tmp_path / "study.yaml").write_text(json.dumps(study))
        return tmp_path / "study.yaml"

    return write
