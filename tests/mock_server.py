"""An OpenAI-compatible server on loopback, whose replies a test scripts."""

import json
import math
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(text, top=None, finish="stop", **fields):
    """`top` maps the likeliest first tokens to their probabilities."""
    listed = [{"token": token, "logprob": math.log(share)} for token, share in (top or {}).items()]
    logprobs = top and {"content": [{"token": text, "logprob": 0, "top_logprobs": listed}]}
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish, "logprobs": logprobs}
    return {"model": "mock-1", "system_fingerprint": "fp_a", "choices": [choice], **fields}


def error(status, message="no", headers=None, **fields):
    return status, {"error": {"message": message, **fields}}, headers or {}


def item_of(body):
    """The number of the question of `quizzes.quiz_rows` that a request asks."""
    return int(re.search(r"What is (\d+)", body["messages"][-1]["content"])[1])


def right_answer(body):
    return completion("ABCD"[item_of(body) % 4])


class MockServer(ThreadingHTTPServer):
    """`routes` maps a path to a function of the request's body, which gives a body or (status, body, headers)."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.routes = {"/v1/chat/completions": right_answer}
        self.bodies, self.headers = [], []  # of the requests for completions
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def answer(self, function):
        self.routes["/v1/chat/completions"] = function

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        if self.path.endswith("completions"):
            self.server.bodies.append(body)
            self.server.headers.append({name.lower(): value for name, value in self.headers.items()})
        reply = self.server.routes.get(self.path, lambda _: error(404, "not found"))(body)
        if reply is None:
            return  # the connection closes with no reply
        status, content, headers = reply if isinstance(reply, tuple) else (200, reply, {})
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST

    def log_message(self, *_):
        pass
