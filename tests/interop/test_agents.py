"""The conformance suite: runs one turn of each real agent with the settings from `belay setup`, and then undoes it."""

import os
import time
from dataclasses import replace
from pathlib import Path

import pytest
from agents import AGENTS, DENIED_PROGRAM, Agent
from conftest import Sandbox
from conversation import PROMPT, SUBAGENT_PROMPT, Conversation, Steps, read_files
from model import serve_scripted_model
from recording import Recording

BODY = "    handle = open(path)\n    rows = handle.readlines()"
CODE = f"def load_rows(path):\n{BODY}\n    return parse(rows)\n"
VALID_EDIT = ("    return parse(rows)", "    return parse(rows, strict=True)")
# A guard reverts an edit that leaves edit markers in the file.
GUARDED_EDIT = (BODY, f"<<<<<<< SEARCH\n{BODY}\n=======\n    rows = []\n>>>>>>> REPLACE")
MCP_EDIT = {"path": "mcp.txt", "edits": [{"target_string": "before", "replacement_string": "after"}]}
ORIGINAL_FILES = {"a.py": CODE, "mcp.txt": "before\n", "old.txt": "old\n", "parallel.txt": "before\n"}
WAIT_TIMEOUT_SECONDS = 30
# Within this time after a background job's write, belay marks the user's save as uncertain.
JOB_ACTIVITY_SECONDS = 1

# belay cannot tell from a command which files these scripts write, so it must rely on the agent's events and processes.
SCRIPTS = {
    "replace.sh": "rm old.txt && echo new > new.txt",
    "write.sh": 'echo written > "$1"',
    # Blocks without activity until the test opens the pipe, after the tool call has returned.
    "background.sh": "read line < ../start && echo written > background.txt",
}


def list_steps(agent: Agent, conversation: Conversation, has_mcp: bool) -> Steps:
    root = conversation.root
    code_path, parallel_path = str(root / "a.py"), str(root / "parallel.txt")
    yield [agent.build_read(code_path), agent.build_read(parallel_path)]
    yield [agent.build_edit(code_path, *VALID_EDIT)]
    yield [agent.build_edit(code_path, "text that the file lacks", "replacement")]
    yield [agent.build_edit(code_path, *GUARDED_EDIT)]
    yield [agent.build_shell("sh replace.sh")]
    if agent.can_deny:
        yield [agent.build_shell(f"{DENIED_PROGRAM} denied.txt && sh write.sh denied.txt")]
    yield [agent.build_edit(parallel_path, "before", "after"), agent.build_shell("sh write.sh sibling.txt")]
    if has_mcp:
        yield [(agent.mcp_tool, MCP_EDIT)]
    if agent.build_subagent:
        yield [agent.build_subagent(SUBAGENT_PROMPT)]
        conversation.subagent_end.wait(WAIT_TIMEOUT_SECONDS)
    if agent.has_background_jobs:
        build_background = agent.build_background or (lambda command: agent.build_shell(f"{command} >&- 2>&- &"))
        yield [build_background("sh background.sh")]
        yield [agent.build_shell("ls")]
        finish_background_job(root)
    yield agent.final_calls


def finish_background_job(root: Path) -> None:
    """Unblocks `background.sh` and waits for its write. After a timeout, the test's assertion shows the missing file."""
    deadline = time.monotonic() + WAIT_TIMEOUT_SECONDS
    with (root.parent / "start").open("r+b", buffering=0) as pipe:
        pipe.write(b"\n")
        while not (root / "background.txt").exists() and time.monotonic() < deadline:
            time.sleep(0.05)
    time.sleep(JOB_ACTIVITY_SECONDS)


def list_expected_files(agent: Agent, has_mcp: bool) -> dict[str, str]:
    written_names = ["sibling.txt"]
    written_names += ["background.txt"] if agent.has_background_jobs else []
    written_names += ["subagent.txt"] if agent.build_subagent else []
    return dict.fromkeys(written_names, "written\n") | {
        "a.py": CODE.replace(*VALID_EDIT),
        "mcp.txt": "after\n" if has_mcp else "before\n",
        "new.txt": "new\n",
        "parallel.txt": "after\n",
    }


