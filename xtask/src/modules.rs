//! Measures a crate's source, and finds import cycles between its top-level modules.
//!
//! It reads tokens and not a syntax tree, so that it also sees the paths in the arguments of macros.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// A crate's source, without the items under `#[cfg(test)]`.
#[derive(Default)]
pub struct Modules {
    /// Its length, with comments and blank lines.
    pub lines: usize,
    /// For each top-level module, the names that it takes from the crate's root.
    imports: BTreeMap<String, BTreeSet<String>>,
    /// For each name that the root imports or re-exports, the module that it comes from.
    origins: BTreeMap<String, String>,
}

impl Modules {
    /// Reads the crate whose root is the file `root`.
    pub fn read(root: &Path) -> Result<Self> {
        let mut modules = Self::default();
        let folder = root.parent().context("a crate's root is in a folder")?;
        modules.read_file(root, folder, &[])?;
        let is_ours = |module: &String| modules.imports.contains_key(module);
        ensure!(
            !modules.origins.get("*").is_some_and(is_ours)
                && !modules.imports.values().any(|names| names.contains("*")),
            "a `*` import into or from {} hides which module uses which; name the items",
            root.display()
        );
        Ok(modules)
    }

    /// Top-level modules of which each imports the next, and the last is the first again.
    pub fn cycle(&self) -> Option<Vec<&str>> {
        let mut seen = BTreeSet::new();
        (self.imports.keys()).find_map(|start| self.search(start, &[], &mut seen))
    }

    /// Searches depth first from `module`, which was reached through `route`.
    fn search<'a>(
        &'a self,
        module: &'a str,
        route: &[&'a str],
        seen: &mut BTreeSet<&'a str>,
    ) -> Option<Vec<&'a str>> {
        let longer = [route, &[module]].concat();
        if let Some(start) = route.iter().position(|&earlier| earlier == module) {
            return Some(longer[start..].to_vec());
        }
        let names = self.imports.get(module).filter(|_| seen.insert(module))?;
        (names.iter())
            .map(|name| match self.imports.contains_key(name) {
                true => name,
                false => self.origins.get(name).unwrap_or(name),
            })
            .filter(|&used| used != module)
            .find_map(|used| self.search(used, &longer, seen))
    }

    fn read_file(&mut self, file: &Path, folder: &Path, module: &[String]) -> Result<()> {
        let text = std::fs::read_to_string(file);
        let text = without_tests(&text.with_context(|| format!("cannot read {}", file.display()))?);
        self.lines += text.lines().count();
        let tokens = text.parse();
        let tokens = tokens.map_err(|error| anyhow!("in {}: {error}", file.display()))?;
        self.scan(tokens, folder, module)
    }

    /// `tokens` are part of `module`, whose submodules have their files in `folder`.
    fn scan(&mut self, tokens: TokenStream, folder: &Path, module: &[String]) -> Result<()> {
        let tokens = Vec::from_iter(tokens);
        let mut rest = &tokens[..];
        while let [first, after @ ..] = rest {
            if let Some(top) = module.first()
                && let Some(path) = from_root(rest, module.len())
            {
                let names = self.imports.entry(top.clone()).or_default();
                names.extend(branches(path).iter().map(|it| it[0].to_string()));
            } else if module.is_empty() && is(first, "use") {
                let path = after.split(|token| is(token, ";")).next().unwrap_or(after);
                let own = (after_segment(path, "crate")).or(after_segment(path, "self"));
                for branch in branches(own.unwrap_or(path)) {
                    for name in last_names(&branch) {
                        self.origins.insert(name, branch[0].to_string());
                    }
                }
            }
            rest = match (first, after) {
                (_, [TokenTree::Ident(name), body, after @ ..]) if is(first, "mod") => {
                    let inner = [module, &[name.to_string()]].concat();
                    self.read_module(body, &folder.join(name.to_string()), &inner)?;
                    after
                }
                (TokenTree::Group(group), _) => {
                    self.scan(group.stream(), folder, module)?;
                    after
                }
                _ => after,
            };
        }
        Ok(())
    }

    /// `body` is what follows the module's name: a block, or a semicolon.
    fn read_module(&mut self, body: &TokenTree, folder: &Path, module: &[String]) -> Result<()> {
        self.imports.entry(module[0].clone()).or_default();
        let file = folder.with_extension("rs");
        match body {
            TokenTree::Group(block) => self.scan(block.stream(), folder, module),
            _ if file.exists() => self.read_file(&file, folder, module),
            _ => self.read_file(&folder.join("mod.rs"), folder, module),
        }
    }
}

