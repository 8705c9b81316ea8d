//! The event, tool and field names that an adapter declares for its hook payloads.

use crate::agents::hook::repair::ReplaceTool;

pub(super) type Names = &'static [&'static str];

/// The names in one agent's hook payloads. Event and tool names are compared without case.
pub struct PayloadNames {
    pub prompt_events: Names,
    pub tool_start_events: Names,
    pub permission_events: Names,
    pub denial_events: Names,
    pub tool_end_events: Names,
    pub batch_end_events: Names,
    /// Events after which the main agent, or the subagent that the payload names, has finished or was interrupted.
    pub stop_events: Names,
    /// Like `stop_events`, but ignored unless the payload names a subagent.
    pub subagent_stop_events: Names,
    pub session_end_events: Names,
    /// The prefixes of the prompts that the agent submits itself. They apply only to this agent's payloads.
    pub injected_prompt_prefixes: Names,
    /// Tools that write only the files named in their input.
    pub edit_tools: Names,
    /// The edit tools that replace a whole file.
    pub overwrite_tools: Names,
    /// Tools that show the model the files named in their input.
    pub read_tools: Names,
    pub shell_tools: Names,
    pub session_fields: Names,
    /// Fields that contain the id of a started call that the agent runs this call instead of. They apply only to this
    /// agent's payloads.
    pub replaced_call_fields: Names,
    pub turn_fields: Names,
    /// JSON pointers to the working directory.
    pub directory_pointers: Names,
    /// Fields of a shell tool's input that contain the command.
    pub command_fields: Names,
    /// Fields of a shell tool's input that contain its working directory.
    pub command_directory_fields: Names,
    /// Fields of an edit or read tool's input that contain a path or an array of paths.
    pub path_fields: Names,
    /// Fields of an edit tool's input that contain a patch.
    pub patch_fields: Names,
    /// The edit tool whose calls belay repairs. It applies only to this agent's payloads.
    pub replace_tool: Option<ReplaceTool>,
}

impl PayloadNames {
    /// The field names that most agents share, with no events or tools.
    pub const DEFAULT: Self = Self {
        prompt_events: &[],
        tool_start_events: &[],
        permission_events: &[],
        denial_events: &[],
        tool_end_events: &[],
        batch_end_events: &[],
        stop_events: &[],
        subagent_stop_events: &[],
        session_end_events: &[],
        injected_prompt_prefixes: &[],
        edit_tools: &[],
        overwrite_tools: &[],
        read_tools: &[],
        shell_tools: &[],
        session_fields: &["session_id"],
        replaced_call_fields: &[],
        turn_fields: &[],
        directory_pointers: &["/cwd"],
        command_fields: &["command"],
        command_directory_fields: &[],
        path_fields: &["file_path"],
        patch_fields: &[],
        replace_tool: None,
    };
}
