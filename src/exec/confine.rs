//! The second wall: what the sandbox lets each kind of command touch.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use edgeward_common::{private, process::Class};

use super::{Context, ExecError, Job, enforcer::Request, programs::real};
use crate::{
    config::commands::{Anchored, Rights},
    platform::{
        fs,
        sandbox::{self, Kernel, Network, Plan, system},
    },
    workspace::Level,
};

fn all_real(paths: &[&str]) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = paths.iter().filter_map(real).collect();
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    paths
}

impl Context {
    /// For a default command: no writing, no network, and of the shared files only `read`.
    pub(super) fn narrow_plan(
        &self,
        program: &Path,
        mut read: Vec<PathBuf>,
        list: Vec<PathBuf>,
        reports: bool,
    ) -> Option<Plan> {
        static TO_START: LazyLock<Vec<PathBuf>> = LazyLock::new(|| all_real(system::TO_START));
        // macOS won't start a setuid program in a sandbox.
        if !self.policy.config.commands.sandbox
            || sandbox::missing().is_some()
            || cfg!(target_os = "macos") && program.ends_with("ps")
        {
            return None;
        }
        read.extend(TO_START.iter().cloned().chain(real(program)));
        let mut hidden = self.places(|level| level > Level::NoWrite);
        hidden.retain(|place| read.iter().any(|path| place.starts_with(path)));
        if reports {
            read.extend(all_real(system::TO_REPORT));
        }
        Some(Plan {
            read,
            list,
            hidden,
            kernel: Kernel::with(false),
            ..Plan::default()
        })
    }

    /// For any program that is not a default command. `argv` starts with its name.
    pub(super) fn job(
        &self,
        program: PathBuf,
        argv: &[String],
        rights: Rights,
    ) -> Result<Job, ExecError> {
        self.job_in(&self.project_of(argv), program, argv, rights)
    }

    pub(super) fn job_in(
        &self,
        project: &Path,
        program: PathBuf,
        argv: &[String],
        rights: Rights,
    ) -> Result<Job, ExecError> {
        let mut writable: Vec<_> = self
            .roots(false)
            .filter(|root| root.starts_with(project))
            .collect();
        writable.extend(
            self.layout
                .is_in_writable_folder(project)
                .then(|| project.to_owned()),
        );
        self.job_writing(writable, program, argv, rights)
    }

    /// Where a command may write.
    pub(super) fn project_of(&self, argv: &[String]) -> PathBuf {
        let folder = self
            .git_invocation(argv)
            .map(|(folder, _)| folder)
            .filter(|folder| self.layout.can_read(folder));
        self.project(folder.as_deref().unwrap_or(&self.cwd))
            .to_owned()
    }

