//! For `#[serde(with)]` on a path or an argument that need not be UTF-8. Serde's own form of a
//! path refuses those.

use std::{
    borrow::Cow,
    ffi::{OsStr, OsString},
};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Text<'a> {
    Utf8(Cow<'a, str>),
    Other(OsString),
}

impl<'a> Text<'a> {
    fn of(text: &'a impl AsRef<OsStr>) -> Self {
        let text = text.as_ref();
        text.to_str()
            .map_or_else(|| Self::Other(text.into()), |text| Self::Utf8(text.into()))
    }

    fn restore<T: From<OsString>>(self) -> T {
        T::from(match self {
            Self::Utf8(text) => text.into_owned().into(),
            Self::Other(text) => text,
        })
    }
}

pub fn serialize<S: Serializer>(text: &impl AsRef<OsStr>, to: S) -> Result<S::Ok, S::Error> {
    Text::of(text).serialize(to)
}

pub fn deserialize<'de, D: Deserializer<'de>, T: From<OsString>>(from: D) -> Result<T, D::Error> {
    Text::deserialize(from).map(Text::restore)
}

/// The same for a `Vec` of them.
pub mod list {
    use super::*;

    pub fn serialize<S: Serializer>(list: &[impl AsRef<OsStr>], to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(list.iter().map(Text::of))
    }

    pub fn deserialize<'de, D: Deserializer<'de>, T: From<OsString>>(
        from: D,
    ) -> Result<Vec<T>, D::Error> {
        let list = Vec::<Text>::deserialize(from)?;
        Ok(list.into_iter().map(Text::restore).collect())
    }
}
