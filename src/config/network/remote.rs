//! The address of a git repository, and the owner's rules about pushes.

use std::{fmt, str::FromStr};

use edgeward_common::text::disturbs_line;
use percent_encoding::percent_decode_str;
use url::{Host, Url};

const MAX_URL_BYTES: usize = 1_000;
const FORMS: &str =
    "a repository's URL looks like `https://example.com/app.git` or `git@example.com:app.git`";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Web,
    Ssh,
    Folder,
}

/// In one spelling, without credentials, and with nothing that git or ssh would take for a flag
/// or a program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RemoteUrl {
    text: String,
    pub transport: Transport,
}

super::written_as_text!(RemoteUrl);

impl RemoteUrl {
    /// `login` is `HOST` or `USER@HOST`.
    pub fn ssh(login: &str, port: Option<u16>, path: &str) -> Result<Self, &'static str> {
        let is_plain = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                && (part.chars()).all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        // `NAME::` and `NAME://` would name a helper, and `C:` a drive.
        if !login.splitn(2, '@').all(is_plain)
            || login.len() < 2
            || path.is_empty()
            || path.starts_with(['-', ':'])
            || path.starts_with("//")
            || path.contains("://")
            || path.contains('[')
        {
            return Err(FORMS);
        }
        let text = match port {
            None => format!("{login}:{path}"),
            Some(_) if path.contains('%') => return Err(FORMS),
            Some(port) => format!("ssh://{login}:{port}/{}", path.trim_start_matches('/')),
        };
        Self::checked(text, Transport::Ssh)
    }

    pub fn folder(path: &str) -> Result<Self, &'static str> {
        let path = path.strip_prefix("file://").unwrap_or(path);
        if path.contains("://") {
            return Err(FORMS);
        }
        let is_anchored = ["/", "./", "../", "~/"]
            .iter()
            .any(|start| path.starts_with(start));
        let start = if is_anchored { "" } else { "./" };
        Self::checked(format!("{start}{path}"), Transport::Folder)
    }

    fn web(text: &str) -> Result<Self, &'static str> {
        let url = Url::parse(text).or(Err(FORMS))?;
        if url.query().is_some() || url.fragment().is_some() {
            return Err(FORMS);
        }
        let rest = url[url::Position::BeforeHost..].trim_end_matches('/');
        Self::checked(format!("{}://{rest}", url.scheme()), Transport::Web)
    }

    fn checked(text: String, transport: Transport) -> Result<Self, &'static str> {
        let is_plain = text.len() <= MAX_URL_BYTES && !text.contains(disturbs_line);
        is_plain.then_some(Self { text, transport }).ok_or(FORMS)
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// None for a folder.
    pub fn host(&self) -> Option<Host> {
        let login = match self.transport {
            Transport::Folder => return None,
            Transport::Web => return Some(Url::parse(&self.text).ok()?.host()?.to_owned()),
            Transport::Ssh => self.text.trim_start_matches("ssh://").split(':').next()?,
        };
        Host::parse(login.rsplit('@').next()?).ok()
    }
}

impl FromStr for RemoteUrl {
    type Err = &'static str;

    /// Tells the forms apart as git does.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text.split_once("://"), text.split_once(':')) {
            (Some(("http" | "https", _)), _) => Self::web(text),
            (Some(("ssh" | "git+ssh" | "ssh+git", rest)), _) => {
                let rest = percent_decode_str(rest).decode_utf8().or(Err(FORMS))?;
                let (login, path) = rest.split_at(rest.find('/').ok_or(FORMS)?);
                let (login, port) = match login.split_once(':') {
                    Some((login, port)) => (login, Some(port.parse().or(Err(FORMS))?)),
                    None => (login, None),
                };
                Self::ssh(login, port, &path[usize::from(path.starts_with("/~"))..])
            }
            (Some(("file", _)), _) => Self::folder(text),
            (Some(_), _) => Err(FORMS),
            (None, Some((login, path))) if !login.contains('/') => Self::ssh(login, None, path),
            (None, _) if text.is_empty() => Err(FORMS),
            (None, _) => Self::folder(text),
        }
    }
}

impl fmt::Display for RemoteUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// `BRANCHES`, for the remotes that the owner has configured, or `BRANCHES to URL`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PushRule {
    /// As in a refspec, one `*` stands for any text.
    pub branches: String,
    pub remote: Option<RemoteUrl>,
}

super::written_as_text!(PushRule);

impl PushRule {
    pub fn covers(&self, branch: &str, url: &RemoteUrl, is_owners_remote: bool) -> bool {
        let fits = match self.branches.split_once('*') {
            Some((start, end)) => branch
                .strip_prefix(start)
                .is_some_and(|rest| rest.ends_with(end)),
            None => self.branches == branch,
        };
        fits && (self.remote.as_ref()).map_or(is_owners_remote, |remote| remote == url)
    }
}

impl FromStr for PushRule {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (branches, remote) = text.split_once(" to ").unzip();
        let branches = branches.unwrap_or(text);
        if branches.is_empty()
            || branches.matches('*').count() > 1
            || branches.contains(|c| disturbs_line(c) || " ~^:?[\\".contains(c))
        {
            return Err(
                "write a branch, or a pattern with one `*` such as `feature/*`; ` to URL` may follow",
            );
        }
        Ok(Self {
            branches: branches.to_owned(),
            remote: remote.map(str::parse).transpose()?,
        })
    }
}

impl fmt::Display for PushRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.branches)?;
        (self.remote.iter()).try_for_each(|remote| write!(f, " to {remote}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_remote_url() {
        let seeds = [
            "https://me:pw@a.test:8/b.git/",
            "ssh://git@a.test:22/~/b",
            "a.test:b",
            "../b",
        ];
        edgeward_fuzz::text(seeds, |typed| {
            if let Ok(url) = typed.parse::<RemoteUrl>() {
                assert!(!url.as_str().starts_with('-') && !url.as_str().contains(char::is_control));
                let again = url.as_str().parse::<RemoteUrl>();
                assert_eq!(again.map(|again| again.transport), Ok(url.transport));
            }
        });
    }

    #[test]
    fn a_url_has_one_spelling_and_names_no_program() {
        for (typed, spelt) in [
            (
                "https://me:pw@Example.com:443/a.git/",
                "https://example.com/a.git",
            ),
            ("ssh://git@example.com/~/a.git", "git@example.com:~/a.git"),
            ("ssh://git@example.com:22/a", "ssh://git@example.com:22/a"),
            ("file:///srv/a.git", "/srv/a.git"),
            ("--upload-pack=x", "./--upload-pack=x"),
        ] {
            assert_eq!(typed.parse::<RemoteUrl>().unwrap().as_str(), spelt);
            assert_eq!(spelt.parse::<RemoteUrl>().unwrap().as_str(), spelt);
        }
        for bad in [
            "ext::sh -c x",
            "-oProxyCommand=x:y",
            "ssh://-oProxyCommand=x/y",
            "ssh://%2DoProxyCommand=x/y",
            "git@-x:y",
            "a`b`:y",
            "host:-x",
            "host:a\nb",
            "helper://x",
        ] {
            assert!(bad.parse::<RemoteUrl>().is_err(), "{bad}");
        }
        assert!(RemoteUrl::ssh("file", None, "///srv/a").is_err());
    }
}
