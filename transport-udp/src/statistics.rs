//! What an endpoint has done. The statistics of several add up with `+=` or `sum`.

use std::fmt;
use std::ops::AddAssign;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Numbers, and objects of them. The MPI libraries link this crate, and are spared a JSON library.
trait Json {
    fn json(&self) -> String;
}

impl Json for u64 {
    fn json(&self) -> String {
        self.to_string()
    }
}

macro_rules! json_object {
    ($name:ident: $($field:ident)*) => {
        impl Json for $name {
            fn json(&self) -> String {
                let members = [$(format!("\"{}\":{}", stringify!($field), self.$field.json())),*];
                format!("{{{}}}", members.join(","))
            }
        }
    };
}

/// Declares a struct that adds up field by field.
macro_rules! summable {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $kind:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $kind,)*
        }

        json_object!($name: $($field)*);

        impl AddAssign for $name {
            fn add_assign(&mut self, other: Self) {
                $(self.$field += other.$field;)*
            }
        }
    };
}

summable! {
    /// The counts of one endpoint, or the sum over several.
    Statistics {
        /// How many endpoints are counted.
        endpoints: u64,
        /// Messages with arguments alone.
        short: Messages,
        /// Messages with a payload that their handler borrows.
        medium: Messages,
        /// Messages with a payload for the segment.
        long: Messages,
        /// Requests and replies that were sent through shared memory.
        sent_within_host: u64,
        /// What was given to the kernel.
        calls: Calls,
        /// What the protocol did.
        traffic: Traffic,
    }
}

summable! {
    /// The messages of one category.
    Messages {
        /// Requests sent.
        requests_sent: u64,
        /// Requests received.
        requests_received: u64,
        /// Replies sent.
        replies_sent: u64,
        /// Replies received.
        replies_received: u64,
        /// Bytes of arguments and payload sent.
        bytes_sent: u64,
        /// Bytes of arguments and payload received.
        bytes_received: u64,
    }
}

summable! {
    /// What was given to the kernel.
    Calls {
        /// Datagrams of every kind.
        datagrams_sent: u64,
        /// Their bytes, with our headers but not those of UDP and IP.
        bytes_sent: u64,
        /// The system calls that took them.
        send_calls: u64,
        /// Those of the datagrams that the kernel had no room or route for.
        refused_by_kernel: u64,
    }
}

summable! {
    /// What the protocol did.
    Traffic {
        /// Datagrams that came from peers.
        datagrams_received: u64,
        /// Their bytes, with our headers but not those of UDP and IP.
        bytes_received: u64,
        /// Datagrams of data that were sent again.
        retransmissions: u64,
        /// Empty datagrams that asked for an answer, after a time-out or to close a channel.
        probes_sent: u64,
        /// Acknowledgements that were sent without data.
        acknowledgements_sent: u64,
        /// Datagrams that came after a gap.
        out_of_order: u64,
        /// Datagrams whose data had come already.
        duplicates: u64,
        /// Datagrams that were malformed, or not from the job.
        rejected: u64,
        /// The measured round trips.
        round_trips: RoundTrips,
    }
}

/// Times from a datagram to its acknowledgement, less the time for which the peer put that off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RoundTrips {
    /// How many were measured.
    pub count: u64,
    /// Their sum, in nanoseconds.
    pub total_ns: u64,
    /// The shortest, or 0 if there is none.
    pub min_ns: u64,
    /// The longest.
    pub max_ns: u64,
}

json_object!(RoundTrips: count total_ns min_ns max_ns);

impl RoundTrips {
    pub(crate) fn add(&mut self, time: Duration) {
        let ns = time.as_nanos() as u64;
        *self += Self {
            count: 1,
            total_ns: ns,
            min_ns: ns,
            max_ns: ns,
        };
    }
}

impl AddAssign for RoundTrips {
    fn add_assign(&mut self, other: Self) {
        if self.count == 0 {
            *self = other;
        } else if other.count > 0 {
            self.count += other.count;
            self.total_ns = self.total_ns.saturating_add(other.total_ns);
            self.min_ns = self.min_ns.min(other.min_ns);
            self.max_ns = self.max_ns.max(other.max_ns);
        }
    }
}

impl std::iter::Sum for Statistics {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let mut sum = Self::default();
        all.for_each(|one| sum += one);
        sum
    }
}

impl Statistics {
    /// One JSON object, with the names of the fields as its keys. `Display` gives a table.
    pub fn to_json(&self) -> String {
        self.json()
    }
}

impl fmt::Display for Statistics {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { calls, traffic, .. } = self;
        let (label, short, medium, long) = ("", "short", "medium", "long");
        writeln!(out, "{label:24}{short:>14}{medium:>14}{long:>14}")?;
        let mut row = |label: &str, count: fn(Messages) -> u64| {
            let [short, medium, long] = [self.short, self.medium, self.long].map(count);
            writeln!(out, "{label:24}{short:14}{medium:14}{long:14}")
        };
        row("requests sent", |it| it.requests_sent)?;
        row("requests received", |it| it.requests_received)?;
        row("replies sent", |it| it.replies_sent)?;
        row("replies received", |it| it.replies_received)?;
        row("data bytes sent", |it| it.bytes_sent)?;
        row("data bytes received", |it| it.bytes_received)?;
        for (label, count) in [
            ("endpoints", self.endpoints),
            ("sent within the host", self.sent_within_host),
            ("datagrams sent", calls.datagrams_sent),
            ("  bytes", calls.bytes_sent),
            ("  system calls", calls.send_calls),
            ("  retransmissions", traffic.retransmissions),
            ("  acknowledgements", traffic.acknowledgements_sent),
            ("  probes", traffic.probes_sent),
            ("  refused by the kernel", calls.refused_by_kernel),
            ("datagrams received", traffic.datagrams_received),
            ("  bytes", traffic.bytes_received),
            ("  out of order", traffic.out_of_order),
            ("  duplicates", traffic.duplicates),
            ("datagrams rejected", traffic.rejected),
        ] {
            writeln!(out, "{label:24}{count:14}")?;
        }
        let trips = traffic.round_trips;
        write!(out, "{:24}{:14}", "round trips", trips.count)?;
        if let Some(mean) = trips.total_ns.checked_div(trips.count) {
            let [min, mean, max] = [trips.min_ns, mean, trips.max_ns].map(|ns| ns as f64 / 1e3);
            write!(out, "  min {min:.1} us, mean {mean:.1} us, max {max:.1} us")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_adds_the_counts_and_keeps_the_extremes() {
        let endpoint = |requests, trips: &[u64]| {
            let mut one = Statistics {
                endpoints: 1,
                ..Statistics::default()
            };
            (one.medium.requests_sent, one.calls.datagrams_sent) = (requests, 2 * requests);
            for &micros in trips {
                one.traffic.round_trips.add(Duration::from_micros(micros));
            }
            one
        };
        let all = [endpoint(3, &[20, 9]), endpoint(0, &[]), endpoint(4, &[40])];
        let sum: Statistics = all.into_iter().sum();
        insta::assert_snapshot!(format!("{sum}\n\n{}", sum.to_json()));
        assert_eq!(
            serde_json::from_str::<Statistics>(&sum.to_json()).unwrap(),
            sum
        );
    }
}
