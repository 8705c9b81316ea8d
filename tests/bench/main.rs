//! Benchmarks belay against comparable tools. `docs/performance.md` lists what each suite requires.
//!
//!     cargo bench --bench peers -- [SUITE]...

mod bulk;
mod commands;
mod csv;
mod edits;
mod journal;
mod measure;
mod scaling;
#[path = "../support/mod.rs"]
mod support;
mod tree;

const SUITES: [(&str, fn()); 7] = [
    ("edits", edits::run),
    ("commands", commands::run),
    ("scaling", scaling::run),
    ("journal", journal::run),
    ("bulk", bulk::run),
    ("csv", csv::run),
    ("tree", tree::run),
];

fn main() {
    let selected_suites: Vec<String> = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with("--"))
        .collect();

    for (name, run_suite) in SUITES {
        if selected_suites.is_empty() || selected_suites.iter().any(|selected| selected == name) {
            println!("\n## {name}\n\n| | belay | peer | peer ÷ belay |\n|---|---|---|---|");
            run_suite();
        }
    }
}
