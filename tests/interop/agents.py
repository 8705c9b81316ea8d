"""Describes how to run each real agent against the scripted model, and how the model calls its tools."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from conftest import Sandbox
from model import Json, ToolCall

# Runs the agent for the model's base URL and a prompt, and returns its output.
Runner = Callable[[Sandbox, str, str], str]

# The agents are configured to deny every command that starts with this program.
DENIED_PROGRAM = "touch"


@dataclass(frozen=True)
class Agent:
    """Each `build_*` field returns a call of one of the agent's tools. It is `None` if the agent has no such tool."""

    run: Runner
    # Takes the absolute path, the old text and the new text. The texts are whole lines without the last line break.
    build_edit: Callable[[str, str, str], ToolCall]
    build_shell: Callable[[str], ToolCall]
    # The name of belay's `edit_file` tool.
    mcp_tool: str
    build_read: Callable[[str], ToolCall]
    # Takes the absolute path and the whole content.
    build_write: Callable[[str, str], ToolCall] | None = None
    # Without this tool, the suite appends `&` to a shell command.
    build_background: Callable[[str], ToolCall] | None = None
    build_subagent: Callable[[str], ToolCall] | None = None
    # The calls that the agent requires before it stops.
    final_calls: list[ToolCall] = field(default_factory=list)
    reports_prompt: bool = True
    has_project_mcp: bool = True
    can_deny: bool = True
    # Whether a command can outlive a call whose end the agent reports.
    has_background_jobs: bool = True


def merge_settings(path: Path, settings: Json) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | settings))


def run_claude(sandbox: Sandbox, url: str, prompt: str) -> str:
    return sandbox.run(
        *["claude", "-p", prompt, "--permission-mode", "default"],
        *["--allowedTools", "Edit,Bash,Agent,mcp__belay__edit_file", "--disallowedTools", f"Bash({DENIED_PROGRAM}:*)"],
        ANTHROPIC_BASE_URL=url,
        ANTHROPIC_API_KEY="none",
        CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1",
    )


def run_codex(sandbox: Sandbox, url: str, prompt: str) -> str:
    directory = sandbox.user_home / ".codex"
    (directory / "rules").mkdir(parents=True, exist_ok=True)
    (directory / "rules/deny.rules").write_text(f'prefix_rule(pattern=["{DENIED_PROGRAM}"], decision="forbidden")\n')
    settings = [
        f'projects={{"{sandbox.root}" = {{trust_level = "trusted"}}}}',
        f'model_providers.local={{name = "local", base_url = "{url}/v1"}}',
        "model_provider=local",
        "analytics.enabled=false",
        "features.plugins=false",
    ]
    options = [*(f"--config={setting}" for setting in settings), "-m", "gpt-5.5"]
    # The run is non-interactive, so hook trust and tool approvals cannot be confirmed.
    unattended = ["--dangerously-bypass-hook-trust", "--dangerously-bypass-approvals-and-sandbox"]
    return sandbox.run("codex", "exec", *options, *unattended, prompt)


def build_codex_edit(path: str, old: str, new: str) -> ToolCall:
    lines = [f"-{line}" for line in old.splitlines()] + [f"+{line}" for line in new.splitlines()]
    return "apply_patch", "\n".join(["*** Begin Patch", f"*** Update File: {path}", "@@", *lines, "*** End Patch", ""])


def run_gemini(sandbox: Sandbox, url: str, prompt: str) -> str:
    directory = sandbox.user_home / ".gemini"
    merge_settings(
        directory / "settings.json",
        {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        },
    )
    (directory / "policies").mkdir(exist_ok=True)
    (directory / "policies/deny.toml").write_text(f"""
[[rule]]
toolName = "run_shell_command"
commandPrefix = "{DENIED_PROGRAM}"
decision = "deny"
priority = 900
""")
    return sandbox.run(
        *["gemini", "--yolo", "-m", "gemini-2.5-pro", "-p", prompt],
        GOOGLE_GEMINI_BASE_URL=url,
        GEMINI_API_KEY="none",
        GEMINI_CLI_TRUST_WORKSPACE="true",
    )


def run_opencode(sandbox: Sandbox, url: str, prompt: str) -> str:
    provider = {"options": {"baseURL": f"{url}/v1", "apiKey": "none"}, "models": {"scripted": {}}}
    permission = {"bash": {"*": "allow", f"{DENIED_PROGRAM} *": "deny"}}
    config = {"provider": {"anthropic": provider}, "autoupdate": False, "permission": permission}
    return sandbox.run(
        *["opencode", "run", "-m", "anthropic/scripted", *prompt.split()],
        OPENCODE_CONFIG_CONTENT=json.dumps(config),
        OPENCODE_DISABLE_MODELS_FETCH="1",
        OPENCODE_DISABLE_LSP_DOWNLOAD="1",
    )


