//! Finds the processes that an agent has started since a tool call began.

use std::collections::HashSet;

use belay_platform::process::{Pid, Process, ProcessId};

/// belay's own processes write to a workspace only through requests.
const BELAY_PROCESS_NAMES: [&str; 2] = ["belay", "belayd"];

/// An agent's process, as one of its hooks saw it.
#[derive(Clone)]
pub struct AgentProcesses {
    /// The hook's process. The processes of its tool call start later.
    hook_id: ProcessId,
    /// The process that ran the hook, followed by those that it was forked from without an `exec`.
    agent_ids: Vec<ProcessId>,
    /// The environment variables that the agent sets for its commands.
    marker_variables: Vec<String>,
}

impl AgentProcesses {
    /// Returns `None` if the process with `hook_pid` or its parent is not visible.
    pub fn from_hook(hook_pid: Pid, marker_variables: Vec<String>) -> Option<Self> {
        let mut lineage = Process::from_pid(hook_pid)?.list_lineage();
        let hook_id = lineage.next()?.id;
        let mut ancestors = lineage
            .map(|process| (process.id, process.read_arguments()))
            .skip_while(|(_, arguments)| is_hook_command(arguments));

        let (agent_id, agent_arguments) = ancestors.next()?;
        let fork_ids =
            ancestors.map_while(|(id, arguments)| (arguments == agent_arguments).then_some(id));
        Some(Self {
            hook_id,
            agent_ids: [agent_id].into_iter().chain(fork_ids).collect(),
            marker_variables,
        })
    }

    /// Returns `None` if the agent has exited.
    pub fn find_agent(&self) -> Option<Process> {
        self.agent_ids.iter().find_map(|id| id.read_process())
    }

    pub fn is_ancestor_of(&self, pid: Pid) -> bool {
        let mut lineage = Process::from_pid(pid)
            .into_iter()
            .flat_map(Process::list_lineage);
        lineage.any(|process| self.agent_ids.contains(&process.id))
    }

    /// Iterates over the agent's running processes that started after the hook, except hooks and `job_ids`' descendants.
    pub fn list_new_processes(
        &self,
        job_ids: &HashSet<ProcessId>,
    ) -> impl Iterator<Item = Process> {
        let agent = self.find_agent();
        Process::list_started_after(self.hook_id)
            .into_iter()
            .filter(|process| !BELAY_PROCESS_NAMES.contains(&process.name.as_str()))
            .filter(move |process| {
                agent
                    .as_ref()
                    .is_some_and(|agent| self.is_started_by(agent, process, job_ids))
            })
    }

    fn is_started_by(
        &self,
        agent: &Process,
        process: &Process,
        job_ids: &HashSet<ProcessId>,
    ) -> bool {
        let mut oldest_new_ancestor = process.clone();
        let mut parent_pid = process.parent_pid;
        for ancestor in process.clone().list_lineage() {
            if ancestor.id == agent.id {
                return true;
            }
            let is_new = ancestor.id > self.hook_id;
            if job_ids.contains(&ancestor.id)
                || is_new && is_hook_command(&ancestor.read_arguments())
            {
                return false;
            }
            if is_new {
                parent_pid = ancestor.parent_pid;
                oldest_new_ancestor = ancestor;
            }
        }

        // The shell of `command &` exits at once, and the command becomes a child of init or of a subreaper.
        let mut agent_lineage = agent.clone().list_lineage();
        let is_orphan =
            parent_pid <= 1 || agent_lineage.any(|ancestor| ancestor.id.pid == parent_pid);
        is_orphan
            && (oldest_new_ancestor.group_id == agent.group_id
                || self.has_marker(agent, &oldest_new_ancestor))
    }

    /// Returns whether `process` has a marker variable that `agent` did not just inherit.
    fn has_marker(&self, agent: &Process, process: &Process) -> bool {
        let values = process.read_variables(&self.marker_variables);
        let agent_values = agent.read_variables(&self.marker_variables);
        std::iter::zip(values, agent_values)
            .any(|(value, agent_value)| value.is_some() && value != agent_value)
    }
}

/// Returns whether `arguments` are those of a wrapper, such as `sh -c`, whose command line ends with `belay hook AGENT`.
fn is_hook_command(arguments: &[String]) -> bool {
    /// Bounds the search, so that a long script which only mentions the hook does not count.
    const MAX_TRAILING_WORD_COUNT: usize = 8;

    let words: Vec<&str> = arguments
        .iter()
        .flat_map(|argument| argument.split_whitespace())
        .collect();
    words
        .array_windows()
        .rev()
        .take(MAX_TRAILING_WORD_COUNT)
        .any(|[program, command]| {
            program.trim_end_matches(['\'', '"']).ends_with("belay") && *command == "hook"
        })
}
