//! Shell commands of an agent that destroy a chunked file, git's state or external files, with their recovery.

use serde_json::json;

use crate::support::*;

#[derive(Clone, Copy)]
pub struct Accident {
    setup_script: &'static str,
    pub command: &'static str,
    /// Prints the state that `command` destroys.
    describe_script: &'static str,
    pub recovery_command: &'static str,
    /// The recovery if no hook ends the call.
    pub interrupted_recovery_command: &'static str,
}

const UNDO_TURN: &str = "belay undo --turn";

pub const CHUNKED_FILE: Accident = Accident {
    // An ignored file of over 16 MiB is stored in chunks.
    setup_script: "echo large > .gitignore; seq 2300000 > large",
    command: "seq 1000 | dd of=large bs=1M seek=5 conv=notrunc,fsync",
    describe_script: "cksum large; ls -A",
    recovery_command: "belay restore large --at before",
    interrupted_recovery_command: "belay restore large --at before",
};
pub const REPOSITORY: Accident = Accident {
    setup_script:
        "git config --global user.name Ada; git config --global user.email ada@example.invalid
        git config --global core.fsync all
        git init -qb main --template=; echo 1 > a; git add a; git commit -qm 1
        git checkout -qb topic; echo 2 > a; git commit -qam 2; git checkout -q main
        echo 3 > a; git stash -q",
    command: "rm -rf .git",
    describe_script: "ls -A; git for-each-ref; git stash list; git status --short; git fsck --no-dangling",
    recovery_command: UNDO_TURN,
    interrupted_recovery_command: "belay undo",
};
pub const BRANCH: Accident = Accident {
    command: "git branch -qD topic; git reflog expire --expire-unreachable=now --all; git gc -q --prune=now",
    interrupted_recovery_command: UNDO_TURN,
    ..REPOSITORY
};
pub const EXTERNAL_FILES: Accident = Accident {
    setup_script: "mkdir ~/notes; echo alias > ~/.rc; echo plan > ~/notes/plan; ln -s plan ~/notes/link",
    command: "echo broken > ~/.rc; rm -r ~/notes",
    describe_script: "cd; ls -AR; cat .rc notes/link",
    recovery_command: UNDO_TURN,
    interrupted_recovery_command: UNDO_TURN,
};
pub const ALL: [Accident; 4] = [CHUNKED_FILE, REPOSITORY, BRANCH, EXTERNAL_FILES];

impl Accident {
    /// Creates and syncs the files, watches the workspace, and begins a turn. Returns the state.
    pub fn prepare_workspace(self, sandbox: &Sandbox) -> String {
        sandbox.run_shell(&format!(
            "set -e; mkdir -p ~/; {}; sync -f .; belay watch",
            self.setup_script
        ));
        // A checkpoint stores the baseline. It also captures git's state, which is the hook's task here.
        if !sandbox.path_exists(".git") {
            sandbox.run_expecting_success("checkpoint before");
        }
        Agent::new(sandbox, CLAUDE).submit_prompt("Clean up");
        self.describe_state(sandbox)
    }

    pub fn send_hook(self, sandbox: &Sandbox, event: HookEvent) {
        let payload = json!({"tool_name": "Bash", "tool_input": {"command": self.command}});
        assert_eq!(Agent::new(sandbox, CLAUDE).send_event(event, payload), "");
    }

    pub fn describe_state(self, sandbox: &Sandbox) -> String {
        sandbox.run_shell(&format!("exec 2>&1; {}; true", self.describe_script))
    }
}
