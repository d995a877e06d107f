//! A histogram that is spread over the ranks, with each kind of active message.
//!
//! `mpiexec -n 4 histogram [--json]`

use oxmpi_transport_udp::{Endpoint, Error, Handlers, Options};

const ADD: u8 = 0;
const FETCH: u8 = 1;
const FETCHED: u8 = 2;
const REPORT: u8 = 3;

const BINS_PER_RANK: usize = 1000;
const SAMPLES_PER_RANK: usize = 100_000;

struct Shard {
    bins: Vec<u32>,
    fetched: usize,
}

fn handlers() -> Handlers<Shard> {
    Handlers::<Shard>::default()
        .with(ADD, |shard, message, _| {
            shard.bins[message.arguments()[0] as usize] += 1
        })
        .with(FETCH, |shard, message, token| {
            let (bins, offset) = (
                bytemuck::cast_slice(&shard.bins),
                message.arguments()[0] as usize,
            );
            (token.reply_long(FETCHED, &[], bins, offset)).expect("the source has room for them");
        })
        .with(FETCHED, |shard, _, _| shard.fetched += 1)
        .with(REPORT, |_, message, token| {
            println!(
                "rank {} {}",
                token.source(),
                String::from_utf8_lossy(message.payload())
            );
        })
}

fn run() -> Result<(), Error> {
    let launcher = oxmpi_pmi::connect()?;
    let (rank, size) = (launcher.rank(), launcher.size());
    let shard_bytes = BINS_PER_RANK * size_of::<u32>();
    let options = Options {
        segment: if rank == 0 { size * shard_bytes } else { 0 },
        ..Options::default()
    };
    let shard = Shard {
        bins: vec![0; BINS_PER_RANK],
        fetched: 0,
    };
    let mut endpoint = Endpoint::join(launcher, handlers(), shard, &options)?;

    let mut chance = fastrand::Rng::with_seed(rank as u64);
    for _ in 0..SAMPLES_PER_RANK {
        let bin = chance.usize(..size * BINS_PER_RANK);
        endpoint.request_short(bin % size, ADD, &[(bin / size) as u32])?;
    }
    endpoint.barrier()?;
    let report = format!(
        "holds {} samples",
        endpoint.state().bins.iter().sum::<u32>()
    );
    endpoint.request_medium(0, REPORT, &[], report.as_bytes())?;

    if rank == 0 {
        for owner in 0..size {
            endpoint.request_short(owner, FETCH, &[(owner * shard_bytes) as u32])?;
        }
        endpoint.wait_until(|shard| shard.fetched == size)?;
    }
    let statistics = endpoint.job_statistics()?;
    if rank == 0 {
        let (bins, _) = endpoint.segment().as_chunks();
        let total: usize = bins
            .iter()
            .map(|&bin| u32::from_ne_bytes(bin) as usize)
            .sum();
        assert_eq!(total, size * SAMPLES_PER_RANK);
        println!("{total} samples in {} bins", bins.len());
        if std::env::args().any(|argument| argument == "--json") {
            println!("{}", statistics.to_json());
        } else {
            println!("{statistics}");
        }
    }
    endpoint.finish().map(drop)
}

fn main() {
    if let Err(error) = run() {
        eprintln!("histogram: {error}");
        std::process::exit(1);
    }
}

#[test]
fn it_runs_as_a_job_of_one() {
    run().unwrap();
}
