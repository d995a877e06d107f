//! Serde values.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fmt::Debug;

use oxmpi::{ErrorClass, World, launch};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{assert_fails, ring};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged {
    Number(i64),
    Text(String),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Job {
    Stop,
    Work {
        #[serde(skip_serializing_if = "Option::is_none")]
        note: Option<char>,
        #[serde(flatten)]
        rest: BTreeMap<String, Untagged>,
    },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Tree {
    Leaf(bool),
    Fork(Vec<Tree>),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Marker;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Address(std::net::Ipv4Addr);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    Unit,
    New(Option<Option<i8>>),
    Tuple(Marker, Address),
    Named { letter: char, size: f32 },
}

impl Shape {
    fn all() -> Vec<Self> {
        let tuple = Self::Tuple(Marker, Address([10, 0, 0, 1].into()));
        vec![
            Self::Unit,
            Self::New(Some(None)),
            tuple,
            Self::Named {
                letter: '\u{10FFFF}',
                size: -0.1,
            },
        ]
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Hidden {
    Shapes(Vec<Shape>),
    Bytes(Vec<u8>),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "data")]
enum Adjacent {
    Shapes(Vec<Shape>),
}

fn echo<T: Debug + PartialEq + Serialize + DeserializeOwned>(
    world: &World,
    value: T,
) -> oxmpi::Result<()> {
    let (next, last) = ring(world);
    let sending = world.isend_value(&value, next, 0)?;
    assert_eq!(world.recv_value::<T>(last, 0)?.0, value);
    sending.wait().map(drop)
}

#[test]
fn values_of_every_serde_shape_arrive_unchanged() {
    launch(2, |world| {
        let rest = || {
            BTreeMap::from([
                ("a".into(), Untagged::Number(-1)),
                ("b".into(), Untagged::Text("é".into())),
            ])
        };
        let work = |note| Job::Work { note, rest: rest() };
        echo(world, vec![Job::Stop, work(None), work(Some('x'))])?;
        echo(
            world,
            (
                vec![Some(None), None, Some(Some(1))],
                Some(()),
                (),
                u128::MAX,
                f64::MIN_POSITIVE,
            ),
        )?;
        echo(
            world,
            serde_json::json!({"a": [1, -2.5, null, {"b": "c"}], "d": []}),
        )?;
        echo(
            world,
            (0..255).fold(Tree::Leaf(true), |tree, _| {
                Tree::Fork(vec![tree, Tree::Leaf(false)])
            }),
        )?;
        echo(world, BTreeMap::from([((1, 2), Vec::<String>::new())]))?;
        echo(
            world,
            (
                std::net::Ipv4Addr::LOCALHOST,
                std::time::Duration::MAX,
                Ok::<_, String>(1..5),
            ),
        )?;
        echo(
            world,
            (
                vec![0.5; 200_000],
                "x".repeat(128),
                "y".repeat(20_000),
                CString::new("z")?,
            ),
        )?;
        echo(
            world,
            (
                Shape::all(),
                Hidden::Shapes(Shape::all()),
                Adjacent::Shapes(Shape::all()),
            ),
        )?;
        Ok(echo(world, ())?)
    });
}

#[test]
fn numbers_in_a_row_take_little_more_than_their_own_bytes() {
    launch(1, |world| {
        // The bytes take every value, so some equal the format's marks.
        let bytes = |len| (0..len).map(|it: u32| it as u8).collect::<Vec<_>>();
        for len in [0, 1, 255, 256, 257, 513] {
            echo(world, (bytes(len), 7_u8, Some(8_u8), 9_u8, 10_i8))?;
            echo(world, Hidden::Bytes(bytes(len + 1)))?;
        }
        echo(world, BTreeMap::from([(1_u8, 11_u8), (11, 3)]))?;

        world.send_value(&bytes(1024), 0, 0)?;
        assert_eq!(world.recv_vec::<u8>(0, 0)?.0.len(), 1034);
        Ok(())
    });
}

#[test]
fn values_take_part_in_collectives() {
    launch(3, |world| {
        let me = world.rank();
        let words = ["", "one", "two words"].map(String::from);
        let mut word = words[me].clone();
        assert_eq!(world.allgather_values(&word)?, words);
        assert_eq!(
            world.gather_values(&word, 1)?,
            (me == 1).then(|| words.to_vec())
        );
        assert_eq!(
            world.scatter_values(if me == 2 { &words[..] } else { &[] }, 2)?,
            word
        );
        assert_eq!(world.alltoall_values(&words)?, vec![word.clone(); 3]);
        world.broadcast_value(&mut word, 2)?;
        assert_eq!(word, words[2]);
        Ok(())
    });
}

#[test]
fn a_value_of_the_wrong_type_or_that_cannot_be_serialized_is_an_error() {
    launch(2, |world| {
        let (next, last) = ring(world);
        world.send_value("text", next, 0)?;
        assert_fails(
            world.recv_value::<bool>(last, 0),
            ErrorClass::Conversion,
            "cannot be deserialized as a `bool`",
        );
        world.send_value(&0xD800_u32, next, 0)?;
        assert_fails(
            world.recv_value::<char>(last, 0),
            ErrorClass::Conversion,
            "cannot be deserialized as a `char`",
        );
        world.send(&[0xFF_u8; 64], next, 0)?;
        assert_fails(
            world.recv_value::<String>(last, 0),
            ErrorClass::Conversion,
            "64 bytes",
        );

        world.send_value(&(1, 2, 3), next, 0)?;
        assert_fails(
            world.recv_value::<(u8, u8)>(last, 0),
            ErrorClass::Conversion,
            "more items",
        );
        let deep = (0..256).fold(Tree::Leaf(true), |tree, _| Tree::Fork(vec![tree]));
        assert_fails(
            world.send_value(&deep, next, 0),
            ErrorClass::Conversion,
            "512 levels",
        );

        let cell = std::cell::RefCell::new(1);
        let _borrowed = (world.rank() == 0).then(|| cell.borrow_mut());
        let cause = ["already mutably borrowed", "could not serialize"][world.rank()];
        assert_fails(world.allgather_values(&cell), ErrorClass::Conversion, cause);
        Ok(())
    });
}

#[test]
fn a_damaged_value_is_an_error_or_another_value_and_never_a_crash() {
    launch(1, |world| {
        world.send_value(&Shape::all(), 0, 0)?;
        let (sound, _) = world.recv_vec::<u8>(0, 0)?;
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut damaged = sound.clone();
            damaged[random.usize(..sound.len())] = random.u8(..);
            world.send(&damaged, 0, 0)?;
            if let Err(error) = world.recv_value::<Vec<Shape>>(0, 0) {
                assert_eq!(error.class(), ErrorClass::Conversion);
            }
        }
        for cut in 0..sound.len() {
            world.send(&sound[..cut], 0, 0)?;
            assert_fails(
                world.recv_value::<Vec<Shape>>(0, 0),
                ErrorClass::Conversion,
                "message",
            );
        }
        // The first byte opens a list.
        world.send(&[sound[0]; 10_000], 0, 0)?;
        assert_fails(
            world.recv_value::<serde_json::Value>(0, 0),
            ErrorClass::Conversion,
            "512 levels",
        );
        Ok(())
    });
}
