//! The headings under which variables and events are listed.

/// A heading. Its discriminant is its index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "see `about`")]
pub enum Category {
    Everything,
    Settings,
    Queues,
    Transports,
    Calls,
}

impl Category {
    /// All of them, by index.
    pub const ALL: &[Self] = &[
        Self::Everything,
        Self::Settings,
        Self::Queues,
        Self::Transports,
        Self::Calls,
    ];

    /// Its name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Everything => "oxmpi",
            Self::Settings => "settings",
            Self::Queues => "queues",
            Self::Transports => "transports",
            Self::Calls => "calls",
        }
    }

    /// What it holds.
    pub fn about(self) -> &'static str {
        match self {
            Self::Everything => "Every other category.",
            Self::Settings => "The OXMPI_* environment variables.",
            Self::Queues => "Messages and receives that wait for each other.",
            Self::Transports => "What each transport has carried.",
            Self::Calls => "What the program's calls have done.",
        }
    }

    /// The categories directly under it.
    pub fn children(self) -> &'static [Self] {
        if self == Self::Everything {
            &Self::ALL[1..]
        } else {
            &[]
        }
    }
}
