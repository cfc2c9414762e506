//! `find_path`: files and folders by name, the best first.

use std::{
    collections::BinaryHeap,
    ffi::{OsStr, OsString},
    ops::Range,
    path::Path,
};

use memchr::memmem::Finder;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    answer::Lines,
    search::{self, Folder, Glob, Visitor, Walk, lowered},
};
use crate::{
    platform::fs::Kind,
    tools::{Call, Effect, Reply, Tool, ToolError},
};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FindPath {
    /// Part of a name or path, in any case; or a glob: *.md, src/**/*.ts
    query: String,
    /// Folder to search; default: all shared
    path: Option<String>,
    /// Default 100, at most 2000
    limit: Option<usize>,
    /// Also gitignored, build and dependency paths
    include_ignored: Option<bool>,
}

impl Tool for FindPath {
    const NAME: &'static str = "find_path";
    const TITLE: &'static str = "Find files and folders";
    const DESCRIPTION: &'static str =
        "Find files and folders by name at any depth, best match first. Folders end in /.";
    const EFFECT: Effect = Effect::Reads;

    fn subject(&self) -> String {
        search::subject(&self.query, self.path.as_deref())
    }

    async fn run(self, call: Call) -> Result<Reply, ToolError> {
        search::in_turn(&call, move |call| self.find(call)).await
    }
}

impl FindPath {
    fn find(self, call: &Call) -> Result<Reply, ToolError> {
        let layout = call.workspace.layout();
        let walk = Walk::new(call, &layout, self.include_ignored == Some(true))
            .starting_at(self.path.as_deref())?;
        let query = Query::new(&self.query, &walk)?;
        let if_empty = match &query {
            Query::Glob { glob, .. } if glob.spans_folders && !self.query.starts_with("**/") => {
                "No path matches. A glob with a `/` is matched from the searched folder; start it with `**/` for any depth."
            }
            _ => "No path matches.",
        };
        let limit = search::result_limit(self.limit);
        // One more than the limit tells whether there are more.
        let workers = walk.run(&Ranking {
            walk: &walk,
            query,
            keep: limit + 1,
        });
        let mut found: Vec<Found> = workers.into_iter().flat_map(|worker| worker.best).collect();
        found.sort_unstable();

        let mut lines = Lines::default();
        let line = |found: &Found| {
            let path = layout.shown(&Path::new(&found.folder).join(&found.name));
            if found.is_folder { path + "/" } else { path }
        };
        let shown = found
            .iter()
            .take(limit)
            .take_while(|found| lines.push(&line(found)))
            .count();
        let more = search::how_to_see_more(shown, limit);
        let cut = (shown < found.len())
            .then(|| format!("Cut: these are the best {shown}, and more match. {more}"));
        Ok(lines.reply(if_empty, &walk.notes(cut)))
    }
}

#[derive(Clone)]
enum Query {
    Text(Box<Finder<'static>>),
    Glob { glob: Glob, folders_only: bool },
}

impl Query {
    fn new(typed: &str, walk: &Walk) -> Result<Self, ToolError> {
        if typed.is_empty() || typed.len() > 1000 {
            return Err(ToolError::Failed(
                "`query` must be 1 to 1,000 bytes. Use `*` to match everything.".to_owned(),
            ));
        }
        if typed.contains(['*', '?']) {
            return Ok(Self::Glob {
                glob: Glob::new(typed.trim_end_matches('/'), walk)?,
                folders_only: typed.ends_with('/'),
            });
        }
        let below = walk.below_a_start(typed).map(|rest| format!("/{rest}"));
        let typed = below.as_deref().unwrap_or(typed);
        let text = lowered(typed.strip_prefix("./").unwrap_or(typed).as_ref());
        Ok(Self::Text(Box::new(Finder::new(&text).into_owned())))
    }
}

/// How well a path fits, the best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    WholeName,
    NameWithoutExtension,
    StartOfName,
    StartOfWord,
    InName,
    InFolders,
}