def test_undo_reverts_yielded_codex_command(sandbox: Sandbox) -> None:
    agent = replace(
        AGENTS["codex"],
        has_background_jobs=True,
        build_background=lambda command: ("exec_command", {"cmd": command, "yield_time_ms": 250}),
    )
    assert_turn_is_undone(sandbox, "codex", agent, "user")


@pytest.mark.parametrize("scope", ["project", "user"])
@pytest.mark.parametrize("agent_name", AGENTS)
def test_undo_reverts_turn_and_keeps_user_saves(sandbox: Sandbox, agent_name: str, scope: str) -> None:
    assert_turn_is_undone(sandbox, agent_name, AGENTS[agent_name], scope)


def assert_turn_is_undone(sandbox: Sandbox, agent_name: str, agent: Agent, scope: str) -> None:
    has_mcp = agent.has_project_mcp or scope == "user"
    for name, text in (ORIGINAL_FILES | SCRIPTS).items():
        (sandbox.root / name).write_text(text)
    os.mkfifo(sandbox.root.parent / "start")
    sandbox.run("git", "init", "-q")
    recording = Recording(sandbox) if scope == "project" and "RECORD_PAYLOADS" in os.environ else None
    sandbox.run_belay("setup", agent_name, *(["--user"] if scope == "user" else []))
    if recording:
        recording.start()

    conversation = Conversation(sandbox.root)
    conversation.steps = list_steps(agent, conversation, has_mcp)
    conversation.subagent_steps = iter([[agent.build_shell("sh write.sh subagent.txt")]])
    with serve_scripted_model(conversation.respond) as url:
        output = agent.run(sandbox, url, PROMPT)
    if recording:
        recording.save(agent_name)

    log = sandbox.run("belay", "log", "--limit", "100")
    assert read_files(sandbox.root) == list_expected_files(agent, has_mcp) | conversation.user_files, output + log
    assert any("belay reverted this edit" in body for body in conversation.request_bodies), log
    changes = sandbox.run_belay("log", "--author", agent_name, "--limit", "100")["changes"]
    assert len({change["turn"] for change in changes}) == 1, log
    assert {change["prompt"] or None for change in changes} == {PROMPT if agent.reports_prompt else None}, log

    with (sandbox.root / "a.py").open("a") as file:
        file.write("\n\n# mine\n")
    sandbox.run_belay("undo", "--turn")
    expected_files = ORIGINAL_FILES | conversation.user_files | {"a.py": CODE + "\n\n# mine\n"}
    assert read_files(sandbox.root) == expected_files, log


@pytest.mark.parametrize("agent_name", AGENTS)
def test_agent_runs_command_when_belay_is_missing(sandbox: Sandbox, agent_name: str) -> None:
    agent = AGENTS[agent_name]
    sandbox.run("git", "init", "-q")
    link = Recording(sandbox).link
    sandbox.run_belay("setup", agent_name)
    link.unlink()

    steps = iter([[agent.build_shell("echo new > new.txt")], agent.final_calls])
    with serve_scripted_model(lambda _body: next(steps, [])) as url:
        output = agent.run(sandbox, url, PROMPT)
    assert read_files(sandbox.root) == {"new.txt": "new\n"}, output
    assert sandbox.run_belay("log", "--author", agent_name)["changes"] == []


@pytest.mark.parametrize("agent_name", ["cline", "copilot", "droid", "pi", "qwen"])
def test_undo_reverts_turn_when_agent_starts_in_subdirectory(sandbox: Sandbox, agent_name: str) -> None:
    agent = AGENTS[agent_name]
    sandbox.run("git", "init", "-q")
    sandbox.run_belay("setup", agent_name)
    sandbox.root /= "subdirectory"
    sandbox.root.mkdir()

    steps = iter([[agent.build_shell("echo new > new.txt")], agent.final_calls])
    with serve_scripted_model(lambda _body: next(steps, [])) as url:
        output = agent.run(sandbox, url, PROMPT)
    assert read_files(sandbox.root) == {"new.txt": "new\n"}, output
    sandbox.run_belay("undo", "--turn")
    assert read_files(sandbox.root) == {}
