//! Latency of every subcommand, MCP tool and hook in a project of 1,000 files.

use serde_json::json;

use crate::{measure::*, support::*};

const RUN_COUNT: usize = 31;

pub fn run() {
    let sandbox = create_sandbox();

    for index in 0..1000 {
        sandbox.write_file(
            format!("src/{}/{index}.py", index % 40),
            generate_source(30),
        );
    }

    sandbox.write_file("a.py", generate_source(30));
    sandbox.write_file("a.csv", "a;b\n1;2\n");
    sandbox.run_shell("belay watch; belay fix a.csv --write-mode canonical");
    let modify_file = || {
        sandbox.write_and_checkpoint(
            "a.py",
            sandbox.read_file("a.py") + &format!("x = {}\n", fastrand::u32(..)),
        )
    };
    let commands = [
        "watch",
        "status",
        "checkpoint",
        "read a.py",
        "run true",
        "log",
        "log a.py",
        "log -S x -n 5",
        "blame a.py",
        "show a.py --at 1",
        "diff",
        "undo",
        "redo",
        "restore a.py",
        "rollback N",
        "audit 2",
        "events",
        "stats",
        "verify",
        "gc",
        "doctor",
        "purge -y a.py --json",
    ];

    for command in commands {
        let time_once = |_| {
            let line = command.replace('N', &modify_file().to_string());
            (command == "redo").then(|| sandbox.run_expecting_success("undo"));
            time_belay(&sandbox, &line.split(' ').collect::<Vec<_>>())
        };
        print_row(
            &format!("`{command}`"),
            "ms",
            compute_median((0..RUN_COUNT).map(time_once)),
        );
    }

    let mut client = McpClient::spawn_server(&sandbox, &[], Handshake::Discover, &[]);
    let mut times = Vec::new();
    let tools = ["read_file", "write_file", "apply_patch", "history", "undo"];

    for index in 0..RUN_COUNT {
        let arguments = [
            json!({"path": "src/0/0.py"}),
            json!({"path": format!("new-{index}.py"), "content": generate_source(30)}),
            json!({
                "patch": build_diff("src/0/0.py", &sandbox.read_file("src/0/0.py"), index % 30, false),
            }),
            json!({}),
            json!({}),
        ];
        times.push(
            tools
                .iter()
                .zip(arguments)
                .map(|(tool, arguments)| measure_ms(|| client.call_tool(tool, arguments).unwrap()))
                .collect::<Vec<_>>(),
        );
    }

    for (index, tool) in tools.iter().enumerate() {
        print_row(
            &format!("MCP `{tool}`"),
            "ms",
            compute_median(times.iter().map(|run| run[index])),
        );
    }

    let events = ["UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"];
    let times: Vec<_> = (0..RUN_COUNT)
        .map(|_| events.map(|event| time_hook(&sandbox, event)))
        .collect();

    for (index, event) in events.iter().enumerate() {
        print_row(
            &format!("hook {event}"),
            "ms",
            compute_median(times.iter().map(|run| run[index])),
        );
    }

    for (size, function_count) in [("5 KB", 30), ("500 KB", 3000)] {
        time_edit_hooks(&sandbox, size, function_count);
    }
}

/// Times the hooks that run before Claude Code's Edit tool, for an exact and for a wrongly indented target.
fn time_edit_hooks(sandbox: &Sandbox, size: &str, function_count: usize) {
    let path = format!("edited-{function_count}.py");
    let source = generate_source(function_count);
    sandbox.write_and_checkpoint(&path, &source);
    let lines: Vec<&str> = source
        .lines()
        .skip(6 * (function_count / 2))
        .take(4)
        .collect();
    let exact_target = lines.join("\n");
    let inexact_target = exact_target.replace("    ", "  ");

    for (label, event, target) in [
        ("PreToolUse, exact edit", "PreToolUse", &exact_target),
        ("RepairEdit, exact edit", "RepairEdit", &exact_target),
        ("RepairEdit, repaired edit", "RepairEdit", &inexact_target),
    ] {
        let payload = json!({
            "hook_event_name": event,
            "tool_name": "Edit",
            "tool_input": {"file_path": path, "old_string": target, "new_string": target.replace("None", "0")},
        });
        let times = (0..RUN_COUNT).map(|_| time_claude_hook(sandbox, &payload));
        print_row(
            &format!("hook {label}, {size}"),
            "ms",
            compute_median(times),
        );
    }
}

fn time_hook(sandbox: &Sandbox, event: &str) -> f64 {
    if event == "PostToolUse" {
        sandbox.write_file(
            "a.py",
            sandbox.read_file("a.py") + &format!("y = {}\n", fastrand::u32(..)),
        );
    }
    let payload = json!({
        "hook_event_name": event,
        "prompt": "Go",
        "tool_name": "Edit",
        "tool_input": {"file_path": "a.py"},
    });
    time_claude_hook(sandbox, &payload)
}
