//! Writes one procedure's interface body.

use super::Dialect;
use super::binding::{Argument, Binding, Role, Width};
use crate::Direction;

/// How an interface takes buffers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Buffers {
    /// By address, with the compiler's checks of type and rank turned off.
    Addresses,
    /// By descriptor.
    Descriptors,
}

/// One way to declare a binding.
#[derive(Clone, Copy)]
pub struct Interface<'a> {
    pub binding: &'a Binding,
    pub dialect: Dialect,
    pub buffers: Buffers,
    /// Whether an address of new memory is a `TYPE(C_PTR)`, and not an integer.
    pub has_c_pointers: bool,
}

impl Interface<'_> {
    /// The body for the procedure `name`. `suffix` ends its first statement.
    pub fn body(self, name: &str, suffix: &str) -> String {
        let Self {
            binding, dialect, ..
        } = self;
        let is_callback = binding.function.chapter == "callbacks";
        // Only `mpi_f08` has an `ierror` for `MPI_Pcontrol`, as in MPICH.
        let has_error =
            binding.has_error() && (dialect == Dialect::F08 || binding.name() != "Pcontrol");
        let names = binding.passed().map(|argument| argument.name.as_str());
        let names = Vec::from_iter(names.chain(has_error.then_some("ierror")));
        let names = Vec::from_iter(names.chunks(4).map(|line| line.join(", ")));

        let result = match binding.function.entry.returns.as_deref() {
            None | Some("void") => None,
            Some("double") => Some("real(8)"),
            Some(_) => Some(integer(Width::Address)),
        };
        let unit = result.map_or("subroutine", |_| "function");
        let mut lines = vec![format!(
            "{unit} {name}({}){suffix}",
            names.join(", &\n    ")
        )];
        if binding.passed().any(|it| self.ty(it) == "type(c_ptr)") {
            lines.push("use, intrinsic :: iso_c_binding, only: c_ptr".to_owned());
        }
        lines.push("import".to_owned());
        lines.extend(result.map(|ty| format!("{ty} :: {name}")));
        for argument in binding.passed() {
            let (ty, shape) = (self.ty(argument), self.shape(argument));
            let attributes = match argument.role {
                Role::Lent => ", value",
                _ if is_callback || dialect == Dialect::Classic => "",
                _ => self.attributes(argument),
            };
            let name = &argument.name;
            let target = if self.is_kept(argument) {
                ", target"
            } else {
                ""
            };
            lines.push(format!("{ty}{attributes}{target} :: {name}{shape}"));
            if self.is_unchecked(argument) {
                let directives = [
                    "GCC$ ATTRIBUTES NO_ARG_CHECK ::",
                    "DEC$ ATTRIBUTES NO_ARG_CHECK ::",
                    "DIR$ IGNORE_TKR",
                ];
                lines.extend(directives.map(|directive| format!("!{directive} {name}")));
            }
        }
        lines.extend(has_error.then(|| match dialect {
            Dialect::F08 if !is_callback => "integer, optional, intent(out) :: ierror".to_owned(),
            _ => "integer :: ierror".to_owned(),
        }));
        format!("{}\nend {unit}\n", lines.join("\n  "))
    }

    /// Whether the library may use its address after the call. Unless such an argument is a
    /// `TARGET`, gfortran assumes that no later call can change it, `ASYNCHRONOUS` or not.
    fn is_kept(self, argument: &Argument) -> bool {
        match argument.role {
            Role::Choice(_) => self.binding.keeps_address(),
            _ => argument.name == "extra_state" && self.binding.name() == "Grequest_start",
        }
    }

    /// Whether it is an array that `MPI_IN_PLACE` makes a call ignore. Old programs pass a 0.
    fn may_be_ignored(self, argument: &Argument) -> bool {
        self.binding.function.chapter == "collective"
            && self.binding.function.entry.name.starts_with("Alltoall")
            && matches!(
                argument.name.as_str(),
                "sendcounts" | "sdispls" | "sendtypes"
            )
    }

    fn is_unchecked(self, argument: &Argument) -> bool {
        match argument.role {
            _ if self.may_be_ignored(argument) => self.dialect == Dialect::Classic,
            Role::Choice(_) => self.buffers == Buffers::Addresses,
            Role::Detached => self.dialect == Dialect::Classic,
            _ => false,
        }
    }

    fn ty(self, argument: &Argument) -> String {
        let is_f08 = self.dialect == Dialect::F08;
        match argument.role {
            _ if self.is_unchecked(argument) => "integer",
            Role::Integer(width) => integer(width),
            Role::Logical => "logical",
            Role::Handle(handle) if is_f08 => return format!("type(MPI_{handle})"),
            Role::Status if is_f08 => "type(MPI_Status)",
            Role::F08Status => "type(MPI_Status)",
            Role::Handle(_) | Role::Status | Role::Range | Role::Absent => "integer",
            Role::Text | Role::Texts(_) => "character(*)",
            Role::Choice(_) => "type(*)",
            Role::BasePointer if !self.has_c_pointers => integer(Width::Address),
            Role::BasePointer | Role::Detached | Role::Lent => "type(c_ptr)",
            Role::Procedure if is_f08 => {
                return format!("procedure(MPI_{})", argument.param.kind.name);
            }
            Role::Procedure => "external",
        }
        .to_owned()
    }

    fn shape(self, argument: &Argument) -> &'static str {
        let is_classic = self.dialect == Dialect::Classic;
        match (&argument.role, argument.param.array) {
            _ if self.is_unchecked(argument) => "(*)",
            (Role::Choice(_), _) => "(..)",
            (Role::Status, true) if is_classic => "(MPI_STATUS_SIZE, *)",
            (Role::Status, false) if is_classic => "(MPI_STATUS_SIZE)",
            (Role::Range, _) => "(3, *)",
            (Role::Texts(2), _) => "(count, *)",
            (Role::Texts(_), _) | (_, true) => "(*)",
            _ => "",
        }
    }

    /// A result that may be a constant such as `MPI_STATUS_IGNORE` has no intent.
    fn attributes(self, argument: &Argument) -> &'static str {
        // C's prototypes of these two lack their `const`.
        let is_input = argument.param.direction == Direction::In
            || matches!(self.binding.name(), "Cancel" | "Abi_set_fortran_booleans");
        match argument.role {
            Role::Procedure => "",
            Role::Choice(_) => {
                let is_kept = self.buffers == Buffers::Descriptors && self.binding.keeps_address();
                // Others write a window's memory, and an address may be asked of any variable.
                let is_input = is_input && !matches!(argument.name.as_str(), "base" | "location");
                match (is_input, is_kept) {
                    (true, true) => ", intent(in), asynchronous",
                    (true, false) => ", intent(in)",
                    (false, true) => ", asynchronous",
                    (false, false) => "",
                }
            }
            _ if is_input => ", intent(in)",
            _ if argument.param.direction == Direction::InOut => ", intent(inout)",
            Role::Status => "",
            _ if argument.param.array => "",
            _ => ", intent(out)",
        }
    }
}

fn integer(width: Width) -> &'static str {
    match width {
        Width::Default => "integer",
        Width::Address => "integer(MPI_ADDRESS_KIND)",
        Width::Count => "integer(MPI_COUNT_KIND)",
        Width::Offset => "integer(MPI_OFFSET_KIND)",
    }
}