def run_copilot(sandbox: Sandbox, url: str, prompt: str) -> str:
    return sandbox.run(
        *["copilot", "-p", prompt, "--deny-tool", f"shell({DENIED_PROGRAM})"],
        COPILOT_OFFLINE="true",
        COPILOT_ALLOW_ALL="true",
        COPILOT_PROVIDER_BASE_URL=f"{url}/v1",
        COPILOT_MODEL="scripted",
    )


def run_cline(sandbox: Sandbox, url: str, prompt: str) -> str:
    merge_settings(
        sandbox.user_home / ".cline/data/settings/global-settings.json",
        {"telemetryOptOut": True, "autoUpdateEnabled": False},
    )
    # The local backend starts no server that would outlive the test.
    env = {"CLINE_NO_AUTO_UPDATE": "1", "CLINE_TELEMETRY_DISABLED": "1", "CLINE_SESSION_BACKEND_MODE": "local"}
    sandbox.run("cline", "auth", "-p", "openai-compatible", "-b", f"{url}/v1", "-k", "none", "-m", "scripted", **env)
    return sandbox.run("cline", prompt, **env)


def run_droid(sandbox: Sandbox, url: str, prompt: str) -> str:
    model = {"model": "scripted", "baseUrl": f"{url}/v1", "apiKey": "none", "provider": "generic-chat-completion-api"}
    merge_settings(
        sandbox.user_home / ".factory/settings.json",
        {
            "cloudSessionSync": False,
            "customModels": [model | {"displayName": "scripted"}],
            "commandBlocklist": [DENIED_PROGRAM],
        },
    )
    return sandbox.run(
        *["droid", "exec", "--auto", "high", "-m", "custom:scripted-0", prompt],
        FACTORY_AIRGAP_ENABLED="true",
        FACTORY_DROID_AUTO_UPDATE_ENABLED="false",
        FACTORY_OTEL_ENABLED="false",
        FACTORY_DISABLE_KEYRING="true",
    )


def build_droid_shell(command: str, **options: bool) -> ToolCall:
    return "Execute", {"command": command, "summary": "Run", "riskLevel": "low", "riskLevelReason": "Local"} | options


def run_pi(sandbox: Sandbox, url: str, prompt: str) -> str:
    directory = sandbox.user_home / ".pi/agent"
    provider = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": "none", "models": [{"id": "scripted"}]}
    merge_settings(directory / "models.json", {"providers": {"local": provider}})
    # pi has no permission rules. Only an extension can deny a call.
    (directory / "extensions").mkdir(exist_ok=True)
    (directory / "extensions/deny.js").write_text(
        "export default (pi) => pi.on('tool_call', ({ input }) =>"
        f" input.command?.startsWith('{DENIED_PROGRAM}') ? {{ block: true }} : undefined);"
    )
    return sandbox.run("pi", "--approve", "--model", "local/scripted", "-p", prompt, PI_OFFLINE="1", PI_TELEMETRY="0")


