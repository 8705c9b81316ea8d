//! Formats an undo request as the command that repeats it.

use belay_proto::{
    request::{UndoRequest, UndoTarget},
    write::{GitMode, HunkSelection, format_target_ids},
};

use super::select::TargetName;

/// Returns the command for `request` without its conflict option, or `None` if a path cannot be typed.
///
/// It names the target by number, since a newer change can become the latest before the command runs.
pub fn format_command(request: &UndoRequest, name: TargetName) -> Option<String> {
    let mut command = match &request.target {
        UndoTarget::FailedCheck(_) => return None,
        UndoTarget::Redo => "belay redo".into(),
        UndoTarget::RedoOf(id) => format!("belay redo {id}"),
        UndoTarget::Rewind(id) => format!("belay rewind {id}"),
        UndoTarget::Ids(ids) => format!("belay undo {}", format_target_ids(ids)),
        UndoTarget::Id(id) => format!("belay undo {id}"),
        UndoTarget::LastChange | UndoTarget::LastTurn => format!("belay undo {}", name.get_id()),
    };
    let paths = request.path_filter.iter().map(|path| ("only", path, None));
    let hunks = request
        .hunk_filter
        .iter()
        .map(|hunk| ("only", &hunk.path, Some(hunk.line)));
    let exclusions = request
        .excluded_paths
        .iter()
        .map(|path| ("except", path, None));
    for (option, path, line) in paths.chain(hunks).chain(exclusions) {
        let path = path
            .to_str()
            .filter(|path| !path.contains(char::is_control))?;
        let value = format!("{path}{}", line.map_or_default(|line| format!(":{line}")));
        command += &format!(" --{option}={}", shlex::try_quote(&value).ok()?);
    }
    if request.hunk_selection != HunkSelection::All {
        command += " -p";
    }
    if request.git_mode == GitMode::RevertAll {
        command += " --git";
    }
    Some(command)
}
