//! What each call of the table is in Fortran.

use super::{Dialect, HANDLES};
use crate::{Direction, Flavor, Function, Param, functions};

/// The calls and callbacks of MPI-1, whose attributes are plain `INTEGER`s.
const FIRST_ATTRIBUTES: [&str; 7] = [
    "Attr_delete",
    "Attr_get",
    "Attr_put",
    "Keyval_create",
    "Keyval_free",
    "Copy_function",
    "Delete_function",
];

/// The kinds of integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    Default,
    Address,
    Count,
    Offset,
}

/// How a call uses a buffer, which decides what becomes of a section that is not contiguous.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    /// The parameters at these places, a count and a datatype, describe it.
    Typed { count: usize, datatype: usize },
    /// It is laid out in some other way, so the call gets a packed copy.
    Staged,
    /// It is raw memory, which must be contiguous.
    Memory,
    /// Only its first element matters.
    First,
}

/// What an argument is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    Integer(Width),
    Logical,
    /// A handle of this type.
    Handle(&'static str),
    Range,
    Status,
    /// `TYPE(MPI_Status)`, even in `use mpi`.
    F08Status,
    Text,
    /// An array of strings with this many dimensions.
    Texts(usize),
    /// A buffer of any type.
    Choice(Usage),
    /// Where the address of new memory goes.
    BasePointer,
    /// Where the address of a detached buffer goes. Only `mpi_f08` gets it.
    Detached,
    /// A buffer that a user's procedure is given.
    Lent,
    /// A user's procedure.
    Procedure,
    /// C's command line, which Fortran does not pass.
    Absent,
}

/// A parameter in Fortran.
#[derive(Clone, Debug)]
pub struct Argument {
    /// Its keyword.
    pub name: String,
    pub role: Role,
    pub param: Param,
}

/// A call in Fortran, or the type of a user's procedure.
#[derive(Clone, Debug)]
pub struct Binding {
    pub function: Function,
    /// One for each of C's parameters.
    pub arguments: Vec<Argument>,
}

/// Every call that Fortran has.
pub fn bindings() -> Vec<Binding> {
    let has_binding = |function: &Function| match function.name.as_str() {
        "Status_f2f08" | "Status_f082f" => true,
        name => {
            let converts = function.chapter == "conversion"
                || function.chapter == "file" && function.entry.returns.is_some();
            !converts && !name.starts_with("T_") && !name.starts_with("X_")
        }
    };
    let all = functions(Flavor::Mpich).into_iter().filter(has_binding);
    all.map(Binding::new).collect()
}

impl Binding {
    pub fn new(function: Function) -> Self {
        let argument = |(place, param): (usize, &Param)| Argument {
            name: match param.name.as_str() {
                // C cannot use the standard's name, `index`, which is a function of the C library.
                "indx" => "index".to_owned(),
                name => name.to_owned(),
            },
            role: role(&function, place, param),
            param: param.clone(),
        };
        let arguments = function.params.iter().enumerate().map(argument).collect();
        Self {
            function,
            arguments,
        }
    }

    /// The name without `MPI_`.
    pub fn name(&self) -> &str {
        &self.function.name
    }

    /// The name of the call whose large-count form this is, if it is one.
    pub fn twin_of(&self) -> Option<&str> {
        self.name().strip_suffix("_c")
    }

    /// Whether the library has it for a dialect.
    pub fn is_in(&self, dialect: Dialect) -> bool {
        match dialect {
            Dialect::Classic => self.twin_of().is_none(),
            Dialect::F08 => !self.is_removed() && !FIRST_ATTRIBUTES.contains(&self.name()),
        }
    }

    /// Whether MPI 3.0 removed it.
    pub fn is_removed(&self) -> bool {
        self.function.entry.removed
    }

    /// Whether it is a subroutine that gives an error code.
    pub fn has_error(&self) -> bool {
        self.function.entry.returns.is_none()
    }

    /// The arguments that Fortran passes, but for `ierror`.
    pub fn passed(&self) -> impl Iterator<Item = &Argument> {
        (self.arguments.iter()).filter(|argument| argument.role != Role::Absent)
    }

    /// Its buffers, and how it uses each.
    pub fn choices(&self) -> impl Iterator<Item = (&Argument, Usage)> {
        self.passed().filter_map(|argument| match argument.role {
            Role::Choice(usage) => Some((argument, usage)),
            _ => None,
        })
    }

