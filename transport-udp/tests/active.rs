//! Active messages among ranks that are threads of one process.

use std::collections::HashMap;
use std::sync::{Arc, Barrier, Mutex};

use oxmpi_bootstrap::{Bootstrap, Error as LauncherError};
use oxmpi_transport_udp::statistics::Statistics;
use oxmpi_transport_udp::{
    Endpoint, Error, Exit, Handlers, MAX_ARGUMENTS, MAX_EXCHANGE, MAX_MEDIUM, MAX_UNANSWERED,
    Options,
};

const SEGMENT: usize = 3 << 20;

struct Job {
    size: usize,
    way: Way,
    barrier: Barrier,
    values: Mutex<HashMap<(usize, String), Vec<u8>>>,
}

struct Launcher(usize, Arc<Job>);

impl Bootstrap for Launcher {
    fn rank(&self) -> usize {
        self.0
    }

    fn size(&self) -> usize {
        self.1.size
    }

    fn appnum(&mut self) -> Result<Option<usize>, LauncherError> {
        Ok(None)
    }

    fn universe_size(&mut self) -> Result<Option<usize>, LauncherError> {
        Ok(None)
    }

    fn hosts(&mut self) -> Result<Vec<u32>, LauncherError> {
        let hosts = if self.1.way == Way::Both { 2 } else { 1 };
        Ok((0..self.size() as u32).map(|rank| rank % hosts).collect())
    }

    fn put(&mut self, key: &str, value: &[u8]) -> Result<(), LauncherError> {
        let old = self
            .1
            .values
            .lock()
            .unwrap()
            .insert((self.0, key.into()), value.into());
        old.map_or(Ok(()), |_| Err("a key was used twice".into()))
    }

    fn barrier(&mut self) -> Result<(), LauncherError> {
        self.1.barrier.wait();
        Ok(())
    }

    fn get(&mut self, rank: usize, key: &str) -> Result<Vec<u8>, LauncherError> {
        let value = self
            .1
            .values
            .lock()
            .unwrap()
            .get(&(rank, key.into()))
            .cloned();
        Ok(value.ok_or("there is no such key")?)
    }

    fn abort(&mut self, _status: i32, message: &str) {
        panic!("{message}");
    }

    fn finalize(&mut self) -> Result<(), LauncherError> {
        Ok(())
    }
}

/// How the ranks reach each other.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    Memory,
    Udp,
    /// Even and odd ranks pass for those of two hosts.
    Both,
}

/// Runs `body` as each of `size` ranks, once in each way.
fn run<S: Default>(
    size: usize,
    handlers: impl Fn() -> Handlers<S> + Sync,
    body: impl Fn(Endpoint<S>, Way) + Sync,
) {
    for way in [Way::Memory, Way::Udp, Way::Both] {
        let job = Arc::new(Job {
            size,
            way,
            barrier: Barrier::new(size),
            values: Mutex::default(),
        });
        let options = Options {
            segment: SEGMENT,
            shared_memory: way != Way::Udp,
            interface: Some("lo".into()),
            ..Options::default()
        };
        let rank = |rank| {
            let launcher = Box::new(Launcher(rank, job.clone()));
            body(
                Endpoint::join(launcher, handlers(), S::default(), &options).unwrap(),
                way,
            );
        };
        std::thread::scope(|scope| {
            (0..size).for_each(|index| _ = scope.spawn(move || rank(index)))
        });
    }
}

fn pattern(seed: u32, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed.into()).fill(&mut bytes);
    bytes
}

/// By source: how many of its requests, and of its replies, have been handled.
type Counts = [[u32; 3]; 2];

const ASK: u8 = 255;
const ANSWER: u8 = 0;

