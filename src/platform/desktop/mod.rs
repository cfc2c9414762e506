//! The screen, the mouse and the keyboard. Every function blocks.
//!
//! An error is a sentence that says what is missing, and which setting to change.

#[cfg_attr(target_os = "linux", path = "x11.rs")]
#[cfg_attr(not(target_os = "linux"), path = "native.rs")]
mod system;

use schemars::JsonSchema;
use serde::Deserialize;
pub use system::Desktop;

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Button {
    #[default]
    Left,
    Middle,
    Right,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum Key {
    #[strum(serialize = "ctrl", serialize = "control")]
    Control,
    Shift,
    #[strum(serialize = "alt", serialize = "option")]
    Alt,
    #[strum(
        serialize = "meta",
        serialize = "super",
        serialize = "cmd",
        serialize = "command",
        serialize = "win"
    )]
    Meta,
    #[strum(serialize = "enter", serialize = "return")]
    Enter,
    Tab,
    #[strum(serialize = "escape", serialize = "esc")]
    Escape,
    Backspace,
    #[strum(serialize = "delete", serialize = "del")]
    Delete,
    Home,
    End,
    PageUp,
    PageDown,
    #[strum(serialize = "up", serialize = "arrowup")]
    Up,
    #[strum(serialize = "down", serialize = "arrowdown")]
    Down,
    #[strum(serialize = "left", serialize = "arrowleft")]
    Left,
    #[strum(serialize = "right", serialize = "arrowright")]
    Right,
    /// From 1 to 12.
    #[strum(disabled)]
    Function(u8),
    #[strum(disabled)]
    Char(char),
}

impl Key {
    /// Keys that are held together, such as `ctrl+shift+t`. The error is the name that is unknown.
    pub fn chord(text: &str) -> Result<Vec<Self>, &str> {
        let text = text.trim();
        let (names, plus) = match text.strip_suffix("++") {
            Some(others) => (others, Some(Ok(Self::Char('+')))),
            None if text == "+" => return Ok(vec![Self::Char('+')]),
            None => (text, None),
        };
        let keys = names
            .split('+')
            .map(|name| Self::named(name.trim()).ok_or(name));
        keys.chain(plus).collect()
    }

    fn named(name: &str) -> Option<Self> {
        // `ctrl+C` is how people write `ctrl+c`.
        if let Ok(letter) = name.parse::<char>() {
            return Some(Self::Char(letter.to_ascii_lowercase()));
        }
        let name = name.replace(['_', ' '], "").to_ascii_lowercase();
        match name.strip_prefix('f').map(str::parse) {
            Some(Ok(number @ 1..=12)) => Some(Self::Function(number)),
            _ if name == "space" => Some(Self::Char(' ')),
            _ => name.parse().ok(),
        }
    }
}