def run_qwen(sandbox: Sandbox, url: str, prompt: str) -> str:
    directory = sandbox.user_home / ".qwen"
    merge_settings(directory / "trustedFolders.json", {str(sandbox.root): "TRUST_FOLDER"})
    merge_settings(
        directory / "settings.json",
        {
            "security": {"folderTrust": {"enabled": True}, "auth": {"selectedType": "openai"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
            "memory": {"enableManagedAutoMemory": False},
            "permissions": {"deny": [f"Bash({DENIED_PROGRAM} *)"]},
        },
    )
    return sandbox.run(
        "qwen", "--yolo", "-p", prompt, OPENAI_BASE_URL=f"{url}/v1", OPENAI_API_KEY="none", OPENAI_MODEL="scripted"
    )


def describe_task(prompt: str) -> Json:
    return {"description": "Task", "prompt": prompt}


AGENTS = {
    "claude": Agent(
        run_claude,
        build_write=lambda path, text: ("Write", {"file_path": path, "content": text}),
        build_read=lambda path: ("Read", {"file_path": path}),
        build_edit=lambda path, old, new: ("Edit", {"file_path": path, "old_string": old, "new_string": new}),
        build_shell=lambda command: ("Bash", {"command": command}),
        build_background=lambda command: ("Bash", {"command": command, "run_in_background": True}),
        build_subagent=lambda prompt: ("Agent", describe_task(prompt) | {"subagent_type": "general-purpose"}),
        mcp_tool="mcp__belay__edit_file",
    ),
    "codex": Agent(
        run_codex,
        build_read=lambda path: ("exec_command", {"cmd": f"sed -n 1,200p {path}"}),
        build_edit=build_codex_edit,
        build_shell=lambda command: ("exec_command", {"cmd": command}),
        build_subagent=lambda prompt: ("multi_agent_v1.spawn_agent", {"message": prompt}),
        mcp_tool="mcp__belay.edit_file",
        has_background_jobs=False,
    ),
    "gemini": Agent(
        run_gemini,
        build_read=lambda path: ("read_file", {"file_path": path}),
        build_write=lambda path, text: ("write_file", {"file_path": path, "content": text}),
        build_edit=lambda path, old, new: (
            "replace",
            {"file_path": path, "instruction": "Edit it.", "old_string": old, "new_string": new},
        ),
        build_shell=lambda command: ("run_shell_command", {"command": command}),
        build_background=lambda command: ("run_shell_command", {"command": command, "is_background": True}),
        build_subagent=lambda prompt: ("invoke_agent", {"agent_name": "generalist", "prompt": prompt}),
        mcp_tool="mcp_belay_edit_file",
    ),
    "opencode": Agent(
        run_opencode,
        build_write=lambda path, text: ("write", {"filePath": path, "content": text}),
        build_read=lambda path: ("read", {"filePath": path}),
        build_edit=lambda path, old, new: ("edit", {"filePath": path, "oldString": old, "newString": new}),
        build_shell=lambda command: ("bash", {"command": command, "description": "Run"}),
        build_subagent=lambda prompt: ("task", describe_task(prompt) | {"subagent_type": "general"}),
        mcp_tool="belay_edit_file",
    ),
    "copilot": Agent(
        run_copilot,
        build_read=lambda path: ("view", {"path": path}),
        build_edit=lambda path, old, new: ("edit", {"path": path, "old_str": old, "new_str": new}),
        build_shell=lambda command: ("bash", {"command": command, "description": "Run"}),
        build_background=lambda command: ("bash", {"command": command, "description": "Run", "mode": "async"}),
        build_subagent=lambda prompt: ("task", describe_task(prompt) | {"agent_type": "general-purpose", "name": "a"}),
        mcp_tool="belay-edit_file",
    ),
    "cline": Agent(
        run_cline,
        build_read=lambda path: ("read_files", {"files": [{"path": path}]}),
        build_edit=lambda path, old, new: ("editor", {"path": path, "old_text": old, "new_text": new}),
        build_shell=lambda command: ("run_commands", {"commands": [command]}),
        mcp_tool="belay__edit_file",
        final_calls=[("submit_and_exit", {"summary": "All steps of the task are complete.", "verified": True})],
        has_project_mcp=False,
        can_deny=False,
    ),
    "droid": Agent(
        run_droid,
        build_write=lambda path, text: ("Create", {"file_path": path, "content": text}),
        build_read=lambda path: ("Read", {"file_path": path}),
        build_edit=lambda path, old, new: ("Edit", {"file_path": path, "old_str": old, "new_str": new}),
        build_shell=build_droid_shell,
        build_background=lambda command: build_droid_shell(command, fireAndForget=True),
        build_subagent=lambda prompt: ("Task", describe_task(prompt) | {"subagent_type": "worker", "await": True}),
        mcp_tool="belay___edit_file",
        reports_prompt=False,
    ),
    "pi": Agent(
        run_pi,
        build_read=lambda path: ("read", {"path": path}),
        build_write=lambda path, text: ("write", {"path": path, "content": text}),
        build_edit=lambda path, old, new: ("edit", {"path": path, "edits": [{"oldText": old, "newText": new}]}),
        build_shell=lambda command: ("bash", {"command": command}),
        mcp_tool="mcp__belay__edit_file",
    ),
    "qwen": Agent(
        run_qwen,
        build_write=lambda path, text: ("write_file", {"file_path": path, "content": text}),
        build_read=lambda path: ("read_file", {"file_path": path}),
        build_edit=lambda path, old, new: ("edit", {"file_path": path, "old_string": old, "new_string": new}),
        build_shell=lambda command: ("run_shell_command", {"command": command}),
        build_background=lambda command: ("run_shell_command", {"command": command, "is_background": True}),
        build_subagent=lambda prompt: (
            "agent",
            describe_task(prompt) | {"subagent_type": "general-purpose", "run_in_background": False},
        ),
        mcp_tool="mcp__belay__edit_file",
    ),
}
