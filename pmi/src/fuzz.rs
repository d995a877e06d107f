//! Fuzz targets for what clients and servers send each other.

use oxmpi_test_support::fuzz::{self, Bytes, mutations};

use crate::server::{Event, Job, Server};
use crate::wire::{Message, Version};
use crate::{Command, Spawn, mapping};

/// Every command of one version, with `|` between the fields.
const PMI1: &str = "cmd=initack cmd=get_maxes cmd=get_appnum cmd=get_my_kvsname \
    cmd=get_universe_size cmd=put|kvsname=job|key=k|value=v%20 cmd=barrier_in \
    cmd=get|kvsname=job|key=k cmd=get|kvsname=job|key=PMI_key_at_0 \
    cmd=put|kvsname=job|key=PMI_finalize_failed_0|value=%41 cmd=publish_name|service=s|port=p \
    cmd=lookup_name|service=s cmd=unpublish_name|service=s cmd=abort|exitcode=3|message=m \
    cmd=finalize";
const PMI2: &str = "cmd=fullinit|thrid=1 cmd=job-getid cmd=kvs-put|key=k|value=a;;b cmd=kvs-fence \
    cmd=kvs-get|key=k cmd=info-getjobattr|key=universeSize cmd=info-putnodeattr|key=n|value=v \
    cmd=info-getnodeattr|key=n|wait=TRUE cmd=name-publish|name=s|port=p cmd=name-lookup|name=s \
    cmd=name-unpublish|name=s cmd=abort|msg=m cmd=finalize";

/// The requests of one version, each as it is sent.
fn requests(version: Version) -> Vec<Vec<u8>> {
    let spawn = Spawn {
        commands: vec![Command {
            program: b"./a b".into(),
            args: vec![b"x".into()],
            count: 2,
            info: vec![("wdir".into(), b"/".into())],
        }],
        preput: vec![("port".into(), b"p".into())],
    };
    let message = |text: &str| {
        let fields = text.split('|').filter_map(|field| field.split_once('='));
        fields.fold(Message::default(), |it, (key, value)| it.with(key, value))
    };
    let listed = if version == Version::One { PMI1 } else { PMI2 };
    let messages = listed.split(' ').map(message);
    (messages.chain(spawn.escaped().encode(version)))
        .map(|message| message.encode(version).unwrap())
        .collect()
}

/// The messages in `bytes`, and whether an error followed them.
fn decode(bytes: &[u8], version: Version, step: usize) -> (Vec<Message>, bool) {
    let (mut input, mut messages) = (Vec::new(), Vec::new());
    for piece in bytes.chunks(step) {
        input.extend(piece);
        while let Some(message) = Message::decode(&mut input, version).transpose() {
            let Ok(message) = message else {
                return (messages, true);
            };
            messages.push(message);
        }
    }
    (messages, false)
}

#[test]
fn pmi_messages_do_not_depend_on_how_they_arrive() {
    let versions = [Version::One, Version::Two];
    let streams = mutations(versions.map(|version| requests(version).concat()));
    fuzz::run((streams, 1..60usize), |(Bytes(bytes), step)| {
        let whole = versions.map(|version| decode(&bytes, version, usize::MAX));
        assert_eq!(versions.map(|it| decode(&bytes, it, step)), whole);
        whole.iter().any(|(all, failed)| !all.is_empty() && !failed)
    });
}

/// Sends each request when the last has been answered. Returns whether the server took them all.
fn serve(version: Version, requests: &[Bytes]) -> bool {
    let job = Job {
        name: "job".into(),
        hosts: vec![0],
        asks_library: true,
        ..Job::default()
    };
    let mut server = Server::new(job, [(0, 0)]);
    let init = format!("cmd=init pmi_version={}\n", version as u8 + 1);
    server.receive(0, init.as_bytes()).unwrap();
    requests.iter().all(|Bytes(request)| {
        let mut outcome = server.receive(0, request);
        while let Some((_, event)) = server.next_event() {
            match event {
                Event::Barrier => outcome = outcome.and(server.release([])),
                Event::Query(_) => outcome = outcome.and(server.answer(0, Ok(b"port".into()))),
                Event::Send(reply) => {
                    let is_one_message = |version| decode(&reply, version, usize::MAX).0.len() == 1;
                    assert!(is_one_message(Version::One) || is_one_message(Version::Two));
                }
                _ => {}
            }
        }
        outcome.is_ok()
    })
}

#[test]
fn the_pmi_server_answers_or_refuses_each_request() {
    let session = |version| {
        let requests = proptest::collection::vec(mutations(requests(version)), 1..5);
        (proptest::strategy::Just(version), requests)
    };
    let sessions = proptest::prop_oneof![session(Version::One), session(Version::Two)];
    fuzz::run(sessions, |(version, requests)| serve(version, &requests));
}

#[test]
fn a_process_mapping_gives_each_rank_a_host() {
    let samples = [
        "(vector,(0,2,2))",
        "(vector, (0,1,2), 1, 4294967294, 0)",
        "(vector,[[(0,2,1)]x2,7]x3,(4294967290,5,1))",
    ];
    fuzz::run((mutations(samples), 1..40usize), |(Bytes(text), size)| {
        let Ok(hosts) = mapping::decode(&String::from_utf8_lossy(&text), size) else {
            return false;
        };
        assert_eq!(hosts.len(), size);
        let again = mapping::decode(&mapping::encode(&hosts), size);
        assert_eq!(again.unwrap(), hosts);
        true
    });
}
