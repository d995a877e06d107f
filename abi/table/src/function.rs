//! Expands entries into the functions that they stand for.

use crate::entry::{self, Direction, Entry, Param};
use crate::kind::Shape;
use crate::{Flavor, Kind, c_name};

const CHAPTERS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/api.rs"));
const HOOKS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/hooks.rs"));

/// The form of a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// As `MPI_Bcast`.
    Blocking,
    /// As `MPI_Ibcast`, with a request as its last parameter.
    Nonblocking,
    /// As `MPI_Bcast_init`, with an info and a request as its last parameters.
    Persistent,
}

/// A C function, or the type of a user's function.
#[derive(Clone, Debug)]
pub struct Function {
    /// The name without `MPI_`.
    pub name: String,
    /// The file under `api/` that lists it, which is also the module of its body.
    pub chapter: &'static str,
    /// Its parameters in C.
    pub params: Vec<Param>,
    /// Its form, if it is a collective.
    pub mode: Option<Mode>,
    pub(crate) entry: Entry,
}

/// Every function of one ABI, large-count twins included.
///
/// # Panics
/// If a file of the table is malformed, with its name and line.
pub fn functions(flavor: Flavor) -> Vec<Function> {
    let read = |&(chapter, text): &(_, _)| read(chapter, text, flavor);
    CHAPTERS.iter().flat_map(read).collect()
}

/// The types of users' functions in one ABI.
///
/// # Panics
/// If `callbacks.txt` is malformed.
pub fn callbacks(flavor: Flavor) -> Vec<Function> {
    read("callbacks", include_str!("../callbacks.txt"), flavor)
}

/// What libmpi exports for libmpifort alone.
pub(crate) fn hooks(flavor: Flavor) -> Vec<Function> {
    let chapters = HOOKS.iter().filter(|_| flavor == Flavor::Mpich);
    (chapters.flat_map(|(chapter, text)| read(chapter, text, flavor))).collect()
}

fn read(chapter: &'static str, text: &str, flavor: Flavor) -> Vec<Function> {
    entry::parse(text)
        .unwrap_or_else(|error| panic!("{chapter}.txt:{error}"))
        .into_iter()
        .filter(|entry| entry.only.is_none_or(|only| only == flavor))
        .flat_map(|entry| forms(chapter, entry))
        .flat_map(|function| [Some(function.clone()), function.large_twin()])
        .flatten()
        .collect()
}

fn forms(chapter: &'static str, entry: Entry) -> Vec<Function> {
    let form = |name: String, mode, extra: &[&str]| {
        let extra = extra.iter().flat_map(|param| Param::parse(param));
        Function {
            name,
            chapter,
            params: entry.params.iter().cloned().chain(extra).collect(),
            mode,
            entry: entry.clone(),
        }
    };
    let name = &entry.name;
    if !entry.collective {
        return vec![form(name.clone(), None, &[])];
    }
    let request = "request: out request";
    let (immediate, persistent) = (format!("I{}", name.to_lowercase()), format!("{name}_init"));
    vec![
        form(name.clone(), Some(Mode::Blocking), &[]),
        form(immediate, Some(Mode::Nonblocking), &[request]),
        form(persistent, Some(Mode::Persistent), &["info", request]),
    ]
}

impl Function {
    fn large_twin(mut self) -> Option<Function> {
        self.params.iter().find(|it| it.kind.large.is_some())?;
        self.name += "_c";
        for param in &mut self.params {
            param.kind.widen();
        }
        Some(self)
    }

    /// The names under which libmpi exports it.
    pub(crate) fn symbols(&self) -> Vec<String> {
        let name = c_name(&self.name);
        match self.chapter.starts_with("fortran_") {
            true => vec![format!("MPII_F_{}", self.name)],
            false => vec![name.clone(), format!("P{name}")],
        }
    }

    /// Whether the ABI's header has it. The standard ABI only exports the calls that MPI 3.0 removed.
    pub fn is_declared(&self, flavor: Flavor) -> bool {
        flavor == Flavor::Mpich || !self.entry.removed
    }

    /// The kind of the result, or `None` for `void`.
    pub fn result(&self) -> Option<Kind> {
        Kind::parse(self.entry.returns.as_deref().unwrap_or("int")).ok()
    }

    /// The C declaration, without a semicolon, of a function of this type with the given name.
    pub fn declaration(&self, name: &str) -> String {
        let mut params: Vec<_> = self.params.iter().map(|p| self.declare(p)).collect();
        if self.entry.variadic {
            params.push("...".to_owned());
        } else if params.is_empty() {
            params.push("void".to_owned());
        }
        let result = self.result().map_or("void".to_owned(), |kind| kind.ty.c);
        format!("{result} {name}({})", params.join(", "))
    }

    fn declare(&self, param: &Param) -> String {
        let Param { name, kind, .. } = param;
        let ty = &kind.ty.c;
        let read_only = param.direction == Direction::In && !self.entry.unconst;
        let qualifier = if read_only { "const " } else { "" };
        if kind.name == "range" {
            format!("int {name}[][3]")
        } else if param.array && (kind.name == "status" || name.ends_with("weights")) {
            // These may be given a small constant address, which gcc warns of for an array.
            format!("{qualifier}{ty} *{name}")
        } else if param.array {
            format!("{qualifier}{ty} {name}[]")
        } else if param.by_address() && kind.shape != Shape::Pointer {
            format!("{qualifier}{ty} *{name}")
        } else {
            // The standard declares the address of a `void *` as `void *`, to spare callers a cast.
            format!("{ty} {name}").replace("* ", "*")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_collective_yields_six_functions() {
        let entry = "Neighbor_x(buf: buffer, counts: count[], at: displacement[], comm) collective";
        let declarations: Vec<_> = read("test", entry, Flavor::Mpich)
            .iter()
            .map(|function| function.declaration(&function.name))
            .collect();
        insta::assert_snapshot!(declarations.join("\n"), @r"
        int Neighbor_x(const void *buf, const int counts[], const int at[], MPI_Comm comm)
        int Neighbor_x_c(const void *buf, const MPI_Count counts[], const MPI_Aint at[], MPI_Comm comm)
        int Ineighbor_x(const void *buf, const int counts[], const int at[], MPI_Comm comm, MPI_Request *request)
        int Ineighbor_x_c(const void *buf, const MPI_Count counts[], const MPI_Aint at[], MPI_Comm comm, MPI_Request *request)
        int Neighbor_x_init(const void *buf, const int counts[], const int at[], MPI_Comm comm, MPI_Info info, MPI_Request *request)
        int Neighbor_x_init_c(const void *buf, const MPI_Count counts[], const MPI_Aint at[], MPI_Comm comm, MPI_Info info, MPI_Request *request)
        ");
    }

    #[test]
    fn an_entry_can_be_limited_to_one_abi() {
        assert_eq!(read("test", "A() mpich", Flavor::Mpich).len(), 1);
        assert!(read("test", "A() mpich", Flavor::Standard).is_empty());
    }

    #[test]
    fn no_function_is_listed_twice() {
        for flavor in Flavor::ALL {
            let mut seen = std::collections::HashSet::new();
            for Function { name, .. } in functions(flavor) {
                assert!(seen.insert(name.clone()), "{name} is listed twice");
            }
        }
    }
}