/// Drops each unindented item under `#[cfg(test)]`. rustfmt leaves its last line unindented too.
fn without_tests(text: &str) -> String {
    let mut is_test = false;
    let lines = text.lines().filter(|line| {
        is_test |= *line == "#[cfg(test)]" || line.starts_with("#[cfg(all(test,");
        let is_kept = !is_test;
        is_test &= line.starts_with([' ', '/']) || !line.ends_with([';', '}']);
        is_kept
    });
    lines.flat_map(|line| [line, "\n"]).collect()
}

fn is(token: &TokenTree, text: &str) -> bool {
    !matches!(token, TokenTree::Group(_)) && token.to_string() == text
}

/// What follows `segment::` at the start of `path`.
fn after_segment<'a>(path: &'a [TokenTree], segment: &str) -> Option<&'a [TokenTree]> {
    let ([name, first, second], rest) = path.split_first_chunk()?;
    (is(name, segment) && is(first, ":") && is(second, ":")).then_some(rest)
}

/// The rest of a path that starts at the crate's root, written in a module `depth` below that.
fn from_root(path: &[TokenTree], depth: usize) -> Option<&[TokenTree]> {
    after_segment(path, "crate")
        .or_else(|| (0..depth).try_fold(path, |rest, _| after_segment(rest, "super")))
}

/// The paths in a list such as `{a::B, c}`, or else `path` itself. None is empty.
fn branches(path: &[TokenTree]) -> Vec<Vec<TokenTree>> {
    match path {
        [TokenTree::Group(list), ..] if list.delimiter() == Delimiter::Brace => {
            let tokens = Vec::from_iter(list.stream());
            (tokens.split(|it| is(it, ",")).flat_map(branches)).collect()
        }
        [] => Vec::new(),
        _ => vec![path.to_vec()],
    }
}

/// The names that a `use` of `path` brings into scope.
fn last_names(path: &[TokenTree]) -> Vec<String> {
    match path.last() {
        Some(list @ TokenTree::Group(_)) => (branches(std::slice::from_ref(list)).iter())
            .flat_map(|branch| last_names(branch))
            .collect(),
        last => Vec::from_iter(last.map(TokenTree::to_string)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOT: &str = "mod a;\nmod b;\npub use a::{inner::{First as Renamed}, Second};\n";

    /// A crate in which `a` imports `b`, and `b` has a submodule `deep`.
    fn read(root: &str, b: &str, deep: &str) -> Result<Modules> {
        let folder = tempfile::tempdir()?;
        std::fs::create_dir(folder.path().join("b"))?;
        for (name, text) in [
            ("lib.rs", root),
            ("a.rs", "use crate::b::Thing;\n"),
            ("b/mod.rs", &format!("mod deep;\n{b}")),
            ("b/deep.rs", deep),
        ] {
            std::fs::write(folder.path().join(name), text)?;
        }
        Modules::read(&folder.path().join("lib.rs"))
    }

    #[test]
    fn a_cycle_is_found_however_it_is_written() {
        for (b, deep) in [
            ("use crate::a::Second;", ""),
            ("use crate::{b::deep, a};", ""),
            ("use crate::Second;", ""),
            ("use crate::Renamed;", ""),
            ("use super::a;", ""),
            ("fn f() { assert!(crate::a::is_set()); }", ""),
            ("mod inline { use super::super::a; }", ""),
            (
                "#[cfg(test)]\nmod tests {\n    fn f() {}\n}\nuse crate::a;",
                "",
            ),
            ("", "use super::super::a;"),
            ("", "use crate::a;"),
        ] {
            let modules = read(ROOT, b, deep).unwrap();
            assert_eq!(modules.cycle(), Some(vec!["a", "b", "a"]), "{b}{deep}");
        }
    }

    #[test]
    fn tests_comments_and_a_modules_own_parts_make_no_cycle() {
        for (b, deep) in [
            (
                "/// See [`crate::a`].\nconst TEXT: &str = \"crate::a\";",
                "",
            ),
            (
                "#[cfg(test)]\nmod tests {\n    fn f() {}\n\n    use crate::a;\n}",
                "",
            ),
            ("fn a() {}", "use super::a;\nuse crate::b::Thing;"),
        ] {
            assert_eq!(read(ROOT, b, deep).unwrap().cycle(), None, "{b}{deep}");
        }
    }

    #[test]
    fn lines_are_counted_without_tests() {
        let modules = read(ROOT, "#[cfg(test)]\nmod absent;\n", "// One.\n\n").unwrap();
        assert_eq!(modules.lines, 3 + 1 + 1 + 2);
    }

    #[test]
    fn a_glob_through_the_root_is_refused() {
        for (root, b) in [(ROOT, "use super::*;"), ("mod a; mod b; use a::*;", "")] {
            let error = read(root, b, "").err().unwrap().to_string();
            assert!(error.contains("name the items"), "{error}");
        }
    }
}
