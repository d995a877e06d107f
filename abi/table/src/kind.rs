//! The kinds of parameter, and their types in C and Rust.

use crate::rust::callback_type;

/// How a kind reaches a body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// A value whose Rust type has the layout of its C type.
    Plain,
    /// An integer that bodies see at 64 bits, whatever its width in C.
    Count,
    /// `int` in C, `bool` on the way in.
    Bool,
    /// An address that may be `MPI_BOTTOM` or `MPI_IN_PLACE`.
    Buffer,
    /// A `void *` that the library only stores or hands back.
    Pointer,
    /// A C string.
    Text,
    /// A structure, passed by address.
    Struct,
}

/// A type as C and Rust spell it. In Rust, `A` is the ABI.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Type {
    pub c: String,
    pub rust: String,
}

/// What a parameter means, which decides its type in each language.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kind {
    /// The word that the table uses.
    pub name: String,
    pub(crate) shape: Shape,
    pub(crate) ty: Type,
    /// The type in the `_c` twin, where that differs.
    pub(crate) large: Option<Type>,
}

type Spelling = (&'static str, &'static str);
const INT: Spelling = ("int", "c_int");
const AINT: Spelling = ("MPI_Aint", "isize");
const COUNT: Spelling = ("MPI_Count", "i64");

impl Kind {
    pub(crate) fn parse(name: &str) -> Result<Kind, String> {
        use Shape::*;
        let callback;
        let (shape, ty, large) = match name {
            "int" | "index" => (Plain, INT, None),
            "fint" => (Plain, ("MPI_Fint", "c_int"), None),
            "double" => (Plain, ("double", "f64"), None),
            "offset" => (Plain, ("MPI_Offset", "i64"), None),
            "range" => (Plain, ("int", "[c_int; 3]"), None),
            "rank" => (Plain, ("int", "CRank<A>"), None),
            "tag" => (Plain, ("int", "CTag<A>"), None),
            "bool" => (Bool, INT, None),
            "count" => (Count, INT, Some(COUNT)),
            "displacement" => (Count, INT, Some(AINT)),
            "extent" => (Count, AINT, Some(COUNT)),
            "small" => (Count, INT, None),
            "aint" => (Count, AINT, None),
            "large" => (Count, COUNT, None),
            "buffer" => (Buffer, ("void", "c_void"), None),
            "pointer" => (Pointer, ("void *", "*mut c_void"), None),
            "string" => (Text, ("char", "c_char"), None),
            "argc" => (Plain, ("int *", "*mut c_int"), None),
            "argv" => (Plain, ("char ***", "*mut *mut *mut c_char"), None),
            "arguments" => (Plain, ("char **", "*mut *mut c_char"), None),
            "status" => (Struct, ("MPI_Status", "CStatus<A>"), None),
            "f08status" => (Struct, ("MPI_F08_status", "CStatus<A>"), None),
            "comm" => (Plain, ("MPI_Comm", "CComm<A>"), None),
            "datatype" => (Plain, ("MPI_Datatype", "CDatatype<A>"), None),
            "errhandler" => (Plain, ("MPI_Errhandler", "CErrhandler<A>"), None),
            "group" => (Plain, ("MPI_Group", "CGroup<A>"), None),
            "info" => (Plain, ("MPI_Info", "CInfo<A>"), None),
            "message" => (Plain, ("MPI_Message", "CMessage<A>"), None),
            "op" => (Plain, ("MPI_Op", "COp<A>"), None),
            "request" => (Plain, ("MPI_Request", "CRequest<A>"), None),
            "win" => (Plain, ("MPI_Win", "CWin<A>"), None),
            "session" => (Plain, ("MPI_Session", "CSession<A>"), None),
            "file" => (Plain, ("MPI_File", "CFile<A>"), None),
            "event_instance" => (Plain, ("MPI_T_event_instance", "usize"), None),
            "event_registration" => (Plain, ("MPI_T_event_registration", "usize"), None),
            "tool_enum" => (Plain, ("MPI_T_enum", "usize"), None),
            "cvar_handle" => (Plain, ("MPI_T_cvar_handle", "usize"), None),
            "pvar_handle" => (Plain, ("MPI_T_pvar_handle", "usize"), None),
            "pvar_session" => (Plain, ("MPI_T_pvar_session", "usize"), None),
            "source_order" => (Plain, ("MPI_T_source_order", "c_int"), None),
            "tick" => (Plain, COUNT, None),
            "cb_safety" => (Plain, ("MPI_T_cb_safety", "c_int"), None),
            _ => {
                let rust = name.contains("_function").then(|| callback_type(name));
                let rust = rust.flatten().ok_or(format!("`{name}` is not a kind"))?;
                callback = (format!("MPI_{name} *"), rust);
                (Plain, (&*callback.0, &*callback.1), None)
            }
        };
        let owned = |(c, rust): (&str, &str)| Type {
            c: c.to_owned(),
            rust: rust.to_owned(),
        };
        Ok(Kind {
            name: name.to_owned(),
            shape,
            ty: owned(ty),
            large: large.map(owned),
        })
    }

    /// Makes this kind what the `_c` twin has.
    pub(crate) fn widen(&mut self) {
        if let Some(large) = self.large.take() {
            self.ty = large;
        }
    }
}
