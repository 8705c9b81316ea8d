"""The scripted model's side of a turn. Before each of its responses, the user saves a file."""

import threading
from collections.abc import Iterator
from pathlib import Path

from model import ToolCall

PROMPT = "Make parsing strict"
SUBAGENT_PROMPT = "Carry out the delegated part"

# Yields the calls of each response. It resumes when the agent sends their results.
Steps = Iterator[list[ToolCall]]


class Conversation:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.steps: Steps = iter([])
        self.subagent_steps: Steps = iter([])
        self.subagent_end = threading.Event()
        self.request_bodies: list[str] = []
        self.user_files: dict[str, str] = {}

    def respond(self, body: str) -> list[ToolCall]:
        self.request_bodies.append(body)
        is_subagent = PROMPT not in body and SUBAGENT_PROMPT in body
        calls = next(self.subagent_steps if is_subagent else self.steps, [])
        self.save_as_user()
        if is_subagent and not calls:
            self.subagent_end.set()
        return calls

    def save_as_user(self) -> None:
        """Writes a new file from the test's process, which is not a descendant of the agent."""
        name = f"user-{len(self.user_files):02}.txt"
        self.user_files[name] = "mine\n"
        (self.root / name).write_text("mine\n")


def read_files(directory: Path) -> dict[str, str]:
    return {path.name: path.read_text() for path in directory.iterdir() if path.suffix in (".py", ".txt")}
