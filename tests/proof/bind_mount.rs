//! Writes to a single-file bind mount, which containers use and which `rename` cannot replace.

use crate::support::*;

#[test]
#[ignore = "needs root"]
fn bind_mounted_file_is_edited_and_restored_in_place() {
    let sandbox = Sandbox::new(&[("config", "mount point\n"), ("../source", "old\n")]);
    sandbox.write_file(
        "../script",
        "mount --bind ../source config; trap 'belay daemon stop >&2' EXIT
         belay replace config old new >&2; cat ../source
         belay undo >&2; cat ../source",
    );
    assert_eq!(
        sandbox.run_shell("unshare --mount sh -e ../script"),
        "new\nold\n"
    );
    assert_eq!(sandbox.read_file("config"), "mount point\n");
    assert_eq!(sandbox.read_tree().len(), 1);
}
