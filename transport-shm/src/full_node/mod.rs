//! Bounds on the cache lines that move on a node with two sockets. `--nocapture` prints the counts.

mod node;

use oxmpi_coll::datatype::{Buffer, Kernel, Layout, Operation, Primitive};
use oxmpi_coll::{Collective, Operator, Reduction};

use crate::coherence::Counts;
use crate::segment::LINE;
use node::Node;

const SIZES: [usize; 4] = [16, 64, 128, 256];
/// Enough calls for the pair rings to be given out.
const WARM: usize = 40;

/// The most lines that moved to one rank.
fn report(what: &str, counts: &Counts) -> usize {
    let (ranks, most) = (counts.by_rank.len(), counts.by_rank.iter().max().unwrap());
    println!(
        "| {what} | {ranks} | {most} | {} | {} | {} | {} |",
        counts.within_cache, counts.within_socket, counts.between_sockets, counts.contended
    );
    *most
}

fn lend<T>(values: &mut [T]) -> Buffer {
    // SAFETY: each test keeps its integers until its calls are over, and looks at them only then.
    unsafe { Buffer::from_bytes(values.as_mut_ptr().cast(), size_of_val(values)) }
}

fn sum(input: &u64, output: &mut u64) -> Collective {
    let kernel = Operator::Kernel(Kernel::find(Operation::Sum, Primitive::U64).unwrap());
    let (input, output) = (std::ptr::from_ref(input), std::ptr::from_mut(output));
    let layout = Layout::primitive(Primitive::U64);
    // SAFETY: as in `lend`.
    Collective::allreduce(unsafe { Reduction::new(input.cast(), output.cast(), 1, layout, kernel) })
}

#[test]
fn a_barrier_and_a_short_allreduce_move_few_lines() {
    for (size, has_areas) in SIZES
        .into_iter()
        .flat_map(|size| [(size, true), (size, false)])
    {
        let (inputs, mut outputs) = (Vec::from_iter(0..size as u64), vec![0; size]);
        let sums = inputs
            .iter()
            .zip(&mut outputs)
            .map(|(input, output)| sum(input, output));
        let mut node = Node::new(size, has_areas);
        for (name, calls) in [
            ("barrier", vec![Collective::Barrier; size]),
            ("allreduce", sums.collect()),
        ] {
            let counts = node.count(&calls, WARM);
            let form = if has_areas { "" } else { "nonblocking " };
            assert!(report(&format!("{form}{name}"), &counts) <= 40);
            // Sixteen ranks are one group, which is seldom on two sockets.
            assert!(size == 16 || counts.between_sockets <= 16);
        }
        assert_eq!(outputs, vec![inputs.iter().sum::<u64>(); size]);
    }
}

#[test]
fn a_long_broadcast_crosses_between_the_sockets_once() {
    const LEN: usize = 256 << 10;
    for (size, root, has_areas) in [
        (64, 0, false),
        (64, 63, true),
        (128, 37, true),
        (256, 200, true),
    ] {
        let mut data = vec![vec![0u8; LEN]; size];
        fastrand::Rng::with_seed(1).fill(&mut data[root]);
        let calls: Vec<_> = data
            .iter_mut()
            .map(|it| Collective::bcast(lend(it), root))
            .collect();
        let counts = Node::new(size, has_areas).count(&calls, 1);
        let form = if has_areas { "" } else { "nonblocking " };
        report(&format!("{form}broadcast of 256 KiB"), &counts);
        assert!((LEN / LINE..LEN / LINE * 102 / 100).contains(&counts.between_sockets));
        assert!(data.iter().all(|it| *it == data[root]));
    }
}

/// Each neighbour of a rank in a periodic grid, and in how many dimensions it differs.
fn neighbours(rank: usize, size: usize) -> impl Iterator<Item = (usize, usize)> {
    let sides = [4, 4, size / 16];
    (1..27).map(move |direction| {
        let (mut peer, mut stride, mut differing) = (0, 1, 0);
        for (dimension, side) in (0..).zip(sides) {
            let step = [0, 1, side - 1][direction / 3usize.pow(dimension) % 3];
            peer += (rank / stride + step) % side * stride;
            (stride, differing) = (stride * side, differing + usize::from(step > 0));
        }
        (peer, differing)
    })
}

#[test]
fn a_warm_halo_has_no_contended_line() {
    // A face takes a chunk, an edge some lines of a ring, and a corner one.
    const BYTES: [usize; 4] = [0, 1152, 96, 8];
    for size in [64, 128, 256] {
        let mut outgoing: Vec<_> = (0..size).map(|rank| vec![rank as u8; BYTES[1]]).collect();
        let room = |rank| neighbours(rank, size).map(|(peer, kind)| (peer, vec![0; BYTES[kind]]));
        let mut incoming: Vec<Vec<_>> = (0..size).map(|rank| room(rank).collect()).collect();
        let call = |(data, room): (&mut Vec<u8>, &mut Vec<(usize, Vec<u8>)>)| {
            let data = lend(data);
            Collective::Sparse {
                sends: room
                    .iter()
                    .map(|(peer, into)| (*peer, data.slice(0..into.len())))
                    .collect(),
                receives: room
                    .iter_mut()
                    .map(|(peer, into)| (*peer, lend(into)))
                    .collect(),
            }
        };
        let calls: Vec<_> = outgoing.iter_mut().zip(&mut incoming).map(call).collect();
        let mut node = Node::new(size, false);
        assert!(
            node.count(&calls, 1).contended >= size,
            "inboxes are contended"
        );
        let counts = node.count(&calls, WARM);
        report("halo of 26 neighbours", &counts);
        assert_eq!(counts.contended, 0);
        for (peer, bytes) in incoming.iter().flatten() {
            assert!(bytes.iter().all(|&byte| byte == *peer as u8));
        }
    }
}
