//! Reads edgeward's own keys from a `.env` file.
//!
//! The file often belongs to another program, so other lines are not even parsed: a stray quote in
//! one of them can't hide a setting. Values are literal, as Windows paths need.

pub mod trust;

use std::collections::BTreeMap;

pub struct EnvFile {
    /// Each value with its line number.
    pub values: BTreeMap<&'static str, (String, usize)>,
    pub faults: Vec<(String, usize)>,
}

pub fn parse(bytes: &[u8], keys: &[&'static str]) -> EnvFile {
    let (text, _, _) = encoding_rs::UTF_8.decode(bytes);
    let mut file = EnvFile {
        values: BTreeMap::new(),
        faults: Vec::new(),
    };
    let text = text.replace("\r\n", "\n");
    let mut lines = text.split(['\n', '\r']).zip(1..);
    while let Some((line, number)) = lines.next() {
        let line = line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        let line = line
            .strip_prefix("export")
            .filter(|rest| rest.starts_with(char::is_whitespace))
            .map_or(line, str::trim_start);
        let name_end = line
            .find(|c: char| !c.is_alphanumeric() && !"_.-".contains(c))
            .unwrap_or(line.len());
        let (name, rest) = line.split_at(name_end);
        let Some(&key) = keys.iter().find(|key| **key == name) else {
            // Another key's quoted value may span lines. One that never closes hides nothing.
            if let Some(quote) = open_quote(rest)
                && let Some((line, last)) = lines.clone().find(|(line, _)| line.contains(quote))
                && let Some((_, after)) = line.split_once(quote)
                && is_blank_or_comment(after)
                && !after.contains(quote)
            {
                lines.find(|(_, number)| *number == last);
            }
            continue;
        };
        let value = match rest.trim_start().strip_prefix('=') {
            Some(value) => value_of(value),
            None if rest.is_empty() => continue,
            None => Err("has no `=`; write it as NAME=value"),
        };
        match value {
            Ok(value) => drop(file.values.insert(key, (value, number))),
            Err(fault) => file.faults.push((format!("{key} {fault}"), number)),
        }
    }
    file
}

/// The quote that `= "value` opens and does not close.
fn open_quote(rest: &str) -> Option<char> {
    let mut value = rest.trim_start().strip_prefix('=')?.trim_start().chars();
    value
        .next()
        .filter(|quote| matches!(quote, '"' | '\'') && !value.as_str().contains(*quote))
}

fn value_of(raw: &str) -> Result<String, &'static str> {
    let quoted = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')]
        .into_iter()
        .find_map(|(open, close)| Some((raw.trim_start().strip_prefix(open)?, close)));
    let Some((inside, close)) = quoted else {
        let end = raw
            .find(" #")
            .or_else(|| raw.find("\t#"))
            .unwrap_or(raw.len());
        return Ok(raw[..end].trim().replace("\\ ", " "));
    };
    let (value, after) = inside
        .split_once(close)
        .ok_or("has no closing quote; add it")?;
    if !is_blank_or_comment(after) {
        return Err(
            "has text after its closing quote; put one pair of quotes around the whole value",
        );
    }
    Ok(value.to_owned())
}

fn is_blank_or_comment(text: &str) -> bool {
    matches!(text.trim_start().chars().next(), None | Some('#'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dir(bytes: &[u8]) -> String {
        let file = parse(bytes, &["DIR"]);
        assert_eq!(file.faults, []);
        file.values["DIR"].0.clone()
    }

    #[test]
    fn values_are_read_as_people_write_them() {
        for line in [
            "DIR=~/My Files",
            "\u{feff}DIR=~/My Files\r\n",
            "export DIR=\"~/My Files\"",
            "  DIR = '~/My Files'  # mine",
            "DIR=~/My\\ Files # mine",
            "DIR=“~/My Files”",
            "DIR=~/My Files\nKEY=\"one\nDIR=inside\ntwo\"",
            "DIR=~/My Files\nKEY=\"one\nDIR=inside\ntwo\" # a key",
            "DIR=~/My Files\nexportDIR=no\nDIR.old=no\nDIR-2=no",
            "KEY=\"never closed\nDIR=\"~/My Files\"",
            "OTHER=it's\rDIR=old\rDIR=~/My Files\r",
            "# DIR=no\nnot a setting\nDIRS=no\nDIR=~/My Files",
        ] {
            assert_eq!(dir(line.as_bytes()), "~/My Files", "{line:?}");
        }
        assert_eq!(dir(br#"DIR="C:\Users\new""#), r"C:\Users\new");
        assert_eq!(dir(b"DIR=/a#b"), "/a#b");
        assert_eq!(dir(b"DIR= # unset"), "");
    }

    #[test]
    fn powershell_utf16_is_read() {
        let bytes: Vec<u8> = "\u{feff}DIR=é\r\n"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        assert_eq!(dir(&bytes), "é");
    }

    #[test]
    fn a_broken_line_of_ours_is_a_fault_with_its_number() {
        for line in ["DIR=\"open", "DIR: /a", "DIR=\"/a\",\"/b\""] {
            let file = parse(format!("A=1\r\n{line}").as_bytes(), &["DIR"]);
            assert!(file.values.is_empty());
            assert!(matches!(file.faults[..], [(_, 2)]), "{line}");
        }
    }

    #[test]
    fn fuzz_env_file() {
        let seeds = [
            "export DIR = \"~/a b\" # mine\nPORT=1\\ 2\t# two\nDIR",
            "KEY='one\nDIR=inside\ntwo'\nDIR=“é”\nPORT: 1\nDIR='open",
        ];
        let read = |bytes: &[u8]| {
            let file = parse(bytes, &["DIR", "PORT"]);
            (file.values, file.faults)
        };
        edgeward_fuzz::text(seeds, |text| {
            let text = format!("\u{feff}{}", text.replace('\r', ""));
            let found = read(text.as_bytes());
            for (key, (value, number)) in &found.0 {
                let line = text.lines().nth(number - 1).unwrap();
                let (name, rest) = line.split_once('=').unwrap();
                assert_eq!(
                    name.replace('\u{feff}', " ").split_whitespace().last(),
                    Some(*key)
                );
                assert!(rest.contains(value) || rest.contains("\\ "));
            }
            // However it is saved, it reads the same.
            let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
            assert_eq!(read(&utf16), found);
            for ending in ["\r\n", "\r"] {
                assert_eq!(read(text.replace('\n', ending).as_bytes()), found);
            }
            // Nothing hides a setting that is added at the end.
            for added in ["DIR=last", "DIR=\"last\""] {
                assert_eq!(
                    read(format!("{text}\n{added}").as_bytes()).0["DIR"].0,
                    "last"
                );
            }
        });
    }
}
