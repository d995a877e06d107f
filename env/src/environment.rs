//! A set of variables.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::Error;

/// Whether a new value replaces one that is already set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overwrite {
    /// The new value wins.
    Yes,
    /// The new value is only a default.
    No,
}

/// Variables, sorted by name. Names and values are bytes and need not be text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Environment(BTreeMap<OsString, OsString>);

impl Environment {
    /// A copy of this process's environment.
    pub fn current() -> Self {
        Self(std::env::vars_os().collect())
    }

    /// Sets a variable. An absent value is the empty string.
    pub fn put(
        &mut self,
        name: impl AsRef<OsStr>,
        value: Option<impl AsRef<OsStr>>,
        overwrite: Overwrite,
    ) -> Result<(), Error> {
        let name = name.as_ref();
        let value = value.as_ref().map_or(OsStr::new(""), AsRef::as_ref);
        validate(name, value)?;
        if overwrite == Overwrite::Yes || !self.0.contains_key(name) {
            self.0.insert(name.into(), value.into());
        }
        Ok(())
    }

    /// Sets a variable, replacing any value that it had.
    pub fn set(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Result<(), Error> {
        self.put(name, Some(value), Overwrite::Yes)
    }

    /// The value of a variable.
    pub fn get(&self, name: impl AsRef<OsStr>) -> Option<&OsStr> {
        self.0.get(name.as_ref()).map(OsString::as_os_str)
    }

    /// Keeps only the variables whose name passes `keep`.
    pub fn retain(&mut self, mut keep: impl FnMut(&OsStr) -> bool) {
        self.0.retain(|name, _| keep(name));
    }

    /// Sets every variable of `above`, whose values win.
    pub fn overlay(&mut self, above: &Self) {
        self.0.extend(above.0.clone());
    }

    /// Names and values, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }
}

pub(crate) fn validate(name: &OsStr, value: &OsStr) -> Result<(), Error> {
    if name.is_empty() || name.as_bytes().iter().any(|byte| b"=\0".contains(byte)) {
        return Err(Error::Name(name.into()));
    }
    if value.as_bytes().contains(&0) {
        return Err(Error::Value(name.into()));
    }
    Ok(())
}

/// Splits `NAME=value` at the first `=`. A bare `NAME` has no value.
pub fn split_assignment(word: &OsStr) -> (&OsStr, Option<&OsStr>) {
    let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=');
    let name = OsStr::from_bytes(parts.next().unwrap_or_default());
    (name, parts.next().map(OsStr::from_bytes))
}

/// Removes the single quotes that MPICH's Hydra puts around a whole `NAME=value` word. Quotes
/// inside the word belong to the value.
pub fn strip_wire_quotes(word: &OsStr) -> &OsStr {
    match word.as_bytes() {
        [b'\'', inner @ .., b'\''] => OsStr::from_bytes(inner),
        _ => word,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_default_yields_and_an_absent_value_is_empty() {
        let mut env = Environment::default();
        env.put("A", None::<&str>, Overwrite::No).unwrap();
        env.put("A", Some("default"), Overwrite::No).unwrap();
        assert_eq!(env.get("A").unwrap(), "");
        env.put("A", Some("new"), Overwrite::Yes).unwrap();
        assert_eq!(env.get("A").unwrap(), "new");
    }

    #[test]
    fn impossible_variables_are_refused() {
        for (name, value) in [("", "x"), ("A=B", "x"), ("A\0", "x"), ("A", "x\0")] {
            assert!(Environment::default().set(name, value).is_err());
        }
    }

    #[test]
    fn only_the_outer_quotes_are_wire_form() {
        for (word, bare) in [("'A='b''", "A='b'"), ("A='b'", "A='b'"), ("'", "'")] {
            assert_eq!(strip_wire_quotes(word.as_ref()), bare);
        }
    }
}
