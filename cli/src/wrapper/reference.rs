//! What a wrapper's help, manual page and completions say.

use super::flags::Language;
use super::table::FLAGS;
use crate::reference::{Entry, Reference};

/// The reference of the wrapper `name`.
pub fn reference(name: &str) -> Reference {
    let language = Language::of(name);
    let compiler = Entry {
        spellings: vec![language.flag.into()],
        value: "COMMAND",
        variables: language.variables.to_vec(),
        help: "the compiler to run",
    };
    let flags = FLAGS.iter().filter(|flag| !flag.help.is_empty());
    let flags = flags.map(|flag| Entry {
        spellings: flag.spellings.iter().map(ToString::to_string).collect(),
        value: flag.value,
        variables: Vec::new(),
        help: flag.help,
    });
    Reference {
        name: name.into(),
        summary: "compile and link a program with oxmpi",
        usage: "[OPTION...] [COMPILER ARGUMENT...]",
        about: "Runs a compiler with the flags that find oxmpi. Every other argument goes to the compiler.",
        groups: vec![("Options", [compiler].into_iter().chain(flags).collect())],
    }
}
