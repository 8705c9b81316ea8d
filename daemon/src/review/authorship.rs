//! Decides whether a change is an agent's edit, a revert, or the result of a git command.

use std::{collections::HashMap, sync::Arc};

use belay_journal::{Change, Journal, JournalError};
use belay_proto::{ChangeId, response::ChangeKind};

/// The git subcommands that write content from the repository into the work tree.
const CHECKOUT_SUBCOMMANDS: [&str; 11] = [
    "bisect",
    "checkout",
    "cherry-pick",
    "clone",
    "merge",
    "pull",
    "rebase",
    "reset",
    "restore",
    "stash",
    "switch",
];
/// The git subcommands with which the caller edits files.
const EDITING_SUBCOMMANDS: [&str; 6] = ["am", "apply", "clean", "mv", "revert", "rm"];
/// Programs that write no file without a redirection.
const READ_ONLY_PROGRAMS: [&str; 10] = [
    "cat", "cd", "echo", "grep", "head", "ls", "pwd", "tail", "true", "wc",
];

/// An agent's change, as a pending hunk names it.
#[derive(Debug, Default)]
pub struct AgentChange {
    pub id: ChangeId,
    pub turn_id: Option<ChangeId>,
    pub author: String,
    /// The first line of the turn's prompt.
    pub prompt: Option<String>,
    /// The command also checks out files with git, so only some of its writes are edits.
    pub includes_checkout: bool,
}

#[derive(Clone, Debug)]
pub enum Authorship {
    Agent(Arc<AgentChange>),
    /// The user or another program.
    User,
    /// An agent's command that only checks out files with git.
    Checkout,
    /// An undo, a redo, a restore or a rollback.
    Revert,
}

/// Classifies each change once. Use it for one request only, since a change can be amended.
pub struct AuthorshipCache<'a> {
    journal: &'a Journal,
    authorships: HashMap<ChangeId, Authorship>,
}

#[derive(Debug, PartialEq)]
enum CheckoutUse {
    None,
    Partial,
    Exclusive,
}

impl AgentChange {
    /// Returns the number of the turn, or of the change if it has no turn.
    pub fn get_turn_or_id(&self) -> ChangeId {
        self.turn_id.unwrap_or(self.id)
    }
}

impl<'a> AuthorshipCache<'a> {
    pub fn new(journal: &'a Journal) -> Self {
        Self {
            journal,
            authorships: HashMap::new(),
        }
    }

    pub fn get_authorship(
        &mut self,
        change_id: Option<ChangeId>,
    ) -> Result<Authorship, JournalError> {
        let Some(id) = change_id else {
            return Ok(Authorship::User);
        };
        if let Some(authorship) = self.authorships.get(&id) {
            return Ok(authorship.clone());
        }
        let authorship = self
            .journal
            .get_change(id)?
            .map_or(Authorship::User, |change| self.classify_change(change));
        self.authorships.insert(id, authorship.clone());
        Ok(authorship)
    }

    fn classify_change(&self, change: Change) -> Authorship {
        use ChangeKind::{Redo, Restore, Rollback, Undo};
        if matches!(change.info.kind, Undo | Redo | Restore | Rollback) {
            return Authorship::Revert;
        } else if !is_agent_change(&change) {
            return Authorship::User;
        }
        let description = self.journal.load_description(&change);
        let checkout_use = description
            .label
            .map_or(CheckoutUse::None, |label| classify_label(&label));
        if checkout_use == CheckoutUse::Exclusive {
            return Authorship::Checkout;
        }
        Authorship::Agent(Arc::new(AgentChange {
            id: change.id,
            turn_id: change.info.turn_id,
            author: change.info.author,
            prompt: description
                .prompt
                .and_then(|prompt| Some(prompt.trim_start().lines().next()?.into())),
            includes_checkout: checkout_use == CheckoutUse::Partial,
        }))
    }
}

/// Returns whether `change` is from an agent's tool call or MCP request.
pub fn is_agent_change(change: &Change) -> bool {
    let info = &change.info;
    match info.kind {
        ChangeKind::Tool => true,
        ChangeKind::Apply | ChangeKind::Fix | ChangeKind::Run => {
            info.turn_id.is_some() || info.mcp_client_id.is_some()
        }
        _ => false,
    }
}

/// Classifies the `label` of a tool call, which is the tool's name and the start of its command.
fn classify_label(label: &str) -> CheckoutUse {
    let script = label.split_once(": ").map_or("", |(_, script)| script);
    let script = ["2>&1", ">/dev/null", "> /dev/null"]
        .iter()
        .fold(script.to_owned(), |script, redirection| {
            script.replace(redirection, "")
        });
    let mut has_checkout = false;
    let mut has_other_writes = script.contains(['>', '`', '…'])
        || script.contains("$(")
        || crate::editing::is_label_truncated(label);
    for command in script.split([';', '&', '|', '(', ')']) {
        let mut words = command
            .split_whitespace()
            .skip_while(|word| word.contains('='));
        match words.next() {
            Some("git") => {
                let subcommand = find_subcommand(words).unwrap_or_default();
                has_checkout |= CHECKOUT_SUBCOMMANDS.contains(&subcommand);
                has_other_writes |= EDITING_SUBCOMMANDS.contains(&subcommand);
            }
            Some(program) => has_other_writes |= !READ_ONLY_PROGRAMS.contains(&program),
            None => {}
        }
    }
    match (has_checkout, has_other_writes) {
        (false, _) => CheckoutUse::None,
        (true, true) => CheckoutUse::Partial,
        (true, false) => CheckoutUse::Exclusive,
    }
}

/// Returns the first of git's `arguments` that is neither a global option nor the value of one.
fn find_subcommand<'a>(mut arguments: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    loop {
        match arguments.next()? {
            "-C" | "-c" | "--git-dir" | "--work-tree" => _ = arguments.next()?,
            argument if !argument.starts_with('-') => return Some(argument),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classify_label_separates_checkouts_from_edits() {
        for (label, expected) in [
            ("Edit", CheckoutUse::None),
            ("Bash: git apply stash.patch", CheckoutUse::None),
            ("Bash: echo git pull", CheckoutUse::None),
            (
                "Bash: cd a && git -C b stash pop 2>&1 | tail -3",
                CheckoutUse::Exclusive,
            ),
            (
                "Bash: git fetch; GIT_EDITOR=true git rebase origin/main",
                CheckoutUse::Exclusive,
            ),
            (
                "Bash: git checkout -b fix && sed -i s/a/b/ file",
                CheckoutUse::Partial,
            ),
            ("Bash: git stash; echo a > file", CheckoutUse::Partial),
            ("Bash: git stash …", CheckoutUse::Partial),
        ] {
            assert_eq!(classify_label(label), expected, "{label}");
        }
    }
}
