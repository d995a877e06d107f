//! Error codes: the classes and codes that users add, and the messages of recent failures.

use std::collections::{BTreeMap, VecDeque};

use oxmpi_process::{ErrorClass, Result, ensure, error};
use oxmpi_sys::mutex::Mutex;

/// How many failures keep their message. An older code's string is that of its class.
const KEPT_MESSAGES: usize = 100;
/// How many classes and codes users may have at once.
const USER_LIMIT: u32 = 1 << 24;

/// An error code or class, apart from how an ABI numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    /// `MPI_SUCCESS`.
    Success,
    /// One of the standard's classes.
    Class(ErrorClass),
    /// One failure, with the number under which its message is kept.
    Raised(ErrorClass, u32),
    /// `MPI_ERR_LASTCODE`.
    Last,
    /// A class or code that the program added.
    User(u32),
}

#[derive(Default)]
struct Added {
    /// The class of a code; a class has none.
    class: Option<Code>,
    /// How many codes a class has.
    codes: usize,
    string: Option<Vec<u8>>,
}

struct Registry {
    added: BTreeMap<u32, Added>,
    /// The newest is first.
    recent: VecDeque<(Code, String)>,
    last_number: u32,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    added: BTreeMap::new(),
    recent: VecDeque::new(),
    last_number: 0,
});

impl Registry {
    fn add(&mut self, class: Option<Code>) -> Result<Code> {
        let number = self.added.last_key_value().map_or(0, |(last, _)| last + 1);
        ensure!(
            number < USER_LIMIT,
            NoMem,
            "{USER_LIMIT} error classes and codes have been added, which is the limit"
        );
        self.added.entry(number).or_default().class = class;
        Ok(Code::User(number))
    }

    fn find(&mut self, code: Code) -> Option<&mut Added> {
        match code {
            Code::User(number) => self.added.get_mut(&number),
            _ => None,
        }
    }

    fn own(&mut self, code: Code) -> Result<&mut Added> {
        self.find(code)
            .ok_or_else(|| error!(Arg, "is not an error class or code that the program added"))
    }
}

impl Code {
    /// A code for one failure, whose string is `message`. Its number is from 1 to `numbers`.
    pub fn remember(class: ErrorClass, message: &str, numbers: u32) -> Code {
        let mut registry = REGISTRY.lock();
        registry.last_number = registry.last_number % numbers + 1;
        let code = Code::Raised(class, registry.last_number);
        registry.recent.push_front((code, message.to_owned()));
        registry.recent.truncate(KEPT_MESSAGES);
        code
    }

    /// Its class, or `None` for a user's code that was removed or never added.
    pub fn class(self) -> Option<Code> {
        match self {
            Code::Raised(class, _) => Some(Code::Class(class)),
            Code::User(_) => Some(REGISTRY.lock().find(self)?.class.unwrap_or(self)),
            _ => Some(self),
        }
    }

    /// What `MPI_Error_string` gives.
    pub fn string(self) -> Vec<u8> {
        let mut registry = REGISTRY.lock();
        match self {
            Code::Success => "no error".into(),
            Code::Last => "the last predefined error code".into(),
            Code::Class(class) => class.text().into(),
            Code::Raised(class, _) => {
                let kept = registry.recent.iter().find(|(code, _)| *code == self);
                kept.map_or(class.text(), |(_, message)| message).into()
            }
            Code::User(_) => registry
                .find(self)
                .and_then(|added| added.string.clone())
                .unwrap_or_default(),
        }
    }

    /// The highest class in use.
    pub fn last_class() -> Code {
        let registry = REGISTRY.lock();
        let last = registry
            .added
            .iter()
            .rfind(|(_, added)| added.class.is_none());
        last.map_or(Code::Last, |(number, _)| Code::User(*number))
    }

    /// Adds a class.
    pub fn add_class() -> Result<Code> {
        REGISTRY.lock().add(None)
    }

    /// Adds a code to this class.
    pub fn add_code(self) -> Result<Code> {
        ensure!(
            self.class() == Some(self),
            Arg,
            "is an error code, not a class"
        );
        let mut registry = REGISTRY.lock();
        let code = registry.add(Some(self))?;
        if let Some(class) = registry.find(self) {
            class.codes += 1;
        }
        Ok(code)
    }

    /// Gives a user's class or code its string.
    pub fn add_string(self, string: &[u8]) -> Result<()> {
        REGISTRY.lock().own(self)?.string = Some(string.to_vec());
        Ok(())
    }

    /// Takes the string from a user's class or code.
    pub fn remove_string(self) -> Result<()> {
        let removed = REGISTRY.lock().own(self)?.string.take();
        removed
            .map(drop)
            .ok_or_else(|| error!(Arg, "has no error string"))
    }

    /// Removes a user's class, which must have no codes and no string.
    pub fn remove_class(self) -> Result<()> {
        self.remove(true)
    }

    /// Removes a user's code, which must have no string.
    pub fn remove_code(self) -> Result<()> {
        self.remove(false)
    }

    fn remove(self, is_class: bool) -> Result<()> {
        let mut registry = REGISTRY.lock();
        let added = registry.own(self)?;
        let (class, codes) = (added.class, added.codes);
        ensure!(
            class.is_none() || !is_class,
            Arg,
            "is an error code, not a class"
        );
        ensure!(
            class.is_some() || is_class,
            Arg,
            "is an error class, not a code"
        );
        ensure!(
            added.string.is_none(),
            Arg,
            "still has an error string; remove that first"
        );
        ensure!(
            codes == 0,
            Arg,
            "still has {codes} error code(s); remove those first"
        );
        if let Code::User(number) = self {
            registry.added.remove(&number);
        }
        if let Some(class) = class.and_then(|class| registry.find(class)) {
            class.codes -= 1;
        }
        Ok(())
    }
}
