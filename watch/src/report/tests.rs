use std::time::Duration;

use super::*;
use crate::answer::{Address, Answer, Need, Peer, Scope, Waiter, What};
use crate::rank_state::LastCall;

fn name(rank: usize) -> Name {
    Name {
        job: 1,
        rank: rank as u32,
    }
}

fn job(size: usize, state: impl Fn(usize) -> State) -> Vec<RankState> {
    let of_rank = |rank| RankState {
        rank: Rank { world: 0, rank },
        host: format!("node{}", rank / 100),
        state: state(rank),
    };
    (0..size).map(of_rank).collect()
}

fn waiting(rank: usize, call: &str, what: What, peer: usize, tag: usize) -> State {
    let address = Address {
        peer: Some(Peer {
            name: name(peer),
            rank: Some(peer as u32),
        }),
        tag: Some(tag as u32),
        scope: Some(Scope {
            id: (0, name(0)),
            kind: "communicator".into(),
            name: "MPI_COMM_WORLD".into(),
            size: 1000,
        }),
    };
    let mut answer = Answer::default();
    answer.snapshot.name = name(rank);
    answer.description.waiters.push(Waiter {
        call: call.into(),
        place: Some("solve.c:12 (main)".into()),
        needs: vec![Need { what, address }],
        ..Waiter::default()
    });
    State::Asleep(answer)
}

fn receiving(rank: usize, peer: usize, tag: usize) -> State {
    waiting(rank, "MPI_Recv", What::Message, peer, tag)
}

#[test]
fn a_thousand_ranks_fit_on_a_screen() {
    let ring = job(1000, |rank| receiving(rank, (rank + 999) % 1000, 0));
    let pairs = job(1000, |rank| receiving(rank, rank ^ 1, 0));
    let own_tags = job(1000, |rank| receiving(rank, usize::from(rank == 0), rank));
    let scattered = job(1000, |rank| receiving(rank, (rank * rank + 1) % 1000, 0));
    let stragglers = job(1000, |rank| match rank {
        317 => receiving(rank, 4, 9),
        900.. => waiting(rank, "MPI_Bcast", What::Collective, 0, 0),
        _ => waiting(rank, "MPI_Barrier", What::Collective, rank + 1, 0),
    });
    let reports = [ring, pairs, own_tags, scattered, stragglers].map(|it| deadlock(&it, true));
    insta::assert_snapshot!(reports.join("\n\n"));
}

#[test]
fn ranks_that_are_all_different_are_cut_short() {
    let states = job(1000, |rank| {
        waiting(rank, &format!("MPI_{rank}"), What::Message, 0, 0)
    });
    let report = deadlock(&states, true);
    assert!(
        report.lines().count() < 50 && report.contains("and 960 more ranks"),
        "{report}"
    );
}

#[test]
fn a_status_and_a_stall_say_what_is_not_certain() {
    let awake = |is_inside, is_stopped| State::Awake {
        last: Some(LastCall {
            name: "MPI_Send".into(),
            is_inside,
        }),
        is_stopped,
    };
    let mixed = job(7, |rank| match rank {
        0 => receiving(0, 1, 0),
        1 => awake(false, false),
        2 => awake(true, false),
        3 => awake(true, true),
        4 => State::Unseen,
        5 => State::Left(Default::default()),
        _ => State::Died(1),
    });
    let pair = job(2, |rank| receiving(rank, 1 - rank, 0));
    let uncertainties = [(Uncertainty::Thread, [pair[1].rank].into())].into();
    let stall = stall(&pair, &uncertainties, Duration::from_secs(10));
    insta::assert_snapshot!(format!("{}\n\n{stall}", status(&mixed, 2)));
}

#[test]
fn sets_of_ranks_are_written_short() {
    let list = |ranks: &[usize]| ranks::list(ranks.iter().map(|&rank| Rank { world: 0, rank }));
    assert_eq!(list(&[3]), "rank 3");
    assert_eq!(
        list(&[0, 2, 3, 4, 9, 12, 15, 18]),
        "ranks 0, 2-4, 9-18 by 3"
    );
    let squares = Vec::from_iter((2..20).map(|it| it * it));
    assert_eq!(
        list(&squares),
        "ranks 4, 9, 16, 25, 36, 49, 64, 81 and 10 more"
    );
}

#[test]
fn a_name_stays_text() {
    assert_eq!(plain("é\0\n\x1b[2J\u{202e}"), r"é\0\n\u{1b}[2J\u{202e}");
    assert_eq!(plain(&"x".repeat(1000)).len(), 163);
}
