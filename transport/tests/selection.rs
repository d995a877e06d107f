//! Which components are opened, and which network each peer gets.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use oxmpi_transport::*;

/// Offers one network for each label, or declines if it has none.
struct Offer(&'static str, u32, &'static [&'static str]);

struct Labelled(&'static str);

impl Component for Offer {
    fn name(&self) -> &'static str {
        self.0
    }

    fn priority(&self) -> u32 {
        self.1
    }

    fn has_adapter(&self, _: &Setup) -> bool {
        self.0 != "slow"
    }

    fn open(&self, _: &Setup) -> Result<Vec<Box<dyn Network>>, Fault> {
        if self.2.is_empty() {
            return Err("libnone.so is not there".into());
        }
        Ok(self
            .2
            .iter()
            .map(|&label| Box::new(Labelled(label)) as _)
            .collect())
    }
}

/// It takes as many bytes as its label has, which shows which network was used.
impl Network for Labelled {
    fn label(&self) -> &str {
        self.0
    }

    fn address(&self) -> Vec<u8> {
        Vec::new()
    }

    fn connect(&mut self, _: Peer) -> Result<(), Fault> {
        match self.0 {
            "cut off" => Err("there is no route".into()),
            _ => Ok(()),
        }
    }

    fn try_send(&mut self, _: Peer, _: &[u8], _: &[u8]) -> Sent {
        Sent::Took(self.0.len())
    }

    fn has_room(&mut self, _: Peer, _: usize) -> bool {
        true
    }

    fn poll(&mut self, _: &mut dyn Sink) -> Result<bool, Fault> {
        Ok(false)
    }

    fn arm(&mut self) -> Result<Wake, Fault> {
        Ok(Wake::Now)
    }

    fn close(&mut self) -> Result<(), Fault> {
        Ok(())
    }
}

#[derive(Default)]
struct Cards(Mutex<Vec<Arc<Card>>>);

impl Directory for Cards {
    fn card(&self, peer: Peer) -> Result<Arc<Card>, Fault> {
        Ok(self.0.lock().unwrap()[peer].clone())
    }

    fn name(&self, peer: Peer) -> Name {
        Name {
            job: 1,
            rank: peer as u32,
        }
    }

    fn find(&self, name: Name) -> Option<Peer> {
        Some(name.rank as Peer)
    }

    fn is_intra_node(&self, _: Peer) -> bool {
        false
    }
}

struct Unheard;

impl Observer for Unheard {
    fn chose(&self, _: &str, _: &str) {}

    fn moved(&self) {}
}

impl Sink for Unheard {
    fn deliver(&mut self, _: Peer, _: &[u8], _: &[u8]) -> Flow {
        Flow::Continue
    }

    fn extend(&mut self, _: Peer, _: &[u8]) -> Flow {
        Flow::Continue
    }
}

/// An intra-node link that reaches nobody.
impl<S: Sink> Link<S> for Unheard {
    fn try_send(&mut self, _: Peer, _: &[u8], _: &[u8]) -> Sent {
        Sent::Busy
    }

    fn has_room(&mut self, _: Peer, _: usize) -> bool {
        false
    }

    fn poll(&mut self, _: &mut S) -> Result<bool, Fault> {
        Ok(false)
    }
}

type Opening = Result<(Vec<Opened>, Vec<Unopened>), Fault>;

fn open(fast: &'static [&'static str], include: &str, exclude: &str) -> (Opening, String) {
    let offers = [
        Offer("slow", 1, &["s"]),
        Offer("absent", 9, &[]),
        Offer("fast", 5, fast),
    ];
    let setup = |transport| Setup {
        host_rank: 0,
        peers: Peers::new(Arc::new(Cards::default()), transport, 0),
        ranks: 2,
        threads: Threads {
            of_program: false,
            of_library: false,
        },
        is_named: false,
        is_confined: false,
        interface: None,
        timeout: Duration::from_secs(30),
    };
    let mut story = String::new();
    let opened =
        Selection::new(&["absent", "fast", "slow"], include, exclude).and_then(|selection| {
            selection.open(&offers.map(|offer| Arc::new(offer) as _), setup, |line| {
                story += &format!("{line}\n")
            })
        });
    (opened, story)
}

fn story(include: &str, exclude: &str) -> String {
    let (opened, story) = open(&["ib0", "ib1"], include, exclude);
    story
        + &opened
            .err()
            .map(|fault| format!("fault: {fault}"))
            .unwrap_or_default()
}

#[test]
fn components_are_tried_best_first() {
    insta::assert_snapshot!(story("", ""), @r"
    absent declined: libnone.so is not there
    fast is open ib0
    fast is open ib1
    slow is open s
    ");
}

#[test]
fn adapters_are_reported_only_if_none_opens() {
    let unopened = |fast, exclude| {
        let (_, unopened) = open(fast, "", exclude).0.unwrap();
        Vec::from_iter(unopened.iter().map(|it| it.transport))
    };
    assert_eq!(unopened(&[], ""), ["absent", "fast"]);
    assert!(unopened(&["ib0"], "").is_empty() && unopened(&[], "absent,fast").is_empty());
}

#[test]
fn include_wins_over_exclude() {
    insta::assert_snapshot!(story("SLOW ,", "slow"), @r"
    absent is not tried: it is not in OXMPI_TRANSPORT_INCLUDE
    fast is not tried: it is not in OXMPI_TRANSPORT_INCLUDE
    slow is open s
    ");
}

#[test]
fn refusals_say_what_to_change() {
    insta::assert_snapshot!(story("", "quick"), @r#"fault: OXMPI_TRANSPORT_EXCLUDE names "quick", which is not a transport; choose from absent, fast, slow"#);
    insta::assert_snapshot!(story("absent,slow", ""), @"fault: OXMPI_TRANSPORT_INCLUDE names absent, which declined: libnone.so is not there");
    insta::assert_snapshot!(story("", "fast,slow").lines().last().unwrap(), @"fault: no network transport is open: absent declined: libnone.so is not there; take tcp out of OXMPI_TRANSPORT_EXCLUDE, or name a transport in OXMPI_TRANSPORT_INCLUDE");
}

#[test]
fn both_ends_choose_the_same_best_network_that_connects() {
    let cards = Arc::new(Cards::default());
    let ranks: [(&[_], _); 7] = [
        (&["bb", "ccc"], ""),
        (&["ccc", "bb"], ""),
        (&[], ""),
        (&["dddd"], "fast"),
        (&["cut off"], ""),
        (&["cut off"], ""),
        (&["cut off"], "fast"),
    ];
    let mut switches = Vec::new();
    for (me, (labels, include)) in ranks.into_iter().enumerate() {
        let opened = open(labels, include, "").0.unwrap().0;
        let addresses = opened.iter().map(Opened::address).collect();
        let card = Card {
            host: format!("host{me}"),
            addresses,
        };
        cards
            .0
            .lock()
            .unwrap()
            .push(Card::decode(&card.encode()).unwrap().into());
        let mut switch = Switch::new(Unheard, &[]);
        switch.replace_networks(Networks::start(opened, cards.clone(), me, Box::new(Unheard)).ok());
        switches.push(switch);
    }
    let mut send = |from: Peer, to| Link::<Unheard>::try_send(&mut switches[from], to, &[], &[]);
    assert_eq!([send(0, 1), send(1, 0)], [Sent::Took("bb".len()); 2]);
    assert_eq!([send(0, 2), send(2, 0)], [Sent::Took("s".len()); 2]);
    assert_eq!([send(4, 5), send(5, 4)], [Sent::Took("s".len()); 2]);
    assert_eq!([send(3, 2), send(6, 5)], [Sent::Busy; 2]);
    insta::assert_snapshot!(switches[6].poll(&mut Unheard).unwrap_err(), @"there is no route");
    insta::assert_snapshot!(switches[3].poll(&mut Unheard).unwrap_err(), @"rank 3 on host3 has fast dddd and rank 2 on host2 has slow s, so there is no link between them; give both the same OXMPI_TRANSPORT_INCLUDE and OXMPI_TRANSPORT_EXCLUDE, with a transport such as tcp");
}
