//! Times `pingpong:BYTES`, `stream:BYTES` and `allreduce:BYTES` on two ranks, as bench/cases.c does,
//! and prints the same lines.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

/// Messages that a stream has under way.
const WINDOW: usize = 64;

/// The calls, in one crate's own style.
pub trait Api {
    fn rank(&self) -> usize;
    fn send(&self, data: &[f64], tag: i32);
    fn recv(&self, into: &mut [f64], tag: i32);
    /// Starts a send of each piece, and waits for all.
    fn send_pieces(&self, data: &[f64], piece: usize);
    fn recv_pieces(&self, into: &mut [f64], piece: usize);
    fn sum(&self, data: &[f64], into: &mut [f64]);
}

/// It is a barrier too.
fn total(api: &impl Api, value: f64) -> f64 {
    let mut total = [0.0];
    api.sum(&[value], &mut total);
    total[0]
}

/// The median time of a step, in microseconds.
fn time(api: &impl Api, mut step: impl FnMut()) -> f64 {
    let mut batch = |steps: u32| {
        total(api, 0.0);
        let start = Instant::now();
        (0..steps).for_each(|_| step());
        total(api, start.elapsed().as_secs_f64()) / 2.0
    };
    let mut steps = 2;
    batch(1);
    while batch(steps) < 0.008 {
        steps *= 2;
    }
    let mut batches = [(); 5].map(|()| batch(steps));
    batches.sort_by(f64::total_cmp);
    batches[2] * 1e6 / f64::from(steps)
}

fn microseconds(api: &impl Api, case: &str) -> f64 {
    let (name, bytes) = case.split_once(':').expect("a case is NAME:BYTES");
    let len = bytes.parse::<usize>().expect("a case is NAME:BYTES") / 8;
    let (rank, room) = (api.rank(), len * if name == "stream" { WINDOW } else { 1 });
    let (data, mut into) = (vec![1.0 + rank as f64; room], vec![0.0; room]);
    let theirs = 2.0 - rank as f64;
    let (each, wanted) = match (name, rank) {
        ("pingpong", _) => {
            let round = time(api, || {
                for turn in 0..2 {
                    if turn == rank {
                        api.send(&data, 1);
                    } else {
                        api.recv(&mut into, 1);
                    }
                }
            });
            (round / 2.0, theirs)
        }
        ("stream", 0) => {
            let window = time(api, || {
                api.send_pieces(&data, len);
                api.recv(&mut [], 3);
            });
            (window / WINDOW as f64, 0.0)
        }
        ("stream", _) => {
            let window = time(api, || {
                api.recv_pieces(&mut into, len);
                api.send(&[], 3);
            });
            (window / WINDOW as f64, theirs)
        }
        ("allreduce", _) => (time(api, || api.sum(&data, &mut into)), 3.0),
        _ => panic!("unknown case {case}"),
    };
    assert!(into.iter().all(|&it| it == wanted), "wrong data in {case}");
    each
}

/// A cache line for each rank, to measure how far apart their cores are.
struct Lines {
    page: memmap2::MmapRaw,
    beat: u64,
}

impl Lines {
    fn share(api: &impl Api) -> std::io::Result<Self> {
        let name = format!("mpi-cases-{}", total(api, std::process::id().into()));
        let path = std::env::temp_dir().join(name);
        let file = (std::fs::File::options().create(true).truncate(false))
            .read(true)
            .write(true)
            .open(&path)?;
        file.set_len(4096)?;
        let page = memmap2::MmapRaw::map_raw(&file)?;
        total(api, 0.0);
        if api.rank() == 0 {
            std::fs::remove_file(path)?;
        }
        Ok(Self { page, beat: 0 })
    }

    fn hop_microseconds(&mut self, rank: usize) -> f64 {
        // SAFETY: both lie in the page, which is reached only through these atomics.
        let [ours, theirs] = [rank, rank ^ 1].map(|rank| unsafe {
            AtomicU64::from_ptr(self.page.as_mut_ptr().add(256 * rank).cast())
        });
        let batches = (0..5).map(|_| {
            let start = Instant::now();
            for _ in 0..200 {
                self.beat += 1;
                if self.beat % 2 == rank as u64 {
                    ours.store(self.beat, Ordering::Release);
                    continue;
                }
                let spins = (0..).take_while(|_| theirs.load(Ordering::Acquire) < self.beat);
                spins
                    .skip(20_000)
                    .for_each(|_: u64| std::thread::yield_now());
            }
            start.elapsed().as_secs_f64() * 1e6 / 200.0
        });
        batches.fold(f64::MAX, f64::min)
    }
}

pub fn run(api: &impl Api) {
    let mut lines = Lines::share(api).expect("a scratch file");
    for case in std::env::args().skip(1) {
        let before = lines.hop_microseconds(api.rank());
        let figure = microseconds(api, &case);
        let after = lines.hop_microseconds(api.rank());
        if api.rank() == 0 {
            println!("{case} {figure:.4} {before:.4} {after:.4}");
        }
    }
}
