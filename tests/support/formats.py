"""One conversation in every format. Where an SDK exists, it builds the objects."""

import json
import warnings

from anthropic import types as anthropic
from google.genai import types as gemini
from langchain_core import messages as lc
from langchain_core.load import dumpd
from openai.types import responses
from openai.types.chat import ChatCompletion
from pydantic_ai import messages as pai

from tests.support.chat import assistant, user

SYSTEM, ASKED, LOOKING, FOUND = "Be brief.", "I live in Turin. Weather?", "Let me look.", "21 degrees"
ANSWER, THANKS, THOUGHT = "It is warm.", "Thanks!", "The user is probably called Zed."
ARGS = {"city": "Turin"}
JSON = '{"city":"Turin"}'
CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": JSON}}
DIALOGUE = [user(ASKED), assistant(LOOKING), assistant(ANSWER), user(THANKS)]
WITH_TOOLS = [
    user(ASKED),
    assistant(LOOKING, tool_calls=[CALL]),
    {"role": "tool", "content": FOUND, "tool_call_id": "c1"},
    *DIALOGUE[2:],
]


def completion(created=0, **message):
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **message}}
    return ChatCompletion(id="chatcmpl-1", object="chat.completion", created=created, model="m", choices=[choice])


def openai_chat():
    first = completion(content=LOOKING, tool_calls=[CALL], reasoning_content=THOUGHT).choices[0].message
    last = completion(content=f"<think>{THOUGHT}</think>\n\n{ANSWER}")
    return [{"role": "system", "content": SYSTEM}, user(ASKED), first, WITH_TOOLS[2], last, user(THANKS)]


def output_message(id, text):
    content = [responses.ResponseOutputText(type="output_text", text=text, annotations=[])]
    return responses.ResponseOutputMessage(type="message", id=id, role="assistant", status="completed", content=content)


def response(*output, created_at=0):
    fixed = {"object": "response", "model": "m", "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    return responses.Response(id="resp_1", created_at=created_at, output=list(output), **fixed)


def openai_responses():
    return [
        {"role": "developer", "content": SYSTEM},
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": ASKED}]},
        responses.ResponseReasoningItem(type="reasoning", id="r", summary=[{"type": "summary_text", "text": THOUGHT}]),
        output_message("msg_1", LOOKING),
        responses.ResponseFunctionToolCall(type="function_call", id="f", call_id="c1", name="weather", arguments=JSON),
        {"type": "function_call_output", "call_id": "c1", "output": FOUND},
        response(output_message("msg_2", ANSWER)),
        user(THANKS),
    ]


def anthropic_request():
    blocks = [
        anthropic.ThinkingBlock(type="thinking", thinking=THOUGHT, signature="s"),
        anthropic.TextBlock(type="text", text=LOOKING),
        anthropic.ToolUseBlock(type="tool_use", id="c1", name="weather", input=ARGS),
    ]
    last = anthropic.Message(
        id="msg_2",
        type="message",
        role="assistant",
        model="m",
        content=[anthropic.TextBlock(type="text", text=ANSWER)],
        usage=anthropic.Usage(input_tokens=1, output_tokens=1),
    )
    result = {"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": FOUND}]}
    return {"system": SYSTEM, "messages": [user(ASKED), assistant(blocks), user([result]), last, user(THANKS)]}


def gemini_contents():
    part = gemini.Part
    call = part.from_function_call(name="weather", args=ARGS)
    last = gemini.Candidate(content=gemini.ModelContent(ANSWER))
    return [
        gemini.UserContent(ASKED),
        gemini.ModelContent([part(text=THOUGHT, thought=True), part(text=LOOKING), call]),
        gemini.Content(role="user", parts=[part.from_function_response(name="weather", response={"result": FOUND})]),
        gemini.GenerateContentResponse(candidates=[last]),
        gemini.Content(parts=[part(text=THANKS)]),
    ]


def gemini_request():
    contents = gemini_contents()
    contents[3] = contents[3].candidates[0].content
    dumped = [content.model_dump(by_alias=True) for content in contents[:-1]]
    return {"systemInstruction": {"parts": [{"text": SYSTEM}]}, "contents": [*dumped, THANKS]}


def langchain():
    use = {"type": "tool_use", "id": "c1", "name": "weather", "input": ARGS}
    content = [{"type": "reasoning", "reasoning": THOUGHT}, LOOKING, use]
    return [
        lc.SystemMessage(SYSTEM),
        lc.HumanMessage(ASKED),
        lc.AIMessage(content, tool_calls=[{"id": "c1", "name": "weather", "args": ARGS}]),
        lc.ToolMessage(FOUND, tool_call_id="c1", name="weather", artifact=object),
        lc.AIMessageChunk(ANSWER[:5]) + lc.AIMessageChunk(ANSWER[5:]),
        lc.ChatMessage(THANKS, role="user"),
    ]


def pydantic_ai():
    call = pai.ToolCallPart("weather", ARGS, "c1")
    with warnings.catch_warnings(action="ignore"):  # deprecated, but stored histories are full of them
        retry = pai.RetryPromptPart("Answer in words.")
    return [
        pai.ModelRequest([pai.SystemPromptPart(SYSTEM), pai.UserPromptPart([ASKED, pai.CachePoint()])]),
        pai.ModelResponse([pai.ThinkingPart(THOUGHT), pai.TextPart(LOOKING), call]),
        pai.ModelRequest([pai.ToolReturnPart("weather", FOUND, "c1"), retry]),
        pai.ModelResponse([pai.TextPart(ANSWER)]),
        pai.ModelRequest([pai.UserPromptPart(THANKS)]),
    ]


def text(words):
    return {"type": "text", "text": words}


