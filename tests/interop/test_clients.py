"""Tests `belay mcp` with the official MCP clients, and `belay lsp` with Neovim."""

import asyncio
import json
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from mcp.types import ListRootsResult, Root

TEST_DIRECTORY = Path(__file__).parent
EDIT = {"path": "a.txt", "edits": [{"target_string": "one", "replacement_string": "two"}]}


@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
def test_python_client_edits_file(sandbox, mode):
    (sandbox.root / "a.txt").write_text("one\n")
    server = StdioServerParameters(command="belay", args=["mcp"], cwd=sandbox.root, env=sandbox.env)

    async def call_edit_twice():
        async with Client(server, mode=mode) as client:
            assert "edit_file" in [tool.name for tool in (await client.list_tools()).tools]
            return [await client.call_tool("edit_file", EDIT) for _ in range(2)]

    first, second = asyncio.run(call_edit_twice())
    assert (first.is_error, second.is_error, (sandbox.root / "a.txt").read_text()) == (False, True, "two\n")
    assert json.loads(second.content[0].text)["error_code"] == "already_applied"


@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
def test_python_client_provides_roots(sandbox, mode):
    (sandbox.root / "a.txt").write_text("one\n")
    server = StdioServerParameters(command="belay", args=["mcp"], cwd=sandbox.user_home, env=sandbox.env)

    async def list_roots(_context):
        return ListRootsResult(roots=[Root(uri=sandbox.root.as_uri())])

    async def call_edit():
        async with Client(server, mode=mode, list_roots_callback=list_roots) as client:
            return await client.call_tool("edit_file", EDIT)

    assert (asyncio.run(call_edit()).is_error, (sandbox.root / "a.txt").read_text()) == (False, "two\n")


@pytest.mark.parametrize("sdk_version", ["v1", "v2"])
def test_typescript_client_edits_file(sandbox, sdk_version):
    (sandbox.root / "a.txt").write_text("one\n")
    result = json.loads(sandbox.run("node", TEST_DIRECTORY / "client.mjs", sdk_version, json.dumps(EDIT)))
    assert (result["errors"], (sandbox.root / "a.txt").read_text()) == ([False, True], "two\n")
    assert "edit_file" in result["tools"]


class Neovim:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.socket_path = sandbox.user_home / "nvim.sock"

    def evaluate_lua(self, code):
        return self.sandbox.run("nvim", "--server", self.socket_path, "--remote-expr", f"luaeval('{code}')")

    def wait_until(self, code):
        assert self.evaluate_lua(f"vim.wait(10000, function() return {code} end) and 1 or 0").strip() == "1"

    def run_code_action(self, title):
        title_filter = f'function(action) return action.title:find("{title}") end'
        self.evaluate_lua(f"vim.lsp.buf.code_action({{apply = true, filter = {title_filter}}})")


@contextmanager
def open_neovim(sandbox, path):
    """Opens `path` with the configuration from docs/editors.md, and waits for the language server."""
    sandbox.run("git", "init", "-q")
    settings = (TEST_DIRECTORY.parent.parent / "docs/editors.md").read_text().split("```lua\n")[1].split("```")[0]
    (sandbox.user_home / "init.lua").write_text(settings)

    editor = Neovim(sandbox)
    command = ["nvim", "--headless", "--listen", editor.socket_path, "-u", sandbox.user_home / "init.lua", path]
    with subprocess.Popen(command, cwd=sandbox.root, env=sandbox.env, stdin=subprocess.DEVNULL) as process:
        try:
            while not editor.socket_path.exists() and process.poll() is None:
                time.sleep(0.01)
            editor.wait_until("#vim.lsp.get_clients() == 1")
            yield editor
        finally:
            process.terminate()


def send_hook_event(sandbox, event, **members):
    payload = {"hook_event_name": event, "session_id": "s1", "cwd": str(sandbox.root), **members}
    sandbox.run("sh", "-c", 'printf %s "$0" | belay hook claude', json.dumps(payload))


