//! Generates the exported functions of a C library.

use crate::entry::Passing;
use crate::function::hooks;
use crate::kind::Shape;
use crate::{Direction, Flavor, Function, Mode, Param, c_name, functions};

/// The Rust source of every `MPI_` and `PMPI_` function of one ABI.
pub fn exports(flavor: Flavor) -> String {
    embedded_exports(flavor)
        + "\n#[used]\n#[unsafe(link_section = \".init_array\")]\n\
           static ON_LOAD: extern \"C\" fn() = abort_on_panic;\n"
}

/// As [`exports`], for a Rust program, whose panics stay its own.
pub fn embedded_exports(flavor: Flavor) -> String {
    let head =
        format!("use std::ffi::*;\nuse oxmpi_abi::{{*, prelude::*}};\ntype A = {flavor:?};\n");
    let all = [functions(flavor), hooks(flavor)].concat();
    head + &all.iter().map(export).collect::<String>()
}

/// Two strong symbols that call one private function: stable Rust cannot export a weak alias.
fn export(function: &Function) -> String {
    let symbols = function.symbols();
    let name = &symbols[0];
    let list = |item: fn(&Param) -> String| {
        let items: Vec<_> = function.params.iter().map(item).collect();
        items.join(", ")
    };
    let params = list(|param| format!("r#{}: {}", param.name, param.raw_type()));
    let names = list(|param| format!("r#{}", param.name));
    let result = function.result().map_or("()".into(), |kind| kind.ty.rust);
    let inline = if function.entry.hot {
        "always"
    } else {
        "never"
    };

    let mut text = format!(
        "\n#[inline({inline})]\n#[allow(unused_variables, unused_parens)]\n\
         unsafe extern \"C-unwind\" fn call_{name}({params}) -> {result} {{\n    unsafe {{ {} }}\n}}\n",
        call(function)
    );
    for symbol in &symbols {
        text += &format!(
            "#[unsafe(no_mangle)]\nunsafe extern \"C-unwind\" fn {symbol}({params}) -> {result} {{\n    \
             unsafe {{ call_{name}({names}) }}\n}}\n"
        );
    }
    text
}

fn call(function: &Function) -> String {
    let entry = &function.entry;
    let (own, extra) = function.params.split_at(entry.params.len());
    let mut taken = own.to_vec();
    taken.retain(|param| matches!(param.passing, Passing::Argument | Passing::Freed));
    let groups = taken.chunk_by(|one, next| belong_together(one, next, entry.grouped));
    let mut arguments: Vec<_> = groups.map(arguments_of).collect();
    // A hook is not an MPI call itself, so its first parameter says which call the program made.
    let is_told_call = own.first().is_some_and(|first| first.name == "call");
    let programs_call = is_told_call.then(|| arguments.remove(0));
    let extra = argument_list(extra);
    arguments.extend(function.mode.map(|mode| match mode {
        Mode::Blocking => "Form::Blocking".to_owned(),
        _ => format!("Form::{mode:?}({extra})"),
    }));
    let call = format!("{}({})", body(function), arguments.join(", "));
    let call = store(call, own);
    if entry.returns.is_some() {
        return call;
    }

    if function.name.starts_with("T_") {
        return format!("enter_tools::<A>(move || {call})");
    }

    let context = match function.name.trim_end_matches("_c") {
        "File_open" | "File_delete" | "Register_datarep" => "Context::File(CFile::null())".into(),
        _ => context(own),
    };
    if let Some(programs_call) = programs_call {
        return format!("enter_hook::<A>({programs_call}, {context}, move || {call})");
    }
    let name = c_name(&function.name);
    let enter = match entry.signal_safe {
        true => "enter_signal_safe",
        false => "enter",
    };
    format!(
        "static CALL: Call = Call {{ name: \"{name}\" }}; \
         {enter}::<A>(&CALL, {context}, #[inline(always)] move || {call})"
    )
}

/// The path of a function's body, with its type arguments.
fn body(function: &Function) -> String {
    let entry = &function.entry;
    let body = entry.body.clone().unwrap_or(entry.name.to_lowercase());
    let (chapter, body) = body.split_once("::").unwrap_or((function.chapter, &body));
    let (name, types) = body.split_once('<').unwrap_or((body, ">"));
    format!("calls::{chapter}::{name}::<A, {types}")
}

