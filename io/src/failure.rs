//! The system's errors, in MPI's classes (MPI 5.0, section 15.8).

use std::fmt::Display;
use std::io;
use std::path::Path;

use oxmpi_runtime::{Error, ErrorClass};

/// A failure to do `action` to the file at `path`.
#[cold]
pub fn failure(action: impl Display, path: &Path, cause: impl Into<io::Error>) -> Error {
    let cause = cause.into();
    // The cause comes first, since an error string is cut short and a path may be long.
    let message = format_args!("cannot {action}: {cause}: {path:?}");
    Error::new(class(&cause), message)
}

fn class(cause: &io::Error) -> ErrorClass {
    match cause.raw_os_error() {
        Some(libc::ENOENT) => ErrorClass::NoSuchFile,
        Some(libc::EEXIST) => ErrorClass::FileExists,
        Some(libc::EACCES | libc::EPERM) => ErrorClass::Access,
        Some(libc::EROFS) => ErrorClass::ReadOnly,
        Some(libc::ENOSPC) => ErrorClass::NoSpace,
        Some(libc::EDQUOT) => ErrorClass::Quota,
        Some(libc::ENAMETOOLONG | libc::ENOTDIR | libc::EISDIR | libc::ELOOP) => {
            ErrorClass::BadFile
        }
        Some(libc::EBUSY | libc::ETXTBSY) => ErrorClass::FileInUse,
        Some(libc::ENOMEM) => ErrorClass::NoMem,
        _ => ErrorClass::Io,
    }
}

#[cfg(test)]
mod tests {
    use nix::errno::Errno;

    use super::*;

    #[test]
    fn a_message_gives_the_action_the_cause_and_the_name_as_text() {
        let errors = [Errno::ENOSPC, Errno::EDQUOT, Errno::EFBIG]
            .map(|cause| format!("{:?}", failure("write", Path::new("a\nb"), cause)));
        insta::assert_snapshot!(errors.join("\n"), @r#"
        NoSpace: cannot write: No space left on device (os error 28): "a\nb"
        Quota: cannot write: Disk quota exceeded (os error 122): "a\nb"
        Io: cannot write: File too large (os error 27): "a\nb"
        "#);
    }
}
