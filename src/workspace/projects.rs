//! The projects in the shared folders, and the instructions that they hold for a model.

use std::{
    collections::VecDeque,
    io::Read,
    path::{Path, PathBuf},
};

use super::{Access, Layout, listing::for_each_name, rules};
use crate::platform::fs::Kind;

/// The first that a folder has counts.
const INSTRUCTIONS: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const SIGNS: &str = ".git AGENTS.md CLAUDE.md Cargo.toml package.json pyproject.toml setup.py go.mod pom.xml \
    build.gradle build.gradle.kts Gemfile composer.json CMakeLists.txt Makefile";
const MAX_DEPTH: usize = 3;
const MAX_FOLDERS: usize = 1_000;

impl Layout {
    /// The real paths of those inside a shared folder that is none itself, the nearest first.
    pub fn projects_in(&self, root: &Path) -> Vec<PathBuf> {
        let (mut projects, mut waiting) = (Vec::new(), VecDeque::from([(root.to_owned(), 0)]));
        for _ in 0..MAX_FOLDERS {
            let Some((folder, depth)) = waiting.pop_front() else {
                break;
            };
            let (mut is_project, mut inner) = (false, Vec::new());
            for_each_name(&folder, |name, kind| {
                is_project |=
                    SIGNS.split(' ').any(|sign| name == sign) && (depth > 0 || name == ".git");
                let is_plain = !name.as_encoded_bytes().starts_with(b".")
                    && !rules::is_dependency_folder(name);
                if kind == Kind::Folder
                    && is_plain
                    && depth < MAX_DEPTH
                    && inner.len() < MAX_FOLDERS
                {
                    inner.push(folder.join(name));
                }
            });
            if is_project {
                projects.extend((depth > 0).then_some(folder));
            } else if waiting.len() < MAX_FOLDERS {
                inner.sort();
                inner.retain(|folder| self.can_read(folder));
                waiting.extend(inner.into_iter().map(|folder| (folder, depth + 1)));
            }
        }
        projects
    }

    /// The files of instructions that hold at a real path, the outermost first. A package's are
    /// not the owner's.
    pub fn instructions_for(&self, real: &Path) -> Vec<PathBuf> {
        let folders = real.ancestors().take_while(|folder| self.can_read(folder));
        let own = folders.filter(|folder| !rules::is_among_dependencies(&folder.join("_")));
        let mut files = Vec::from_iter(own.filter_map(instructions_in));
        files.reverse();
        files
    }

    /// Its text, masked, and then cut to `max_chars`.
    pub fn read_instructions(
        &self,
        file: &Path,
        max_chars: usize,
        mask: impl Fn(&mut String),
    ) -> Option<String> {
        const CUT: &str = "\n[Cut; read the file for the rest.]";
        let name = file.file_name()?.to_str()?;
        let target = self.resolve(name, file.parent(), Access::Read).ok()?;
        let (file, mut bytes) = (self.open(&target).ok()?.0, Vec::new());
        file.take((max_chars as u64).saturating_mul(4).saturating_add(8))
            .read_to_end(&mut bytes)
            .ok()?;
        let mut text = encoding_rs::UTF_8.decode(&bytes).0.into_owned();
        mask(&mut text);
        if text.chars().count() > max_chars {
            let kept = text.chars().take(max_chars.checked_sub(CUT.len())?);
            text = kept.chain(CUT.chars()).collect();
        }
        Some(text)
    }
}

pub fn instructions_in(folder: &Path) -> Option<PathBuf> {
    (INSTRUCTIONS.iter().map(|name| folder.join(name))).find(|file| file.is_file())
}
