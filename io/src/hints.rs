//! The hints that a file acts on (MPI 5.0, section 15.2.8). A value that makes no sense is ignored.

use bytemuck::{Pod, Zeroable};
use oxmpi_runtime::Result;
use oxmpi_runtime::info::Info;

use crate::Direction;
use crate::disk::Striping;

/// A larger buffer is cut to this, so that places inside one fit in 32 bits.
const LARGEST_BUFFER: usize = 1 << 30;

/// No file system has smaller blocks.
const PAGE: usize = 4 << 10;

/// On a local disk, a buffer that stays in the processor's cache is best.
const LOCAL_BUFFER: usize = 256 << 10;
const NETWORK_BUFFER: usize = 4 << 20;
/// With many ranks, a window grows so that each rank's part of it is worth a message.
const WINDOW_PER_RANK: usize = 32 << 10;
const LARGEST_DEFAULT_WINDOW: usize = 16 << 20;
/// More aggregators than this would only queue for the file's lock.
const AGGREGATORS_ON_ONE_HOST: usize = 16;

/// A run of this length is written as fast by its owner as by an aggregator.
const LOCAL_LONG_RUN: usize = 32 << 10;
const NETWORK_LONG_RUN: usize = 1 << 20;

/// When collective calls go through aggregators: one of the three constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct When(usize);

impl When {
    pub const WORTHWHILE: Self = Self(0);
    pub const ALWAYS: Self = Self(1);
    pub const NEVER: Self = Self(2);
    const NAMES: [&str; 3] = ["automatic", "enable", "disable"];
}

/// The hints for collective calls. All ranks use the leader's.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Aggregation {
    pub reads: When,
    pub writes: When,
    pub aggregators: usize,
    /// The most bytes that an aggregator holds at a time.
    pub window: usize,
    /// Windows start at multiples of this.
    pub stripe: usize,
    pub long_run: usize,
}

impl Aggregation {
    pub fn when(&self, direction: Direction) -> When {
        match direction {
            Direction::Read => self.reads,
            Direction::Write => self.writes,
        }
    }
}

/// The hints for a rank's own accesses.
#[derive(Clone, Copy, Debug)]
pub struct Sieving {
    /// Whether reads may pass through holes.
    pub reads: bool,
    /// Whether writes may go through a mapping.
    pub writes: bool,
    pub read_buffer: usize,
    pub write_buffer: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Hints {
    pub aggregation: Aggregation,
    pub sieving: Sieving,
}

/// A user's hints, parsed.
#[derive(Clone, Copy)]
pub struct Given<'a>(pub Option<&'a Info>);

impl Given<'_> {
    fn parsed<T>(self, key: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let value = self.0?.get(key)?;
        parse(&str::from_utf8(&value).ok()?.trim().to_ascii_lowercase())
    }

    fn flag(self, key: &str) -> Option<bool> {
        self.parsed(key, |value| value.parse().ok())
    }

    fn number(self, key: &str, most: usize) -> Option<usize> {
        let number = self.parsed(key, |value| value.parse::<usize>().ok())?;
        (number > 0).then_some(number.min(most))
    }

    fn when(self, key: &str) -> Option<When> {
        self.parsed(key, |value| {
            When::NAMES.iter().position(|name| *name == value).map(When)
        })
    }

    /// The permissions for a new file, before the umask.
    pub fn permissions(self) -> u32 {
        let given = self.parsed("file_perm", |value| u32::from_str_radix(value, 8).ok());
        given.filter(|&bits| bits <= 0o777).unwrap_or(0o666)
    }

    /// The striping for a new file.
    pub fn striping(self) -> Striping {
        let is_all = self.parsed("striping_factor", |value| Some(value == "-1")) == Some(true);
        let factor = self.number("striping_factor", usize::MAX);
        let factor = factor.unwrap_or(if is_all { usize::MAX } else { 0 });
        let unit = self.number("striping_unit", LARGEST_BUFFER).unwrap_or(0);
        Striping { unit, factor }
    }

    /// Whether the user says that the file system keeps the hosts' caches in step.
    pub fn is_coherent(self) -> Option<bool> {
        self.flag("oxmpi_coherent")
    }
}

impl Hints {
    pub fn new(ranks: usize, hosts: usize, is_local: bool, block_size: Option<usize>) -> Self {
        let stripe = block_size.unwrap_or(PAGE).clamp(PAGE, LARGEST_BUFFER);
        let (buffer, long_run) = if is_local {
            (LOCAL_BUFFER, LOCAL_LONG_RUN)
        } else {
            (NETWORK_BUFFER, NETWORK_LONG_RUN)
        };
        Self {
            aggregation: Aggregation {
                reads: When::WORTHWHILE,
                writes: When::WORTHWHILE,
                aggregators: match hosts {
                    1 => ranks.min(AGGREGATORS_ON_ONE_HOST),
                    _ => hosts,
                },
                window: (ranks * WINDOW_PER_RANK)
                    .max(stripe)
                    .clamp(buffer, LARGEST_DEFAULT_WINDOW),
                stripe,
                long_run,
            },
            sieving: Sieving {
                reads: true,
                writes: true,
                read_buffer: buffer,
                write_buffer: buffer,
            },
        }
    }

    pub fn updated(self, given: Given, ranks: usize) -> Self {
        let Self {
            aggregation,
            sieving,
        } = self;
        let size = |key, old| given.number(key, LARGEST_BUFFER).unwrap_or(old);
        let both = given.flag("collective_buffering").map(|is_on| match is_on {
            true => When::WORTHWHILE,
            false => When::NEVER,
        });
        let when = |key, old| given.when(key).or(both).unwrap_or(old);
        let allows = |key, old| given.when(key).map_or(old, |when| when != When::NEVER);
        let aggregators = given.number("cb_nodes", ranks);
        Self {
            aggregation: Aggregation {
                reads: when("romio_cb_read", aggregation.reads),
                writes: when("romio_cb_write", aggregation.writes),
                aggregators: aggregators.unwrap_or(aggregation.aggregators),
                window: size("cb_buffer_size", aggregation.window),
                stripe: size("cb_block_size", size("striping_unit", aggregation.stripe)),
                ..aggregation
            },
            sieving: Sieving {
                reads: allows("romio_ds_read", sieving.reads),
                writes: allows("romio_ds_write", sieving.writes),
                read_buffer: size("ind_rd_buffer_size", sieving.read_buffer),
                write_buffer: size("ind_wr_buffer_size", sieving.write_buffer),
            },
        }
    }

    pub fn describe(&self, info: &Info) -> Result<()> {
        let Self {
            aggregation,
            sieving,
        } = self;
        let name = |when: When| When::NAMES[when.0].to_owned();
        let allowed = |is_on| name(if is_on { When::WORTHWHILE } else { When::NEVER });
        let aggregates = [aggregation.reads, aggregation.writes] != [When::NEVER; 2];
        let pairs = [
            ("collective_buffering", aggregates.to_string()),
            ("cb_buffer_size", aggregation.window.to_string()),
            ("cb_block_size", aggregation.stripe.to_string()),
            ("cb_nodes", aggregation.aggregators.to_string()),
            ("romio_cb_read", name(aggregation.reads)),
            ("romio_cb_write", name(aggregation.writes)),
            ("romio_ds_read", allowed(sieving.reads)),
            ("romio_ds_write", allowed(sieving.writes)),
            ("ind_rd_buffer_size", sieving.read_buffer.to_string()),
            ("ind_wr_buffer_size", sieving.write_buffer.to_string()),
        ];
        pairs
            .iter()
            .try_for_each(|(key, value)| info.set(key, value))
    }
}
