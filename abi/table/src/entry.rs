//! The syntax of the table.

use crate::Flavor;
use crate::kind::{Kind, Shape};

/// Which way a parameter's value travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the caller.
    In,
    /// To the caller.
    Out,
    /// Both ways.
    InOut,
}

/// What a call's body sees of a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Passing {
    Argument,
    /// The body returns its value.
    Result,
    /// The body takes the handle, which becomes null if it succeeds.
    Freed,
    Unused,
}

/// One parameter of a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Param {
    /// Its name in the standard, which error messages use.
    pub name: String,
    /// What it means.
    pub kind: Kind,
    /// Which way it travels.
    pub direction: Direction,
    /// Whether it is an array of that kind.
    pub array: bool,
    /// Whether the caller may pass null for an output that it does not want.
    pub optional: bool,
    pub(crate) passing: Passing,
}

impl Param {
    pub(crate) fn parse(text: &str) -> Result<Param, String> {
        let (text, usual) = match text.trim_start().strip_prefix('_') {
            Some(text) => (text, Passing::Unused),
            None => (text, Passing::Argument),
        };
        let (name, rest) = text.split_once(':').unwrap_or((text, text));
        let (direction, passing, kind) = match rest.split_whitespace().collect::<Vec<_>>()[..] {
            [kind] | ["in", kind] => (Direction::In, usual, kind),
            ["out", kind] => (Direction::Out, usual, kind),
            ["inout", kind] => (Direction::InOut, usual, kind),
            ["result", kind] => (Direction::Out, Passing::Result, kind),
            ["freed", kind] => (Direction::InOut, Passing::Freed, kind),
            _ => return Err(format!("`{}` is not `name: direction kind`", text.trim())),
        };
        let name = name.trim();
        if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || c == '_') {
            return Err(format!("`{name}` is not a parameter's name"));
        }
        let (kind, optional) = (kind.trim_end_matches('?'), kind.ends_with('?'));
        let element = kind.strip_suffix("[]");
        if passing != usual && (usual == Passing::Unused || optional || element.is_some()) {
            return Err(format!(
                "`{name}` cannot have that mark with `_`, `?` or `[]`"
            ));
        }
        Ok(Param {
            name: name.to_owned(),
            kind: Kind::parse(element.unwrap_or(kind))?,
            direction,
            array: element.is_some(),
            optional,
            passing,
        })
    }

    /// Whether C passes the address of the value instead of the value.
    pub(crate) fn by_address(&self) -> bool {
        self.array
            || self.direction != Direction::In
            || matches!(self.kind.shape, Shape::Buffer | Shape::Text | Shape::Struct)
    }

    /// The Rust type with the layout of the C parameter.
    pub(crate) fn raw_type(&self) -> String {
        let ty = match self.kind.name.as_str() {
            // Only a single incoming rank or tag needs decoding.
            "rank" | "tag" if self.by_address() => "c_int",
            _ => &self.kind.ty.rust,
        };
        match self.direction {
            _ if !self.by_address() => ty.to_owned(),
            Direction::In => format!("*const {ty}"),
            _ => format!("*mut {ty}"),
        }
    }
}

/// One entry, which stands for up to six functions.
#[derive(Clone, Debug, Default)]
pub(crate) struct Entry {
    pub name: String,
    pub params: Vec<Param>,
    /// The kind of the result, `void`, or nothing for an error code.
    pub returns: Option<String>,
    pub body: Option<String>,
    pub only: Option<Flavor>,
    pub collective: bool,
    pub grouped: bool,
    pub hot: bool,
    pub signal_safe: bool,
    pub variadic: bool,
    pub unconst: bool,
    pub removed: bool,
}

/// Parses a file. An error starts with the number of the entry's first line.
pub(crate) fn parse(text: &str) -> Result<Vec<Entry>, String> {
    let mut entries: Vec<(usize, String)> = Vec::new();
    for (index, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
        let line = line.split('#').next().unwrap_or_default().trim();
        match entries.last_mut() {
            _ if line.is_empty() => {}
            Some((_, open)) if !open.contains(')') => *open += &format!(" {line}"),
            _ => entries.push((index + 1, line.to_owned())),
        }
    }
    entries
        .iter()
        .map(|(line, text)| parse_entry(text).map_err(|cause| format!("{line}: {cause}")))
        .collect()
}

fn parse_entry(text: &str) -> Result<Entry, String> {
    let (name, rest) = text.split_once('(').ok_or("`(` is missing")?;
    let (params, tail) = rest.split_once(')').ok_or("`)` is missing")?;
    let params = params.split(',').filter(|param| !param.trim().is_empty());
    let mut entry = Entry {
        name: name.trim().to_owned(),
        params: params.map(Param::parse).collect::<Result<_, _>>()?,
        ..Entry::default()
    };
    let mut words = tail.split_whitespace();
    while let Some(word) = words.next() {
        match word {
            "->" => {
                let kind = words.next().ok_or("no kind follows `->`")?;
                if kind != "void" {
                    Kind::parse(kind)?;
                }
                entry.returns = Some(kind.to_owned());
            }
            "=" => entry.body = Some(words.next().ok_or("no body follows `=`")?.to_owned()),
            "mpich" => entry.only = Some(Flavor::Mpich),
            "standard" => entry.only = Some(Flavor::Standard),
            "collective" => (entry.collective, entry.grouped) = (true, true),
            "grouped" => entry.grouped = true,
            "hot" => entry.hot = true,
            "signal_safe" => entry.signal_safe = true,
            "variadic" => entry.variadic = true,
            "unconst" => entry.unconst = true,
            "removed" => entry.removed = true,
            _ => return Err(format!("`{word}` is not a flag")),
        }
    }
    Ok(entry)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_ends_comments_and_continuations_do_not_matter() {
        let clean = parse("Free(comm: inout comm, n: int) hot").unwrap();
        let messy =
            "\u{feff}# (a)\r\n\r\nFree(comm: inout comm, # (b)\r\n  n: in int,\r\n) hot\r\n";
        assert_eq!(format!("{clean:?}"), format!("{:?}", parse(messy).unwrap()));
    }

    #[test]
    fn marks_say_what_the_body_sees() {
        let entry = &parse("A(_comm, _x: out int, y: result int, op: freed op)").unwrap()[0];
        let params = entry.params.iter();
        let seen = Vec::from_iter(params.map(|it| (&*it.name, it.direction, it.passing)));
        let expected = [
            ("comm", Direction::In, Passing::Unused),
            ("x", Direction::Out, Passing::Unused),
            ("y", Direction::Out, Passing::Result),
            ("op", Direction::InOut, Passing::Freed),
        ];
        assert_eq!(seen, expected);
    }

    #[test]
    fn mistakes_name_their_line_and_cause() {
        let bad = [
            "\nA(x: blob)",
            "A(x: up int)",
            "A(comm",
            "A() warm",
            "A() ->",
            "A(out comm)",
        ];
        insta::assert_snapshot!(bad.map(|text| parse(text).unwrap_err()).join("\n"), @r"
        2: `blob` is not a kind
        1: `x: up int` is not `name: direction kind`
        1: `)` is missing
        1: `warm` is not a flag
        1: no kind follows `->`
        1: `out comm` is not a parameter's name
        ");
    }
}
