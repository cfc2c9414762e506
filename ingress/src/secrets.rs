//! Reads tunnel secrets from files as people save them. No error repeats a file's content.

use std::{
    fs::File,
    io::{ErrorKind, Read},
    path::Path,
};

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD},
};
use edgeward_common::{keychain, text::printable};
use secrecy::SecretString;
use serde_json::Value;
use uuid::Uuid;

use crate::{Code, Finding};

const MAX_FILE_BYTES: u64 = 64 * 1024;
const SEALED: &str = "is sealed, and";

/// What cloudflared needs to run one named tunnel.
pub(crate) struct TunnelSecret {
    pub id: Uuid,
    /// The file in the one form that cloudflared reads.
    pub clean_file: SecretString,
    /// The secret inside it, to keep out of logs.
    pub secret: SecretString,
}

/// Reads the JSON file that `cloudflared tunnel create` writes.
pub(crate) fn credentials(path: &Path) -> Result<TunnelSecret, String> {
    let text = read_text(path)?;
    parse_credentials(&text).map_err(|cause| {
        let next = if find_token(&text).is_some() {
            "It holds a tunnel token, so pass it with --tunnel-token."
        } else if text.contains("-----BEGIN") {
            "It looks like cert.pem; pass the file named TUNNEL-ID.json beside it."
        } else {
            "Pass the file that `cloudflared tunnel create` wrote: ~/.cloudflared/TUNNEL-ID.json."
        };
        format!(
            "{} is not a tunnel credentials file: {cause}. {next}",
            shown(path)
        )
    })
}

fn parse_credentials(text: &str) -> Result<TunnelSecret, String> {
    let json: Value = serde_json::from_str(text).map_err(|error| match text.trim() {
        "" => "it is empty".to_owned(),
        _ => format!(
            "it is not valid JSON (line {}, column {})",
            error.line(),
            error.column()
        ),
    })?;
    // cloudflared matches keys in any case.
    let field = |name: &str| {
        let mut fields = json.as_object().into_iter().flatten();
        let found = fields.find(|(key, _)| key.eq_ignore_ascii_case(name));
        let value = found.and_then(|(_, value)| value.as_str()).map(str::trim);
        value
            .filter(|value| !value.is_empty())
            .ok_or_else(|| format!("it has no {name}"))
    };
    let (account, secret, id) = (
        field("AccountTag")?,
        field("TunnelSecret")?,
        field("TunnelID")?,
    );
    let id = Uuid::parse_str(id).map_err(|_| "its TunnelID is not a UUID")?;
    BASE64_STANDARD
        .decode(secret)
        .map_err(|_| "its TunnelSecret is not base64")?;
    let clean = serde_json::json!({
        "AccountTag": account,
        "TunnelSecret": secret,
        "TunnelID": id.to_string(),
        "Endpoint": field("Endpoint").unwrap_or_default(),
    });
    Ok(TunnelSecret {
        id,
        clean_file: clean.to_string().into(),
        secret: secret.into(),
    })
}

/// Reads a dashboard token: bare, quoted, assigned to a variable, or inside a whole command line.
pub(crate) fn token(path: &Path) -> Result<TunnelSecret, String> {
    let text = read_text(path)?;
    let mut found = tokens(&text);
    match (found.next(), found.next()) {
        (Some(first), Some(second)) if first.id != second.id => {
            Err(format!("{} holds the tokens of several tunnels. Keep one.", shown(path)))
        }
        (Some(token), _) => Ok(token),
        (None, _) => find_token(&text).ok_or_else(|| {
            let next = if parse_credentials(&text).is_ok() {
                "It is a credentials file, so pass it with --tunnel."
            } else if text.contains("eyJ") {
                "The one in it is cut short or damaged; copy it again with the dashboard's button."
            } else {
                "Save in it the `cloudflared service install eyJ…` line from Cloudflare's dashboard."
            };
            format!("{} holds no valid tunnel token. {next}", shown(path))
        }),
    }
}

/// The first token in `text`, even if an editor or a mail program wrapped it.
fn find_token(text: &str) -> Option<TunnelSecret> {
    let unwrapped: String = text.lines().map(str::trim).collect();
    tokens(text).next().or_else(|| tokens(&unwrapped).next())
}

fn uncommented_lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .filter(|line| !line.trim_start().starts_with('#'))
}

fn tokens(text: &str) -> impl Iterator<Item = TunnelSecret> {
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || c == '+' || c == '/';
    let words = uncommented_lines(text).flat_map(move |line| line.split(move |c| !is_base64(c)));
    words.filter_map(|word| {
        let decoded = BASE64_STANDARD_NO_PAD.decode(word).ok()?;
        let json: Value = serde_json::from_slice(&decoded).ok()?;
        json["a"].as_str()?;
        Some(TunnelSecret {
            id: Uuid::parse_str(json["t"].as_str()?).ok()?,
            secret: json["s"].as_str()?.into(),
            clean_file: BASE64_STANDARD.encode(&decoded).into(),
        })
    })
}