/// Wraps `call` in the code that writes the results and the freed handle among `params`.
fn store(call: String, params: &[Param]) -> String {
    let (mut before, mut results, mut after) = (String::new(), Vec::new(), String::new());
    for param in params {
        let (name, kind) = (&param.name, &param.kind);
        let clear = format!("r#{name}.set(<{}>::null()); ", kind.ty.rust);
        match param.passing {
            Passing::Argument | Passing::Unused => continue,
            Passing::Freed => after += &clear,
            Passing::Result => {
                let may_fail = if kind.shape == Shape::Count { "?" } else { "" };
                after += &format!("r#{name}.set({name}_value){may_fail}; ");
                results.push(format!("{name}_value"));
            }
        }
        before += &format!("let r#{name} = {}; ", argument(param));
        // A communicator or a session that could not be made is null.
        if param.passing == Passing::Result && matches!(kind.name.as_str(), "comm" | "session") {
            before += &clear;
        }
    }
    match after.is_empty() {
        true => call,
        false => format!(
            "{{ {before}let ({}) = {call}?; {after}Ok(()) }}",
            results.join(", ")
        ),
    }
}

/// Whether two adjacent parameters reach the body in one tuple.
fn belong_together(one: &Param, next: &Param, is_grouped: bool) -> bool {
    if !is_grouped {
        // An MPI_T string comes with its length.
        return next.optional && next.name == format!("{}_len", one.name);
    }
    match next.kind.name.as_str() {
        "rank" | "comm" => false,
        "buffer" => one.kind.name == "buffer",
        _ => true,
    }
}

/// The argument for one parameter, or the tuple for several.
fn arguments_of(group: &[Param]) -> String {
    match group {
        [param] if param.passing == Passing::Freed => format!("r#{}.get()", param.name),
        [param] => argument(param),
        _ => format!("({})", argument_list(group)),
    }
}

fn argument_list(params: &[Param]) -> String {
    params.iter().map(argument).collect::<Vec<_>>().join(", ")
}

/// The variant of `Context` for an incoming object that has an error handler.
fn owner_variant(param: &Param) -> Option<&'static str> {
    match param.kind.name.as_str() {
        _ if param.direction == Direction::Out => None,
        "comm" => Some("Comm"),
        "file" => Some("File"),
        "session" => Some("Session"),
        "win" => Some("Win"),
        _ => None,
    }
}

/// The expression that says whose handler gets the call's errors.
fn context(params: &[Param]) -> String {
    let owner = |param| Some((param, owner_variant(param)?));
    let handler = |param: &&Param| param.kind.name == "errhandler" && !param.by_address();
    match (params.iter().find_map(owner), params.iter().find(handler)) {
        (Some((owner, variant)), _) if owner.by_address() => format!(
            "r#{}.as_ref().copied().map_or(Context::None, Context::{variant})",
            owner.name
        ),
        (Some((owner, variant)), _) => format!("Context::{variant}(r#{})", owner.name),
        (None, Some(handler)) => format!("Context::Handler(r#{})", handler.name),
        (None, None) => "Context::None".to_owned(),
    }
}

/// The expression that turns a C parameter into what the body takes.
fn argument(param: &Param) -> String {
    let value = format!("r#{}", param.name);
    let named = format!("{value}, {:?}", param.name);
    let incoming = param.direction == Direction::In;
    let ignorable = param.kind.name == "status" && param.direction == Direction::Out;
    match (param.kind.shape, param.array) {
        (_, false) if param.optional => format!("Out::new({named}).ok()"),
        (Shape::Buffer, _) => format!("Buffer::<A>::new({value} as *mut c_void, {:?})", param.name),
        (Shape::Text, _) if incoming => format!("Text::new({named})"),
        (Shape::Text, _) => format!("OutText::new({named})"),
        (Shape::Struct, false) if ignorable => format!("OutStatus::<A>::new({named})?"),
        (Shape::Struct, true) if ignorable => format!("OutStatuses::<A>::new({named})"),
        (Shape::Struct, false) if incoming => format!("CStatus::<A>::incoming({named})?"),
        (Shape::Struct, false) => format!("CStatus::<A>::updated({named})?"),
        (Shape::Count, true) if incoming => format!("Counts::new({named})"),
        (Shape::Count, true) => format!("OutCounts::new({named})"),
        (Shape::Count, false) if incoming => format!("Count::new({named})"),
        (Shape::Count, false) => format!("OutCount::new({named})?"),
        (_, true) if incoming => format!("Array::new({named})"),
        (_, true) => format!("OutArray::new({named})"),
        (_, false) if !incoming => format!("Out::new({named})?"),
        (Shape::Bool, false) => format!("{value} != 0"),
        (_, false) => value,
    }
}
