"""Checks that belay's messages about a prompt, a write and the end of a turn reach the model of each real agent."""

import re

import pytest
from agents import AGENTS
from conftest import Sandbox
from conversation import PROMPT, Steps
from model import ToolCall, serve_scripted_model

SETTINGS = "".join(f"option_{number} = {number}\n" for number in range(8))
# These agents continue when their stop hook asks them to.
STOP_AGENTS = ["claude", "codex", "copilot", "droid", "gemini", "qwen"]
# These agents refuse a write of a file that has changed since they read it.
STALE_WRITE_REFUSALS = {"claude": "modified since", "qwen": "modified since"}
# The arguments that make each agent continue its last session.
RESUME_OPTIONS = {
    "claude": ["--continue"],
    "codex": ["resume", "--last"],
    "copilot": ["--continue"],
    "gemini": ["--resume", "latest"],
    "opencode": ["--continue"],
    "pi": ["--continue"],
    "qwen": ["--continue"],
}


@pytest.fixture(autouse=True)
def set_up_project(sandbox: Sandbox, agent_name: str) -> None:
    (sandbox.root / "a.py").write_text(SETTINGS)
    sandbox.run("git", "init", "-q")
    sandbox.run_belay("setup", agent_name)


def run_steps(sandbox: Sandbox, agent_name: str, steps: Steps) -> list[str]:
    """Runs one prompt, and returns the body of each request to the model."""
    agent = AGENTS[agent_name]
    bodies: list[str] = []
    final_steps = iter([agent.final_calls])

    def build_response(body: str) -> list[ToolCall]:
        bodies.append(body)
        return next(steps, None) or next(final_steps, [])

    with serve_scripted_model(build_response) as url:
        agent.run(sandbox, url, PROMPT)
    return bodies


@pytest.mark.parametrize("agent_name", STOP_AGENTS)
def test_stop_reports_broken_file_once_in_same_turn(sandbox: Sandbox, agent_name: str) -> None:
    agent, path = AGENTS[agent_name], str(sandbox.root / "a.py")
    steps = [
        [agent.build_read(path)],
        [agent.build_edit(path, "option_3 = 3", "option_3 = (3")],
        [],
        [agent.build_edit(path, "option_5 = 5", "option_5 = 50")],
    ]
    bodies = run_steps(sandbox, agent_name, iter(steps))
    assert [body.count("left a syntax error in a.py") > 0 for body in bodies] == [False] * 3 + [True] * 2
    assert "option_5 = 50" in (sandbox.root / "a.py").read_text()
    sandbox.run_belay("undo", "--turn")
    assert (sandbox.root / "a.py").read_text() == SETTINGS


@pytest.mark.parametrize("agent_name", [name for name, agent in AGENTS.items() if agent.build_write])
def test_stale_write_keeps_user_save(sandbox: Sandbox, agent_name: str) -> None:
    agent, path = AGENTS[agent_name], sandbox.root / "a.py"
    user_text = SETTINGS.replace("= 1", "= 10")

    def list_steps() -> Steps:
        assert agent.build_write
        yield [agent.build_read(str(path))]
        path.write_text(user_text)
        yield [agent.build_write(str(path), SETTINGS.replace("= 6", "= 60"))]

    body = run_steps(sandbox, agent_name, list_steps())[-1]
    refusal = STALE_WRITE_REFUSALS.get(agent_name)
    assert (refusal or "belay merged your write") in body, body[-1500:]
    assert path.read_text() == (user_text if refusal else user_text.replace("= 6", "= 60"))


@pytest.mark.parametrize("agent_name", RESUME_OPTIONS)
def test_prompt_after_undo_names_reverted_file(
    sandbox: Sandbox, monkeypatch: pytest.MonkeyPatch, agent_name: str
) -> None:
    agent, path = AGENTS[agent_name], str(sandbox.root / "a.py")
    steps = [[agent.build_read(path)], [agent.build_edit(path, "option_3 = 3", "option_3 = 30")]]
    run_steps(sandbox, agent_name, iter(steps))
    sandbox.run_belay("undo", "--turn")

    run_command = sandbox.run

    def run_resumed(*command: str, **env: str) -> str:
        # Codex takes its prompt after the subcommand.
        index = -1 if agent_name == "codex" else len(command)
        return run_command(*command[:index], *RESUME_OPTIONS[agent_name], *command[index:], **env)

    monkeypatch.setattr(sandbox, "run", run_resumed)
    body = run_steps(sandbox, agent_name, iter([]))[0]
    assert re.search(r"belay reverted or restored changes in these files: \S*a\.py", body), body[-1500:]
