"""Records an agent's hook payloads, and the writes between them, for `tests/e2e/recorded_payloads.rs`."""

import json
import re
import shlex
import shutil
from pathlib import Path

from conftest import Sandbox
from conversation import read_files
from model import Json

OUTPUT_DIRECTORY = Path(__file__).parent.parent / "e2e/payloads"
# belay does not read these fields, and they are large or describe the machine.
OMITTED_FIELDS = ["tool_response", "tool_calls", "postToolUse", "agent_transcript_path", "scratchpad_dir", "mcp_context"]


class Recording:
    def __init__(self, sandbox: Sandbox) -> None:
        """Puts a symlink to belay in `PATH`, so that `belay setup` writes the symlink's path to the settings."""
        self.sandbox = sandbox
        self.directory = sandbox.root.parent / "recording"
        self.program = Path(shutil.which("belay") or "belay")
        self.link = sandbox.root.parent / "bin/belay"
        self.directory.mkdir()
        self.link.parent.mkdir()
        self.link.symlink_to(self.program)
        sandbox.env["PATH"] = f"{self.link.parent}:{sandbox.env['PATH']}"

    def start(self) -> None:
        """Replaces the symlink with a script that saves each payload and the workspace's files."""
        program, directory, root = (shlex.quote(str(path)) for path in (self.program, self.directory, self.sandbox.root))
        self.link.unlink()
        self.link.write_text(f"""#!/bin/sh
[ "$1" = hook ] || exec {program} "$@"
event={directory}/$(date +%s%N)
mkdir "$event" && cp {root}/*.py {root}/*.txt "$event" 2>/dev/null
echo "$@" > "$event/arguments"
cat > "$event/payload"
exec {program} "$@" < "$event/payload"
""")
        self.link.chmod(0o755)

    def save(self, agent_name: str) -> None:
        lines = []
        previous_files: dict[str, str] = {}
        for directory in sorted(self.directory.iterdir()):
            files = read_files(directory)
            # A replay has no process that could have written this file.
            files.pop("background.txt", None)
            names = sorted(files | previous_files)
            writes = {name: files.get(name) for name in names if files.get(name) != previous_files.get(name)}
            previous_files = files
            lines.append(json.dumps({"writes": writes} | read_event(directory)) + "\n")
        text = "".join(lines).replace(str(self.sandbox.root), "$PROJECT").replace(str(self.sandbox.user_home), "$HOME")
        # Claude Code's notifications name its temporary files.
        text = re.sub("<output-file>[^<]*", "<output-file>$HOME/output", text)
        OUTPUT_DIRECTORY.mkdir(exist_ok=True)
        (OUTPUT_DIRECTORY / f"{agent_name}.jsonl").write_text(text)


def read_event(directory: Path) -> Json:
    payload = json.loads((directory / "payload").read_text())
    payload = {name: value for name, value in payload.items() if name not in OMITTED_FIELDS}
    event = {"arguments": (directory / "arguments").read_text().strip(), "payload": payload}
    if payload.get("transcript_path"):
        transcript = Path(payload["transcript_path"])
        payload["transcript_path"] = f"$HOME/{transcript.name}"
        # Droid names a subagent's parent only in the first line of its transcript.
        header = transcript.read_text().partition("\n")[0] if transcript.is_file() else ""
        if "callingSessionId" in header:
            event["transcript"] = json.loads(header)
    return event
