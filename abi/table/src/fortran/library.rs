//! Generates the procedures of libmpifort. Each converts its arguments and calls C's function.

use super::Dialect;
use super::binding::{Argument, Binding, Role, Usage, Width, bindings};
use super::symbols::{self, export};
use crate::function::hooks;
use crate::{Direction, Flavor, Function, Param, functions};

/// The calls whose bodies are written by hand, under the module of libmpifort that has them.
const BY_HAND: [(&str, &str); 4] = [
    (
        "attribute",
        "Attr_get Attr_put Keyval_create Comm_create_keyval Comm_get_attr Comm_set_attr \
         Type_create_keyval Type_get_attr Type_set_attr Win_create_keyval Win_get_attr Win_set_attr",
    ),
    (
        "callback",
        "Grequest_start Register_datarep Register_datarep_c",
    ),
    ("query", "Info_get Info_get_string Session_get_nth_pset"),
    ("spawn", "Comm_spawn Comm_spawn_multiple"),
];

/// The calls that have a second body, in the module `classic`, for `mpif.h` and `use mpi`.
const TWOFOLD: [&str; 4] = [
    "Pcontrol",
    "Buffer_detach",
    "Comm_detach_buffer",
    "Session_detach_buffer",
];

/// The strings whose leading blanks count.
const VERBATIM: [&str; 4] = ["comm_name", "type_name", "win_name", "string"];

/// The Rust source of libmpifort's procedures and of their exports.
pub fn library() -> String {
    let imports = [functions(Flavor::Mpich), hooks(Flavor::Mpich)].concat();
    let imports = String::from_iter(imports.iter().map(import));
    let mut text =
        format!("pub mod c {{\nuse std::ffi::*;\nunsafe extern \"C-unwind\" {{\n{imports}}}\n}}\n");
    for binding in bindings() {
        let name = binding.name().to_lowercase();
        let has_it =
            |(_, calls): &&(&str, &str)| calls.split_whitespace().any(|it| it == binding.name());
        let body = match BY_HAND.iter().find(has_it) {
            Some((module, _)) => format!("{module}::{name}"),
            None => {
                text += &by_address(&binding, &name);
                name.clone()
            }
        };
        if binding.is_in(Dialect::Classic) {
            let body = match TWOFOLD.contains(&binding.name()) {
                true => &format!("classic::{name}"),
                false => &body,
            };
            text += &export(body, &symbols::classic_call(&binding));
        }
        if binding.is_in(Dialect::F08) {
            text += &export(&body, &symbols::f08(&binding, "f08"));
            if binding.has_choice() {
                text += &by_descriptor(&binding, &name);
            }
            if binding.keeps_address() {
                text += &by_standard_descriptor(&binding);
            }
        }
    }
    text + &symbols::support()
}

/// The type of a value of C's, or of what its pointer points to, with handles as integers.
fn value_type(param: &Param) -> &'static str {
    match param.kind.ty.rust.as_str() {
        "isize" | "i64" => "i64",
        "f64" => "f64",
        "c_char" => "c_char",
        "c_void" => "c_void",
        "CFile<A>" | "usize" => "usize",
        ty if ty.starts_with('*') || ty.starts_with("Option") => "*mut c_void",
        _ => "c_int",
    }
}

/// Declares C's function. Calls go to its `MPI_` name, so that a profiling tool sees them.
fn import(function: &Function) -> String {
    let declare = |param: &Param| {
        let pointer = if param.by_address() { "*mut " } else { "" };
        format!("_: {pointer}{}, ", value_type(param))
    };
    let params = String::from_iter(function.params.iter().map(declare));
    let rest = if function.entry.variadic { "..." } else { "" };
    let result = result_type(function);
    let declare = |symbol| format!("pub fn {symbol}({params}{rest}) -> {result};\n");
    function.symbols().iter().map(declare).collect()
}

fn result_type(function: &Function) -> &'static str {
    match function.entry.returns.as_deref() {
        Some("double") => "f64",
        Some("aint") => "i64",
        Some("file") => "usize",
        _ => "c_int",
    }
}

/// The names and types of what Fortran passes: addresses, and then the lengths of the strings.
fn parameters(binding: &Binding) -> Vec<(String, &'static str)> {
    let ty = |argument: &Argument| match argument.role {
        Role::Integer(Width::Address | Width::Count | Width::Offset) => "*mut i64",
        Role::Text => "*mut c_char",
        Role::Choice(_) | Role::Procedure => "*mut c_void",
        Role::BasePointer | Role::Detached => "*mut *mut c_void",
        _ => "*mut c_int",
    };
    let mut list = Vec::from_iter(binding.passed().map(|it| (it.name.clone(), ty(it))));
    if binding.has_error() {
        list.push(("ierror".to_owned(), "*mut c_int"));
    }
    let strings = binding.passed().filter(|it| it.role == Role::Text);
    list.extend(strings.map(|it| (format!("{}_length", it.name), "Length")));
    list
}

