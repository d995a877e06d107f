//! Reading and writing many runs, in fewer system calls where they lie close together.

use std::ops::Range;

use oxmpi_runtime::Result;

use super::mapped::Pages;
use super::{Disk, Kind};
use crate::scratch::Scratch;

/// Reading through a hole of this size costs about as much as another call.
const LOCAL_GAP: u64 = 4 << 10;
const NETWORK_GAP: u64 = 256 << 10;

/// Mapping pays when it saves this many calls in all, and one for each [`MAPPED_SPACING`] bytes.
const FEWEST_MAPPED: usize = 64;
const MAPPED_SPACING: u64 = 1 << 10;
/// Less than a page, so that every mapped page is one that we write to.
const MAPPED_GAP: u64 = 2 << 10;
const MOST_MAPPED: u64 = 16 << 20;

/// The first few of some runs, which are near each other.
struct Cluster {
    runs: usize,
    span: Range<u64>,
}

impl Cluster {
    /// Its holes are at most `gap`, and it spans at most `limit` unless it is one run.
    fn first(mut runs: impl Iterator<Item = Range<u64>>, gap: u64, limit: u64) -> Option<Self> {
        let (mut span, mut count) = (runs.next()?, 1);
        for run in runs {
            let end = span.end.max(run.end);
            if run.start < span.start || run.start > span.end + gap || end - span.start > limit {
                break;
            }
            span.end = end;
            count += 1;
        }
        Some(Self { runs: count, span })
    }

    fn len(&self) -> u64 {
        self.span.end - self.span.start
    }
}

impl Disk {
    /// Writes each run at its offset, and nothing between them.
    pub fn write_runs<'a>(
        &self,
        mut runs: impl Iterator<Item = (u64, &'a [u8])> + Clone,
        may_map: bool,
    ) -> Result<()> {
        let limit = self.size_limit();
        let write = |(offset, bytes)| self.write_at(offset, bytes, limit);
        if !may_map || self.kind != Kind::Mappable {
            return runs.try_for_each(write);
        }
        let place = |(offset, bytes): (u64, &[u8])| offset..offset + bytes.len() as u64;
        while let Some(cluster) = Cluster::first(runs.clone().map(place), MAPPED_GAP, MOST_MAPPED) {
            let mut pages = None;
            if cluster.runs >= FEWEST_MAPPED.max((cluster.len() / MAPPED_SPACING) as usize) {
                // Extend the file by writing its last run. Setting the size instead could race with
                // another rank, and shorten it. This also brings the file's times up to date.
                let last = runs.clone().find(|run| place(*run).end == cluster.span.end);
                write(last.expect("a cluster ends where one of its runs does"))?;
                let kept = self.last_pages.lock().take();
                pages = (kept.filter(|kept| kept.covers(&cluster.span)))
                    .or_else(|| Pages::new(&self.file, cluster.span));
            }
            let from_start = runs.clone();
            if let Some(pages) = pages.filter(|it| it.write(runs.by_ref().take(cluster.runs))) {
                *self.last_pages.lock() = Some(pages);
            } else {
                runs = from_start;
                runs.by_ref().take(cluster.runs).try_for_each(write)?;
            }
        }
        Ok(())
    }

    /// The widest hole that is worth reading through.
    fn gap(&self) -> u64 {
        if self.kind.is_local() {
            LOCAL_GAP
        } else {
            NETWORK_GAP
        }
    }

    /// Packs the runs into `packed`, until one passes the end of the file, and gives how many
    /// bytes that was. It reads up to `sieve` bytes at a time, holes included.
    pub fn read_runs(
        &self,
        mut runs: impl Iterator<Item = Range<u64>> + Clone,
        packed: &mut [u8],
        sieve: usize,
    ) -> Result<usize> {
        let mut filled = 0;
        while let Some(cluster) = Cluster::first(runs.clone(), self.gap(), sieve as u64) {
            let (start, len) = (cluster.span.start, cluster.len() as usize);
            if cluster.runs == 1 {
                runs.next();
                let read = self.read_at(start, &mut packed[filled..][..len])?;
                filled += read;
                if read < len {
                    break;
                }
                continue;
            }
            let mut whole = Scratch::new(len)?;
            let read = self.read_at(start, &mut whole)?;
            for run in runs.by_ref().take(cluster.runs) {
                let [from, to] = [run.start, run.end].map(|offset| (offset - start) as usize);
                let bytes = &whole[from.min(read)..to.min(read)];
                packed[filled..][..bytes.len()].copy_from_slice(bytes);
                filled += bytes.len();
                if to > read {
                    return Ok(filled);
                }
            }
        }
        Ok(filled)
    }

    /// Reads the runs into their places in `image`, which stands for the file from `origin` on.
    /// Holes may be read too. The file must hold every run.
    pub fn read_in_place(
        &self,
        mut runs: impl Iterator<Item = Range<u64>> + Clone,
        origin: u64,
        image: &mut [u8],
    ) -> Result<()> {
        while let Some(cluster) = Cluster::first(runs.clone(), self.gap(), u64::MAX) {
            let (start, len) = (cluster.span.start, cluster.len() as usize);
            if self.read_at(start, &mut image[(start - origin) as usize..][..len])? < len {
                let cause = std::io::Error::other("something shortened it during the call");
                return Err(self.failure("read the file", cause));
            }
            runs.nth(cluster.runs - 1);
        }
        Ok(())
    }
}
