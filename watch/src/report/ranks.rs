//! Writes sets of ranks compactly.

use crate::rank_state::Rank;

/// The most runs that a list spells out.
const MOST_RUNS: usize = 8;

/// "rank 3", or "ranks 0-7, 9, 10-20 by 2". They must come in order.
pub fn list(ranks: impl IntoIterator<Item = Rank>) -> String {
    let ranks = Vec::from_iter(ranks);
    let of_world = |ranks: &[Rank]| {
        let noun = if ranks.len() == 1 { "rank" } else { "ranks" };
        let numbers: Vec<_> = ranks.iter().map(|it| it.rank).collect();
        match ranks[0].world {
            0 => format!("{noun} {}", runs(&numbers)),
            world => format!("{noun} {} of spawned job {world}", runs(&numbers)),
        }
    };
    let mut worlds = ranks.chunk_by(|a, b| a.world == b.world);
    let mut texts: Vec<_> = worlds.by_ref().take(MOST_RUNS).map(of_world).collect();
    if let rest @ 1.. = worlds.map(<[_]>::len).sum::<usize>() {
        texts.push(format!("{rest} more"));
    }
    texts.join(" and ")
}

fn runs(mut numbers: &[usize]) -> String {
    let mut runs = Vec::new();
    while let [first, rest @ ..] = numbers {
        if runs.len() == MOST_RUNS {
            return format!("{} and {} more", runs.join(", "), numbers.len());
        }
        let step = rest.first().map_or(1, |second| second - first);
        let steps = numbers.windows(2).map(|it| it[1] - it[0]);
        let len = 1 + steps.take_while(|&it| it == step).count();
        let (run, len) = match (step, len) {
            (1, 2..) => (format!("{first}-{}", numbers[len - 1]), len),
            (_, 4..) => (format!("{first}-{} by {step}", numbers[len - 1]), len),
            _ => (first.to_string(), 1),
        };
        runs.push(run);
        numbers = &numbers[len..];
    }
    runs.join(", ")
}
