//! Every `OXMPI_*` variable, declared once.
//!
//! ```
//! let seconds: u64 = oxmpi_env::settings::LAUNCH_TIMEOUT.get()?;
//! # Ok::<(), oxmpi_env::Error>(())
//! ```

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::num::NonZeroUsize;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use crate::{Environment, Error, nearest};

const PREFIX: &str = "OXMPI_";

/// The values given to [`Declaration::overrule`], by name.
static OVERRULED: Mutex<BTreeMap<&str, String>> = Mutex::new(BTreeMap::new());

/// What a setting's values are like, for a tool that shows or changes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Whole numbers.
    Number,
    /// These words.
    Words(&'static [&'static str]),
    /// Anything else.
    Text,
}

/// A type that a setting can have.
pub trait Value: Sized {
    /// What its values are like.
    const FORM: Form = Form::Text;

    /// What the variable may hold, to follow "must be".
    fn expected() -> String;

    /// Reads a value that has no surrounding spaces.
    fn parse(text: &str) -> Option<Self>;

    /// Its spelling, where the type can give one.
    fn spell(&self) -> Option<String> {
        None
    }
}

/// A variable with a type and a default.
#[derive(Debug)]
pub struct Setting<T> {
    /// The name of the variable.
    pub name: &'static str,
    default: T,
}

impl<T: Value + Clone> Setting<T> {
    /// The value in this process's environment. Unset or empty means the default.
    pub fn get(&self) -> Result<T, Error> {
        self.parse(&self.given())
    }

    fn given(&self) -> OsString {
        let overruled = OVERRULED.lock().unwrap_or_else(PoisonError::into_inner);
        let value = overruled.get(self.name).map(OsString::from);
        value
            .or_else(|| std::env::var_os(self.name))
            .unwrap_or_default()
    }

    fn spell(&self) -> Result<String, Error> {
        let spelling = self.get()?.spell();
        Ok(spelling.unwrap_or_else(|| self.given().to_string_lossy().into_owned()))
    }

    /// What `value` means for this setting.
    pub fn parse(&self, value: &OsStr) -> Result<T, Error> {
        let parsed = match value.to_str().map(str::trim) {
            Some("") => Some(self.default.clone()),
            text => text.and_then(T::parse),
        };
        parsed.ok_or_else(|| Error::Setting {
            name: self.name,
            value: value.into(),
            expected: T::expected(),
        })
    }
}

/// A setting of any type, for listing and checking.
#[derive(Debug)]
pub struct Declaration {
    /// The name of the variable.
    pub name: &'static str,
    /// What it is for.
    pub about: &'static str,
    /// What its values are like.
    pub form: Form,
    check: fn(&OsStr) -> Result<(), Error>,
    spell: fn() -> Result<String, Error>,
}

impl Declaration {
    /// Its value in this process, as its form spells it.
    pub fn current(&self) -> Result<String, Error> {
        (self.spell)()
    }

    /// Makes [`Setting::get`] give `value` in this process. The environment stays as it is.
    pub fn overrule(&self, value: String) -> Result<(), Error> {
        (self.check)(value.as_ref())?;
        let mut overruled = OVERRULED.lock().unwrap_or_else(PoisonError::into_inner);
        overruled.insert(self.name, value);
        Ok(())
    }
}

