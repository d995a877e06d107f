//! Generates `mpi.h` and `mpi_abi.h`.

use crate::{Constant, Flavor, Value, c_name, callbacks, constants, functions};

/// The text of `mpi.h` or `mpi_abi.h`, valid from C89 to C23 and as C++.
pub fn header(flavor: Flavor) -> String {
    let frame = match flavor {
        Flavor::Mpich => include_str!("../frames/mpi.h.in"),
        Flavor::Standard => include_str!("../frames/mpi_abi.h.in"),
    };
    let version = env!("CARGO_PKG_VERSION");
    let mut lines = vec![format!("#define OXMPI_VERSION \"{version}\"")];
    for section in constants().chunk_by(|a, b| a.ty == b.ty) {
        lines.push(String::new());
        let definitions = section.iter().filter_map(|c| definition(c, flavor));
        match section[0].ty.strip_prefix("enum ") {
            Some(name) => {
                let members = definitions.collect::<Vec<_>>().join(",\n");
                lines.push(format!("typedef enum {name} {{\n{members}\n}} {name};"));
            }
            None => lines.extend(definitions),
        }
    }

    lines.push(String::new());
    for callback in callbacks(flavor) {
        let name = format!("(MPI_{})", callback.name);
        lines.push(format!("typedef {};", callback.declaration(&name)));
    }
    let mut functions = functions(flavor);
    functions.retain(|function| function.is_declared(flavor));
    for chapter in functions.chunk_by(|a, b| a.chapter == b.chapter) {
        lines.push(format!("\n/* {} */", chapter[0].chapter));
        for prefix in ["", "P"] {
            for function in chapter {
                let name = format!("{prefix}{}", c_name(&function.name));
                lines.push(function.declaration(&name) + ";");
            }
        }
    }
    frame.replace("@DECLARATIONS@", &lines.join("\n"))
}

fn definition(constant: &Constant, flavor: Flavor) -> Option<String> {
    let (name, ty) = (c_name(constant.name), constant.ty);
    let value = match constant.value(flavor) {
        Value::Absent => return None,
        Value::Extern => return Some(format!("extern {ty} const {name};")),
        Value::Function(symbol) => format!("(({ty})({symbol}))"),
        Value::Number(n) if ty.starts_with("enum ") => {
            return Some(format!("    {name} = {n}"));
        }
        Value::Number(n) if ty == "int" && n >= 0 => n.to_string(),
        Value::Number(n) if ty == "int" => format!("({n})"),
        Value::Number(n) if n < 16 => format!("(({ty}){n})"),
        Value::Number(n) => format!("(({ty}){n:#x})"),
    };
    Some(format!("#define {name} {value}"))
}
