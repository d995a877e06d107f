//! Asks binutils' `addr2line`, in a build that has no reader of its own. Rust links with the
//! system's C compiler, so a machine that builds a program nearly always has that command.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::sync::Once;

use super::{Source, file_name};

/// What is at each of `addresses` in one file, innermost first.
pub(super) fn look_up(
    path: &Path,
    addresses: &BTreeSet<u64>,
) -> Option<BTreeMap<u64, Vec<Source>>> {
    super::open(path)?;
    let output = Command::new("addr2line")
        .args([
            "--addresses",
            "--functions",
            "--inlines",
            "--demangle",
            "--exe",
        ])
        .arg(path)
        .args(addresses.iter().map(|address| format!("{address:#x}")))
        .output();
    let output = output.inspect_err(advise).ok()?;
    // In a stripped library it names the nearest exported function, which is often another one.
    let is_library = file_name(path).contains(".so");
    let found = parse(&String::from_utf8_lossy(&output.stdout), is_library)?;
    found.keys().eq(addresses).then_some(found)
}

fn advise(cause: &std::io::Error) {
    static ONCE: Once = Once::new();
    let line = format!(
        "oxmpi: cannot run addr2line: {cause}. To see the program's own lines in a report, \
         install binutils or build with oxmpi's feature \"symbols\"\n"
    );
    ONCE.call_once(|| _ = std::io::stderr().write_all(line.as_bytes()));
}

/// Reads a line with an address, then a line with a function and one with a place for each function
/// at that address, and so on. With `needs_line`, a function that has no line counts as unknown.
fn parse(text: &str, needs_line: bool) -> Option<BTreeMap<u64, Vec<Source>>> {
    let (mut found, mut lines) = (BTreeMap::new(), text.lines().peekable());
    while let Some(address) = lines.next() {
        let address = u64::from_str_radix(address.strip_prefix("0x")?, 16).ok()?;
        let mut sources = Vec::new();
        while let Some(function) = lines.next_if(|line| !line.starts_with("0x")) {
            let place = lines.next()?.split(" (discriminator ").next()?;
            let (file, number) = place.rsplit_once(':')?;
            let number = number.parse().ok().filter(|&number| number > 0);
            let line = number.map(|number| (file.into(), number));
            let is_known = function != "??" && (line.is_some() || !needs_line);
            let function = is_known.then(|| function.into());
            sources.push(Source { function, line });
        }
        found.insert(address, sources);
    }
    Some(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inlined_functions_are_kept_and_guesses_are_not() {
        let text = "0x10\ninner\n/a:b/x.rs:7 (discriminator 2)\nouter\n/y.rs:9\n\
                    0x20\nnearest\n??:?\n0x30\n??\n??:0\n";
        let read = |needs_line, address| -> Vec<_> {
            let sources = parse(text, needs_line).unwrap().remove(&address).unwrap();
            (sources.into_iter().map(|it| (it.function, it.line))).collect()
        };
        let known = |name: &str, file: &str, line| (Some(name.into()), Some((file.into(), line)));
        let inlined = [known("inner", "/a:b/x.rs", 7), known("outer", "/y.rs", 9)];
        assert_eq!(read(true, 0x10), inlined);
        assert_eq!(read(true, 0x20), [(None, None)]);
        assert_eq!(read(false, 0x20), [(Some("nearest".into()), None)]);
        assert_eq!(read(false, 0x30), [(None, None)]);
        assert!(parse("0x10\ncut short\n", false).is_none());
    }

    #[test]
    fn the_caller_s_line_is_found_in_this_program() {
        let (stack, line) = (crate::stack::capture(), line!());
        let addresses = BTreeSet::from([stack[1].address]);
        let found = look_up(super::super::path_of(&stack[1]), &addresses).unwrap();
        let place = found[&stack[1].address][0].describe(&stack[1]);
        assert!(
            place.starts_with(&format!("binutils.rs:{line} (")),
            "{place}"
        );
    }
}
