//! Info objects (MPI 5.0, chapter 10). They work before MPI starts and after it ends.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::Arc;

use oxmpi_process::{ErrorClass, Result, ensure, error};
use oxmpi_sys::mutex::Mutex;

use crate::ordered::OrderedMap;
use crate::{Handle, Object};

/// `MPI_INFO_ENV`.
pub const ENV: Handle<Info> = Handle::from_index(0);

/// The most bytes in a key.
pub const KEY_LIMIT: usize = 255;
/// The most bytes in a value.
pub const VALUE_LIMIT: usize = 1024;
/// The most keys in one object.
pub const PAIR_LIMIT: usize = 1 << 20;

/// A key or a value. MPI asks for no encoding, and file names may have none.
pub type Bytes = Arc<[u8]>;

/// Pairs of strings, in the order in which their keys were first set.
#[derive(Default)]
pub struct Info(Mutex<OrderedMap<Bytes, Bytes>>);

crate::stored!(Info);

impl Object for Info {
    const KIND: &'static str = "info object";
    const CLASS: ErrorClass = ErrorClass::Info;
    const PREDEFINED: u32 = 1;

    fn predefined(_index: u32) -> Option<Arc<Self>> {
        Some(Arc::new(Self::environment(None)))
    }
}

impl Clone for Info {
    fn clone(&self) -> Self {
        Self(Mutex::new(self.0.lock().clone()))
    }
}

impl Info {
    /// Describes how this process was started (section 11.2.1). `command_line` stands in for the
    /// process's own. A fact that is unknown or too long is left out.
    pub fn environment(command_line: Option<Vec<Vec<u8>>>) -> Self {
        let words =
            command_line.unwrap_or_else(|| std::env::args_os().map(OsString::into_vec).collect());
        let system = nix::sys::utsname::uname().ok();
        let folder = std::env::current_dir().ok();
        let arguments = (words.len() > 1).then(|| words[1..].join(&b' '));
        let facts = [
            ("command", words.first().map(Vec::as_slice)),
            ("argv", arguments.as_deref()),
            ("host", system.as_ref().map(|s| s.nodename().as_bytes())),
            ("arch", system.as_ref().map(|s| s.machine().as_bytes())),
            ("wdir", folder.as_ref().map(|f| f.as_os_str().as_bytes())),
        ];
        let mut pairs = OrderedMap::default();
        for (key, value) in facts {
            if let Some(value) = value.filter(|value| value.len() <= VALUE_LIMIT) {
                pairs.insert(key.as_bytes().into(), value.into());
            }
        }
        Self(Mutex::new(pairs))
    }

    /// How many keys it has.
    pub fn key_count(&self) -> usize {
        self.0.lock().len()
    }

    /// The key at this position.
    pub fn nth_key(&self, position: usize) -> Option<Bytes> {
        self.0.lock().key_at(position).cloned()
    }

    /// The value of `key`, if it is set.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<Bytes> {
        self.0.lock().get_mut(key.as_ref()).cloned()
    }

    /// A copy of the pairs, in order.
    pub fn pairs(&self) -> Vec<(Bytes, Bytes)> {
        let pairs = self.0.lock();
        pairs.iter().map(|(k, v)| (k.clone(), v.clone())).collect()
    }

    /// Adds a pair, or changes the value of a key in its place.
    pub fn set(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        let (key, value) = (check_key(key.as_ref())?, value.as_ref());
        ensure!(
            value.len() <= VALUE_LIMIT,
            InfoValue,
            "the value for the key \"{}\" has {} bytes, and the limit is {VALUE_LIMIT}",
            key.escape_ascii(),
            value.len()
        );
        let mut pairs = self.0.lock();
        ensure!(
            pairs.len() < PAIR_LIMIT || pairs.get_mut(key).is_some(),
            NoMem,
            "the info object has {PAIR_LIMIT} keys, which is the limit"
        );
        pairs.insert(key.into(), value.into());
        Ok(())
    }

    /// Sets every pair of `other`.
    pub fn update(&self, other: &Self) -> Result<()> {
        (other.pairs().into_iter()).try_for_each(|(key, value)| self.set(key, value))
    }

    /// Removes `key`, which must be set.
    pub fn delete(&self, key: impl AsRef<[u8]>) -> Result<()> {
        let key = check_key(key.as_ref())?;
        let removed = self.0.lock().remove(key).map(drop);
        removed.ok_or_else(|| error!(InfoNokey, "the key \"{}\" is not set", key.escape_ascii()))
    }
}

/// Returns `key` if an info object could hold it.
pub fn check_key(key: &[u8]) -> Result<&[u8]> {
    ensure!(!key.is_empty(), InfoKey, "the key is empty");
    ensure!(
        key.len() <= KEY_LIMIT,
        InfoKey,
        "the key \"{}...\" has {} bytes, and the limit is {KEY_LIMIT}",
        key[..32].escape_ascii(),
        key.len()
    );
    Ok(key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_name_the_key() {
        let info = Info::default();
        let errors = [
            info.set("", "v"),
            info.set([b'k'; 256], "v"),
            info.set("line\n", [b'v'; 1025]),
            info.delete("absent"),
        ];
        insta::assert_snapshot!(errors.map(|e| format!("{:?}", e.unwrap_err())).join("\n"), @r#"
        InfoKey: the key is empty
        InfoKey: the key "kkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkk..." has 256 bytes, and the limit is 255
        InfoValue: the value for the key "line\n" has 1025 bytes, and the limit is 1024
        InfoNokey: the key "absent" is not set
        "#);
        assert_eq!(info.key_count(), 0);
    }

    #[test]
    fn an_overlong_command_line_is_left_out() {
        let info = Info::environment(Some(vec![b"solver".to_vec(), vec![b'x'; 2000]]));
        assert_eq!(info.get("command").as_deref(), Some(&b"solver"[..]));
        assert_eq!(info.get("argv"), None);
    }
}
