"""Types belay's commands as the prompt of each real agent whose hooks can block a prompt."""

import json
import subprocess

import pytest
from agents import AGENTS
from conftest import Sandbox
from model import ToolCall, serve_scripted_model

# Cline's hooks receive no prompt, and neither do Droid's under `droid exec`.
CHAT_AGENTS = ["claude", "codex", "copilot", "gemini", "opencode", "pi", "qwen"]


def record_turn(sandbox: Sandbox) -> None:
    """Records a turn that creates `new.txt`, through hook payloads."""
    call = {"tool_name": "Write", "tool_input": {"file_path": "new.txt"}}
    for event in ["UserPromptSubmit", "PreToolUse", "PostToolUse"]:
        if event == "PostToolUse":
            (sandbox.root / "new.txt").write_text("new\n")
        payload = json.dumps({"hook_event_name": event, "session_id": "earlier"} | call)
        command = ["belay", "hook", "claude"]
        subprocess.run(command, input=payload.encode(), cwd=sandbox.root, env=sandbox.env, check=True)


def assert_prompt_reverts_turn(sandbox: Sandbox, agent_name: str, prompt: str) -> None:
    sandbox.run("git", "init", "-q")
    sandbox.run_belay("setup", agent_name)
    record_turn(sandbox)
    request_bodies: list[str] = []

    def record_request(body: str) -> list[ToolCall]:
        request_bodies.append(body)
        return []

    # Some agents exit with an error status after a blocked prompt.
    sandbox.checks_status = False
    with serve_scripted_model(record_request) as url:
        output = AGENTS[agent_name].run(sandbox, url, prompt)
    assert not (sandbox.root / "new.txt").exists(), output
    assert not request_bodies, output
    # `codex exec` prints no text from a hook.
    assert ("UserPromptSubmit Blocked" if agent_name == "codex" else "belay undo finished") in output, output


@pytest.mark.parametrize("agent_name", CHAT_AGENTS)
def test_prompt_reverts_turn_without_model_call(sandbox: Sandbox, agent_name: str) -> None:
    assert_prompt_reverts_turn(sandbox, agent_name, "belay undo @1")


@pytest.mark.parametrize("agent_name", ["claude", "gemini", "pi", "qwen"])
def test_slash_command_reverts_turn_without_model_call(sandbox: Sandbox, agent_name: str) -> None:
    assert_prompt_reverts_turn(sandbox, agent_name, "/belay undo @1")
