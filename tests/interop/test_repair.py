"""Runs inexact edits with each real agent's own edit tool."""

import json

import pytest
from agents import AGENTS
from conftest import Sandbox
from conversation import PROMPT
from model import ToolCall, serve_scripted_model

CODE = "def load_rows(path):\n\thandle = open(path)\n\treturn parse(handle, '$$ $&')\n"
# The file has tabs, and other spacing in the assignment.
INEXACT_TARGET = "    handle=open(path)\n    return parse(handle, '$$ $&')"
INEXACT_EDIT = (INEXACT_TARGET, INEXACT_TARGET.replace("parse", "parse_all"))
REFUSED_EDIT = ("\thandle = connect(url, timeout)\n\treturn parse(handle, '$$ $&')", "\treturn None")
REPAIRING_AGENTS = ["claude", "cline", "codex", "copilot", "droid", "gemini", "opencode", "pi"]
# What each agent reports when no user is present to approve an edit. pi has no approvals.
APPROVAL_REFUSALS = {
    "claude": "requested permissions to write",
    "cline": "approval",
    "codex": "approval request failed",
    "droid": "not permitted in this exec session",
    "gemini": "denied by policy",
    "copilot": "Permission denied because no interactive user",
    "opencode": "auto-rejecting",
}


def run_edits(sandbox: Sandbox, agent_name: str, edits: list[tuple[str, str, str]], *setup_options: str) -> str:
    """Makes the agent read and edit each `(name, old, new)`. Returns its output and its last request to the model."""
    agent = AGENTS[agent_name]
    sandbox.run("git", "init", "-q")
    sandbox.run_belay("setup", agent_name, *setup_options)
    steps = [[agent.build_read(str(sandbox.root / name)) for name in sorted({name for name, _, _ in edits})]]
    steps += [[agent.build_edit(str(sandbox.root / name), old, new)] for name, old, new in edits]
    steps.append(agent.final_calls)
    bodies: list[str] = []

    def respond(body: str) -> list[ToolCall]:
        bodies.append(body)
        return steps.pop(0) if steps else []

    with serve_scripted_model(respond) as url:
        output = agent.run(sandbox, url, PROMPT)
    request = json.loads(bodies[-1])
    # The first message can be the system prompt.
    return output + json.dumps(next(request[key] for key in ["messages", "input", "contents"] if key in request)[1:])


@pytest.mark.parametrize("agent_name", REPAIRING_AGENTS)
def test_inexact_edit_is_repaired(sandbox: Sandbox, agent_name: str) -> None:
    files = {"lf.py": CODE, "crlf.py": CODE.replace("\n", "\r\n")}
    for name, text in files.items():
        (sandbox.root / name).write_bytes(text.encode())

    output = run_edits(sandbox, agent_name, [("lf.py", *REFUSED_EDIT), *((name, *INEXACT_EDIT) for name in files)])
    for name, text in files.items():
        assert (sandbox.root / name).read_bytes().decode() == text.replace("parse", "parse_all"), output
    assert sandbox.run_belay("stats")["repaired"] == len(files)
    assert "belay could not repair this edit" in output


def test_failed_qwen_edit_gets_diagnostic(sandbox: Sandbox) -> None:
    (sandbox.root / "a.json").write_text('{\n  "name": "first",\n  "size": 1\n}\n')
    output = run_edits(sandbox, "qwen", [("a.json", '  "title": "second",\n  "size": 1', '  "size": 2')])
    assert "belay could not repair this edit" in output


def remove_edit_approval(sandbox: Sandbox, command: list[str], env: dict[str, str]) -> None:
    """Changes the command line and the environment of an agent, so that an edit requires the user's approval."""
    match command:
        case ["claude", *_]:
            command[command.index("--allowedTools") + 1] = "Bash"
        case ["cline", argument, *_] if argument != "auth":
            command += ["--auto-approve", "false"]
        case ["codex", *_]:
            command[command.index("--dangerously-bypass-approvals-and-sandbox")] = "--sandbox=read-only"
        case ["droid", *_]:
            command[command.index("--auto") : command.index("-m")] = []
        case ["gemini", *_]:
            # Without `argsPattern`, a non-interactive run does not offer the tool.
            policy_path = sandbox.user_home / ".gemini/policies/ask.toml"
            policy_path.write_text(
                '[[rule]]\ntoolName = "replace"\nargsPattern = "parse"\ndecision = "ask_user"\npriority = 900\n'
            )
        case ["copilot", *_]:
            del env["COPILOT_ALLOW_ALL"]
        case ["opencode", *_]:
            config = json.loads(env["OPENCODE_CONFIG_CONTENT"])
            env["OPENCODE_CONFIG_CONTENT"] = json.dumps(config | {"permission": {"edit": "ask"}})


@pytest.mark.parametrize(("agent_name", "refusal"), APPROVAL_REFUSALS.items())
def test_repaired_edit_requires_approval(
    sandbox: Sandbox, monkeypatch: pytest.MonkeyPatch, agent_name: str, refusal: str
) -> None:
    run_command = sandbox.run

    def run_without_approval(*arguments: str, **env: str) -> str:
        command = list(arguments)
        remove_edit_approval(sandbox, command, env)
        return run_command(*command, **env)

    monkeypatch.setattr(sandbox, "run", run_without_approval)
    (sandbox.root / "a.py").write_text(CODE)
    output = run_edits(sandbox, agent_name, [("a.py", *INEXACT_EDIT)], "--user")
    assert sandbox.run_belay("stats")["repaired"] == 1, output
    assert (sandbox.root / "a.py").read_text() == CODE, output
    assert refusal in output


def test_droid_diagnostic_omits_masked_secret(sandbox: Sandbox) -> None:
    token = "ghp_" + "a1B2c3D4e5F6g7H8i9" * 2
    (sandbox.root / "a.py").write_text(CODE.replace("open(path)", f'open(path, "{token}")'))
    output = run_edits(sandbox, "droid", [("a.py", *REFUSED_EDIT)])
    assert "The nearest text" in output
    assert token not in output
