//! Checks that the links of each published README work where its readers are.
//!
//! crates.io and docs.rs show a README away from the repository, so a relative link leads nowhere.

use std::fs;

use anyhow::{Context, Result, ensure};

use crate::workspace::Workspace;

pub fn check(workspace: &Workspace) -> Result<()> {
    let mut faults = Vec::new();
    for package in &workspace.packages {
        let is_private = package.publish.as_ref().is_some_and(Vec::is_empty);
        let Some(path) = package.readme().filter(|_| !is_private) else {
            continue;
        };
        let text = fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
        faults.extend(relative_links(&text).map(|link| format!("{path} links to {link}")));
    }
    ensure!(
        faults.is_empty(),
        "a relative link breaks on crates.io; use an https link, or name the file in backticks:\n{}",
        faults.join("\n")
    );
    Ok(())
}

/// The targets of inline links and of link definitions, unless they are URLs or in the same page.
fn relative_links(text: &str) -> impl Iterator<Item = &str> {
    let prose = text.split("```").step_by(2);
    let targets = prose.flat_map(str::lines).flat_map(|line| {
        let defined = line.strip_prefix('[').and_then(|it| it.split_once("]: "));
        let inline = line.split("](").skip(1);
        let inline = inline.filter_map(|rest| rest.split(')').next());
        inline.chain(defined.map(|(_, target)| target))
    });
    targets.filter(|target| !target.starts_with("https://") && !target.starts_with('#'))
}

#[test]
fn only_relative_links_outside_code_are_found() {
    let text = "[a](../docs/a.md), [b](https://docs.rs/b), [c](#c) and ![d](d.svg)\n\
                ```rust\nhandlers[0](message);\n```\n[e]: crate::E\n";
    assert!(relative_links(text).eq(["../docs/a.md", "d.svg", "crate::E"]));
}