fn declarations(binding: &Binding) -> String {
    let declare = |(name, ty)| format!("{name}: {ty}, ");
    parameters(binding).into_iter().map(declare).collect()
}

fn names(binding: &Binding) -> String {
    let parameters = parameters(binding).into_iter();
    parameters.map(|(name, _)| name + ", ").collect()
}

/// The statements that find any new copy of the constants that the call's buffers may be.
fn search_for_constants(binding: &Binding) -> String {
    let search = |(_, usage)| match usage {
        Usage::Typed { datatype, .. } => {
            let datatype = &binding.arguments[datatype].name;
            Some(format!("sentinel::expect_bottom(*{datatype});\n"))
        }
        // The atomic operations take only predefined datatypes.
        _ if binding.function.chapter == "window_access" => None,
        _ => Some("copies::refresh();\n".to_owned()),
    };
    let mut searches = Vec::from_iter(binding.choices().filter_map(search));
    searches.dedup();
    searches.concat()
}

/// The body that takes buffers by address.
fn by_address(binding: &Binding, body: &str) -> String {
    let (mut before, mut passed, mut after) = (String::new(), String::new(), String::new());
    let label = format!("c\"MPI_{}\"", binding.name());
    before += &search_for_constants(binding);
    for Argument { name, role, param } in &binding.arguments {
        let is_input = param.direction == Direction::In;
        // The addresses of the calls that MPI 3.0 removed are `INTEGER`s.
        let is_narrow = *role == Role::Integer(Width::Default) && param.kind.ty.c == "MPI_Aint";
        let value = match role {
            Role::Absent => "Default::default()".to_owned(),
            Role::Choice(_) if binding.function.chapter == "send_buffer" => {
                format!("sentinel::attached({name})")
            }
            Role::Choice(_) if binding.in_place() == Some(name) => {
                format!("sentinel::buffer_or_in_place({label}, {name})")
            }
            Role::Choice(_) => format!("sentinel::buffer({name})"),
            Role::Status if param.array => format!("sentinel::statuses({label}, {name})"),
            Role::Status => format!("sentinel::status({name})"),
            Role::Procedure => name.clone(),
            Role::Text if is_input => {
                let make = if VERBATIM.contains(&name.as_str()) {
                    "verbatim"
                } else {
                    "trimmed"
                };
                before += &format!("let {name} = Input::{make}({name}, {name}_length);\n");
                format!("{name}.pointer()")
            }
            Role::Text => {
                before += &format!("let mut {name} = Output::new({name}, {name}_length);\n");
                after += &format!("if code == SUCCESS {{ {name}.store() }}\n");
                format!("{name}.pointer()")
            }
            Role::Handle("File") if is_input => format!("c::PMPI_File_f2c(*{name})"),
            Role::Handle("File") => {
                let old = if param.direction == Direction::Out {
                    "FILE_NULL"
                } else {
                    &format!("*{name}")
                };
                before += &format!("let mut file = c::PMPI_File_f2c({old});\n");
                after += &format!("*{name} = c::PMPI_File_c2f(file);\n");
                "&mut file".to_owned()
            }
            Role::Detached => {
                after +=
                    &format!("if code == SUCCESS {{ *{name} = sentinel::detached(*{name}) }}\n");
                name.clone()
            }
            _ if is_narrow && param.array => format!("widened({name}, *count).as_mut_ptr()"),
            _ if is_narrow && is_input => format!("(*{name}).into()"),
            // An address loses its high half, which leaves the difference of two intact.
            _ if is_narrow => {
                before += "let mut wide = 0;\n";
                after += &format!("if code == SUCCESS {{ *{name} = wide as c_int }}\n");
                "&mut wide".to_owned()
            }
            _ if param.kind.name == "index" => {
                let (counter, len) = if param.array {
                    ("outcount", "*outcount")
                } else {
                    (name.as_str(), "1")
                };
                before += &format!("*{counter} = UNDEFINED;\n");
                after += &format!("count_from_one({name}, {len});\n");
                name.clone()
            }
            _ if name.ends_with("weights") => format!("sentinel::weights({label}, {name})"),
            _ if param.by_address() => format!("{name}.cast()"),
            _ => format!("*{name}"),
        };
        passed += &format!("{value}, ");
    }
    let call = format!("c::MPI_{}({passed})", binding.name());
    let (result, work) = if binding.has_error() {
        let work = format!("{before}let code = {call};\n{after}finish(ierror, code)");
        ("()", work)
    } else {
        (result_type(&binding.function), call)
    };
    let declarations = declarations(binding);
    format!(
        "#[inline(never)]\npub unsafe extern \"C-unwind\" fn {body}({declarations}) -> {result} {{\n{work}\n}}\n"
    )
}