/// The arguments are the message's number, its sender, and where a long reply goes.
fn echoes() -> Handlers<Counts> {
    Handlers::<Counts>::default()
        .with(ASK, |counts, message, token| {
            let (arguments, payload) = (message.arguments(), message.payload());
            assert_eq!(
                arguments[..2],
                [counts[0][token.source()], token.source() as u32]
            );
            assert!(payload == pattern(arguments[0], payload.len()));
            counts[0][token.source()] += 1;
            let outcome = match message.offset() {
                Some(_) => token.reply_long(ANSWER, arguments, payload, arguments[2] as usize),
                None if payload.is_empty() => token.reply_short(ANSWER, arguments),
                None => token.reply_medium(ANSWER, arguments, payload),
            };
            outcome.unwrap();
        })
        .with(ANSWER, |counts, message, token| {
            let (arguments, payload) = (message.arguments(), message.payload());
            assert_eq!(arguments[0], counts[1][token.source()]);
            assert!(payload == pattern(arguments[0], payload.len()));
            assert!(
                message
                    .offset()
                    .is_none_or(|offset| offset == arguments[2] as usize)
            );
            counts[1][token.source()] += 1;
            assert!(matches!(
                token.reply_short(ANSWER, &[]),
                Err(Error::Invalid(_))
            ));
        })
}

#[test]
fn every_kind_of_message_is_handled_once_and_in_order_and_counted() {
    const ROUNDS: u32 = 45;
    const SLOT: usize = SEGMENT / 6;
    run(3, echoes, |mut endpoint, way| {
        let me = endpoint.rank();
        let mut chance = fastrand::Rng::with_seed(me as u64);
        for (round, to) in (0..ROUNDS).flat_map(|round| (0..3).map(move |to| (round, to))) {
            let arguments = [round, me as u32, ((3 + to) * SLOT) as u32];
            let mut arguments = arguments.to_vec();
            arguments.resize(chance.usize(3..=MAX_ARGUMENTS), 9);
            let mut payload = |longest: usize| {
                pattern(round, (longest >> chance.u32(0..14)) - chance.usize(0..2))
            };
            let outcome = match round % 3 {
                0 => endpoint.request_short(to, ASK, &arguments),
                1 => endpoint.request_medium(to, ASK, &arguments, &payload(MAX_MEDIUM)),
                _ => endpoint.request_long(to, ASK, &arguments, &payload(SLOT), me * SLOT),
            };
            outcome.unwrap();
        }
        let sum = endpoint.job_statistics().unwrap();
        assert_eq!(*endpoint.state(), [[ROUNDS; 3]; 2]);
        let Statistics {
            short,
            medium,
            long,
            ..
        } = sum;
        for it in [short, medium, long] {
            let counts = [
                it.requests_sent,
                it.requests_received,
                it.replies_sent,
                it.replies_received,
            ];
            assert_eq!(
                (counts, it.bytes_sent),
                ([3 * u64::from(ROUNDS); 4], it.bytes_received)
            );
        }
        let intra_node_pairs = match way {
            Way::Memory => 9,
            Way::Udp => 3,
            Way::Both => 5,
        };
        assert_eq!(
            (sum.endpoints, sum.sent_within_host),
            (3, intra_node_pairs * 2 * u64::from(ROUNDS))
        );
        assert_eq!(sum.calls.datagrams_sent == 0, way == Way::Memory);
        assert_eq!(endpoint.finish().unwrap(), None);
    });
}

#[test]
fn a_long_payload_may_fill_the_segment_while_replies_wait_behind_it() {
    let handlers = || {
        Handlers::<u32>::default()
            .with(0, |_, _, token| {
                token.reply_medium(1, &[], &[1; 5000]).unwrap()
            })
            .with(1, |answers, message, _| {
                *answers += u32::from(message.payload() == [1; 5000])
            })
    };
    run(2, handlers, |mut endpoint, _| {
        let (me, other) = (endpoint.rank(), 1 - endpoint.rank());
        endpoint.request_short(other, 0, &[]).unwrap();
        endpoint
            .request_long(other, 0, &[], &pattern(me as u32, SEGMENT), 0)
            .unwrap();
        endpoint.request_long(other, 0, &[], &[], SEGMENT).unwrap();
        endpoint.barrier().unwrap();
        assert_eq!(*endpoint.state(), 3);
        assert!(endpoint.segment() == pattern(other as u32, SEGMENT));
        endpoint.finish().unwrap();
    });
}

