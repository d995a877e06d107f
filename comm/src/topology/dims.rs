//! Balanced grid shapes.

use oxmpi_process::{Result, ensure};

/// No `int` has this many prime factors, so further dimensions are all 1.
const MOST_FACTORS: usize = 32;

/// Replaces the zeros in `dims` with factors, largest first, so that the product is `nodes`.
///
/// The largest and smallest are as close as can be. Among equals, the smaller factors are largest.
pub fn fill_dims(nodes: i32, dims: &mut [i32]) -> Result<()> {
    ensure!(nodes > 0, Arg, "nnodes is {nodes}, which is not positive");
    let mut rest = nodes;
    for (index, &dim) in dims.iter().enumerate().filter(|(_, dim)| **dim != 0) {
        ensure!(dim > 0, Dims, "dims[{index}] is {dim}, which is negative");
        ensure!(
            rest % dim == 0,
            Dims,
            "nnodes is {nodes}, which is no multiple of the product of the dimensions given; \
             dims[{index}] is {dim}"
        );
        rest /= dim;
    }
    let free = dims.iter().filter(|dim| **dim == 0).count();
    let mut factors = closest_factors(rest as u32, free.min(MOST_FACTORS));
    for dim in dims.iter_mut().filter(|dim| **dim == 0) {
        *dim = factors.pop().unwrap_or(1) as i32;
    }
    Ok(())
}

/// The factors in ascending order.
fn closest_factors(product: u32, count: usize) -> Vec<u32> {
    let mut divisors: Vec<_> = (1..=product.isqrt())
        .filter(|&low| product.is_multiple_of(low))
        .flat_map(|low| [low, product / low])
        .collect();
    divisors.sort_unstable();
    divisors.dedup();
    let (mut rest, mut largest_prime) = (product, 1);
    for &divisor in &divisors[1..] {
        while rest.is_multiple_of(divisor) {
            (rest, largest_prime) = (rest / divisor, divisor);
        }
    }
    let mut search = Search {
        largest_prime,
        spread: u32::MAX,
        chosen: Vec::new(),
        best: Vec::new(),
    };
    if count > 0 {
        search.extend(product, count as u32, &divisors);
    }
    search.best
}

struct Search {
    largest_prime: u32,
    /// The difference between the largest and smallest of `best`.
    spread: u32,
    chosen: Vec<u32>,
    best: Vec<u32>,
}

impl Search {
    /// Tries the ways to add `count` factors from `candidates` whose product is `rest`.
    fn extend(&mut self, rest: u32, count: u32, candidates: &[u32]) {
        let power = |base: u32, exponent| u64::from(base).saturating_pow(exponent);
        if count == 1 {
            self.spread = rest - self.chosen.first().unwrap_or(&rest);
            self.best = [&self.chosen[..], &[rest]].concat();
            return;
        }
        let small_enough =
            candidates.partition_point(|&factor| power(factor, count) <= rest.into());
        for (index, &factor) in candidates[..small_enough].iter().enumerate().rev() {
            if !rest.is_multiple_of(factor) {
                continue;
            }
            // Only factors up to `cap` can improve on the best. Smaller choices fare worse still.
            let smallest = *self.chosen.first().unwrap_or(&factor);
            let cap = (smallest - 1).saturating_add(self.spread);
            if cap < self.largest_prime || power(cap, count - 1) < (rest / factor).into() {
                return;
            }
            self.chosen.push(factor);
            self.extend(rest / factor, count - 1, &candidates[index..]);
            self.chosen.pop();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn least_spread(rest: u32, count: usize, first: Option<u32>, last: u32) -> Option<u32> {
        if count == 0 {
            return (rest == 1).then(|| last - first.unwrap());
        }
        let factors = (last..=rest).filter(|&factor| rest.is_multiple_of(factor));
        factors
            .filter_map(|factor| {
                least_spread(rest / factor, count - 1, first.or(Some(factor)), factor)
            })
            .min()
    }

    #[test]
    fn no_factors_are_closer() {
        for (product, count) in
            (1..=800).flat_map(|product| (1..=5).map(move |count| (product, count)))
        {
            let factors = closest_factors(product, count);
            assert!(factors.is_sorted() && factors.iter().product::<u32>() == product);
            assert_eq!(
                Some(factors[count - 1] - factors[0]),
                least_spread(product, count, None, 1)
            );
        }
    }

    #[test]
    fn awkward_numbers_in_any_number_of_dimensions() {
        for nodes in [
            i32::MAX,
            1 << 30,
            2_095_133_040,
            1_396_755_360,
            1 << 20 | 1,
            1021 << 21,
            181_440 * 97 * 101,
        ] {
            for count in 1..40 {
                let mut dims = vec![0; count];
                fill_dims(nodes, &mut dims).unwrap();
                assert!(dims.iter().rev().is_sorted() && dims.iter().product::<i32>() == nodes);
            }
        }
    }

    #[test]
    fn a_tie_goes_to_the_larger_small_factors() {
        assert_eq!(closest_factors(5040, 3), [15, 16, 21]);
    }
}