/// The body that takes buffers by descriptor, and hands their addresses on to `inner`.
fn by_descriptor(binding: &Binding, inner: &str) -> String {
    let (mut addresses, mut prepare, mut release) = (String::new(), String::new(), String::new());
    let mut checks = Vec::new();
    let request = binding.request().map_or("std::ptr::null()", |it| &it.name);
    for (Argument { name, param, .. }, usage) in binding.choices() {
        let call = format!("Name(c\"MPI_{}\")", binding.name());
        let label = format!("{call}, Name(c\"{name}\")");
        addresses += &format!("let {name} = Descriptor::new({name}).base();\n");
        if usage != Usage::First {
            checks.push(format!("Descriptor::new({name}).is_contiguous()"));
        }
        prepare += &match usage {
            Usage::Typed { count, datatype } => {
                let [count, datatype] = [count, datatype].map(|at| &binding.arguments[at].name);
                let is_partitioned = binding.function.chapter == "partitioned";
                let partitions = if is_partitioned { "*partitions" } else { "1" };
                format!(
                    "let mut typed = Typed::new({label}, {name}, {partitions}, *{count}, *{datatype})?;\n\
                     let ({name}, {count}, {datatype}) = typed.arguments();\n"
                )
            }
            Usage::Staged => {
                let is_written = param.direction != Direction::In;
                release += &format!("{name}_stage.release(code, {request})?;\n");
                format!(
                    "let {name}_stage = Staged::new({call}, {name}, {is_written})?;\n\
                     let {name} = {name}_stage.address();\n"
                )
            }
            Usage::Memory => format!("let {name} = section::memory({label}, {name})?;\n"),
            Usage::First => format!("let {name} = Descriptor::new({name}).base();\n"),
        };
    }
    let (declarations, names) = (declarations(binding), names(binding));
    let mut work = format!("{addresses}{inner}({names})\n");
    let mut text = String::new();
    if !checks.is_empty() {
        text = format!(
            "#[cold]\n#[inline(never)]\nunsafe fn {inner}_on_sections({declarations}) {{\nlet call = || {{\n\
             {prepare}let mut code = SUCCESS;\nlet ierror = &raw mut code;\n{inner}({names});\n\
             {release}check(code)\n}};\nfinish(ierror, call().err().unwrap_or(SUCCESS))\n}}\n"
        );
        let checks = checks.join(" && ");
        work = format!("if !({checks}) {{\nreturn {inner}_on_sections({names});\n}}\n{work}");
    }
    text += &format!("unsafe extern \"C-unwind\" fn {inner}_ts({declarations}) {{\n{work}}}\n");
    text + &export(&format!("{inner}_ts"), &symbols::f08(binding, "f08ts"))
}

/// The forms that gfortran calls with the descriptors of Fortran 2018: for its own, it would copy
/// a section such as `a%x`. They go on to the specific procedure, which a tool may have replaced.
fn by_standard_descriptor(binding: &Binding) -> String {
    let (declarations, names) = (declarations(binding), names(binding));
    let convert = |(Argument { name, .. }, _): (&Argument, _)| {
        format!(
            "let mut native = MaybeUninit::uninit();\nlet {name} = Descriptor::new({name}).as_native(&mut native);\n"
        )
    };
    let conversions = String::from_iter(binding.choices().map(convert));
    let form = |(prefix, specific)| {
        let symbol = symbols::standard_descriptor_symbol(binding, prefix);
        format!(
            "#[unsafe(no_mangle)]\nunsafe extern \"C-unwind\" fn {symbol}({declarations}) {{\n\
             unsafe extern \"C-unwind\" {{ fn {specific}({declarations}); }}\n\
             {conversions}{specific}({names})\n}}\n"
        )
    };
    let specifics = symbols::f08(binding, "f08ts");
    String::from_iter(["MPI", "PMPI"].into_iter().zip(specifics).map(form))
}
