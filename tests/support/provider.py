"""A scripted, OpenAI-compatible provider on loopback."""

import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODEL = "openai/scripted"


@dataclass
class Call:
    body: dict
    headers: dict
    at: float = field(default_factory=time.monotonic)

    @property
    def system(self):
        return self.body["messages"][0]["content"]

    @property
    def user(self):
        return self.body["messages"][1]["content"]

    @property
    def said(self):
        """The first line of each of the user's messages."""
        return re.findall(r"^user: (.*)$", self.user, re.M)

    @property
    def schema(self):
        if "tools" in self.body:
            return self.body["tools"][0]["function"]["parameters"]
        return self.body["response_format"]["json_schema"]["schema"]

    @property
    def is_control(self):
        return self.said == ["Hello, can you help me?"]


@dataclass
class Error:
    status: int
    message: str = "scripted failure"
    code: str | None = None
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    """Sent as the message's content, whatever was asked for."""

    text: str | None
    finish_reason: str = "stop"


def reply(summary="They talked.", **parts):
    return {"summary": summary, "profile": {}, "implied": [], "retracted": [], "notes": [], "settled": []} | parts


def claim(field, value, quote):
    return {"field": field, "value": value, "quote": quote}


SENSES = ["cat kitten", "swim pool", "csv spreadsheet", "lives moved", "deploy release", "piano music", "tea drink"]


def meanings(texts, dimensions=8):
    """An embedder for which the words of each of SENSES mean the same, and other words next to nothing."""
    senses = [[float(any(word in text.lower() for word in sense.split())) for sense in SENSES] for text in texts]
    return [[*vector, *[0.01] * (dimensions - len(SENSES))] for vector in senses]


def fact(text, **parts):
    return {"text": text, **parts}


def link(source, relation, target):
    return {"source": source, "relation": relation, "target": target}


class Provider:
    """Answers with the next of `replies`, or else with `script(call)`. Control calls use up none of `replies`."""

    def __init__(self, script=None, keep_calls=True):
        self.script = script or (lambda call: reply())
        self.replies = []
        self.calls = []
        self.embedded = []
        self.count = self.in_flight = self.most_in_flight = 0
        self._keep_calls, self._lock = keep_calls, threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, call):
        with self._lock:
            self.calls += [call] if self._keep_calls else []
            self.count += 1
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
            answer = self.replies.pop(0) if self.replies and not call.is_control else self.script
        try:
            return answer(call) if callable(answer) else answer
        finally:
            with self._lock:
                self.in_flight -= 1


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024
    block_on_close = False

    def handle_error(self, request, client_address):
        with suppress(ConnectionError, json.JSONDecodeError):  # the worker hung up, or was killed
            raise


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        call = Call(json.loads(raw), {name.lower(): value for name, value in self.headers.items()})
        if self.path.endswith("/embeddings"):
            return self._embeddings(call.body)
        answer = self.server.provider.answer(call)
        if isinstance(answer, Error):
            body = {"error": {"message": answer.message, "type": answer.code, "code": answer.code}}
            return self._send(answer.status, body, answer.headers)
        text = answer.text if isinstance(answer, Raw) else json.dumps(answer)
        message = {"role": "assistant", "content": text}
        if "tools" in call.body and not isinstance(answer, Raw):
            function = {"name": call.body["tools"][0]["function"]["name"], "arguments": text}
            message |= {"content": None, "tool_calls": [{"id": "c", "type": "function", "function": function}]}
        choice = {"index": 0, "message": message, "finish_reason": getattr(answer, "finish_reason", "stop")}
        usage = {"prompt_tokens": len(raw) // 4, "completion_tokens": len(text or "") // 4 + 1}
        usage["total_tokens"] = sum(usage.values())
        head = {"id": "r", "object": "chat.completion", "created": 0, "model": call.body["model"]}
        return self._send(200, head | {"choices": [choice], "usage": usage}, {})

    def _embeddings(self, body):
        self.server.provider.embedded += body["input"]
        data = [{"object": "embedding", "index": n, "embedding": v} for n, v in enumerate(meanings(body["input"]))]
        usage = {"prompt_tokens": 1, "total_tokens": 1}
        self._send(200, {"object": "list", "model": body["model"], "data": data, "usage": usage}, {})

    def _send(self, status, body, headers):
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