/// Reads an OpenAI API key: bare, quoted, or assigned to a variable.
pub(crate) fn api_key(path: &Path) -> Result<SecretString, String> {
    let text = read_text(path)?;
    let is_separator = |c: char| c.is_whitespace() || "=\"'“”‘’".contains(c);
    let words = uncommented_lines(&text).flat_map(|line| line.split(is_separator));
    let mut words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    words.dedup();
    if words.len() > 1 {
        words.retain(|word| word.starts_with("sk-"));
    }
    match words[..] {
        [key] if key.chars().all(|c| c.is_ascii_graphic()) => Ok(key.into()),
        _ => Err(format!(
            "{} must hold exactly one API key (sk-…).",
            shown(path)
        )),
    }
}

/// The finding for a file that one of these readers has refused while an edge runs.
pub(crate) fn unusable(fault: String) -> Finding {
    if fault.contains(SEALED) {
        return keychain::finding(&fault);
    }
    Finding::new(
        Code::TunnelCredentialsMissing,
        fault,
        "edgeward continues as soon as the file is right.",
    )
}

fn read_text(path: &Path) -> Result<String, String> {
    let name = shown(path);
    let unreadable = |error: std::io::Error| match error.kind() {
        _ if is_pasted_secret(path) => "That is the secret itself, which other programs can see \
            on a command line. Save it in a file, and pass the file's path."
            .to_owned(),
        ErrorKind::NotFound => format!("{name} does not exist. Check the path."),
        _ => format!("{name} can't be read: {error}."),
    };
    // Checked before opening, which would block on a pipe.
    if !path.metadata().map_err(unreadable)?.is_file() {
        return Err(format!(
            "{name} is not a regular file. Pass the path of the file itself."
        ));
    }
    let mut bytes = Vec::new();
    let file = File::open(path).map_err(unreadable)?;
    file.take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(unreadable)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(format!(
            "{name} is over 64 KiB, so it is not the right file."
        ));
    }
    let bytes = keychain::open(bytes).map_err(|error| format!("{name} {SEALED} {error}."))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

fn is_pasted_secret(path: &Path) -> bool {
    let text = path.to_string_lossy();
    let is_key = |word: &str| word.len() > 40 && word.starts_with("sk-");
    text.contains("eyJhIjoi")
        || text.contains("\"TunnelSecret\"")
        || text.split(['/', '\\', ' ', '=']).any(is_key)
}

fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy(), 300)
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    const ID: &str = "11111111-1111-4111-8111-111111111111";

    fn saved<T>(bytes: impl AsRef<[u8]>, read: fn(&Path) -> T) -> T {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        read(file.path())
    }

    fn token_of(id: &str) -> String {
        BASE64_STANDARD.encode(format!(r#"{{"a":"account","t":"{id}","s":"c2VjcmV0"}}"#))
    }

    #[test]
    fn a_token_is_found_however_it_was_saved() {
        let clean = token_of(ID);
        let (head, tail) = clean.split_at(50);
        for text in [
            format!("{clean}\r\n"),
            format!("\u{feff}\"{clean}\""),
            format!("sudo cloudflared service install {clean}\n"),
            format!("brew install cloudflared && \n\nsudo cloudflared service install {clean}"),
            format!("cloudflared.exe tunnel run --token={clean}"),
            format!(
                "# old: {}\nexport TUNNEL_TOKEN='{clean}'",
                token_of(&ID.replace('1', "2"))
            ),
            format!("cloudflared service install {head}\r\n{tail}\r\n"),
            clean.trim_end_matches('=').to_owned(),
        ] {
            let found = saved(&text, token).unwrap_or_else(|error| panic!("{text}: {error}"));
            assert_eq!(found.clean_file.expose_secret(), clean);
        }
    }

    #[test]
    fn a_wrong_token_file_gets_the_cause_and_not_the_content() {
        let clean = token_of(ID);
        for (text, cause) in [
            (clean[..60].to_owned(), "cut short"),
            (
                format!("{clean}\n{}", token_of(&ID.replace('1', "2"))),
                "several tunnels",
            ),
            (String::new(), "dashboard"),
            ("x".repeat(70_000), "64 KiB"),
        ] {
            let error = saved(text, token).err().unwrap();
            assert!(
                error.contains(cause) && !error.contains(&clean[..20]),
                "{error}"
            );
        }
        let pasted = token(Path::new(&clean)).err().unwrap();
        assert!(pasted.contains("secret itself") && !pasted.contains(&clean[..20]));
    }

    #[test]
    fn a_key_is_found_however_it_was_saved() {
        for text in [
            "sk-abc\r\n",
            "\u{feff}'sk-abc'",
            "# mine\nexport OPENAI_API_KEY=\"sk-abc\"",
        ] {
            assert_eq!(saved(text, api_key).unwrap().expose_secret(), "sk-abc");
        }
        for text in ["", "sk-abc\nsk-def", "no key here"] {
            assert!(saved(text, api_key).is_err(), "{text}");
        }
    }
}
