//! `PMI_process_mapping`: the host of each rank, as a short string.

use crate::{Error, MAX_RANKS, Result};

/// The key under which servers offer the mapping.
pub const KEY: &str = "PMI_process_mapping";

const MAX_NESTING: usize = 16;

/// The host of each of `size` ranks. A mapping that lists fewer repeats.
pub fn decode(text: &str, size: usize) -> Result<Vec<u32>> {
    let compact: String = text.split_whitespace().collect();
    let items = compact
        .strip_prefix("(vector,")
        .and_then(|rest| rest.strip_suffix(')'));
    let hosts = items.and_then(|mut items| {
        let hosts = list(&mut items, size.clamp(1, MAX_RANKS), 0)?;
        (items.is_empty() && !hosts.is_empty()).then_some(hosts)
    });
    let hosts = hosts.ok_or_else(|| Error::Protocol(format!("{text:?} is no process mapping")))?;
    Ok(hosts.into_iter().cycle().take(size).collect())
}

/// Reads comma-separated items, keeping the first `size` hosts that they stand for.
fn list(text: &mut &str, size: usize, depth: usize) -> Option<Vec<u32>> {
    let mut hosts = Vec::new();
    loop {
        let room = size - hosts.len();
        if skip(text, "(").is_some() {
            let first = number(text)?;
            let nodes = skip(text, ",").and_then(|()| number(text))?;
            let each = skip(text, ",").and_then(|()| number(text))? as usize;
            skip(text, ")")?;
            let nodes = first..first.checked_add(if each == 0 { 0 } else { nodes })?;
            hosts.extend(nodes.flat_map(|n| std::iter::repeat_n(n, each)).take(room));
        } else if depth < MAX_NESTING && skip(text, "[").is_some() {
            let inner = list(text, room, depth + 1)?;
            let times = skip(text, "]x").and_then(|()| number(text))? as usize;
            hosts.extend(inner.iter().cycle().take(room.min(inner.len() * times)));
        } else {
            // As in a triple, one past the last host must be a number too.
            let host = number(text).filter(|&host| host < u32::MAX)?;
            hosts.extend(std::iter::once(host).take(room));
        }
        if skip(text, ",").is_none() {
            return Some(hosts);
        }
    }
}

fn skip(text: &mut &str, prefix: &str) -> Option<()> {
    text.strip_prefix(prefix).map(|rest| *text = rest)
}

fn number(text: &mut &str) -> Option<u32> {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    *text = rest;
    digits.parse().ok()
}

/// The mapping of `hosts`, in triples only, since Intel MPI reads no other form.
pub fn encode(hosts: &[u32]) -> String {
    let mut triples: Vec<(u32, u32, usize)> = Vec::new();
    for run in hosts[..period(hosts)].chunk_by(|a, b| a == b) {
        match triples.last_mut() {
            Some((first, nodes, each)) if *first + *nodes == run[0] && *each == run.len() => {
                *nodes += 1;
            }
            _ => triples.push((run[0], 1, run.len())),
        }
    }
    let items = triples.iter().map(|(a, b, c)| format!(",({a},{b},{c})"));
    format!("(vector{})", items.collect::<String>())
}

/// The length of the shortest start of `hosts` that, repeated, gives the rest.
fn period(hosts: &[u32]) -> usize {
    // A job on one host is written out in full.
    if hosts.iter().all(|&host| host == hosts[0]) {
        return hosts.len();
    }
    // Only a rank of the first host can start a repeat, so few comparisons are long.
    let period = (1..hosts.len()).find(|&length| hosts.starts_with(&hosts[length..]));
    period.unwrap_or(hosts.len())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_form_is_read() {
        assert_eq!(decode("(vector,0)", 2).unwrap(), [0, 0]);
        assert_eq!(decode("(vector,(0,2,2))", 5).unwrap(), [0, 0, 1, 1, 0]);
        assert_eq!(decode("(vector,(0,1,2),1)", 3).unwrap(), [0, 0, 1]);
        assert_eq!(
            decode("(vector,[(0,2,1)]x2,2)", 5).unwrap(),
            [0, 1, 0, 1, 2]
        );
        assert_eq!(decode("(vector,[(0,9,999999999)]x99999)", 1).unwrap(), [0]);
        for bad in [
            "",
            "(vector,)",
            "(vector,(0,4000000000,0))",
            "(vector,1)2)",
            "(vector,4294967295)",
        ] {
            assert!(decode(bad, 2).is_err(), "{bad}");
        }
    }

    #[test]
    fn regular_layouts_stay_short() {
        let cyclic: Vec<u32> = (0..100_001).map(|rank| rank % 1000).collect();
        assert_eq!(encode(&cyclic), "(vector,(0,1000,1))");
        assert_eq!(encode(&[0; 4]), "(vector,(0,1,4))");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]
        #[test]
        fn any_layout_survives(hosts in proptest::collection::vec(0u32..3, 1..12)) {
            prop_assert_eq!(decode(&encode(&hosts), hosts.len()).unwrap(), hosts);
        }
    }
}
