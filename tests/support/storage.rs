//! Inspects and corrupts the files in a sandbox's state directory.

use std::{fs, path::PathBuf};

use super::{Sandbox, read_tree};

impl Sandbox {
    /// Returns the paths of the pack files, sorted by name.
    pub fn list_packs(&self) -> Vec<PathBuf> {
        let pack_directory = self.state_directory.join("journal/packs");
        read_tree(&pack_directory)
            .into_keys()
            .map(|name| pack_directory.join(name))
            .collect()
    }

    /// Returns the total size of the pack files.
    pub fn get_pack_bytes(&self) -> u64 {
        self.list_packs()
            .iter()
            .map(|pack| pack.metadata().map_or(0, |metadata| metadata.len()))
            .sum()
    }

    /// Returns whether any file in the state directory contains `needle`.
    pub fn state_directory_contains(&self, needle: &[u8]) -> bool {
        read_tree(&self.state_directory)
            .values()
            .any(|(_, content)| find_bytes(content, needle).is_some())
    }

    /// Flips one bit in the first occurrence of `needle` in the pack files.
    ///
    /// Use incompressible content, which is stored verbatim. Panics if no pack contains `needle`.
    pub fn corrupt_pack(&self, needle: &[u8]) {
        for pack in self.list_packs() {
            let mut content = fs::read(&pack).unwrap();
            if let Some(offset) = find_bytes(&content, needle) {
                content[offset] ^= 4;
                fs::write(pack, content).unwrap();
                return;
            }
        }
        panic!("no pack contains {needle:?}");
    }
}

fn find_bytes(haystack: &[u8], needle: &[u8]) -> Option<usize> {
    haystack
        .windows(needle.len())
        .position(|window| window == needle)
}
