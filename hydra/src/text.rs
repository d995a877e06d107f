//! Text that people write and read.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use oxmpi_pmi::MAX_RANKS;

/// The largest host file or config file.
const MAX_FILE: u64 = 256 << 20;

/// The most names that a message lists.
const MAX_LISTED: usize = 8;

/// Reads a text file, without its byte-order mark and with `\n` as its line end.
pub fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    let path = path.display();
    ensure!((bytes.len() as u64) < MAX_FILE, "{path} is too large");
    match str::from_utf8(&bytes) {
        Ok(text) if !text.contains('\0') => {
            let text = text.trim_start_matches('\u{feff}');
            Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
        }
        _ => bail!("{path} is not UTF-8 text"),
    }
}

/// A number of ranks or slots.
pub fn count(text: &str) -> Result<usize> {
    match text.trim().parse() {
        Ok(count @ 1..=MAX_RANKS) => Ok(count),
        _ => bail!("{text:?} is not a number from 1 to {MAX_RANKS}"),
    }
}

/// The numbers in a list such as `0,2-4`.
pub fn numbers(list: &str, separator: char, limit: usize) -> Result<Vec<usize>> {
    let mut numbers = Vec::new();
    for item in list.split(separator) {
        let (low, high) = item.split_once('-').unwrap_or((item, item));
        match (low.parse::<usize>(), high.parse()) {
            (Ok(low), Ok(high)) if low <= high && high < limit => numbers.extend(low..=high),
            _ => bail!("{item:?} is not a number or range below {limit}"),
        }
        ensure!(numbers.len() <= MAX_RANKS, "{list:?} is too long");
    }
    Ok(numbers)
}

/// The value that `word`, in any case, stands for among `choices`.
pub fn choice<T: Copy>(word: &str, choices: &[(&str, T)]) -> Result<T> {
    let found = choices.iter().find(|it| it.0.eq_ignore_ascii_case(word));
    let names = || Vec::from_iter(choices.iter().map(|it| it.0)).join(", ");
    let found = found.with_context(|| format!("{word:?} is not one of {}", names()))?;
    Ok(found.1)
}

/// A list such as `0,2,3`.
pub fn commas(items: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(",")
}

/// The first few of `names`, and how many more there are.
pub fn some_of(names: &[&str]) -> String {
    match names.split_at_checked(MAX_LISTED) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
