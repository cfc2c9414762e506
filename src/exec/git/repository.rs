//! Finds a repository, and shows it to git without its config and hooks.
//!
//! Dozens of settings make git start a program or read a file, and each release adds some. So none
//! is overridden: git gets a made-up `GIT_COMMON_DIR`, whose config holds only settings known to be
//! harmless. Refs, objects and the index still come from the real repository.

use std::{
    ffi::OsString,
    fmt::Write,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use super::{harmless::Key, owners_work::leads_to};
use crate::{
    config::expand_home,
    exec::{Context, ExecError, environment::Variables},
    workspace::{Access, Level},
};

pub struct Repository {
    pub top: PathBuf,
    pub git_dir: PathBuf,
    pub common_dir: PathBuf,
    pub objects: PathBuf,
    /// Only its work tree is shared.
    pub is_outside: bool,
    /// Other repositories' objects that it borrows.
    alternates: Vec<PathBuf>,
}

impl Repository {
    /// Only through a `.git`, which clients can't write. Git itself would also take any folder that
    /// looks like a bare repository.
    pub fn find(context: &Context) -> Result<Self, ExecError> {
        let top = context
            .cwd
            .ancestors()
            .take_while(|folder| context.layout.can_read(folder))
            .find(|folder| folder.join(".git").exists());
        let top = top.ok_or_else(|| {
            ExecError::Failed(
                "This is not a git repository, or its top folder is not shared. Set `cwd` to a folder in one; `find_path` finds them.".to_owned(),
            )
        })?;
        if let Some(found) = Self::outside(context, top) {
            return Ok(found);
        }
        let mut git_dir = part(context, top, ".git")?;
        if git_dir.is_file() {
            git_dir = part(
                context,
                top,
                text(context, &git_dir).trim_start_matches("gitdir:").trim(),
            )?;
        }
        let common_dir = part(
            context,
            &git_dir,
            text(context, &git_dir.join("commondir")).trim(),
        )?;
        let objects = part(context, &common_dir, "objects")?;
        let mut alternates = vec![objects.clone()];
        let mut next = 0;
        while let Some(store) = alternates.get(next).cloned() {
            next += 1;
            for line in text(context, &store.join("info/alternates"))
                .lines()
                .filter(|line| !line.is_empty() && !line.starts_with('#'))
            {
                // Git would unquote such a line, and so read another path than was checked.
                let borrowed = part(
                    context,
                    &store,
                    if line.starts_with('"') { "/" } else { line },
                )?;
                if !alternates.contains(&borrowed) {
                    alternates.push(borrowed);
                }
            }
        }
        Ok(Self {
            top: top.to_owned(),
            git_dir,
            common_dir,
            objects,
            is_outside: false,
            alternates,
        })
    }

    /// A linked worktree or a submodule whose repository is in no shared folder. That must name
    /// the work tree in turn, which only the owner can have made it do.
    fn outside(context: &Context, top: &Path) -> Option<Self> {
        let dot_git = top.join(".git");
        let git_dir = leads_to(&dot_git).filter(|it| !context.layout.can_read(it))?;
        let is_linked = leads_to(&git_dir.join("gitdir")) == Some(dot_git);
        let common_dir = if is_linked {
            leads_to(&git_dir.join("commondir"))
                .filter(|it| git_dir.ancestors().nth(2) == Some(it))?
        } else {
            let config = std::fs::read_to_string(git_dir.join("config")).ok()?;
            let mut lines = config.lines().map(str::trim);
            let named = lines.find_map(|line| line.strip_prefix("worktree = "))?;
            let leads_back = dunce::canonicalize(git_dir.join(named)).ok()? == top;
            (leads_back && !git_dir.join("commondir").exists()).then(|| git_dir.clone())?
        };
        let objects = common_dir.join("objects");
        let is_plain = !objects.is_symlink() && !objects.join("info/alternates").exists();
        let is_owners = context.layout.protection(&common_dir) <= Some(Level::NoWrite)
            && !context.layout.can_write(&common_dir.join("HEAD"));
        (is_plain && is_owners).then(|| Self {
            top: top.to_owned(),
            git_dir,
            common_dir,
            alternates: vec![objects.clone()],
            objects,
            is_outside: true,
        })
    }

    fn open(&self, context: &Context, path: &Path) -> Option<File> {
        if self.is_outside {
            crate::platform::fs::open_file(path).ok()
        } else {
            open(context, path)
        }
    }

    /// Where below the common folder this work tree's own files are.
    pub fn own_part(&self) -> Result<PathBuf, ExecError> {
        let own = self
            .git_dir
            .strip_prefix(&self.common_dir)
            .map(Path::to_owned);
        own.map_err(|_| ExecError::Refused("git can't be used here, because the `commondir` of this repository leads elsewhere.".to_owned()))
    }

    pub fn borrows(&self) -> bool {
        self.alternates.len() > 1
    }

    pub fn folders(&self) -> Vec<PathBuf> {
        [&self.top, &self.git_dir, &self.common_dir]
            .into_iter()
            .chain(&self.alternates)
            .cloned()
            .collect()
    }

    /// Fills `view`, and gives the variables that make git use it. `listing` is the output of
    /// `git config --list -z --show-scope`.
    pub fn write_view(
        &self,
        context: &Context,
        view: &Path,
        listing: &str,
    ) -> io::Result<Variables> {
        let mut config = "[core]\nquotepath = false\n".to_owned();
        let config_home = std::env::var_os("XDG_CONFIG_HOME")
            .map_or_else(|| context.home().join(".config"), PathBuf::from);
        let mut users_excludes = config_home.join("git/ignore");
        let mut fields = listing.split('\0');
        while let (Some(scope), Some(setting)) = (fields.next(), fields.next()) {
            let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
            if key == "core.excludesfile" && matches!(scope, "global" | "system") {
                users_excludes = expand_home(Path::new(value), context.home());
            }
            if Key::parse(key).is_some_and(|key| key.is_obeyed()) {
                write_setting(&mut config, setting);
            }
        }
        for folder in ["refs", "info"] {
            std::fs::create_dir(view.join(folder))?;
        }
        std::fs::write(view.join("config"), config)?;
        let users_excludes = std::fs::read_to_string(users_excludes).unwrap_or_default();
        for (name, before) in [
            ("info/exclude", users_excludes + "\n"),
            ("info/attributes", String::new()),
            ("shallow", String::new()),
        ] {
            let contents = before + &text_of(self.open(context, &self.common_dir.join(name)));
            if !contents.is_empty() {
                std::fs::write(view.join(name), contents)?;
            }
        }
        let places = [
            ("GIT_DIR", &*self.git_dir),
            ("GIT_WORK_TREE", &self.top),
            ("GIT_OBJECT_DIRECTORY", &self.objects),
            ("GIT_COMMON_DIR", view),
            ("HOME", view),
        ];
        let switches = [
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_ATTR_NOSYSTEM", "1"),
            ("GIT_OPTIONAL_LOCKS", "0"),
            ("GIT_NO_LAZY_FETCH", "1"),
            ("GIT_ALLOW_PROTOCOL", "none"),
        ];
        let places = places
            .into_iter()
            .map(|(name, path)| (name.into(), path.into()));
        Ok(places
            .chain(switches.map(|(name, value)| (name.into(), value.into())))
            .collect())
    }

    /// `git diff` rewrites the index whatever it is told, so it gets a copy.
    pub fn copy_index(&self, context: &Context, view: &Path) -> io::Result<(OsString, OsString)> {
        let path = view.join("index");
        if let Some(mut index) = self.open(context, &self.git_dir.join("index")) {
            let mut copy = File::create(&path)?;
            io::copy(&mut index, &mut copy)?;
            // Git distrusts entries that are as new as the index.
            copy.set_modified(index.metadata()?.modified()?)?;
        }
        Ok(("GIT_INDEX_FILE".into(), path.into()))
    }
}

/// A place that git will trust. It must be one that the caller may read and no client may write.
fn part(context: &Context, base: &Path, name: &str) -> Result<PathBuf, ExecError> {
    let refuse = |why: String| {
        ExecError::Refused(format!(
            "git can't be used here, because a part of this repository {why}"
        ))
    };
    let target = context
        .layout
        .resolve(&base.join(name).to_string_lossy(), None, Access::Read);
    let real = target
        .map_err(|error| refuse(format!("is out of reach: {error}")))?
        .real()
        .to_owned();
    if context.layout.can_write(&real.join("HEAD")) {
        return Err(refuse(format!(
            "lies in `{}`, where clients can write. Ask the owner to allow git as an added command.",
            context.layout.shown(&real)
        )));
    }
    Ok(real)
}

fn open(context: &Context, path: &Path) -> Option<File> {
    let target = context
        .layout
        .resolve(path.to_str().filter(|_| path.exists())?, None, Access::Read)
        .ok()?;
    Some(context.layout.open(&target).ok()?.0)
}

/// Empty if the file is missing or may not be read.
fn text(context: &Context, path: &Path) -> String {
    text_of(open(context, path))
}

fn text_of(file: Option<File>) -> String {
    const MAX_BYTES: u64 = 4 << 20;
    let mut bytes = Vec::new();
    let _ = file.map(|file| file.take(MAX_BYTES).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).into_owned()
}

/// `setting` is an entry of `git config --list -z`.
pub fn write_setting(config: &mut String, setting: &str) {
    let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
    let is_plain = ![key, value].concat().contains(char::is_control);
    let Some(Key {
        section,
        subsection,
        name,
    }) = Key::parse(key).filter(|_| is_plain)
    else {
        return;
    };
    // People keep tokens in a remote's URL.
    let web = url::Url::parse(value)
        .ok()
        .filter(|url| name == "url" && url.scheme().starts_with("http"));
    let value = web.map_or(value.to_owned(), |url| {
        format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..])
    });
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
    let subsection = subsection
        .map(|name| format!(" {}", quoted(name)))
        .unwrap_or_default();
    let _ = writeln!(
        config,
        "[{section}{subsection}]\n{name} = {}",
        quoted(&value)
    );
}
