//! Generates the constants, error classes and callback types of the `oxmpi-abi` crate.

use heck::ToUpperCamelCase;

use crate::{Constant, Flavor, Function, Value, c_name, callbacks, constants};

/// The trait `Constants`, with an implementation for `Mpich` and one for `Standard`.
///
/// A constant that is not a number in both ABIs is an `Option`.
pub fn rust_constants() -> String {
    let constants = constants();
    let mut text = String::from("/// An ABI's constants, named without `MPI_`.\n");
    text += "pub trait Constants {\n";
    text += "    /// The name in C and the value of each datatype and operation that it has.\n";
    text += "    const HANDLES: &[(&str, u32)];\n";
    for constant in &constants {
        let (name, ty) = (constant_name(constant), constant_type(constant));
        text += &format!(
            "    /// `MPI_{}`.\n    const {name}: {ty};\n",
            constant.name
        );
    }
    for flavor in Flavor::ALL {
        text += &format!("}}\n\nimpl Constants for {flavor:?} {{\n");
        let handles = handles(&constants, flavor);
        text += &format!("    const HANDLES: &[(&str, u32)] = &{handles:?};\n");
        for constant in &constants {
            let (name, ty) = (constant_name(constant), constant_type(constant));
            let value = match constant.value(flavor) {
                Value::Number(n) if ty.starts_with("Option") => format!("Some({n})"),
                Value::Number(n) => n.to_string(),
                _ => "None".to_owned(),
            };
            text += &format!("    const {name}: {ty} = {value};\n");
        }
    }
    text + "}\n"
}

fn handles(constants: &[Constant], flavor: Flavor) -> Vec<(String, i64)> {
    let handle = |constant: &Constant| match (constant.ty, constant.value(flavor)) {
        ("MPI_Datatype" | "MPI_Op", Value::Number(value)) => Some((c_name(constant.name), value)),
        _ => None,
    };
    constants.iter().filter_map(handle).collect()
}

/// A call of the macro `classes!`, with a row such as `NoMem = ERR_NO_MEM` for each error class.
pub fn rust_classes() -> String {
    let row = |constant: Constant| {
        let class = (constant.name.strip_prefix("ERR_")).filter(|&it| it != "LASTCODE")?;
        Some(format!("{} = ERR_{class},\n", class.to_upper_camel_case()))
    };
    let rows: String = constants().into_iter().filter_map(row).collect();
    format!("classes! {{\n{rows}}}\n")
}

/// `MPI_2INT` is `TWO_INT`.
fn constant_name(constant: &Constant) -> String {
    let name = constant.name;
    name.strip_prefix('2')
        .map_or(name.to_owned(), |rest| format!("TWO_{rest}"))
}

fn constant_type(constant: &Constant) -> String {
    let ty = match constant.ty {
        "int" if constant.name.starts_with("MAX_") || constant.name == "BSEND_OVERHEAD" => "usize",
        "MPI_Offset" => "i64",
        ty if ty == "int" || ty.starts_with("enum ") => "i32",
        ty if ty.ends_with('*') => "isize",
        _ => "u32",
    };
    let is_number = |flavor| matches!(constant.value(flavor), Value::Number(_));
    if Flavor::ALL.into_iter().all(is_number) {
        ty.to_owned()
    } else {
        format!("Option<{ty}>")
    }
}

/// An alias for each type of user's function, as `CommCopyAttrFunction<A>`.
pub fn rust_callbacks() -> String {
    let mut text = String::new();
    for callback in callbacks(Flavor::Standard) {
        let (name, alias, ty) = (&callback.name, alias(&callback), pointer_type(&callback));
        text += &format!("/// `MPI_{name}`.\npub type {alias} = {ty};\n");
    }
    text
}

fn pointer_type(callback: &Function) -> String {
    let mut params: Vec<_> = callback.params.iter().map(|p| p.raw_type()).collect();
    if callback.entry.variadic {
        params.push("...".to_owned());
    }
    let result = callback
        .result()
        .map(|kind| format!(" -> {}", kind.ty.rust));
    let (params, result) = (params.join(", "), result.unwrap_or_default());
    format!("unsafe extern \"C-unwind\" fn({params}){result}")
}

fn alias(callback: &Function) -> String {
    let generic = pointer_type(callback).contains("<A");
    callback.name.to_upper_camel_case() + if generic { "<A>" } else { "" }
}

/// The Rust type of a parameter that points to the named type of function, if there is one.
pub(crate) fn callback_type(name: &str) -> Option<String> {
    let callbacks = callbacks(Flavor::Standard);
    let callback = callbacks.iter().find(|callback| callback.name == name)?;
    Some(format!("Option<{}>", alias(callback)))
}
