//! A reference as a manual page.

use clap_mangen::roff::{Roff, bold, roman};

use super::Reference;

impl Reference {
    pub fn manual(&self) -> String {
        let source = concat!("oxmpi ", env!("CARGO_PKG_VERSION"));
        let mut page = Roff::new();
        page.control("TH", [self.name.as_str(), "1", " ", source])
            .control("SH", ["NAME"])
            .text([roman(format!("{} - {}", self.name, self.summary))])
            .control("SH", ["SYNOPSIS"])
            .text([bold(&self.name), roman(" "), roman(self.usage)])
            .control("SH", ["DESCRIPTION"])
            .text([roman(self.about)]);
        for (title, entries) in &self.groups {
            page.control("SH", [title.to_uppercase().as_str()]);
            for entry in entries {
                page.control("TP", [])
                    .text([bold(entry.form())])
                    .text([roman(entry.description())]);
            }
        }
        page.control("SH", ["SEE ALSO"])
            .text([bold("oxmpi"), roman("(1)")])
            .render()
    }
}
