//! Generates `mpi.h` and `mpi_abi.h`.

use crate::{Constant, Flavor, Value, callbacks, constants, functions};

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
    for chapter in functions(flavor).chunk_by(|a, b| a.chapter == b.chapter) {
        lines.push(format!("\n/* {} */", chapter[0].chapter));
        for prefix in ["MPI", "PMPI"] {
            for function in chapter {
                lines.push(function.declaration(&format!("{prefix}_{}", function.name)) + ";");
            }
        }
    }
    frame.replace("@DECLARATIONS@", &lines.join("\n"))
}

fn definition(constant: &Constant, flavor: Flavor) -> Option<String> {
    let Constant { name, ty, .. } = *constant;
    let value = match constant.value(flavor) {
        Value::Absent => return None,
        Value::Extern => return Some(format!("extern {ty} const MPI_{name};")),
        Value::Function(symbol) => format!("(({ty})({symbol}))"),
        Value::Number(n) if ty.starts_with("enum ") => {
            return Some(format!("    MPI_{name} = {n}"));
        }
        Value::Number(n) if ty == "int" && n >= 0 => n.to_string(),
        Value::Number(n) if ty == "int" => format!("({n})"),
        Value::Number(n) if n < 16 => format!("(({ty}){n})"),
        Value::Number(n) => format!("(({ty}){n:#x})"),
    };
    Some(format!("#define MPI_{name} {value}"))
}