    /// The top of the repository that holds a folder, or else the outermost shared folder.
    fn project<'a>(&self, folder: &'a Path) -> &'a Path {
        let shared = || {
            folder
                .ancestors()
                .take_while(|above| self.layout.can_read(above))
        };
        let repository = shared().find(|above| above.join(".git").exists());
        repository.or_else(|| shared().last()).unwrap_or(folder)
    }

    pub(super) fn roots(&self, read_only: bool) -> impl Iterator<Item = PathBuf> {
        let roots = self
            .layout
            .roots()
            .filter(move |root| root.read_only == read_only);
        roots.map(|root| root.real.clone())
    }

    /// `writable` are the parts of the shared folders that it may write.
    pub(super) fn job_writing(
        &self,
        writable: Vec<PathBuf>,
        program: PathBuf,
        argv: &[String],
        rights: Rights,
    ) -> Result<Job, ExecError> {
        let config = &self.policy.config.commands;
        let confined = config.sandbox && !rights.unconfined;
        if let Some(shortfall) = confined.then(sandbox::shortfall).flatten() {
            return Err(ExecError::Refused(format!(
                "It can't be sandboxed, because {}. On the machine, `edgeward doctor` prints the step that fixes this. Until then it runs only if the owner allows it with `--unconfined`.",
                shortfall.why
            )));
        }
        let search_path = self.search_path();
        let mut command = self.command(program, Class::Heavy);
        command.args(argv.iter().skip(1));
        command.env.extend(self.environment(confined, &search_path));
        let (folder, temp) = temp_folder("edgeward-")?;
        command
            .env
            .extend(["TMPDIR", "TMP", "TEMP"].map(|name| (name.into(), temp.clone().into())));
        let mut enforcer = None;
        if confined {
            let (more_to_read, more_to_write) =
                (self.listed(&config.read), self.listed(&config.write));
            let folders: Vec<PathBuf> = (self.roots(false).chain(self.roots(true)))
                .chain([more_to_read, more_to_write.clone()].concat())
                .collect();
            let mut named = self.toolchains(&command.program, search_path);
            let mut plan = self.wide_plan(named.clone(), &folders, rights);
            if !rights.read_only {
                plan.write = [writable, more_to_write].concat();
                plan.write
                    .retain(|path| self.layout.protection(path).is_none());
            }
            plan.temp = Some(temp.clone());
            named.extend(self.layout.roots().map(|root| root.named.clone()));
            named.push(self.home().to_owned());
            self.add_private_folders(&mut plan, &named)?;
            // One of the client's own, if there is one, so that what is fetched stays.
            let own = plan.private.first().map_or(&temp, |private| &private.place);
            command.env.splice(..0, self.cache_variables(rights, own));
            command.sandbox = Some(plan);
            enforcer = Some(Request {
                context: self.clone(),
                argv: argv.to_vec(),
                rights,
                folders,
            });
        }
        self.pass_on_network_settings(&mut command, rights.network || !confined);
        command.temp = Some(temp);
        Ok(Job {
            confined: confined.then_some(rights),
            enforcer,
            way_back: self.caller.as_ref().map(|caller| caller.way_back.clone()),
            temp: Some(folder),
            ..Job::of(vec![command])
        })
    }

    /// With the protections that have a fixed place. [`super::enforcer`] adds those found in `folders`.
    fn wide_plan(&self, toolchains: Vec<PathBuf>, folders: &[PathBuf], rights: Rights) -> Plan {
        let mut hidden = self.places(|level| level > Level::NoWrite);
        hidden.extend(
            ["credentials", "credentials.toml"]
                .iter()
                .filter_map(|name| real(self.cargo_home().join(name))),
        );
        if system::is_root() {
            hidden.extend(all_real(system::ROOTS_SECRETS));
        }
        let mut read = all_real(&[system::TO_START, system::TO_REPORT, system::TO_BUILD].concat());
        let mut toolchains = self.settled(toolchains);
        toolchains.sort();
        toolchains.dedup();
        for folder in toolchains
            .iter()
            .chain(&self.package_caches())
            .filter(|folder| {
                !read.iter().any(|system| folder.starts_with(system))
                    || folder.starts_with(self.home())
            })
        {
            self.add_secrets_near_top(folder, 2, &mut hidden);
        }
        read.extend(toolchains);
        read.extend(
            folders
                .iter()
                .filter(|folder| self.layout.protection(folder) <= Some(Level::NoWrite))
                .cloned(),
        );
        read.retain(|path| !hidden.iter().any(|place| path.starts_with(place)));
        read.sort();
        read.dedup();
        Plan {
            frozen: (self.places(|level| level <= Level::NoWrite).into_iter())
                .chain(self.roots(true))
                .chain(self.env_trust.accepted())
                .collect(),
            network: if rights.network {
                Network::AllButPort(self.owner_port)
            } else {
                Network::None
            },
            kernel: Kernel::with(true),
            read,
            hidden,
            ..Plan::default()
        }
    }

    /// A toolchain's folder is too large to walk for each command, and its settings lie near the top.
    fn add_secrets_near_top(&self, folder: &Path, levels: usize, hidden: &mut Vec<PathBuf>) {
        const MAX_FOLDERS: usize = 50;
        let mut inner = Vec::new();
        let _ = fs::open_dir(folder).and_then(|dir| {
            fs::list(&dir, |name, kind| {
                if self.layout.hides(folder, name, kind) {
                    hidden.push(folder.join(name));
                } else if kind == fs::Kind::Folder && levels > 1 && inner.len() < MAX_FOLDERS {
                    inner.push(folder.join(name));
                }
            })
        });
        inner
            .iter()
            .for_each(|folder| self.add_secrets_near_top(folder, levels - 1, hidden));
    }

    /// Lets an operation's program use the folders that hold its own settings and login.
    pub(super) fn open_own_folders(&self, plan: &mut Plan, folders: &[Anchored]) {
        let own = self.places(|level| level == Level::Own);
        for folder in self.listed(folders) {
            if !own.iter().any(|place| folder.starts_with(place)) {
                plan.hidden
                    .retain(|place| !place.starts_with(&folder) || own.contains(place));
                plan.write.push(folder);
            }
        }
    }

    fn places(&self, wanted: impl Fn(Level) -> bool) -> Vec<PathBuf> {
        let places = self
            .layout
            .protected_places()
            .iter()
            .filter(|place| wanted(place.level))
            .map(|place| &place.path);
        // Programs need /proc, and Landlock bars others' memory and files there by itself. Guarding
        // Windows's missing profile folders would only keep new files out of ~/Documents.
        let guarded = |path: &&PathBuf| {
            let name = path.as_os_str().as_encoded_bytes();
            name != b"/proc" && (!name.ends_with(b"PowerShell") || path.exists())
        };
        places.filter(guarded).cloned().collect()
    }

    fn listed(&self, paths: &[Anchored]) -> Vec<PathBuf> {
        self.settled(
            paths
                .iter()
                .map(|path| path.expanded(self.home()))
                .collect(),
        )
    }

    /// The real paths of those that exist, unless a link that a command could have made leads there.
    pub(super) fn settled(&self, paths: Vec<PathBuf>) -> Vec<PathBuf> {
        let is_planted = |part: &Path| {
            let real_place = || Some(real(part.parent()?)?.join(part.file_name()?));
            part.is_symlink()
                && real_place().is_none_or(|link| super::is_client_writable(&self.policy, &link))
        };
        let settled = |path: PathBuf| {
            real(&path).filter(|real| *real == path || !path.ancestors().any(is_planted))
        };
        paths.into_iter().filter_map(settled).collect()
    }
}

/// A folder for one command, and its real path.
pub(super) fn temp_folder(prefix: &str) -> std::io::Result<(tempfile::TempDir, PathBuf)> {
    let folder = tempfile::Builder::new()
        .prefix(prefix)
        .suffix(".tmp")
        .tempdir()?;
    private::restrict_dir(folder.path())?;
    let real = dunce::canonicalize(folder.path())?;
    Ok((folder, real))
}
