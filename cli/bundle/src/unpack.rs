//! Unpacks the installation, so that it is either whole or absent.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use tempfile::TempDir;

/// Many processes may do this at once, on several hosts.
pub fn unpack(archive: &[u8], prefix: &Path) -> io::Result<()> {
    let folder = prefix.parent().expect("the hash follows a folder");
    fs::create_dir_all(folder)?;
    // The lock only saves work, so a file system that has none will do.
    let _turn = File::open(folder).and_then(|turn| turn.lock().map(|()| turn));
    if prefix.exists() {
        return Ok(());
    }

    let draft = TempDir::with_prefix_in(".unpacking-", folder)?;
    for entry in tar::Archive::new(archive).entries()? {
        let mut entry = entry?;
        entry.set_preserve_mtime(false);
        entry.unpack_in(&draft)?;
        // Without this, a power cut could leave empty files under the final name.
        if entry.header().entry_type().is_file() {
            File::open(draft.path().join(entry.path()?))?.sync_all()?;
        }
    }
    match fs::rename(&draft, prefix) {
        Err(_) if prefix.exists() => Ok(()),
        outcome => outcome,
    }
}
