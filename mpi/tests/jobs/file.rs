use std::io::SeekFrom;
use std::path::{Path, PathBuf};

use oxmpi::{Comm, ErrorClass, File, OpenOptions, Position, Selection, launch};

use crate::support::{self, refusal};

type Outcome = Result<(), Box<dyn std::error::Error>>;

#[test]
fn all_work_over_tcp() {
    support::over_tcp("file::", "over_tcp");
}

/// Gives every rank the same path, at which there is no file yet.
#[track_caller]
fn with_path(ranks: usize, body: fn(&Comm, &Path) -> Outcome) {
    launch(ranks, |world| {
        let folder = (world.rank() == 0).then(tempfile::tempdir).transpose()?;
        let mut path = folder
            .as_ref()
            .map_or(PathBuf::new(), |it| it.path().join("data"));
        world.broadcast_value(&mut path, 0)?;
        body(world, &path)?;
        Ok(world.barrier()?)
    });
}

fn contents(path: &Path) -> Vec<u32> {
    let bytes = std::fs::read(path).unwrap();
    bytes
        .as_chunks()
        .0
        .iter()
        .map(|&word| u32::from_ne_bytes(word))
        .collect()
}

#[test]
fn views_interleave_the_ranks() {
    with_path(3, |world, path| {
        let rank = world.rank();
        let mine = Vec::from_iter((0..3000).filter(|at| at / 2 % 3 == rank as u32));
        let mut file = File::create(world, path)?;
        file.set_view(
            0,
            &Selection::<u32>::ranges(Some(2 * rank..2 * rank + 2))?,
            6,
        )?;
        file.write_all(&mine[..400], Position::Own)?;
        world
            .iwrite_all(&mut file, mine[400..700].to_vec(), Position::Own)?
            .wait()?;
        file.write(&mine[700..900], Position::Own)?;
        world.scope(|scope| scope.iwrite(&file, &mine[900..], 900).map(drop))?;
        assert_eq!(file.position()?, 900);
        file.close()?;
        assert_eq!(contents(path), Vec::from_iter(0..3000));

        // Each reads a block of columns of the same numbers, as 10 rows of 300.
        let mut file = File::open(world, path)?;
        let columns = 100 * rank..100 * rank + 100;
        file.set_view(
            0,
            &Selection::<u32>::subarray([10, 300], [0..10, columns.clone()])?,
            3000,
        )?;
        let expected =
            Vec::from_iter((0..3000).filter(|&at| columns.contains(&(at as usize % 300))));
        let mut block = vec![0_u32; 1005];
        assert_eq!(file.read_all(&mut block, 0)?, 1000);
        assert_eq!(block[..1000], expected);
        let (block, len) = world.iread_all(&mut file, vec![0_u32; 1000], 0)?.wait()?;
        assert_eq!((block, len), (expected.clone(), 1000));
        file.seek(SeekFrom::End(-2))?;
        let (end, len) = world.iread(&file, vec![0_u32; 3], Position::Own)?.wait()?;
        assert_eq!(end[..len], expected[998..]);
        Ok(())
    });
}

#[test]
fn the_shared_pointer_gives_each_write_its_own_place() {
    with_path(4, |world, path| {
        let rank = world.rank() as u32;
        let mut file = File::create(world, path)?;
        file.set_element_view::<u32>(0)?;
        file.write_all(&vec![rank; world.rank()], Position::Shared)?;
        for turn in 0..10 {
            file.write(&(100 + 10 * rank + turn), Position::Shared)?;
        }
        file.sync()?;
        world.barrier()?;
        assert_eq!((file.shared_position()?, file.size()?), (46, 46 * 4));
        file.seek_shared(SeekFrom::Start(2))?;
        let mut one = 0_u32;
        file.read_all(&mut one, Position::Shared)?;
        assert_eq!(one, [2, 3, 3, 3][world.rank()]);
        // Rank 0 may keep the pointer, and serves it after it has dropped the file.
        if rank > 0 {
            world.barrier()?;
            assert_eq!(file.read(&mut one, Position::Shared)?, 1);
            file.close()?;
        } else {
            drop(file);
            world.barrier()?;
        }
        let mut all = contents(path);
        all[6..].sort();
        assert_eq!(
            all,
            Vec::from_iter([1, 2, 2, 3, 3, 3].into_iter().chain(100..140))
        );
        Ok(())
    });
}

#[test]
fn options_and_sizes_hold() {
    with_path(2, |world, path| {
        assert_eq!(refusal(File::open(world, path)), ErrorClass::NoSuchFile);
        assert_eq!(
            refusal(OpenOptions::new().open(world, path)),
            ErrorClass::Amode
        );
        let mut new = OpenOptions::new();
        new.write(true).create_new(true).hint("cb_nodes", "1");
        let mut file = new.open(world, path)?;
        file.preallocate(64)?;
        file.set_atomic(true)?;
        file.set_size(6)?;
        assert_eq!(refusal(file.read(&mut 0_u8, 0)), ErrorClass::Access);
        file.close()?;
        assert_eq!(refusal(new.open(world, path)), ErrorClass::FileExists);

        let mut file = OpenOptions::new().append(true).open(world, path)?;
        file.write_all(["ab", "cde"][world.rank()], Position::Shared)?;
        file.close()?;
        assert_eq!(std::fs::read(path)?, b"\0\0\0\0\0\0abcde");

        let mut file = File::open(world, path)?;
        assert_eq!(file.read(&mut [0_u32; 4], 0)?, 2);
        assert_eq!(refusal(file.write("x", 0)), ErrorClass::ReadOnly);
        assert!(file.read(&mut 0_u32, u64::MAX).is_err());
        // One rank's mistake fails the call on all.
        let period = [8, 1][world.rank()];
        assert!(
            file.set_view(0, &Selection::<u8>::strided(0, 2, 2)?, period)
                .is_err()
        );
        assert_eq!(File::create(world, path)?.size()?, 0);
        Ok(())
    });
}

#[test]
fn dropped_files_are_closed() {
    with_path(2, |world, path| {
        let open = || std::fs::read_dir("/proc/self/fd").unwrap().count();
        let before = open();
        for _ in 0..40 {
            File::create(world, path)?;
        }
        assert!(open() < before + 10);
        Ok(())
    });
}
