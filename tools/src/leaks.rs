//! What a program leaves behind at `MPI_Finalize`. Rank 0 reports for all.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use oxmpi_check::TypeHash;
use oxmpi_coll::{Blocks, Collective};
use oxmpi_comm::comm::{Comm, Context, Team, lend};
use oxmpi_datatype::Buffer;
use oxmpi_engine::{engine, request};
use oxmpi_objects::group::Process;
use oxmpi_objects::{Handle, state, unfreed};
use oxmpi_process::{Result, phase};
use oxmpi_sys::mutex::Mutex;

/// The most lines that a rank contributes, and that the report has.
const MOST_LINES: usize = 100;

/// The processes that this one has sent to.
static SENT_TO: Mutex<BTreeSet<Process>> = Mutex::new(BTreeSet::new());

pub(crate) fn note_send(to: Process) {
    SENT_TO.lock().insert(to);
}

/// Waits until every message that the job's ranks have sent to this one has arrived.
fn await_messages(world: Team<'_>) -> Result<()> {
    let sent_to = std::mem::take(&mut *SENT_TO.lock());
    let ranks = 0..world.size();
    let mut sent: Vec<u8> = (ranks
        .clone()
        .map(|it| sent_to.contains(&(it as Process)).into()))
    .collect();
    let mut heard = vec![0u8; sent.len()];
    // SAFETY: the call blocks until the collective is over.
    let [send, receive] = [&mut sent, &mut heard].map(|flags| unsafe { lend(flags) });
    let [send, receive] = [send, receive].map(|all| Blocks::Even { all, block: 1 });
    let send = Some(send);
    world.run(&Collective::Alltoall { send, receive })?;
    // Messages between two ranks arrive in order.
    let [sends, receives] = [sent, heard].map(|flags| {
        let peers = ranks.clone().filter(|&rank| flags[rank] != 0);
        peers.map(|rank| (rank, Buffer::empty())).collect()
    });
    world.run(&Collective::Sparse { sends, receives })
}

/// This rank's findings, each with how often it holds.
fn findings() -> Result<BTreeMap<String, usize>> {
    let mut findings = BTreeMap::new();
    let mut add = |finding: String| *findings.entry(finding).or_default() += 1;
    for (kind, call) in unfreed::all() {
        add(format!("{kind} from {call} was not freed"));
    }
    let state = state::lock();
    let comms = Handle::<Comm>::all_in(&state);
    let comms: BTreeMap<_, _> =
        (comms.map(|it| (it.context().point_to_point(), it.clone()))).collect();
    let engine = engine::get(&state).ok_or_else(phase::not_running)?;
    request::leaks(engine).for_each(&mut add);
    let messages = engine.device.labelled_messages();
    for message in messages.filter(|it| Context::is_point_to_point(it.envelope.context)) {
        let (hash, envelope) = (TypeHash::from_bits(message.label), message.envelope);
        let place = comms.get(&envelope.context);
        add(format!(
            "message from {} on rank {} ({}, tag {}, on {}) was not received",
            hash.sender(),
            envelope.source,
            hash.describe(message.len),
            envelope.tag,
            place.map_or("a freed communicator".to_owned(), |comm| comm.title())
        ));
    }
    drop(state);
    Ok(findings)
}

/// Such as `ranks 0-3, 7`.
fn spell(ranks: &[usize]) -> String {
    let runs = ranks.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    let plural = if ranks.len() > 1 { "s" } else { "" };
    format!("rank{plural} {}", runs.collect::<Vec<_>>().join(", "))
}

/// Prints what all the ranks have left behind. They all call it.
pub fn report(world: Team<'_>) -> Result<()> {
    await_messages(world)?;
    let lines = findings()?.into_iter().map(|(finding, count)| match count {
        1 => format!("{finding}\n"),
        _ => format!("{finding} ({count} times)\n"),
    });
    let own: String = lines.take(MOST_LINES + 1).collect();
    let all = world.gather_bytes(own.into_bytes(), 0)?;
    let mut ranks_with: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for (rank, text) in all.iter().enumerate() {
        for line in String::from_utf8_lossy(text).lines() {
            ranks_with.entry(line.to_owned()).or_default().push(rank);
        }
    }
    let mut report = String::new();
    for (line, ranks) in ranks_with.iter().take(MOST_LINES) {
        report += &format!("oxmpi: at MPI_Finalize on {}: {line}\n", spell(ranks));
    }
    if ranks_with.len() > MOST_LINES {
        report += &format!("oxmpi: only the first {MOST_LINES} findings are shown\n");
    }
    let _ = std::io::stderr().write_all(report.as_bytes());
    // No rank may end the job before the report is out.
    world.run(&Collective::Barrier)
}
