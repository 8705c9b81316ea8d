//! Converts a blame to a trace record of the [Agent Trace](https://agent-trace.dev) specification.

use std::collections::HashMap;

use belay_proto::{
    Timestamp,
    response::{BlameLine, BlameResponse},
};
use serde_json::{Value, json};

const SPECIFICATION_VERSION: &str = "0.1.0";

/// Builds a record with one conversation for each turn, and one for each kind of contributor outside turns.
///
/// It has no `vcs`, because its line numbers are those of the blamed version, which may be in no commit.
pub fn build_record(blame: &BlameResponse) -> Value {
    let get_key = |line: &BlameLine| (line.contributor, line.turn);
    let mut indexes_by_key = HashMap::new();
    let mut groups: Vec<(&BlameLine, Vec<Value>)> = Vec::new();
    for lines in blame
        .lines
        .chunk_by(|left, right| get_key(left) == get_key(right))
    {
        let (first, last) = (&lines[0], &lines[lines.len() - 1]);
        let index = *indexes_by_key.entry(get_key(first)).or_insert_with(|| {
            groups.push((first, Vec::new()));
            groups.len() - 1
        });
        groups[index]
            .1
            .push(json!({"start_line": first.line, "end_line": last.line}));
    }

    let conversations: Vec<Value> = groups
        .iter()
        .map(|(line, ranges)| json!({"contributor": {"type": line.contributor}, "ranges": ranges}))
        .collect();
    let turns: Vec<Value> = groups.iter().enumerate().filter(|(_, (line, _))| line.turn.is_some()).map(|(index, (line, _))| {
        json!({"conversation": index, "turn": line.turn, "author": line.author, "session": line.session, "prompt": line.prompt})
    }).collect();
    let id = uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid();
    json!({
        "version": SPECIFICATION_VERSION,
        "id": id.to_string(),
        "timestamp": Timestamp::now(),
        "tool": {"name": "belay", "version": env!("CARGO_PKG_VERSION")},
        "files": [{"path": blame.repository_path, "conversations": conversations}],
        "metadata": {"belay": {"turns": turns, "warnings": blame.warnings}},
    })
}