    /// The name of the buffer that may be `MPI_IN_PLACE`.
    pub fn in_place(&self) -> Option<&str> {
        let is_scatter = self.function.entry.name.starts_with("Scatter");
        let name = if is_scatter { "recvbuf" } else { "sendbuf" };
        (self.function.chapter == "collective").then_some(name)
    }

    pub fn has_choice(&self) -> bool {
        self.choices().next().is_some()
    }

    /// The request that it makes.
    pub fn request(&self) -> Option<&Argument> {
        self.passed().find(|argument| {
            argument.role == Role::Handle("Request") && argument.param.direction == Direction::Out
        })
    }

    /// Whether a buffer's address matters after it returns.
    pub fn keeps_address(&self) -> bool {
        let is_raw = |(_, usage)| matches!(usage, Usage::Memory | Usage::First);
        self.has_choice()
            && (self.request().is_some()
                || self.function.chapter == "window_access"
                || self.name().contains("_begin")
                || self.choices().any(is_raw))
    }
}

fn role(function: &Function, place: usize, param: &Param) -> Role {
    let (call, name) = (function.name.as_str(), param.name.as_str());
    let kind = param.kind.name.as_str();
    if let Some(handle) = HANDLES.iter().find(|it| it.eq_ignore_ascii_case(kind)) {
        return Role::Handle(handle);
    }
    match (kind, name) {
        (_, "argc" | "argv") if call != "Comm_spawn" => Role::Absent,
        ("bool", _) | (_, "logical_true" | "logical_false") => Role::Logical,
        ("range", _) => Role::Range,
        ("status", _) => Role::Status,
        ("f08status", _) => Role::F08Status,
        ("string", _) => Role::Text,
        ("arguments", _) => Role::Texts(1),
        ("argv", _) => Role::Texts(2),
        ("buffer", _) | ("pointer", "base") => Role::Choice(usage(function, place)),
        ("pointer", "baseptr") => Role::BasePointer,
        ("pointer", "buffer_addr") => Role::Detached,
        ("pointer", "invec" | "inoutvec" | "userbuf" | "filebuf") => Role::Lent,
        ("pointer", _) if FIRST_ATTRIBUTES.contains(&call) => Role::Integer(Width::Default),
        ("pointer", _) => Role::Integer(Width::Address),
        _ if kind.contains("_function") => Role::Procedure,
        _ => Role::Integer(match param.kind.ty.c.as_str() {
            _ if function.entry.removed => Width::Default,
            "MPI_Aint" => Width::Address,
            "MPI_Count" => Width::Count,
            "MPI_Offset" => Width::Offset,
            _ => Width::Default,
        }),
    }
}

fn usage(function: &Function, place: usize) -> Usage {
    let kind = |place: usize| function.params.get(place).map(|it| it.kind.name.as_str());
    // A number of partitions may come between.
    let count = (place + 1..place + 3).find(|&count| {
        matches!(kind(count), Some("count" | "large")) && kind(count + 1) == Some("datatype")
    });
    match (function.chapter, count) {
        ("collective" | "neighbor" | "op", _) => Usage::Staged,
        (_, Some(count)) => Usage::Typed {
            count,
            datatype: count + 1,
        },
        ("pack", _) => Usage::Staged,
        ("send_buffer" | "window", _) => Usage::Memory,
        _ => Usage::First,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_buffer_is_paired_with_its_own_count_and_datatype() {
        let shown = [
            "Sendrecv",
            "Unpack",
            "Psend_init",
            "Get_accumulate",
            "Fetch_and_op",
            "Igatherv",
            "Win_create",
        ];
        let mut lines = Vec::new();
        for binding in bindings().iter().filter(|it| shown.contains(&it.name())) {
            for (argument, usage) in binding.choices() {
                let name = |place: usize| &binding.arguments[place].name;
                let usage = match usage {
                    Usage::Typed { count, datatype } => {
                        format!("{} of {}", name(count), name(datatype))
                    }
                    _ => format!("{usage:?}"),
                };
                lines.push(format!("{} {}: {usage}", binding.name(), argument.name));
            }
        }
        insta::assert_snapshot!(lines.join("\n"), @r"
        Igatherv sendbuf: Staged
        Igatherv recvbuf: Staged
        Sendrecv sendbuf: sendcount of sendtype
        Sendrecv recvbuf: recvcount of recvtype
        Unpack inbuf: Staged
        Unpack outbuf: outcount of datatype
        Psend_init buf: count of datatype
        Win_create base: Memory
        Get_accumulate origin_addr: origin_count of origin_datatype
        Get_accumulate result_addr: result_count of result_datatype
        Fetch_and_op origin_addr: First
        Fetch_and_op result_addr: First
        ");
    }
}
