"""The provider that every library calls: scripted replies, embeddings, and the count of both."""

import json
import re
import time
import zlib
from base64 import b64encode
from functools import cache

import numpy as np

from afterword import tokens
from afterword.text import to_json
from benchmarks.peers.script import texts
from benchmarks.peers.systems import DIMENSIONS
from tests.support import provider


def input_tokens(body):
    """All message text, plus the compact JSON of `tools` and `response_format`."""
    schemas = [to_json(body[key]) for key in ("tools", "response_format") if body.get(key)]
    return sum(map(tokens.count, [text for message in body["messages"] for text in texts(message)] + schemas))


def output_tokens(message):
    return sum(map(tokens.count, texts(message)))


@cache
def _direction(word):
    return np.random.default_rng(zlib.crc32(word.encode())).standard_normal(DIMENSIONS, np.float32)


def embedding(text):
    """As large as a real one, and texts that share words are near each other."""
    vector = sum(map(_direction, re.findall(r"\w+", text.lower())), _direction(""))
    return vector / np.linalg.norm(vector)


class Provider(provider.Provider):
    """Answers with `warm_up` until a request to /begin, and from then on with `script`, counting afresh."""

    def __init__(self, warm_up, script):
        super().__init__(warm_up)
        self._measured = script
        self._server.RequestHandlerClass = _Handler

    def begin(self, body):
        self.script, self.calls, self.embedded = self._measured, [], []
        return {}

    def completions(self, body):
        with self._lock:
            message = self.script(body)
        sent, made = input_tokens(body), output_tokens(message)
        self.calls.append({"at": time.monotonic(), "input": sent, "output": made})
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        usage = {"prompt_tokens": sent, "completion_tokens": made, "total_tokens": sent + made}
        head = {"id": f"r{len(self.calls)}", "object": "chat.completion", "created": int(time.time())}
        return head | {"model": body["model"], "choices": [choice], "usage": usage}

    def embeddings(self, body):
        given = [body["input"]] if isinstance(body["input"], str) else body["input"]
        self.embedded += (sizes := list(map(tokens.count, given)))
        packed = body.get("encoding_format") == "base64"
        vectors = [b64encode(v.tobytes()).decode() if packed else _rounded(v) for v in map(embedding, given)]
        data = [{"object": "embedding", "index": n, "embedding": vector} for n, vector in enumerate(vectors)]
        usage = dict.fromkeys(("prompt_tokens", "total_tokens"), sum(sizes))
        return {"object": "list", "model": body["model"], "data": data, "usage": usage}


def _rounded(vector):
    return vector.astype(float).round(9).tolist()  # about as many digits as OpenAI sends


class _Handler(provider._Handler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        served = self.server.provider
        routes = {"/v1/begin": served.begin, "/v1/chat/completions": served.completions}
        self._send(200, (routes | {"/v1/embeddings": served.embeddings})[self.path](body), {})