/// `path` is lowered and starts with a `/`; its last name is at `name`.
fn fit_of_text(text: &Finder, path: &[u8], name: Range<usize>) -> Option<Fit> {
    let needle = text.needle();
    // From here on, a match reaches into the name.
    let from = (name.start + 1).saturating_sub(needle.len());
    let Some(start) = text.find(&path[from..]).map(|at| from + at) else {
        return text.find(&path[..name.start]).map(|_| Fit::InFolders);
    };
    let starts_a_name = path[start] == b'/' || path[start - 1] == b'/';
    let rest_of_name = path.get(start + needle.len()..name.end);
    Some(match rest_of_name.and_then(<[u8]>::first) {
        None if starts_a_name => Fit::WholeName,
        Some(b'.') if starts_a_name => Fit::NameWithoutExtension,
        _ if starts_a_name => Fit::StartOfName,
        _ if !path[start - 1].is_ascii_alphanumeric() => Fit::StartOfWord,
        _ => Fit::InName,
    })
}

/// The order of the fields is the order of the results.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Found {
    fit: Fit,
    depth: usize,
    start: usize,
    folder: OsString,
    name: OsString,
    is_folder: bool,
}

impl Found {
    /// For a comparison with an entry whose names have not been copied.
    fn rank(&self) -> (Fit, usize, usize, &OsStr, &OsStr) {
        (self.fit, self.depth, self.start, &self.folder, &self.name)
    }
}

struct Ranking<'a> {
    walk: &'a Walk<'a>,
    query: Query,
    keep: usize,
}

struct Ranker {
    /// A copy of its own, since threads that share a regex contend for its scratch space.
    query: Query,
    best: BinaryHeap<Found>,
    names: Vec<u8>,
    path: Vec<u8>,
}

impl Visitor for Ranking<'_> {
    type Worker = Ranker;
    const BATCH: usize = usize::MAX;

    fn worker(&self) -> Ranker {
        Ranker {
            query: self.query.clone(),
            best: BinaryHeap::new(),
            names: Vec::new(),
            path: Vec::new(),
        }
    }

    fn visit(
        &self,
        Ranker {
            query,
            best,
            names,
            path,
        }: &mut Ranker,
        folder: &Folder,
        _all: Range<usize>,
    ) {
        folder.listing.lower_into(names);
        path.clear();
        path.push(b'/');
        path.extend_from_slice(search::lowered_folder(self.walk.relative(folder)).as_bytes());
        if let Query::Text(text) = &query
            && !text.needle().contains(&b'/')
            && text.find(names).or_else(|| text.find(path)).is_none()
        {
            return;
        }
        let name_start = path.len();
        for (index, name) in names
            .split(|byte| *byte == b'/')
            .take(folder.listing.count())
            .enumerate()
        {
            let is_folder = folder.listing.kind(index) == Kind::Folder;
            path.truncate(name_start);
            path.extend_from_slice(name);
            let fit = match &query {
                Query::Text(text) => {
                    path.extend(is_folder.then_some(b'/'));
                    fit_of_text(text, path, name_start..name_start + name.len())
                }
                Query::Glob { glob, folders_only } => {
                    let fits = (is_folder || !folders_only)
                        && glob.matches(if glob.spans_folders { &path[1..] } else { name });
                    fits.then_some(Fit::WholeName)
                }
            };
            if let Some(fit) = fit {
                self.consider(best, fit, folder, index);
            }
        }
    }
}

impl Ranking<'_> {
    fn consider(&self, best: &mut BinaryHeap<Found>, fit: Fit, folder: &Folder, index: usize) {
        let is_folder = folder.listing.kind(index) == Kind::Folder;
        let (depth, start) = (folder.depth, folder.start);
        let (path, name) = (folder.path.as_os_str(), folder.listing.name(index));
        let loses_to = |worst: &Found| (fit, depth, start, path, name) > worst.rank();
        if best.len() == self.keep && best.peek().is_some_and(loses_to) {
            return;
        }
        // The walk counts a folder that it leaves out when it comes to enter it.
        let admitted = if is_folder {
            self.walk.omission(folder, index).is_none()
        } else {
            self.walk.admits(folder, index)
        };
        if admitted {
            best.push(Found {
                fit,
                depth,
                start,
                folder: path.to_owned(),
                name: name.to_owned(),
                is_folder,
            });
            if best.len() > self.keep {
                best.pop();
            }
        }
    }
}
