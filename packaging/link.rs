//! A build script that links the client statically if glibc's static libraries are installed.
//!
//! Loading glibc takes a fifth of the time of a small edit. Cargo cannot set `crt-static` for a single binary, or at
//! all for `cargo install --git`. So the linker gets a search directory in which each shared library that Rust
//! requests is a linker script that names the static libraries.

use std::{env, fs, io, path::Path, process::Command};

const SHARED_LIBRARIES: [&str; 7] = ["c", "m", "dl", "pthread", "rt", "util", "gcc_s"];
const LINKER_SCRIPT: &str =
    "GROUP(-l:libc.a -l:libm.a -l:libdl.a -l:libpthread.a -l:librt.a -l:libutil.a -lgcc_eh -lgcc)";
/// A program that uses threads and unwinding, the features most likely to fail in a static link.
const PROBE_SOURCE: &str = "fn main() { std::thread::spawn(|| panic!()).join().unwrap_err(); }";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=packaging/link.rs");
    let [host, target, output_directory] =
        ["HOST", "TARGET", "OUT_DIR"].map(|name| env::var(name).unwrap_or_default());
    if host != target || !target.ends_with("linux-gnu") {
        return Ok(());
    }

    let output_directory = Path::new(&output_directory);
    for name in SHARED_LIBRARIES {
        fs::write(
            output_directory.join(format!("lib{name}.so")),
            LINKER_SCRIPT,
        )?;
    }

    let link_arguments = [
        "-static-pie".into(),
        format!("-L{}", output_directory.display()),
    ];
    if can_link_and_run(&link_arguments, output_directory)? {
        for argument in link_arguments {
            println!("cargo::rustc-link-arg-bin=belay={argument}");
        }
    }
    Ok(())
}

/// Returns whether a probe program links with `link_arguments` and runs. Some systems have no static libraries.
fn can_link_and_run(link_arguments: &[String], output_directory: &Path) -> io::Result<bool> {
    let source = output_directory.join("probe.rs");
    let executable = output_directory.join("probe");
    fs::write(&source, PROBE_SOURCE)?;

    let rustflags = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc
        .args(rustflags.split_terminator('\x1f'))
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .args(
            link_arguments
                .iter()
                .map(|argument| format!("-Clink-arg={argument}")),
        )
        .arg(source)
        .arg("-o")
        .arg(&executable);

    let succeeds =
        |command: &mut Command| command.output().is_ok_and(|output| output.status.success());
    Ok(succeeds(&mut rustc) && succeeds(&mut Command::new(executable)))
}
