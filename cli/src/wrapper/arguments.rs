//! Separates the wrapper's own flags from the compiler's, and notes what the compiler will do.

use std::ffi::OsString;

use anyhow::{Result, bail, ensure};

use super::table::{self, Effect, Query};

#[derive(Default)]
pub struct Arguments {
    pub query: Option<Query>,
    pub compiler: Option<String>,
    pub standard_abi: bool,
    pub echoes: bool,
    /// The library of a PMPI tool.
    pub tool: Option<String>,
    pub omits_library: bool,
    /// The compiler's arguments, in their order.
    pub forwarded: Vec<OsString>,
    pub has_input: bool,
    /// The compiler was told to stop before linking.
    pub stops_early: bool,
    pub verbose: bool,
}

impl Arguments {
    /// `compiler_flags` are the starts of the flags that name the compiler, such as `-cc=`.
    pub fn parse(
        mut arguments: impl Iterator<Item = OsString>,
        compiler_flags: &[&str],
    ) -> Result<Self> {
        let mut parsed = Self::default();
        while let Some(argument) = arguments.next() {
            let text = argument.to_string_lossy();
            if let Some((flag, value)) = table::find(&text) {
                ensure!(
                    flag.value.is_empty() == value.is_empty(),
                    "{text} needs a {}",
                    flag.value
                );
                match flag.effect {
                    Effect::Print(query) => parsed.query = Some(query),
                    Effect::Echo => parsed.echoes = true,
                    Effect::StandardAbi => parsed.standard_abi = true,
                    Effect::Tool => parsed.tool = Some(value.into()),
                    Effect::NoLibrary => parsed.omits_library = true,
                    Effect::Refused(reason) => bail!("{text} is not supported: {reason}"),
                }
            } else if let Some(compiler) =
                compiler_flags.iter().find_map(|it| text.strip_prefix(it))
            {
                parsed.compiler = Some(compiler.to_owned());
            } else {
                parsed.verbose |= text == "-v";
                parsed.has_input |= is_input(&text);
                parsed.stops_early |= stops_early(&text);
                // In `-Xlinker -E`, the second word is not the compiler's `-E`.
                let value = takes_any_value(&text).then(|| arguments.next()).flatten();
                parsed.forwarded.push(argument);
                parsed.forwarded.extend(value);
            }
        }
        Ok(parsed)
    }
}

/// Libraries and linker arguments count, since `main` may come from an archive.
fn is_input(argument: &str) -> bool {
    !argument.starts_with('-')
        || matches!(argument, "-" | "-Xlinker")
        || argument.starts_with("-l")
        || argument.starts_with("-Wl,")
}

fn stops_early(argument: &str) -> bool {
    matches!(
        argument,
        "-c" | "-S" | "-E" | "-M" | "-MM" | "-fsyntax-only"
    )
}

fn takes_any_value(argument: &str) -> bool {
    matches!(
        argument,
        "-o" | "-Xlinker" | "-Xassembler" | "-Xpreprocessor" | "-Xclang"
    )
}