def vercel(tool=None):
    tool = tool or {
        "type": "tool-weather",
        "toolCallId": "c1",
        "state": "output-available",
        "input": ARGS,
        "output": FOUND,
    }
    step = {"type": "step-start"}
    parts = [step, {"type": "reasoning", "text": THOUGHT}, text(LOOKING), tool, step, text(ANSWER)]
    return [
        {"id": "1", "role": "user", "parts": [text(ASKED)]},
        {"id": "2", "role": "assistant", "parts": parts},
        {"id": "3", "role": "user", "parts": [text(THANKS)]},
    ]


def vercel_4():
    call = {"state": "result", "toolCallId": "c1", "toolName": "weather", "args": ARGS, "result": FOUND}
    messages = vercel({"type": "tool-invocation", "toolInvocation": call})
    return [user(ASKED, id="1"), messages[1] | {"content": LOOKING + ANSWER, "toolInvocations": [call]}, messages[2]]


def vercel_for_the_model():
    names = {"toolCallId": "c1", "toolName": "weather"}
    result = {"type": "tool-result", "output": {"type": "text", "value": FOUND}, **names}
    calling = assistant([text(LOOKING), {"type": "tool-call", "input": ARGS, **names}])
    return [user(ASKED), calling, {"role": "tool", "content": [result]}, *DIALOGUE[2:]]


def sharegpt():
    call = json.dumps({"name": "weather", "arguments": ARGS})
    speakers = ["system", "Human", "gpt", "function_call", "observation", "gpt", "human"]
    values = [SYSTEM, ASKED, LOOKING, call, FOUND, ANSWER, THANKS]
    return {"id": 7, "conversations": [{"from": a, "value": b} for a, b in zip(speakers, values, strict=True)]}


def node(parent, role, *parts, at=None, kind="text", **more):
    message = {"author": {"role": role}, "create_time": at, "content": {"content_type": kind, "parts": parts}}
    return {"parent": parent, "message": message | {"metadata": None} | more}


def chatgpt_export():
    voice = [{"content_type": "audio_transcription", "text": THANKS}, {"content_type": "audio_asset_pointer"}]
    mapping = {
        "root": {"parent": None, "message": None},
        "a": node("root", "user", THOUGHT, metadata={"is_visually_hidden_from_conversation": True}),
        "old": node("a", "user", "I live in Oslo.", at=1_700_000_005),
        "b": node("a", "user", ASKED, at=1_700_000_010.5),
        "c": node("b", "assistant", THOUGHT, kind="thoughts"),
        "d": node("c", "assistant", LOOKING, recipient="all"),
        "e": node("d", "assistant", JSON, recipient="web"),
        "f": node("e", "tool", FOUND),
        "g": node("f", "assistant", f"{ANSWER} \ue200cite\ue202turn0search1\ue201", at=1_700_000_020),
        "h": node("g", "user", *voice, kind="multimodal_text", at=1_700_000_030),
    }
    return {"create_time": 1_700_000_000, "current_node": "h", "mapping": dict(reversed(mapping.items()))}


def claude_export():
    def message(uuid, parent, sender, second, *content):
        at = f"2024-05-01T10:00:{second:02}.000000Z"
        flat = {"text": "This block is not supported", "attachments": [], "files": []}
        return {
            "uuid": uuid,
            "parent_message_uuid": parent,
            "sender": sender,
            "created_at": at,
            "content": content,
        } | flat

    root = "00000000-0000-4000-8000-000000000000"
    use = {"type": "tool_use", "id": None, "name": "weather", "input": ARGS}
    result = {"type": "tool_result", "name": "weather", "content": [text(FOUND)]}
    thinking = {"type": "thinking", "thinking": THOUGHT}
    messages = [
        message("old", root, "human", 0, text("I live in Oslo.")),
        message("a", root, "human", 10, text(ASKED)),
        message("b", "a", "assistant", 20, thinking, text(LOOKING), use, result, text(ANSWER)),
        message("c", "b", "human", 30, text(THANKS)),
    ]
    return {"uuid": "u", "created_at": "2024-05-01T10:00:00Z", "chat_messages": messages}


def as_json(items):
    return json.loads(json.dumps(items, default=lambda item: item.model_dump(mode="json")))


def plain_langchain():
    return [
        message.model_copy(update={"artifact": None}) if message.type == "tool" else message for message in langchain()
    ]


FORMATS = {
    "OpenAI chat": openai_chat,
    "OpenAI chat, JSON": lambda: {"messages": as_json(openai_chat())},
    "Responses": openai_responses,
    "Responses, JSON": lambda: as_json(openai_responses()),
    "Anthropic": anthropic_request,
    "Anthropic, JSON": lambda: as_json(anthropic_request()),
    "Gemini": gemini_contents,
    "Gemini, JSON": lambda: as_json(gemini_contents()),
    "Gemini, camelCase": gemini_request,
    "LangChain": langchain,
    "LangChain, model_dump": lambda: as_json(plain_langchain()),
    "LangChain, messages_to_dict": lambda: lc.messages_to_dict(plain_langchain()),
    "LangChain, dumpd": lambda: dumpd(plain_langchain()),
    "PydanticAI": pydantic_ai,
    "PydanticAI, JSON": lambda: json.loads(pai.ModelMessagesTypeAdapter.dump_json(pydantic_ai())),
    "Vercel": vercel,
    "Vercel 4": vercel_4,
    "Vercel, for the model": vercel_for_the_model,
    "ShareGPT": sharegpt,
    "ChatGPT export": chatgpt_export,
    "Claude export": claude_export,
    "mixed": lambda: [("human", ASKED), langchain()[2], *openai_responses()[5:7], gemini_contents()[-1]],
}