macro_rules! settings {
    ($($(#[doc = $doc:literal])+ $name:ident: $type:ty = $default:expr;)+) => {
        $(
            $(#[doc = $doc])+
            pub const $name: Setting<$type> =
                Setting { name: concat!("OXMPI_", stringify!($name)), default: $default };
        )+

        /// All the settings.
        pub const ALL: &[Declaration] = &[$(Declaration {
            name: concat!("OXMPI_", stringify!($name)),
            about: concat!($($doc),+).trim_ascii(),
            form: <$type>::FORM,
            check: |value| $name.parse(value).map(drop),
            spell: || $name.spell(),
        }),+];
    };
}

settings! {
    /// The C compiler that mpicc runs.
    CC: Option<String> = None;
    /// The C++ compiler that mpicxx runs.
    CXX: Option<String> = None;
    /// The Fortran compiler that mpifort runs.
    FC: Option<String> = None;
    /// The Fortran compiler that mpif77 runs.
    F77: Option<String> = None;
    /// The protocol that a rank speaks to its launcher.
    PMI: Protocol = Protocol::Auto;
    /// The file name or path of libpmix.
    PMIX_LIBRARY: Option<String> = None;
    /// The file name or path of UCX's libucp.
    UCX_LIBRARY: Option<String> = None;
    /// The file name or path of libfabric.
    OFI_LIBRARY: Option<String> = None;
    /// The file name or path of the GASNet shim, liboxmpi_gasnet.
    GASNET_LIBRARY: Option<String> = None;
    /// Whether GASNet, and not PMI, gives a rank its place in the job. Unset, that is detected.
    GASNET_LAUNCH: Option<bool> = None;
    /// The file name or path of MX's libmyriexpress.
    MX_LIBRARY: Option<String> = None;
    /// The file name or path of libmxm.
    MXM_LIBRARY: Option<String> = None;
    /// Whether MXM may allocate huge pages.
    MXM_HUGE_PAGES: bool = false;
    /// Seconds that mpiexec waits for a host to start its proxy; 0 waits for ever.
    LAUNCH_TIMEOUT: u64 = 120;
    /// How many proxies mpiexec, and each proxy, starts itself.
    LAUNCH_WIDTH: NonZeroUsize = NonZeroUsize::new(16).unwrap();
    /// The path of mpiexec on other hosts. Unset, it is the same as here.
    PROXY: Option<String> = None;
    /// Where the programs from `cargo install` unpack the libraries and headers.
    UNPACK_DIR: Option<String> = None;
    /// The only transports to use, separated by commas.
    TRANSPORT_INCLUDE: String = String::new();
    /// Transports not to use, separated by commas. It counts only if no include list is given.
    TRANSPORT_EXCLUDE: String = String::new();
    /// The network interface that ranks use. mpiexec -iface sets it.
    IFACE: Option<String> = None;
    /// Seconds within which a dead peer or a cut link ends the job.
    LINK_TIMEOUT: NonZeroUsize = NonZeroUsize::new(30).unwrap();
    /// Seconds that MPI_Comm_connect waits to be accepted; 0 waits for ever.
    CONNECT_TIMEOUT: u64 = 180;
    /// A folder in which separate jobs publish ports by name, in place of their launchers.
    NAME_FOLDER: Option<String> = None;
    /// Which mistakes of a program are looked for. mpiexec --check turns on all the checks.
    CHECK: Checks = Checks::Default;
    /// What is done about a certain deadlock: end the job, only report it, or nothing.
    DEADLOCK: Deadlock = Deadlock::End;
    /// Seconds that every rank must have waited before a job that may yet go on is reported.
    STALL_TIME: u64 = 10;
    /// Whether ranks say which transports they tried and chose.
    VERBOSE: bool = false;
}

/// [`LINK_TIMEOUT`], cut to a day. That is as good as for ever, and the kernel's timers can hold it.
pub fn link_timeout() -> Result<Duration, Error> {
    let seconds = LINK_TIMEOUT.get()?.get().min(24 * 60 * 60);
    Ok(Duration::from_secs(seconds as u64))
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
        if let Some(setting) = ALL.iter().find(|setting| setting.name == name) {
            (setting.check)(value)?;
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

/// Implements [`Value`] for a type whose values are words, in any case.
macro_rules! words {
    ($type:ty { $($word:literal => $value:expr),+ $(,)? }) => {
        impl Value for $type {
            const FORM: Form = Form::Words(&[$($word),+]);

            fn spell(&self) -> Option<String> {
                let word = [$(($word, $value)),+].into_iter().find(|(_, value)| value == self);
                word.map(|(word, _)| word.to_owned())
            }

            fn expected() -> String {
                format!("one of {}", [$($word),+].join(", "))
            }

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
    ($($type:ty => $form:ident $expected:literal),+) => {$(
        impl Value for $type {
            const FORM: Form = Form::$form;

            fn spell(&self) -> Option<String> {
                Some(self.to_string())
            }

            fn expected() -> String {
                $expected.into()
            }

            fn parse(text: &str) -> Option<Self> {
                text.parse().ok()
            }
        }
    )+};
}

parsed!(
    u64 => Number "a whole number",
    NonZeroUsize => Number "a whole number above 0",
    String => Text "text"
);

words!(bool {
    "0" => false, "1" => true, "no" => false, "yes" => true,
    "off" => false, "on" => true, "false" => false, "true" => true,
});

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

impl<T: Value> Value for Option<T> {
    fn expected() -> String {
        T::expected()
    }

    fn parse(text: &str) -> Option<Self> {
        T::parse(text).map(Some)
    }
}

/// The values of [`PMI`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// Whichever the launcher offers.
    Auto,
    /// PMI-1.
    Pmi1,
    /// PMI-2.
    Pmi2,
    /// PMIx.
    Pmix,
    /// None: the process is a world of one, whatever started it.
    Singleton,
}

words!(Protocol {
    "auto" => Self::Auto,
    "pmi1" => Self::Pmi1,
    "pmi2" => Self::Pmi2,
    "pmix" => Self::Pmix,
    "singleton" => Self::Singleton,
});

/// The values of [`DEADLOCK`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deadlock {
    /// It is reported, and the job is ended.
    End,
    /// It is reported, and the job is left running.
    Report,
    /// None is looked for.
    Off,
}

words!(Deadlock {
    "end" => Self::End,
    "report" => Self::Report,
    "off" => Self::Off,
    "0" => Self::Off,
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
        assert_eq!(PMI.parse(" PMIx ".as_ref()).unwrap(), Protocol::Pmix);
        assert_eq!(LAUNCH_TIMEOUT.parse("".as_ref()).unwrap(), 120);
        assert_eq!(
            check_one("OXMPI_LAUNCH_WIDTH", "0").unwrap_err(),
            r#"OXMPI_LAUNCH_WIDTH is "0", but must be a whole number above 0"#
        );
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
