//! Control variables: one for each setting, under the same name.

use std::sync::LazyLock;

use oxmpi_engine::job;
use oxmpi_env::settings::{self, Setting};

use super::category::Category;
use super::{Label, Refusal, Result, Tools};

pub use oxmpi_env::settings::Form;

/// The most bytes in the value of a text variable, with its terminator.
pub const TEXT_LIMIT: usize = 4096;

/// The settings that other programs than the ranks read.
const NOT_FOR_RANKS: [&str; 4] = [
    "OXMPI_CC",
    "OXMPI_CXX",
    "OXMPI_LAUNCH_TIMEOUT",
    "OXMPI_LAUNCH_WIDTH",
];

/// A control variable.
pub struct Variable {
    /// Its name and meaning.
    pub label: Label,
    /// Whether a tool can change it, which it must do before MPI starts.
    pub is_writable: bool,
    setting: &'static Setting,
}

/// The value of a control variable, in its [`Form`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// A whole number.
    Number(u64),
    /// The position of one of the form's words.
    Word(i32),
    /// Anything else.
    Text(Vec<u8>),
}

/// Every control variable, by index.
pub fn all() -> &'static [Variable] {
    // A description may never change, so a tool that first asks too late finds them all read-only.
    static ALL: LazyLock<Vec<Variable>> = LazyLock::new(|| {
        let variable = |setting: &'static Setting| Variable {
            label: Label::new(setting.name, setting.about, Category::Settings),
            is_writable: job::current().is_none() && !NOT_FOR_RANKS.contains(&setting.name),
            setting,
        };
        settings::ALL.iter().map(variable).collect()
    });
    &ALL
}

impl Variable {
    /// What its values are like.
    pub fn form(&self) -> Form {
        // An unset value is neither a number nor a word.
        match self.setting.default {
            "" => Form::Text,
            _ => self.setting.form,
        }
    }

    /// Its value. One that the setting does not allow is refused.
    pub fn read(&self) -> Result<Value> {
        let text = self.setting.get().map_err(|_| Refusal::Invalid)?;
        let value = match self.form() {
            Form::Number(_) => text.parse().ok().map(Value::Number),
            Form::Words(words) => {
                let position = words.iter().position(|word| *word == text);
                position.map(|position| Value::Word(position as i32))
            }
            Form::Text => Some(Value::Text(text.into())),
        };
        value.ok_or(Refusal::Invalid)
    }

    /// Gives it a value for this process, in place of the environment's.
    pub fn write(&self, value: Value) -> Result<()> {
        if !self.is_writable {
            return Err(Refusal::SetNever);
        } else if job::current().is_some() {
            return Err(Refusal::SetNotNow);
        }
        let text = match (value, self.form()) {
            (Value::Number(number), _) => Some(number.to_string()),
            (Value::Word(position), Form::Words(words)) => {
                super::at(words, position).ok().map(ToString::to_string)
            }
            (Value::Text(text), _) if text.len() < TEXT_LIMIT => String::from_utf8(text).ok(),
            _ => None,
        };
        (self.setting.overrule(text.ok_or(Refusal::Invalid)?)).map_err(|_| Refusal::Invalid)
    }
}

impl Tools {
    /// Makes a handle for a control variable.
    pub fn hold_control(&mut self, variable: &'static Variable) -> Result<usize> {
        self.controls.add(variable)
    }

    /// The variable of a handle.
    pub fn control(&mut self, handle: usize) -> Result<&'static Variable> {
        self.controls.get(handle).copied()
    }

    /// Ends a handle.
    pub fn free_control(&mut self, handle: usize) -> Result<()> {
        self.controls.remove(handle).map(drop)
    }
}
