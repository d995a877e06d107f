//! Typed `OXMPI_*` variables. A crate declares its own with [`settings!`](crate::settings!).
//!
//! ```
//! oxmpi_env::settings! {
//!     /// How often to try.
//!     TRIES: u64 = "3";
//! }
//! assert_eq!((TRIES.name, TRIES.get()?), ("OXMPI_TRIES", 3));
//! # Ok::<(), oxmpi_env::Error>(())
//! ```

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::marker::PhantomData;
use std::num::NonZeroUsize;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use crate::{Environment, Error, nearest};

const PREFIX: &str = "OXMPI_";

/// The settings of all of oxmpi's crates, each as text.
///
/// The launcher and the ranks both list them all, and neither links the other's crates. So
/// `tests/index.rs` collects the declarations from the source.
pub const ALL: &[Setting] = &include!("index.rs");

/// The values given to [`Setting::overrule`], by name.
static OVERRULED: Mutex<BTreeMap<&str, String>> = Mutex::new(BTreeMap::new());

/// The values that a setting allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Whole numbers, from this one up.
    Number(u64),
    /// These words, in any case.
    Words(&'static [&'static str]),
    /// Anything.
    Text,
}

impl Form {
    /// The usual spelling of `text`, if it is allowed. Of the words for yes, or for no, that is the
    /// first in the list.
    fn spell(self, text: &str) -> Option<String> {
        match self {
            Self::Number(least) => (text.parse().ok())
                .filter(|number| least <= *number)
                .map(|number: u64| number.to_string()),
            Self::Words(words) => {
                let word = words.iter().find(|it| it.eq_ignore_ascii_case(text))?;
                let is_same = |it: &&&str| bool::parse(it) == bool::parse(word);
                let first = bool::parse(word).and_then(|_| words.iter().find(is_same));
                Some(first.unwrap_or(word).to_string())
            }
            Self::Text => Some(text.into()),
        }
    }

    /// What a variable may hold, to follow "must be".
    fn expected(self) -> String {
        match self {
            Self::Number(0) => "a whole number".into(),
            Self::Number(least) => format!("a whole number above {}", least - 1),
            Self::Words(words) => format!("one of {}", words.join(", ")),
            Self::Text => "text".into(),
        }
    }
}

/// A type that a setting can have.
pub trait Value: Sized {
    /// What its values are like.
    const FORM: Form;

    /// Reads a value that has no surrounding spaces.
    fn parse(text: &str) -> Option<Self>;
}

/// A variable with a type and a default.
#[derive(Debug)]
pub struct Setting<T = String> {
    /// The name of the variable.
    pub name: &'static str,
    /// The values that it allows.
    pub form: Form,
    /// Its value when the variable is unset or empty.
    pub default: &'static str,
    /// What it is for.
    pub about: &'static str,
    value: PhantomData<T>,
}

impl<T: Value> Setting<T> {
    #[doc(hidden)]
    pub const fn new([name, default, about]: [&'static str; 3], form: Form) -> Self {
        Self {
            name,
            form,
            default,
            about: about.trim_ascii(),
            value: PhantomData,
        }
    }

    /// The value in this process.
    pub fn get(&self) -> Result<T, Error> {
        let overruled = OVERRULED.lock().unwrap_or_else(PoisonError::into_inner);
        let value = overruled.get(self.name).map(OsString::from);
        let value = value.or_else(|| std::env::var_os(self.name));
        self.parse(&value.unwrap_or_default())
    }

    /// What `value` means for this setting.
    pub fn parse(&self, value: &OsStr) -> Result<T, Error> {
        let text = match value.to_str().map(str::trim) {
            Some("") => Some(self.default.into()),
            text => text.and_then(|text| self.form.spell(text)),
        };
        (text.as_deref().and_then(T::parse)).ok_or_else(|| Error::Setting {
            name: self.name,
            value: value.into(),
            expected: self.form.expected(),
        })
    }

    /// Makes [`Self::get`] give `value` in this process. The environment stays as it is.
    pub fn overrule(&self, value: String) -> Result<(), Error> {
        self.parse(value.as_ref())?;
        let mut overruled = OVERRULED.lock().unwrap_or_else(PoisonError::into_inner);
        overruled.insert(self.name, value);
        Ok(())
    }
}

/// Declares a [`Setting`] for each line. Its default is written as a user would write the value.
#[macro_export]
macro_rules! settings {
    ($(#[doc = $about:literal] $name:ident: $type:ty = $default:literal;)+) => {$(
        #[doc = $about]
        pub const $name: $crate::settings::Setting<$type> = $crate::settings::Setting::new(
            [concat!("OXMPI_", stringify!($name)), $default, $about],
            <$type as $crate::settings::Value>::FORM,
        );
    )+};
}

/// Implements [`Value`] for a type whose values are words, in any case.
#[macro_export]
macro_rules! words {
    ($type:ty { $($word:literal => $value:expr),+ $(,)? }) => {
        impl $crate::settings::Value for $type {
            const FORM: $crate::settings::Form = $crate::settings::Form::Words(&[$($word),+]);

            fn parse(text: &str) -> Option<Self> {
                match text.to_ascii_lowercase().as_str() {
                    $($word => Some($value),)+
                    _ => None,
                }
            }
        }
    };
}

/// Implements [`Value`] through `FromStr`.
macro_rules! parsed {
    ($($type:ty => $form:expr),+) => {$(
        impl Value for $type {
            const FORM: Form = $form;

            fn parse(text: &str) -> Option<Self> {
                text.parse().ok()
            }
        }
    )+};
}

parsed!(u64 => Form::Number(0), NonZeroUsize => Form::Number(1), String => Form::Text);

words!(bool {
    "0" => false, "1" => true, "no" => false, "yes" => true,
    "off" => false, "on" => true, "false" => false, "true" => true,
});

impl<T: Value> Value for Option<T> {
    const FORM: Form = T::FORM;

