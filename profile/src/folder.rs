//! The folder that gets a profile's files.

use std::fs::{self, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use crate::summary::plain;
use crate::{Report, page, trace};

type Contents = fn(&Report, &mut dyn Write) -> io::Result<()>;

const PAGE: &str = "oxmpi-profile.html";
const TRACE: &str = "oxmpi-trace.json";
const FILES: [(&str, Contents); 3] = [
    (PAGE, page::write),
    (TRACE, trace::write),
    ("oxmpi-profile.json", figures),
];

fn figures(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer(&mut *out, report)?;
    writeln!(out)
}

fn show(path: &Path) -> String {
    plain(&path.to_string_lossy(), usize::MAX)
}

/// A folder that could be written when the job started.
pub struct Folder(PathBuf);

impl Folder {
    /// Makes the folder if need be, and checks that the files can be put there.
    pub fn prepare(path: PathBuf) -> Result<Self> {
        let folder = Self(path);
        let blame = || format!("cannot write a profile in {}", show(&folder.0));
        folder.draft().with_context(blame)?;
        for (name, _) in FILES {
            let is_folder = fs::symlink_metadata(folder.0.join(name)).is_ok_and(|it| it.is_dir());
            ensure!(!is_folder, "{}: {name} is a folder", blame());
        }
        Ok(folder)
    }

    fn draft(&self) -> io::Result<NamedTempFile> {
        fs::create_dir_all(&self.0)?;
        let mut builder = tempfile::Builder::new();
        // As for any new file, the umask decides.
        builder
            .prefix(".oxmpi-")
            .permissions(Permissions::from_mode(0o666));
        // The library's own message adds the draft's name, which means nothing to the user.
        (builder.tempfile_in(&self.0)).map_err(|error| error.kind().into())
    }

    /// Writes the files, and returns lines that say where they are. Each replaces any earlier file
    /// by a rename, so no link is followed. None is renamed until all are complete.
    pub fn write(&self, report: &Report) -> Result<String> {
        let blame = |name| format!("cannot write {}", show(&self.0.join(name)));
        let mut drafts = Vec::new();
        for (name, contents) in FILES {
            let fill = |draft: NamedTempFile| {
                let mut out = BufWriter::new(draft.as_file());
                contents(report, &mut out)?;
                out.into_inner()?;
                Ok(draft)
            };
            let draft = self.draft().and_then(fill).with_context(|| blame(name))?;
            drafts.push((name, draft));
        }
        for (name, draft) in drafts {
            (draft.persist(self.0.join(name)).map_err(io::Error::from))
                .with_context(|| blame(name))?;
        }
        let [page, trace] = [PAGE, TRACE].map(|name| show(&self.0.join(name)));
        Ok(format!("  For a browser: {page}\n  For Perfetto:  {trace}"))
    }
}
