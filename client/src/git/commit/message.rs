//! Builds commit messages from prompts.

use belay_proto::commit::PlannedTurn;
use itertools::Itertools;

use super::CommitOptions;

/// Returns the message for a commit of `turns`. Its subject is the first prompt, and its body lists the others.
pub fn build_message(turns: &[PlannedTurn], options: &CommitOptions) -> String {
    let mut titles = turns.iter().map(|turn| {
        let title = turn
            .title
            .as_deref()
            .unwrap_or_default()
            .replace(char::is_control, " ");
        match title.trim() {
            "" => format!("Apply turn {}", turn.id),
            title => title.into(),
        }
    });
    let subject = titles.next().unwrap_or_default();
    let body = match &options.message {
        Some(message) if !options.is_each_turn => return message.clone(),
        Some(message) => message.clone(),
        None => titles.map(|title| format!("- {title}")).join("\n"),
    };
    format!("{subject}\n\n{body}").trim_end().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn build_message_lists_later_prompts_in_body() {
        let turns = [(1, Some("# Fix\x1b it")), (4, None), (7, Some("Test"))].map(|(id, title)| {
            PlannedTurn {
                id,
                title: title.map(Into::into),
            }
        });
        let mut options = CommitOptions::default();
        assert_eq!(
            build_message(&turns, &options),
            "# Fix  it\n\n- Apply turn 4\n- Test"
        );

        options.message = Some("Custom".into());
        assert_eq!(build_message(&turns, &options), "Custom");
        options.is_each_turn = true;
        assert_eq!(build_message(&turns[2..], &options), "Test\n\nCustom");
    }
}
