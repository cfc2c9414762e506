//! Flags as Go's `flag` package reads them: they end at the first word that is none.

use std::collections::BTreeMap;

#[derive(Default)]
pub struct Flags(BTreeMap<String, String>);

impl Flags {
    /// Reads leading flags, and returns the words after them, or Go's complaint.
    pub fn read<'a>(
        &mut self,
        mut args: &'a [String],
        switches: &[&str],
        valued: &[&str],
    ) -> Result<&'a [String], String> {
        while let Some(flag) = args.first().filter(|word| word.starts_with('-')) {
            args = &args[1..];
            let flag = flag.trim_start_matches('-');
            let (name, inline) = flag
                .split_once('=')
                .map_or((flag, None), |(a, b)| (a, Some(b)));
            let value = if switches.contains(&name) {
                inline.unwrap_or("true")
            } else if !valued.contains(&name) {
                return Err(format!("flag provided but not defined: -{name}"));
            } else if let Some(value) = inline {
                value
            } else {
                let (value, rest) = args
                    .split_first()
                    .ok_or(format!("flag needs an argument: -{name}"))?;
                args = rest;
                value
            };
            self.0.insert(name.to_owned(), value.to_owned());
        }
        Ok(args)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }
}
