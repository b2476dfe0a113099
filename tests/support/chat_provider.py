"""The scripted provider as an agent meets it: with streams, tool calls and the responses endpoint."""

import json
from dataclasses import dataclass
from itertools import count

from tests.support.provider import Call, Error, Provider, _Handler, reply

serial = count()


@dataclass
class Say:
    """`tool` names a tool to call. With `breaks`, a stream ends in an error after the first word."""

    text: str = ""
    tool: str | None = None
    breaks: bool = False
    arguments: str = "{}"


class ChatProvider(Provider):
    """An agent's call takes the next of `says`, or else "Hello there." The worker's calls go to `digest`."""

    def __init__(self, digest=None, keep_calls=True):
        super().__init__(self._script, keep_calls)
        self.says, self.digest = [], digest or (lambda call: reply())
        self._server.RequestHandlerClass = _ChatHandler

    def _script(self, call):
        if "response_format" in call.body:
            return self.digest(call)
        return self.says.pop(0) if self.says else Say("Hello there.")

    @property
    def prompts(self):
        """All that the model was given in each of the agent's calls, as text."""
        return [json.dumps(call.body) for call in self.calls if "response_format" not in call.body]


class _ChatHandler(_Handler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = self.server.provider.answer(Call(body, {}))
        if isinstance(answer, Error):
            return self._send(answer.status, {"error": {"message": answer.message}}, answer.headers)
        say = answer if isinstance(answer, Say) else Say(json.dumps(answer))
        whole, events = (_response if self.path.endswith("/responses") else _completion)(say, body["model"])
        if not body.get("stream"):
            return self._send(200, whole, {})
        if say.breaks:
            first = next(index for index, event in enumerate(events) if say.text.split()[0] in json.dumps(event))
            events = [*events[: first + 1], {"error": {"message": "broke off"}}]
        data = "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode() + b"data: [DONE]\n\n"
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)
        return None


def _words(text):
    return [f" {word}" if index else word for index, word in enumerate(text.split())]


def _completion(say, model):
    message = {"role": "assistant", "content": say.text or None}
    deltas = [{"role": "assistant"}, *({"content": word} for word in _words(say.text))]
    if say.tool:
        function = {"name": say.tool, "arguments": say.arguments}
        call = {"id": f"call_{next(serial)}", "type": "function", "function": function}
        message["tool_calls"] = [call]
        opening = call | {"index": 0, "function": {"name": say.tool, "arguments": "{"}}
        rest = {"index": 0, "function": {"arguments": say.arguments[1:]}}
        deltas += [{"tool_calls": [opening]}, {"tool_calls": [rest]}]
    end = {"index": 0, "finish_reason": "tool_calls" if say.tool else "stop"}
    choices = [*({"index": 0, "delta": delta, "finish_reason": None} for delta in deltas), end | {"delta": {}}]
    head = {"id": f"chatcmpl-{next(serial)}", "created": 1_800_000_000, "model": model}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    whole = head | {"object": "chat.completion", "choices": [end | {"message": message}], "usage": usage}
    return whole, [head | {"object": "chat.completion.chunk", "choices": [choice]} for choice in choices]


def _response(say, model):
    head = {"id": f"resp_{next(serial)}", "object": "response", "created_at": 1_800_000_000, "model": model}
    head |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "output": [], "status": "in_progress"}
    output, events = [], [{"type": "response.created", "response": head}]
    if say.text:
        part = {"type": "output_text", "text": "", "annotations": []}
        item = {"type": "message", "id": f"msg_{next(serial)}", "role": "assistant", "status": "completed"}
        at = {"item_id": item["id"], "output_index": 0, "content_index": 0}
        output.append(item | {"content": [part | {"text": say.text}]})
        events += [
            {"type": "response.output_item.added", "output_index": 0, "item": item | {"content": []}},
            {"type": "response.content_part.added", "part": part} | at,
            *({"type": "response.output_text.delta", "delta": word, "logprobs": []} | at for word in _words(say.text)),
            {"type": "response.output_item.done", "output_index": 0, "item": output[0]},
        ]
    if say.tool:
        item = {"type": "function_call", "id": f"fc_{next(serial)}", "call_id": f"call_{next(serial)}"}
        output.append(item | {"name": say.tool, "arguments": say.arguments, "status": "completed"})
        for state in ("added", "done"):
            events.append(
                {"type": f"response.output_item.{state}", "output_index": len(output) - 1, "item": output[-1]}
            )
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    whole = head | {"output": output, "status": "completed", "usage": usage}
    events.append({"type": "response.completed", "response": whole})
    return whole, [event | {"sequence_number": number} for number, event in enumerate(events)]
