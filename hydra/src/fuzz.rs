//! Fuzz targets for the files that `mpiexec` reads, and for what its proxies send. Nothing is launched.

use std::fs;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::path::Path;

use oxmpi_env::{Environment, dotenv};
use oxmpi_pmi::MAX_RANKS;
use oxmpi_pmi::server::{Query, Stage};
use oxmpi_test_support::fuzz::{self, Bytes, mutations};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::{NamedTempFile, TempDir};

use crate::credential::Credential;
use crate::hosts::{Host, list};
use crate::link::{Inbox, frame};
use crate::options::{self, Request};
use crate::protocol::{Down, RankId, Stream, Up};

const HOST_FILES: [&str; 2] = [
    "\u{feff}# all\r\na:2 user=u # two\nb\tSLOTS = 3 max_slots=9\rv@c\n[::2]:4\n::3 ifhn=d",
    "a binding=user:0+1,2-3\nb cpu=2 binding=core:2\n",
];

const CONFIG_FILES: [&str; 6] = [
    "# two\n-genv A=1 -hosts a:2,b\n-n 2 -env B 'x y' \\\n -wdir d ./a \"b c\" : -np 1 -x C -- -e\n",
    "-f HOSTS -ppn 2 -launcher fork -launcher-extra-args '-a \"b\"' -genvlist A,B a\n",
    "-bind-to user:0+1,2 -map-by ppr:2:node -membind interleave:0-1 -gpus-per-proc 2 a\n",
    "-timeout 1.5 -port-range 5:9 -usize 4 -nameserver [::1]:7 -profile=p -mca a b a\n",
    "-prepend-pattern %r:%h -outfile-pattern o.%g -output-from 0,2-3 -rankmap (vector,1,0) a\n",
    "-configfile CONFIG\n--check -genv OXMPI_LINK_TIMEOUT=5 -host a -envnone a\n",
];

/// Writes a new file, since some file systems write to the disk whenever an old one is truncated.
fn replace(path: &Path, text: impl AsRef<[u8]>) {
    let _ = fs::remove_file(path);
    fs::write(path, text).unwrap();
}

#[test]
fn a_host_file_gives_only_names_that_are_safe_for_ssh() {
    let file = NamedTempFile::new().unwrap();
    fuzz::run(mutations(HOST_FILES), |Bytes(text)| {
        replace(file.path(), text);
        let entries = list::read(file.path());
        for (host, slots) in entries.iter().flatten() {
            assert!((1..=MAX_RANKS).contains(slots));
            for word in host.user.iter().chain([&host.name]) {
                assert!(!word.is_empty() && !word.starts_with('-'));
                assert!(!word.contains([' ', '\n', ';', '$', '`', '\'', '"', '\\']));
            }
        }
        entries.is_ok()
    });
}

#[test]
fn a_config_file_gives_programs_or_an_error() {
    let folder = TempDir::new().unwrap();
    let [hosts, config] = ["hosts", "config"].map(|name| folder.path().join(name));
    fs::write(&hosts, HOST_FILES[0]).unwrap();
    fuzz::run(mutations(CONFIG_FILES), |Bytes(text)| {
        // A config file names other files, and with no slash of its own it cannot name a device.
        let text = (String::from_utf8_lossy(&text).replace('/', ""))
            .replace("HOSTS", hosts.to_str().unwrap())
            .replace("CONFIG", config.to_str().unwrap());
        replace(&config, text);
        let words = vec!["-configfile".into(), config.clone().into()];
        let Ok(Request::Run(options)) = options::parse(words, Environment::default()) else {
            return false;
        };
        assert!(!options.sections.is_empty());
        (options.sections.iter())
            .for_each(|it| assert!(!it.argv.is_empty() && it.count <= MAX_RANKS));
        true
    });
}

#[test]
fn a_file_of_variables_gives_only_valid_ones() {
    let samples = [
        "\u{feff}export A=1 # one\r\nB = \"x\\ny\"\nC='$D' # two\nE=\n",
        "A=é\n'B C'=1\n=D\n",
    ];
    let file = NamedTempFile::new().unwrap();
    fuzz::run(mutations(samples), |Bytes(text)| {
        replace(file.path(), text);
        let outcome = dotenv::read(file.path());
        for (name, value) in outcome.iter().flat_map(Environment::iter) {
            let [name, value] = [name, value].map(|it| it.as_encoded_bytes());
            assert!(!name.is_empty() && !name.contains(&b'='));
            assert!(!name.contains(&0) && !value.contains(&0));
        }
        outcome.is_ok()
    });
}

#[test]
fn a_proxy_reads_or_refuses_its_credential() {
    let sample = format!(
        "{} 3 parent 4000 {}\n",
        env!("CARGO_PKG_VERSION"),
        "5a".repeat(32)
    );
    fuzz::run(mutations([sample]), |Bytes(line)| {
        let Ok(credential) = String::from_utf8_lossy(&line).parse::<Credential>() else {
            return false;
        };
        assert_eq!(credential.secret.greeter(&line), None);
        let line = credential.to_string();
        assert_eq!(line.parse::<Credential>().unwrap().to_string(), line);
        true
    });
}

/// Whether an inbox finds messages in `bytes`, which come over a loopback connection.
fn receives<T: Serialize + DeserializeOwned>(ends: &[TcpStream; 2], bytes: &[u8]) -> bool {
    let mut inbox = Inbox::default();
    let (mut outcome, mut count) = (true, 0);
    // Each piece is short enough to arrive in one read.
    for piece in bytes.chunks(200) {
        (&ends[0]).write_all(piece).unwrap();
        let messages = inbox.receive::<T>(&ends[1]);
        outcome &= messages.is_ok();
        // A proxy passes on what it has read, so that must make a message again.
        for message in messages.iter().flatten() {
            assert!(postcard::from_bytes::<T>(&frame(message).unwrap()[4..]).is_ok());
            count += 1;
        }
    }
    outcome && count > 0
}

#[test]
fn proxy_messages_are_read_or_refused() {
    let words = "-bind-to core:2 -port-range 5:9 -genv A=1 -n 2 a b".split(' ');
    let request = options::parse(words.map(Into::into).collect(), Environment::default());
    let Ok(Request::Run(options)) = request else {
        panic!("the options are valid");
    };
    let (host, rank) = (Host::named("a").unwrap(), RankId::FIRST);
    let pairs = vec![("key".to_owned(), b"value".to_vec())];
    let launch = crate::protocol::Launch {
        world: 0,
        job: Default::default(),
        sections: options.sections,
    };
    let down = [
        Down::Configure(options.config.into(), host.clone()),
        Down::Adopt(vec![(1, host)]),
        Down::Launch(launch),
        Down::Release(0, pairs.clone()),
        Down::Stdin(0, b"input".into()),
    ];
    let up = [
        Up::Output(rank, Stream::Err, b"output".into()),
        Up::Fence(0, pairs),
        Up::Query(rank, Query::Spawn(Default::default())),
        Up::Started(0, Err("reason".into())),
        Up::Exited(rank, 9, Stage::Joined, None),
    ];
    let frames = down.iter().map(frame).chain(up.iter().map(frame));
    let samples = frames.map(|frame| frame.unwrap().repeat(2));

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let sender = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    sender.set_nodelay(true).unwrap();
    let ends = [sender, listener.accept().unwrap().0];
    fuzz::run(mutations(samples), |Bytes(bytes)| {
        receives::<Down>(&ends, &bytes) | receives::<Up>(&ends, &bytes)
    });
}