    fn parse(text: &str) -> Option<Self> {
        match text {
            "" => Some(None),
            _ => T::parse(text).map(Some),
        }
    }
}

/// The setting of any of oxmpi's crates that has this name.
pub fn find(name: &str) -> Option<&'static Setting> {
    ALL.iter().find(|setting| setting.name == name)
}

/// Checks the value of each setting in `env`, and returns a warning for each `OXMPI_*` name that is
/// not a setting. Names that start with `OXMPI_TEST_` belong to test suites and pass.
pub fn check(env: &Environment) -> Result<Vec<String>, Error> {
    let mut warnings = Vec::new();
    for (name, value) in env.iter() {
        let name = name.to_string_lossy();
        let Some(word) = name.strip_prefix(PREFIX) else {
            continue;
        };
        if let Some(setting) = find(&name) {
            setting.parse(value)?;
        } else if !word.starts_with("TEST_") {
            let words = ALL.iter().map(|setting| &setting.name[PREFIX.len()..]);
            let hint = nearest(word, words).map(|near| format!("; did you mean {PREFIX}{near}?"));
            warnings.push(format!(
                "{name} is not a setting{}",
                hint.unwrap_or_default()
            ));
        }
    }
    Ok(warnings)
}

// The launcher and the ranks both read these, so neither owns them.
settings! {
    /// The network interface that ranks use. mpiexec -iface sets it.
    IFACE: Option<String> = "";
    /// Seconds within which a dead peer or a cut link ends the job.
    LINK_TIMEOUT: NonZeroUsize = "30";
    /// Which mistakes of a program are looked for. mpiexec --check turns on all the checks.
    CHECK: Checks = "default";
}

/// [`LINK_TIMEOUT`], cut to a day. That is as good as for ever, and the kernel's timers can hold it.
pub fn link_timeout() -> Result<Duration, Error> {
    let seconds = LINK_TIMEOUT.get()?.get().min(24 * 60 * 60);
    Ok(Duration::from_secs(seconds as u64))
}

/// Which mistakes of a program are looked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checks {
    /// Only those that could give wrong data.
    Off,
    /// Stray collectives too, which draw a warning.
    Default,
    /// Type signatures, the use of buffers and leaks, too.
    All,
}

words!(Checks {
    "off" => Checks::Off, "default" => Checks::Default, "on" => Checks::All,
    "0" => Checks::Off, "1" => Checks::All,
});

#[cfg(test)]
mod tests {
    use super::*;

    fn check_one(name: &str, value: &str) -> Result<Vec<String>, String> {
        let mut env = Environment::default();
        env.set(name, value).unwrap();
        check(&env).map_err(|error| error.to_string())
    }

    #[test]
    fn values_are_typed() {
        assert_eq!(CHECK.parse(" On ".as_ref()).unwrap(), Checks::All);
        assert_eq!(LINK_TIMEOUT.parse("".as_ref()).unwrap().get(), 30);
        assert_eq!(IFACE.parse(" ".as_ref()).unwrap(), None);
        assert_eq!(
            check_one("OXMPI_LAUNCH_WIDTH", "0").unwrap_err(),
            r#"OXMPI_LAUNCH_WIDTH is "0", but must be a whole number above 0"#
        );
    }

    #[test]
    fn a_value_has_one_spelling() {
        for (name, given, spelling) in [
            ("OXMPI_VERBOSE", "Yes", "1"),
            ("OXMPI_DEADLOCK", "0", "off"),
            ("OXMPI_DEADLOCK", "REPORT", "report"),
            ("OXMPI_STALL_TIME", "+07", "7"),
        ] {
            let setting = find(name).unwrap();
            assert_eq!(setting.parse(given.as_ref()).unwrap(), spelling);
        }
        assert!(check_one("OXMPI_DEADLOCK", "no").is_err());
    }

    #[test]
    fn every_default_is_allowed() {
        for Setting { form, default, .. } in ALL.iter().filter(|it| !it.default.is_empty()) {
            assert_eq!(form.spell(default).as_deref(), Some(*default));
        }
    }

    #[test]
    fn a_misspelt_name_gets_a_suggestion() {
        assert_eq!(
            check_one("OXMPI_LUANCH_WIDTH", "2").unwrap(),
            ["OXMPI_LUANCH_WIDTH is not a setting; did you mean OXMPI_LAUNCH_WIDTH?"]
        );
        assert!(check_one("OXMPI_TEST_FULL", "1").unwrap().is_empty());
    }
}
