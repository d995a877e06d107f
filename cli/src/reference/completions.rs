//! A reference as a shell's completions. Whatever is not an option completes as a file.

use shell_words::quote;

use super::{Entry, Reference};

impl Reference {
    fn spellings(&self) -> impl Iterator<Item = (&String, &Entry)> {
        let entries = self.groups.iter().flat_map(|(_, entries)| entries);
        entries.flat_map(|entry| entry.spellings.iter().map(move |it| (it, entry)))
    }

    /// `name` is that of the program or of a link to it.
    pub fn bash(&self, name: &str) -> String {
        // Bash breaks words at a colon, and would insert the part before it twice.
        let words = self.spellings().map(|(spelling, _)| spelling.as_str());
        let words: Vec<_> = words.filter(|word| !word.contains(':')).collect();
        format!(
            r#"_oxmpi_{function}() {{
    [[ $2 != -* ]] || mapfile -t COMPREPLY < <(compgen -W {words} -- "$2")
}}
complete -o bashdefault -o default -F _oxmpi_{function} {name}
"#,
            words = quote(&words.join(" ")),
            function = self.name,
        )
    }

    /// It works both from a folder of `fpath` and when sourced.
    pub fn zsh(&self, name: &str) -> String {
        let described = self.spellings().map(|(spelling, entry)| {
            let described = format!("{}:{}", spelling.replace(':', r"\:"), entry.help);
            format!("        {}\n", quote(&described))
        });
        format!(
            r#"#compdef {name}
_{name}() {{
    local -a flags=(
{described}    )
    if [[ $PREFIX == -* ]]; then _describe option flags; else _files; fi
}}
if [[ $funcstack[1] == _{name} ]]; then _{name} "$@"; else compdef _{name} {name}; fi
"#,
            described = described.collect::<String>(),
        )
    }

    pub fn fish(&self, name: &str) -> String {
        let line = |(spelling, entry): (&String, &Entry)| {
            let spelling = spelling.trim_end_matches('=');
            let option = match spelling.strip_prefix("--") {
                Some(long) => format!("-l {long}"),
                None => format!("-o {}", &spelling[1..]),
            };
            let value = if entry.value.is_empty() { "" } else { " -r" };
            let help = quote(entry.help);
            format!("complete -c {name} {option}{value} -d {help}\n")
        };
        self.spellings().map(line).collect()
    }
}
