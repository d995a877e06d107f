//! Counting primes. Later ranges take longer, so rank 0 hands the next one to whichever rank answers first.
//!
//! `cargo run --release --example work_queue`

use std::ops::Range;

use oxmpi::{Any, Comm, Result};

const LIMIT: u64 = 200_000;
const PRIMES_BELOW_LIMIT: usize = 17_984;
const CHUNK: u64 = 2_000;

const TASK: i32 = 0;
const ANSWER: i32 = 1;

fn count_primes(range: Range<u64>) -> usize {
    let is_prime = |&n: &u64| n > 1 && (2..=n.isqrt()).all(|divisor| n % divisor != 0);
    range.filter(is_prime).count()
}

/// Gives the total, and how many tasks each rank did.
fn manage(world: &Comm) -> Result<(usize, Vec<usize>)> {
    let mut tasks = (0..LIMIT / CHUNK).map(|at| at * CHUNK..(at + 1) * CHUNK);
    let (mut total, mut done) = (0, vec![0; world.size()]);
    let mut workers = world.size() - 1;
    while workers > 0 {
        let (count, status) = world.recv_one::<usize>(Any, ANSWER)?;
        total += count;
        // Any serde value can travel. `None` sends the worker home.
        let task = tasks.next();
        world.send_value(&task, status.source, TASK)?;
        match task {
            Some(_) => done[status.source] += 1,
            None => workers -= 1,
        }
    }
    // Tasks are left only if there were no workers.
    total += tasks
        .inspect(|_| done[0] += 1)
        .map(count_primes)
        .sum::<usize>();
    Ok((total, done))
}

fn work(world: &Comm) -> Result<()> {
    // An answer also asks for the next task.
    world.send(&0_usize, 0, ANSWER)?;
    while let (Some(range), _) = world.recv_value(0, TASK)? {
        world.send(&count_primes(range), 0, ANSWER)?;
    }
    Ok(())
}

fn main() {
    oxmpi::launch(4, |world| {
        if world.rank() > 0 {
            return Ok(work(world)?);
        }
        let (total, done) = manage(world)?;
        assert_eq!(total, PRIMES_BELOW_LIMIT);
        println!("{total} primes below {LIMIT}; tasks for each rank: {done:?}");
        Ok(())
    });
}
