//! The precedence of the variables that a launcher gives a rank.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::Environment;

/// Which of the launcher's own variables a rank inherits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Inherit {
    /// Every one.
    #[default]
    All,
    /// Those named, which may be none.
    Only(Vec<OsString>),
}

impl Inherit {
    /// Whether the variable `name` is passed on.
    pub fn admits(&self, name: &OsStr) -> bool {
        match self {
            Self::All => true,
            Self::Only(names) => names.iter().any(|listed| listed == name),
        }
    }
}

/// The layers that every section of a job shares, lowest priority first.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Layers {
    /// The launcher's own variables.
    pub inherited: Environment,
    /// Which of them are passed on, unless a section chooses otherwise.
    pub inherit: Inherit,
    /// What the user set for the whole job.
    pub user: Environment,
    /// What the launcher sets, which wins over everything, sections included.
    pub system: Environment,
}

/// What one section of a command line adds to the [`Layers`].
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Section {
    /// Replaces the job's choice of inherited variables.
    pub inherit: Option<Inherit>,
    /// What the user set for this section, which wins over what was set for the job.
    pub user: Environment,
}

impl Layers {
    /// The environment of a rank in `section`, on a host whose own variables are `base`.
    pub fn resolve(&self, base: &Environment, section: &Section) -> Environment {
        let inherit = section.inherit.as_ref().unwrap_or(&self.inherit);
        let mut inherited = self.inherited.clone();
        inherited.retain(|name| inherit.admits(name));
        let mut resolved = base.clone();
        for layer in [&inherited, &self.user, &section.user, &self.system] {
            resolved.overlay(layer);
        }
        resolved
    }

    /// The inherited `HYDRA_*` variables, which apply to a proxy itself whatever its ranks inherit.
    pub fn proxy_settings(&self) -> Environment {
        let mut settings = self.inherited.clone();
        settings.retain(|name| name.as_bytes().starts_with(b"HYDRA_"));
        settings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layer(names: &str, value: &str) -> Environment {
        let mut env = Environment::default();
        for name in names.split(' ') {
            env.set(name, value).unwrap();
        }
        env
    }

    fn values(env: &Environment) -> Vec<&str> {
        env.iter().map(|(_, v)| v.to_str().unwrap()).collect()
    }

    #[test]
    fn each_layer_wins_over_those_below() {
        let layers = Layers {
            inherited: layer("B C D E", "inherited"),
            inherit: Inherit::All,
            user: layer("C D E", "user"),
            system: layer("E", "system"),
        };
        let mut section = Section {
            inherit: None,
            user: layer("D E", "section"),
        };
        let base = layer("A B C D E", "base");
        assert_eq!(
            values(&layers.resolve(&base, &section)),
            ["base", "inherited", "user", "section", "system"]
        );
        section.inherit = Some(Inherit::Only(vec![]));
        assert_eq!(
            values(&layers.resolve(&base, &section)),
            ["base", "base", "user", "section", "system"]
        );
    }

    #[test]
    fn hydra_settings_reach_the_proxy_even_if_nothing_is_inherited() {
        let layers = Layers {
            inherited: layer("HYDRA_DEBUG OTHER", "1"),
            inherit: Inherit::Only(vec![]),
            ..Layers::default()
        };
        assert_eq!(layers.proxy_settings(), layer("HYDRA_DEBUG", "1"));
    }
}
