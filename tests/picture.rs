//! Simulates two agent turns, opens the dashboard, and renders it to `docs/ui.svg`.
//!
//!     cargo test --test picture

mod support;

use serde_json::{Value, json};

use self::support::{Dashboard, Sandbox};

const CART: &str = "\
from shop.tax import RATE


def compute_total(items):
    net = sum(item.price for item in items)
    tax = net * RATE
    return net + tax
";
const COLORS: [&str; 8] = [
    "#14171c", "#f2777a", "#8fd18f", "#e8c66b", "#7aa6f2", "#cc99cc", "#6fcfd6", "#d8dee9",
];
const CELL_WIDTH_PX: f64 = 9.0;
const CELL_HEIGHT_PX: f64 = 19.0;

fn main() {
    let sandbox = Sandbox::with_watched_files(&[
        ("shop/cart.py", CART),
        ("shop/tax.py", "RATE = 0.19\n"),
        ("notes.md", "# To do\n"),
    ]);
    let send_hook_event = |event: &str, mut payload: Value| {
        payload["hook_event_name"] = event.into();
        sandbox
            .spawn_shell_with_input("belay hook claude", payload.to_string())
            .wait_with_output()
            .unwrap();
    };
    let run_tool = |name: &str, input: Value, script: &str| {
        send_hook_event(
            "PreToolUse",
            json!({"tool_name": name, "tool_input": input}),
        );
        sandbox.run_shell(script);
        send_hook_event(
            "PostToolUse",
            json!({"tool_name": name, "tool_input": input}),
        );
    };
    send_hook_event(
        "UserPromptSubmit",
        json!({"prompt": "Add the reduced rate"}),
    );
    run_tool(
        "Edit",
        json!({"file_path": "shop/tax.py"}),
        "echo 'REDUCED = 0.07' >> shop/tax.py",
    );
    sandbox.write_and_checkpoint("notes.md", "# To do\n\n- round the total\n");
    send_hook_event(
        "UserPromptSubmit",
        json!({"prompt": "Round the total to cents"}),
    );
    run_tool(
        "Bash",
        json!({"command": "mv notes.md TODO.md"}),
        "mv notes.md TODO.md",
    );
    run_tool(
        "Edit",
        json!({"file_path": "shop/cart.py"}),
        "sed -i 's/net \\* RATE/round(&, 2)/; s/net + tax/round(&, 2)/' shop/cart.py",
    );

    let dashboard = Dashboard::open(&sandbox, "");
    dashboard.send_keys_and_wait("", "Review: ");
    dashboard.send_keys_and_wait("", "round(net + tax, 2)");
    // The status line is drawn last, so a change in it marks a complete frame.
    dashboard.send_keys_and_wait("z?", "Esc close");
    dashboard.send_keys_and_wait("?", "c commit  ? help  q quit");
    let svg = render_svg(dashboard.terminal.lock().unwrap().screen());
    std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/ui.svg"), svg).unwrap();
}

/// Converts a color of the 256-color palette. Returns `None` for the default color.
fn format_color(color: vt100::Color) -> Option<String> {
    let vt100::Color::Idx(index) = color else {
        return None;
    };
    let [red, green, blue] = match index {
        ..16 => return Some(COLORS[usize::from(index % 8)].into()),
        16..232 => [36, 6, 1]
            .map(|divisor| [0, 95, 135, 175, 215, 255][usize::from((index - 16) / divisor % 6)]),
        _ => [8 + 10 * (index - 232); 3],
    };
    Some(format!("#{red:02x}{green:02x}{blue:02x}"))
}

fn render_svg(screen: &vt100::Screen) -> String {
    let width = 82.0 * CELL_WIDTH_PX;
    let height = 25.0 * CELL_HEIGHT_PX;
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" font-family=\"monospace\" font-size=\"15\">\n\
         <rect width=\"100%\" height=\"100%\" rx=\"6\" fill=\"{}\"/>\n",
        COLORS[0]
    );
    let get_style = |cell: &vt100::Cell| {
        (
            cell.fgcolor(),
            cell.bgcolor(),
            cell.inverse(),
            cell.bold(),
            cell.dim(),
        )
    };

    for row in 0..24 {
        let cells: Vec<_> = (0..80)
            .map(|column| (column, screen.cell(row, column).unwrap()))
            .collect();
        for run in cells.chunk_by(|left, right| get_style(left.1) == get_style(right.1)) {
            let (foreground, background, inverse, bold, dim) = get_style(run[0].1);
            let mut fill = format_color(foreground).unwrap_or(COLORS[7].into());
            let mut background = format_color(background);
            if inverse {
                background = Some(std::mem::replace(&mut fill, COLORS[0].into()));
            }
            let x = f64::from(run[0].0 + 1) * CELL_WIDTH_PX;
            let y = (f64::from(row) + 0.5) * CELL_HEIGHT_PX;
            let run_width = run.len() as f64 * CELL_WIDTH_PX;
            if let Some(color) = background {
                svg += &format!(
                    "<rect x=\"{x}\" y=\"{y}\" width=\"{run_width}\" height=\"{}\" fill=\"{color}\"/>\n",
                    CELL_HEIGHT_PX
                );
            }
            let visible_cells = run
                .iter()
                .filter(|(_, cell)| !cell.contents().trim().is_empty());
            let (x_positions, text): (Vec<String>, String) = visible_cells
                .map(|(index, cell)| {
                    (
                        (f64::from(index + 1) * CELL_WIDTH_PX).to_string(),
                        cell.contents(),
                    )
                })
                .unzip();
            let style = [(bold, " font-weight=\"bold\""), (dim, " opacity=\"0.6\"")]
                .map(|(is_enabled, attribute)| if is_enabled { attribute } else { "" })
                .concat();
            let text = text.replace('&', "&amp;").replace('<', "&lt;");
            if !text.is_empty() {
                svg += &format!(
                    "<text x=\"{}\" y=\"{}\" fill=\"{fill}\"{style}>{text}</text>\n",
                    x_positions.join(" "),
                    y + 14.0
                );
            }
        }
    }

    svg + "</svg>\n"
}
