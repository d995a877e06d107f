//! The named constants of both ABIs.

use crate::Flavor;

const FILES: [&str; 4] = [
    include_str!("../constants/integers.txt"),
    include_str!("../constants/handles.txt"),
    include_str!("../constants/pointers.txt"),
    include_str!("../constants/tools.txt"),
];

/// What a constant is in one ABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    /// This number.
    Number(i64),
    /// The address of this function of the library.
    Function(&'static str),
    /// A variable of the library, with the constant's name.
    Extern,
    /// The ABI lacks it.
    Absent,
}

/// A named constant.
#[derive(Clone, Copy, Debug)]
pub struct Constant {
    /// The name without `MPI_`.
    pub name: &'static str,
    /// Its type in C.
    pub ty: &'static str,
    values: [Value; 2],
}

impl Constant {
    /// Its value in one ABI.
    pub fn value(&self, flavor: Flavor) -> Value {
        self.values[flavor as usize]
    }
}

/// Every constant of either ABI.
///
/// # Panics
/// If a file under `constants/` is malformed, with the offending line.
pub fn constants() -> Vec<Constant> {
    let mut constants = Vec::new();
    let mut ty = "int";
    for line in FILES.iter().flat_map(|file| file.lines()).map(str::trim) {
        if let Some(section) = line.strip_prefix('[') {
            ty = section.trim_end_matches(']');
        } else if !line.is_empty() && !line.starts_with('#') {
            let [name, mpich, standard] = line.split_whitespace().collect::<Vec<_>>()[..] else {
                panic!("`{line}` is not a name and two values");
            };
            let values = [mpich, standard].map(value);
            constants.push(Constant { name, ty, values });
        }
    }
    constants
}

fn value(text: &'static str) -> Value {
    let number = match text {
        "-" => return Value::Absent,
        "extern" => return Value::Extern,
        _ if text.starts_with("MPI") => return Value::Function(text),
        _ => match text.strip_prefix("0x") {
            Some(digits) => i64::from_str_radix(digits, 16),
            None => text.parse(),
        },
    };
    Value::Number(number.unwrap_or_else(|_| panic!("`{text}` is not a constant's value")))
}
