//! Publishing ports by name (MPI 5.0, section 11.9.4): at the launcher, or in a folder that jobs share.
//!
//! In the folder a name is a symbolic link to its port. Making one is atomic, even over NFS.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{self, Path, PathBuf};

use oxmpi_engine::job;
use oxmpi_process::{Result, ensure, error};
use oxmpi_sys::mutex::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};

oxmpi_env::settings! {
    /// A folder in which separate jobs publish ports by name, in place of their launchers.
    NAME_FOLDER: Option<String> = "";
}

/// The links that this process has made and not removed, each with its port.
static LINKS: Mutex<BTreeSet<(PathBuf, Vec<u8>)>> = Mutex::new(BTreeSet::new());

/// Where the link for `service` belongs, if names are kept in a folder.
fn link_for(service: &[u8]) -> Result<Option<PathBuf>> {
    let folder = NAME_FOLDER
        .get()
        .map_err(|cause| error!(Other, "{cause}"))?;
    let name = format!("{}.port", percent_encode(service, NON_ALPHANUMERIC));
    let link = folder.map(|folder| path::absolute(Path::new(&folder).join(name)));
    link.transpose().map_err(|cause| error!(Other, "{cause}"))
}

fn make_link(link: &Path, port: &[u8]) -> io::Result<()> {
    if let Some(folder) = link.parent() {
        // Whoever can look into it can connect.
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)?;
    }
    symlink(OsStr::from_bytes(port), link)?;
    LINKS.lock().insert((link.into(), port.into()));
    Ok(())
}

fn read_link(link: &Path) -> io::Result<Option<Vec<u8>>> {
    match fs::read_link(link) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        port => Ok(Some(port?.into_os_string().into_vec())),
    }
}

fn at(link: &Path) -> impl FnOnce(io::Error) -> oxmpi_bootstrap::Error {
    move |cause| format!("{}: {cause}", link.display()).into()
}

/// Lets other jobs find `port` as `service`, which must not be taken.
pub fn publish(service: &[u8], port: &[u8]) -> Result<()> {
    let job = job::running()?;
    let published = match link_for(service)? {
        Some(link) => make_link(&link, port).map_err(at(&link)),
        None => job.launcher().publish(service, port),
    };
    published.map_err(|cause| {
        let name = service.escape_ascii();
        match lookup(service) {
            Ok(_) => error!(Service, "\"{name}\" is published already: {cause}"),
            Err(_) => error!(Service, "cannot publish \"{name}\": {cause}"),
        }
    })
}

/// Undoes [`publish`].
pub fn unpublish(service: &[u8], port: &[u8]) -> Result<()> {
    let (job, name) = (job::running()?, service.escape_ascii());
    let is_published = lookup(service).is_ok_and(|published| published == port);
    ensure!(
        is_published,
        Service,
        "\"{name}\" is not published for that port"
    );
    let withdrawn = match link_for(service)? {
        Some(link) => {
            LINKS.lock().remove(&(link.clone(), port.into()));
            fs::remove_file(&link).map_err(at(&link))
        }
        None => job.launcher().unpublish(service),
    };
    withdrawn.map_err(|cause| error!(Service, "{cause}"))
}

/// The port that is published as `service`.
pub fn lookup(service: &[u8]) -> Result<Vec<u8>> {
    let job = job::running()?;
    let found = match link_for(service)? {
        Some(link) => read_link(&link).map_err(at(&link)),
        None => job.launcher().lookup(service),
    };
    (found.map_err(|cause| error!(Name, "{cause}"))?)
        .ok_or_else(|| error!(Name, "\"{}\" is not published", service.escape_ascii()))
}

/// Removes this process's links, but not one that another process has put in the place of one.
pub(crate) fn withdraw_all() {
    for (link, port) in std::mem::take(&mut *LINKS.lock()) {
        if read_link(&link).is_ok_and(|found| found == Some(port)) {
            let _ = fs::remove_file(link);
        }
    }
}
