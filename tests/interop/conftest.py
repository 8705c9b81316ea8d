"""Gives each test its own workspace, state directory and daemon. The `run` script installs the required programs."""

import json
import os
import subprocess

import pytest


class Sandbox:
    def __init__(self, temp_directory):
        self.root = temp_directory / "project"
        self.user_home = temp_directory / "user"
        self.root.mkdir()
        self.user_home.mkdir()
        self.checks_status = True
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.user_home),
            "BELAY_HOME": str(temp_directory / "home"),
            "TERM": "dumb",
        }

    def run(self, *command, **env):
        result = subprocess.run(
            command,
            cwd=self.root,
            env=self.env | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
            # As in a terminal, an agent has its own process group.
            process_group=0,
        )
        assert result.returncode == 0 or not self.checks_status, result.stdout + result.stderr
        return result.stdout + result.stderr

    def run_belay(self, *arguments):
        return json.loads(self.run("belay", "--json", *arguments))


@pytest.fixture(name="sandbox")
def create_sandbox(tmp_path):
    sandbox = Sandbox(tmp_path.resolve())
    yield sandbox
    sandbox.run_belay("daemon", "stop")