#[test]
fn a_rank_in_a_barrier_serves_more_requests_than_may_be_unanswered() {
    const REQUESTS: usize = 10 * MAX_UNANSWERED + 1;
    let handlers = || Handlers::<usize>::default().with(7, |count, _, _| *count += 1);
    run(2, handlers, |mut endpoint, _| {
        if endpoint.rank() == 0 {
            // The other has gone to sleep by then.
            std::thread::sleep(std::time::Duration::from_millis(30));
            (0..REQUESTS).for_each(|_| endpoint.request_short(1, 7, &[]).unwrap());
        }
        endpoint.barrier().unwrap();
        assert_eq!(*endpoint.state(), [0, REQUESTS][endpoint.rank()]);
        endpoint.finish().unwrap();
    });
}

#[test]
fn exchanges_and_broadcasts_reach_every_rank() {
    for size in [1, 4] {
        run(size, Handlers::<()>::default, |mut endpoint, _| {
            let of = |rank: usize| pattern(rank as u32, rank * MAX_EXCHANGE / 3);
            let mine = of(endpoint.rank());
            for root in 0..size {
                assert_eq!(
                    endpoint.exchange(&mine).unwrap(),
                    (0..size).map(of).collect::<Vec<_>>()
                );
                assert_eq!(endpoint.broadcast(root, &mine).unwrap(), of(root));
            }
            endpoint.finish().unwrap();
        });
    }
}

#[test]
fn an_exit_reaches_ranks_whatever_they_are_doing() {
    let wish = Exit {
        rank: 1,
        status: -3,
    };
    run(7, Handlers::<()>::default, |mut endpoint, _| {
        endpoint
            .barrier()
            .or_else(|error| matches!(error, Error::Exit(_)).then_some(()).ok_or(error))
            .unwrap();
        let error = match endpoint.rank() {
            1 => return assert_eq!(endpoint.exit(wish.status).unwrap(), wish),
            2 => return assert_eq!(endpoint.finish().unwrap(), Some(wish)),
            3 => endpoint.barrier().unwrap_err(),
            4 => endpoint.exchange(b"x").unwrap_err(),
            5 => endpoint.wait_until(|()| false).unwrap_err(),
            _ => std::iter::repeat_with(|| endpoint.poll())
                .find_map(Result::err)
                .unwrap(),
        };
        assert_eq!(error.to_string(), "rank 1 is ending the job with status -3");
        assert_eq!(endpoint.finish().unwrap(), Some(wish));
    });
    run(3, Handlers::<()>::default, |endpoint, _| {
        let status = 10 + endpoint.rank() as i32;
        assert_eq!(
            endpoint.exit(status).unwrap(),
            Exit {
                rank: 0,
                status: 10
            }
        );
    });
}

#[test]
fn mistakes_are_explained_and_the_endpoint_goes_on() {
    let mut endpoint = Endpoint::join(
        oxmpi_pmi::connect().unwrap(),
        Handlers::default(),
        (),
        &Options {
            segment: 10,
            ..Options::default()
        },
    )
    .unwrap();
    let outcomes = [
        endpoint.request_short(1, 0, &[]),
        endpoint.request_short(0, 0, &[0; 256]),
        endpoint.request_medium(0, 0, &[], &vec![0; MAX_MEDIUM + 1]),
        endpoint.request_long(0, 0, &[], &[0; 4], 7),
        endpoint.request_long(0, 0, &[], &[0; 4], usize::MAX),
        endpoint.broadcast(1, &[]).map(drop),
        endpoint.exchange(&vec![0; MAX_EXCHANGE + 1]).map(drop),
        endpoint
            .request_short(0, 9, &[])
            .and_then(|()| endpoint.wait_until(|()| false)),
    ];
    insta::assert_snapshot!(
        outcomes
            .map(|outcome| outcome.unwrap_err().to_string())
            .join("\n")
    );
    assert_eq!(endpoint.finish().unwrap(), None);
}