def test_neovim_keeps_and_undoes_pending_hunks(sandbox):
    path = sandbox.root / "a.txt"
    original = "".join(f"line {number}\n" for number in range(1, 31))
    path.write_text(original)
    sandbox.run_belay("watch")
    call = {"tool_name": "Bash", "tool_use_id": "call", "tool_input": {"command": "./generate"}}
    send_hook_event(sandbox, "UserPromptSubmit", prompt="Rename two lines")
    send_hook_event(sandbox, "PreToolUse", **call)
    path.write_text(original.replace("line 3\n", "😀 kept\n").replace("line 20\n", "undone\n"))
    send_hook_event(sandbox, "PostToolUse", **call)
    send_hook_event(sandbox, "Stop")

    def build_request(method):
        params = 'vim.lsp.util.make_position_params(0, "utf-16")'
        return f'vim.lsp.get_clients()[1]:request_sync("textDocument/{method}", {params}, 10000).result'

    with open_neovim(sandbox, "a.txt") as editor:
        editor.wait_until(f"#{build_request('codeLens')} == 4")
        editor.evaluate_lua('vim.fn.append(0, {"unsaved", "lines"})')
        editor.evaluate_lua('vim.fn.setline(5, "😀 kept too")')
        editor.evaluate_lua("vim.fn.cursor(22, 1)")
        assert editor.evaluate_lua(f"{build_request('hover')}.contents.value").strip().endswith("Rename two lines")
        editor.run_code_action("^Undo$")
        editor.wait_until('vim.fn.execute("messages"):find("unsaved changes") ~= nil')

        editor.evaluate_lua('vim.cmd("silent undo 0")')
        editor.evaluate_lua("vim.fn.cursor(3, 1)")
        editor.run_code_action("^Keep$")
        editor.wait_until(f"#{build_request('codeLens')} == 2")
        editor.evaluate_lua("vim.fn.cursor(20, 1)")
        editor.run_code_action("^Undo$")
        editor.wait_until('vim.fn.readfile("a.txt")[20] == "line 20"')
    assert path.read_text() == original.replace("line 3\n", "😀 kept\n")


def test_neovim_shows_diagnostic_and_runs_code_actions(sandbox):
    (sandbox.root / "a.py").write_text("a = 1\nb = 2\n")
    with open_neovim(sandbox, "a.py") as editor:
        sandbox.run("sh", "-c", "! belay replace a.py 'b = 2' 'b = 3' --check false")
        editor.wait_until("#vim.diagnostic.get(0, {lnum = 1}) == 1")
        editor.wait_until('vim.fn.execute("messages"):find("was rolled back") ~= nil')
        editor.evaluate_lua("vim.fn.cursor(2, 1)")
        editor.run_code_action("after all")
        editor.wait_until('vim.fn.readfile("a.py")[2] == "b = 3"')
        editor.run_code_action("diff")
        editor.wait_until('vim.fn.search("^+b = 3", "n") > 0')


@pytest.mark.parametrize(
    "content", [b"old\n", b"\xef\xbb\xbfold\r\n", b"old\n\xe4\n"], ids=["utf-8", "bom-crlf", "latin-1"]
)
def test_undo_turn_keeps_neovim_save_during_tool_call(sandbox, content):
    (sandbox.root / "edited.txt").write_bytes(content)
    (sandbox.root / "generated.txt").write_text("old\n")
    sandbox.run_belay("watch")
    call = {"tool_name": "Bash", "tool_use_id": "call", "tool_input": {"command": "./generate"}}
    with open_neovim(sandbox, "edited.txt") as editor:
        send_hook_event(sandbox, "UserPromptSubmit", prompt="Generate")
        send_hook_event(sandbox, "PreToolUse", **call)
        (sandbox.root / "generated.txt").write_text("new\n")
        editor.evaluate_lua('vim.fn.setline(1, "new")')
        editor.evaluate_lua('vim.cmd("write")')
        send_hook_event(sandbox, "PostToolUse", **call)
        # The server sends its queued reports before it exits.
        editor.evaluate_lua("vim.lsp.get_clients()[1]:stop()")
        editor.wait_until("#vim.lsp.get_clients() == 0")

    sandbox.run_belay("undo", "--turn")
    assert (sandbox.root / "generated.txt").read_text() == "old\n"
    assert (sandbox.root / "edited.txt").read_bytes() == content.replace(b"old", b"new")
