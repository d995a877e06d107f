//! Host lists and host files, in MPICH's syntax and Open MPI's.

use std::net::Ipv6Addr;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::{Entry, Host, plain};
use crate::text;

/// Reads `a:2,b`.
pub fn parse(list: &str) -> Result<Vec<Entry>> {
    let words = list.split(',').map(str::trim).filter(|w| !w.is_empty());
    let one = |word| entry(word).map(|(host, slots)| (host, slots.unwrap_or(1)));
    let entries: Vec<_> = words.map(one).collect::<Result<_>>()?;
    ensure!(!entries.is_empty(), "{list:?} names no host");
    Ok(entries)
}

/// Reads a file whose lines are `[USER@]NAME[:SLOTS] [KEY=VALUE...]`.
pub fn read(path: &Path) -> Result<Vec<Entry>> {
    read_with(path, line)
}

/// Reads a file, giving each line that has more than a comment to `parse`.
pub fn read_with(path: &Path, parse: fn(&str) -> Result<Entry>) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for (line, number) in text::read(path)?.lines().zip(1..) {
        let line = line.split('#').next().unwrap_or_default().trim();
        if !line.is_empty() {
            let entry = parse(line).with_context(|| format!("{}, line {number}", path.display()));
            entries.push(entry?);
        }
    }
    ensure!(!entries.is_empty(), "{} names no host", path.display());
    Ok(entries)
}

/// Reads `[USER@]NAME[:SLOTS]`. An IPv6 address needs brackets to be given slots.
fn entry(word: &str) -> Result<(Host, Option<usize>)> {
    let (user, word) = word
        .split_once('@')
        .map_or((None, word), |(u, w)| (Some(u), w));
    let is_address = |word: &str| word.trim_matches(['[', ']']).parse::<Ipv6Addr>().is_ok();
    let (name, slots) = match word.rsplit_once(':') {
        Some((name, slots)) if !is_address(word) => (name, Some(text::count(slots)?)),
        _ => (word, None),
    };
    let mut host = match is_address(name) {
        true => Host::named(name.trim_matches(['[', ']']))?,
        false => Host::named(name)?,
    };
    host.user = user.map(|user| plain(user, "user")).transpose()?;
    Ok((host, slots))
}

fn line(line: &str) -> Result<Entry> {
    let line = line.split('=').map(str::trim).collect::<Vec<_>>().join("=");
    let mut words = line.split_whitespace();
    let (mut host, mut slots) = entry(words.next().unwrap_or_default())?;
    let mut most = None;
    for word in words {
        let (key, value) = word.split_once('=').unwrap_or(("", word));
        match key.to_ascii_lowercase().as_str() {
            "slots" | "cpu" | "count" if slots.is_some() => bail!("the slots are given twice"),
            "slots" | "cpu" | "count" => slots = Some(text::count(value)?),
            "max_slots" | "max-slots" => most = Some(text::count(value)?),
            "user" | "username" => host.user = Some(plain(value, "user")?),
            "binding" => host.binding = Some(value.parse()?),
            // An address for MPICH's own sockets, which says nothing about the launch.
            "ifhn" => {}
            _ => bail!("{word:?} is none of slots=N, max_slots=N, user=LOGIN, binding=SPEC"),
        }
    }
    Ok((host, slots.or(most).unwrap_or(1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(content: &str) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, content).unwrap();
        let show = |(host, slots): &Entry| {
            format!(
                "{}@{}*{slots} ",
                host.user.as_deref().unwrap_or(""),
                host.name
            )
        };
        match read(file.path()) {
            Ok(entries) => entries.iter().map(show).collect(),
            Err(error) => format!("{error:#}").replace(file.path().to_str().unwrap(), "FILE"),
        }
    }

    #[test]
    fn both_syntaxes_as_people_save_them() {
        assert_eq!(
            file(
                "\u{feff}# all\r\n\r\na:2 user=u # two\r\nb\tSLOTS = 3 max_slots=9\rv@c\n[::2]:4\n::3"
            ),
            "u@a*2 @b*3 v@c*1 @::2*4 @::3*1 "
        );
    }

    #[test]
    fn an_error_gives_the_line() {
        let bad = [
            "a\nb:0",
            "a\n\nb slot=2",
            "-oProxyCommand",
            "a:2 slots=3",
            "# none",
            "a\0",
        ];
        insta::assert_snapshot!(bad.map(file).join("\n"), @r#"
        FILE, line 2: "0" is not a number from 1 to 16777216
        FILE, line 3: "slot=2" is none of slots=N, max_slots=N, user=LOGIN, binding=SPEC
        FILE, line 1: "-oProxyCommand" is not a host name
        FILE, line 1: the slots are given twice
        FILE names no host
        FILE is not UTF-8 text
        "#);
    }
}
