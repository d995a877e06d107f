//! Help, manual pages and completions for the programs whose long options have one dash, which
//! clap cannot describe.

mod completions;
mod manual;

use std::fmt::Write;

/// One option.
pub struct Entry {
    /// With their dashes. One that ends in `=` has its value attached.
    pub spellings: Vec<String>,
    /// What its value is called, or nothing if it takes none.
    pub value: &'static str,
    /// Variables that stand in for it.
    pub variables: Vec<&'static str>,
    pub help: &'static str,
}

impl Entry {
    /// As in `-n, -np N`.
    fn form(&self) -> String {
        let spellings = self.spellings.join(", ");
        let is_apart =
            !(spellings.ends_with('=') || self.value.is_empty() || self.value.starts_with("[="));
        let space = if is_apart { " " } else { "" };
        format!("{spellings}{space}{}", self.value)
    }

    fn description(&self) -> String {
        match self.variables.join(", ").as_str() {
            "" => self.help.into(),
            variables => format!("{} [env: {variables}]", self.help),
        }
    }
}

/// A program and its options.
pub struct Reference {
    pub name: String,
    pub summary: &'static str,
    pub usage: &'static str,
    pub about: &'static str,
    pub groups: Vec<(&'static str, Vec<Entry>)>,
}

impl Reference {
    pub fn mpiexec() -> Self {
        let entry = |spec: &oxmpi_hydra::Spec| Entry {
            spellings: spec.names.iter().map(|name| format!("-{name}")).collect(),
            value: spec.value,
            variables: spec.variables.to_vec(),
            help: spec.help,
        };
        let groups = oxmpi_hydra::GROUPS.iter();
        Self {
            name: "mpiexec".into(),
            summary: "start the ranks of a parallel job",
            usage: "[OPTION...] PROGRAM [ARG...] [: [OPTION...] PROGRAM [ARG...]]...",
            about: "The sections, separated by ':', share one world. An option takes one dash or two. \
                    The first failure ends the job, names the rank and the cause, and sets the exit status.",
            groups: (groups.map(|(title, specs)| (*title, specs.iter().map(entry).collect())))
                .collect(),
        }
    }

    pub fn help(&self) -> String {
        let mut text = format!("Usage: {} {}\n{}\n", self.name, self.usage, self.about);
        for (title, entries) in &self.groups {
            let _ = write!(text, "\n{title}:");
            for entry in entries {
                let (form, description) = (entry.form(), entry.description());
                let _ = write!(text, "\n  {form}\n        {description}");
            }
        }
        text
    }
}
