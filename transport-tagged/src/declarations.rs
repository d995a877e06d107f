//! Checks our declarations of a library against its headers.

use std::fmt::Display;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use oxmpi_transport::Fault;

use crate::Shape;

/// Says whether a function's result and parameters have the sizes given.
const PRELUDE: &str = "#include <stddef.h>
template <class T> constexpr size_t bytes = sizeof(T);
template <> constexpr size_t bytes<void> = 0;
template <size_t... N> struct sizes {};
template <class R, class... P> sizes<bytes<R>, sizeof(P)...> shape(R (*)(P...));
template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;
";

/// A C++ file that compiles only if the headers agree with our declarations.
pub struct Declarations {
    includes: String,
    claims: String,
}

impl Declarations {
    /// Starts a file that includes `headers`.
    pub fn new(headers: &[&str]) -> Self {
        let include = |header| format!("#include <{header}>\n");
        Self {
            includes: headers.iter().map(include).collect(),
            claims: String::new(),
        }
    }

    fn claim(&mut self, claim: String) {
        self.claims += &format!("static_assert({claim}, {claim:?});\n");
    }

    /// Says that a constant expression has `value`.
    pub fn value(&mut self, expression: &str, value: impl Display) {
        self.claim(format!(
            "(long long)({expression}) == (long long){value}ULL"
        ));
    }

    /// Says where a field of a structure lies.
    pub fn field(&mut self, structure: &str, field: &str, offset: usize, size: usize) {
        self.value(&format!("offsetof({structure}, {field})"), offset);
        self.value(&format!("sizeof((({structure} *)0)->{field})"), size);
    }

    /// Says how wide the results and parameters of functions are. A name may be any expression that
    /// gives a function or a pointer to one.
    pub fn functions(&mut self, shapes: &[Shape]) {
        for (name, sizes) in shapes {
            let sizes: Vec<_> = sizes.iter().map(usize::to_string).collect();
            let sizes = sizes.join(", ");
            self.claim(format!("same<decltype(shape({name})), sizes<{sizes}>>"));
        }
    }

    /// Says what the constants of a [`constants!`](crate::constants) are.
    pub fn constants(&mut self, constants: &[(&str, i64)]) {
        for (name, value) in constants {
            self.value(name, value);
        }
    }

    /// Runs `c++` on the file, which looks for headers in `folders` first.
    pub fn check(&self, folders: &[&Path]) -> Result<(), Fault> {
        compile(&[&self.includes, PRELUDE, &self.claims].concat(), folders)
    }

    /// Whether `c++` is there, and finds the headers among those installed or in `CPATH`.
    pub fn has_headers(&self) -> bool {
        compile(&self.includes, &[]).is_ok()
    }
}

fn compile(source: &str, folders: &[&Path]) -> Result<(), Fault> {
    let mut command = Command::new("c++");
    for folder in folders {
        command.arg("-I").arg(folder);
    }
    let mut compiler = (command.args(["-std=c++17", "-fsyntax-only", "-w", "-xc++", "-"]))
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let input = compiler.stdin.take();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || input.map(|mut input| input.write_all(source.as_bytes())));
        compiler.wait_with_output()
    })?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    Ok(())
}

/// Declares constants under their C names, and lists them in `CONSTANTS` for [`Declarations`].
#[macro_export]
macro_rules! constants {
    ($($name:ident: $type:ty = $value:expr;)+) => {
        $(pub const $name: $type = $value;)+

        #[allow(dead_code)]
        pub const CONSTANTS: &[(&str, i64)] = &[$((stringify!($name), $name as i64)),+];
    };
}

/// Tells [`Declarations`] where the fields of a `repr(C)` structure lie. They have the C names.
#[macro_export]
macro_rules! declare_fields {
    ($declarations:expr, $c_name:literal, $type:ty { $($field:ident),+ $(,)? }) => {{
        const fn size<T, F>(_: fn(&T) -> &F) -> usize {
            size_of::<F>()
        }
        $($declarations.field(
            $c_name,
            stringify!($field).trim_start_matches("r#"),
            ::std::mem::offset_of!($type, $field),
            size(|it: &$type| &it.$field),
        );)+
    }};
}
