//! Which MPI a program uses, and whether ours can take its place.

pub mod elf;
mod loader;

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use oxmpi_env::Environment;
use oxmpi_swap::{Library, Ours, refusal};

use elf::Binary;

/// Text that identifies an MPI in its library. A library may also hold the text of later entries,
/// so the first match counts.
const MAKERS: [(&str, &str); 5] = [
    ("OXMPI_TRANSPORT_INCLUDE", OXMPI),
    ("Intel(R) MPI Library", "Intel MPI"),
    ("ompi_mpi_comm_world", "Open MPI"),
    ("MVAPICH", "MVAPICH"),
    ("MPICH", "MPICH"),
];

pub const OXMPI: &str = "oxmpi";

/// The set-user-ID and set-group-ID bits.
const SET_ID: u32 = 0o6000;

/// Whose MPI a file holds, if that can be told.
pub fn maker(binary: &Binary) -> Option<&'static str> {
    let found = MAKERS.iter().find(|(text, _)| binary.mentions(text));
    found.map(|&(_, maker)| maker)
}

/// An MPI library that a program needs.
pub struct Use {
    pub name: String,
    pub library: Library,
    /// Where the loader finds it.
    pub path: Option<PathBuf>,
    /// The first file that asks for it. A preloaded one has none.
    pub asker: Option<PathBuf>,
}

/// A program and its libraries, as they are when it starts.
pub struct Program {
    /// The program, and then each library that is not MPI's.
    parts: Vec<Binary>,
    /// In the loader's order.
    pub uses: Vec<Use>,
    /// The other libraries that the loader cannot find. They may need an MPI too.
    pub lost: Vec<String>,
}

impl Program {
    pub fn inspect(path: &Path, variables: &Environment, directory: &Path) -> Result<Self> {
        let mut parts = vec![Binary::open(path)?];
        let (mut uses, mut lost) = (Vec::new(), Vec::new());
        for (name, path) in loader::dependencies(&parts[0], variables, directory)? {
            match (Library::named(name.as_bytes()), path) {
                (None, None) => lost.push(name),
                (None, Some(path)) => parts.push(Binary::open(&path)?),
                (Some(library), path) => uses.push(Use {
                    name,
                    library,
                    path,
                    asker: None,
                }),
            }
        }
        for used in &mut uses {
            let asks = |part: &&Binary| part.needs().contains(&used.name.as_str());
            used.asker = parts.iter().find(asks).map(|part| part.path.clone());
        }
        Ok(Self { parts, uses, lost })
    }

    pub fn binary(&self) -> &Binary {
        &self.parts[0]
    }

    /// The maker of the MPI that is linked into the program itself, if one is.
    pub fn built_in(&self) -> Option<&'static str> {
        let program = self.binary();
        // A program that loads MPI at run time also names MPI's symbols, but holds no PMI client.
        let has_client = || program.mentions("pmi_version") || program.mentions("ompi_mpi_init");
        let holds_one =
            || program.defines("PMPI_Init") || program.mentions("MPI_COMM_SELF") && has_client();
        (self.uses.is_empty() && program.architecture().is_some() && holds_one())
            .then(|| maker(program).unwrap_or("another MPI"))
    }

    /// Why it cannot run on oxmpi, and what to do about that.
    pub fn objection(&self) -> Option<String> {
        let path = &self.binary().path;
        // Open MPI 1.10 had the same library name as MPICH, so the symbols decide first.
        let is_open_mpi = |part: &&Binary| part.imports().iter().any(|it| it.starts_with("ompi_"));
        if let Some(part) = self.parts.iter().find(is_open_mpi) {
            return Some(refusal(&part.path.to_string_lossy(), "Open MPI"));
        }
        for used in &self.uses {
            if let Library::Foreign(mpi) = used.library {
                let asker = used.asker.as_ref().unwrap_or(path);
                return Some(refusal(&asker.to_string_lossy(), mpi));
            }
        }
        let is_set_id = path.metadata().is_ok_and(|it| it.mode() & SET_ID != 0);
        let path = path.display();
        if is_set_id && !self.uses.is_empty() {
            return Some(format!(
                "{path} is set-user-ID or set-group-ID, so the loader lets nothing change its libraries. \
                 Run a copy without that bit"
            ));
        }
        let maker = self.built_in().filter(|&maker| maker != OXMPI)?;
        Some(format!(
            "{path} has {maker} linked in statically, so nothing can take its place. Link it again with oxmpi's mpicc"
        ))
    }

    /// Says which MPI symbols it imports that neither it nor oxmpi has, if there are any.
    pub fn warning(&self, prefix: &Path) -> Result<Option<String>> {
        const SHOWN: usize = 8;
        let open = |ours: Ours| Binary::open(&prefix.join("lib").join(ours.file()));
        let is_used =
            |&ours: &Ours| (self.uses.iter()).any(|it| it.library == Library::Replaceable(ours));
        let replacements = Ours::ALL.into_iter().filter(is_used);
        let ours: Vec<_> = replacements.map(open).collect::<Result<_>>()?;
        if ours.is_empty() {
            return Ok(None);
        }
        let mut missing: BTreeSet<_> = self.parts.iter().flat_map(Binary::imports).collect();
        for binary in ours.iter().chain(&self.parts) {
            if missing.is_empty() {
                return Ok(None);
            }
            for name in binary.exports() {
                missing.remove(name);
            }
        }
        let mut names = Vec::from_iter(missing.iter().copied().take(SHOWN)).join(", ");
        if missing.len() > SHOWN {
            names += &format!(" and {} more", missing.len() - SHOWN);
        }
        let path = self.binary().path.display();
        Ok((!missing.is_empty()).then(|| {
            format!("{path} imports what oxmpi lacks, and will stop if it needs that: {names}")
        }))
    }

    /// The bytes of thread-local storage that its libraries can take.
    pub fn thread_storage(&self) -> u64 {
        let libraries = self.parts[1..].iter().map(Binary::thread_storage);
        libraries.fold(0, u64::saturating_add)
    }
}
