//! Patterns for line prefixes and output file names.

use std::str::FromStr;

use anyhow::{Error, Result, bail};

use crate::hosts::HostId;
use crate::protocol::RankId;

/// Text in which `%r`, `%g`, `%p`, `%h`, `%t` and `%%` stand for facts about a rank.
#[derive(Clone, Debug)]
pub struct Pattern(String);

/// What a pattern can mention.
pub struct Origin<'a> {
    pub id: RankId,
    pub host: HostId,
    pub host_name: &'a str,
    pub seconds: u64,
}

impl FromStr for Pattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut letters = text.chars();
        while letters.any(|letter| letter == '%') {
            if !letters.next().is_some_and(|code| "rgpht%".contains(code)) {
                bail!("in {text:?}, each % must start one of %r, %g, %p, %h, %t, %%");
            }
        }
        Ok(Self(text.into()))
    }
}

impl Pattern {
    pub fn expand(&self, origin: &Origin) -> String {
        let (mut text, mut letters) = (String::new(), self.0.chars());
        while let Some(letter) = letters.next() {
            match (letter == '%').then(|| letters.next()).flatten() {
                Some('r') => text += &origin.id.rank.to_string(),
                Some('g') => text += &origin.id.world.to_string(),
                Some('p') => text += &origin.host.to_string(),
                Some('h') => text += origin.host_name,
                Some('t') => text += &origin.seconds.to_string(),
                _ => text.push(letter),
            }
        }
        text
    }
}
