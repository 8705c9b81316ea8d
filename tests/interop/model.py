"""A mock model server on localhost that streams scripted tool calls in each vendor's protocol."""

import itertools
import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]
# A tool's name and its arguments. A string is the input of a free-form tool.
ToolCall = tuple[str, Json | str]
# Maps the body of a request to the calls of the response. Without calls, the response is the final text.
Script = Callable[[str], list[ToolCall]]

FINAL_TEXT = "Done."
call_numbers = itertools.count()


def build_anthropic_events(calls: list[ToolCall]) -> list[Json]:
    blocks = [
        (
            {"type": "tool_use", "id": f"toolu_{next(call_numbers)}", "name": name, "input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(arguments)},
        )
        for name, arguments in calls
    ] or [({"type": "text", "text": ""}, {"type": "text_delta", "text": FINAL_TEXT})]
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{next(call_numbers)}", "type": "message", "role": "assistant", "model": "scripted"}
    events: list[Json] = [{"type": "message_start", "message": message | {"content": [], "usage": usage}}]
    for index, (block, delta) in enumerate(blocks):
        events += [
            {"type": "content_block_start", "index": index, "content_block": block},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    return [
        *events,
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if calls else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def build_responses_item(name: str, arguments: Json | str) -> Json:
    namespace, _, name = name.rpartition(".")
    item = {"call_id": f"call_{next(call_numbers)}", "name": name} | ({"namespace": namespace} if namespace else {})
    if isinstance(arguments, str):
        return item | {"type": "custom_tool_call", "input": arguments}
    return item | {"type": "function_call", "arguments": json.dumps(arguments)}


def build_responses_events(calls: list[ToolCall]) -> list[Json]:
    final_item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": FINAL_TEXT}]}
    items = [build_responses_item(*call) for call in calls] or [final_item]
    response = {"id": f"resp_{next(call_numbers)}"}
    return [
        {"type": "response.created", "response": response},
        *({"type": "response.output_item.done", "item": item} for item in items),
        {"type": "response.completed", "response": response},
    ]


def build_chat_events(calls: list[ToolCall]) -> list[Json]:
    tool_calls = [
        {
            "index": index,
            "id": f"call_{next(call_numbers)}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(arguments)},
        }
        for index, (name, arguments) in enumerate(calls)
    ]
    delta = {"role": "assistant"} | ({"tool_calls": tool_calls} if calls else {"content": FINAL_TEXT})
    chunk = {"id": f"chat_{next(call_numbers)}", "object": "chat.completion.chunk", "created": 1, "model": "scripted"}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    last_choice = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if calls else "stop"}
    return [
        chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        chunk | {"choices": [last_choice], "usage": usage},
    ]


def build_gemini_events(calls: list[ToolCall]) -> list[Json]:
    parts = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in calls] or [{"text": FINAL_TEXT}]
    return [{"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}]


EVENT_BUILDERS = {
    "/messages": build_anthropic_events,
    "/responses": build_responses_events,
    "/chat/completions": build_chat_events,
    ":streamGenerateContent": build_gemini_events,
}


@contextmanager
def serve_scripted_model(script: Script) -> Iterator[str]:
    """Yields the base URL of a server that answers with `script`. A request that offers no tools gets the final text."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"])).decode()
            path = self.path.split("?")[0]
            build_events = next((builder for suffix, builder in EVENT_BUILDERS.items() if path.endswith(suffix)), None)
            if not build_events:
                self.send_error(404)
                return
            events = build_events(script(body) if json.loads(body).get("tools") else [])
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for event in events:
                name = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
            if build_events is build_chat_events:
                self.wfile.write(b"data: [DONE]\n\n")

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
