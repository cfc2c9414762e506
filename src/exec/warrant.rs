//! What a run was allowed when it started, and whether the owner still allows all of it.
//!
//! A process keeps the rights that it started with, so the only way to take one back is to end it.

use std::{path::PathBuf, sync::Arc};

use super::{Context, Job};
use crate::{
    access::{
        permit::{Principal, Profile},
        policy::Policy,
    },
    config::commands::{Recipe, Rights},
    tasks::Recheck,
    workspace::{Layout, escaped},
};

/// Why a command may run.
pub enum Basis {
    /// A default command, an added one, or a profile with a shell.
    Line(Vec<String>),
    Approval(Vec<String>),
    Operation(String),
}

struct Warrant {
    context: Context,
    basis: Basis,
    profile: Profile,
    /// None for a default command.
    rights: Option<Rights>,
    /// All that it can open, where that is less than its client's folders.
    operands: Option<Vec<PathBuf>>,
}

impl Context {
    pub(super) fn recheck(&self, basis: Basis, job: &mut Job, client: &Principal) -> Recheck {
        let is_default = job.only_reads();
        let unconfined = Rights {
            unconfined: true,
            ..Rights::default()
        };
        let has_operands = is_default && job.plans().next().is_some();
        let operands = has_operands.then(|| {
            job.plans()
                .flat_map(|plan| plan.read.iter().chain(&plan.list).cloned())
                .collect()
        });
        let warrant = Warrant {
            context: self.clone(),
            basis,
            profile: client.profile,
            rights: (!is_default).then(|| job.confined.unwrap_or(unconfined)),
            operands,
        };
        let mut judged = (
            Arc::clone(&self.policy),
            client.profile,
            client.folders.clone(),
        );
        Box::new(move |policy, client| {
            let limits = (client.profile, &client.folders);
            if Arc::ptr_eq(policy, &judged.0) && limits == (judged.1, &judged.2) {
                return None;
            }
            judged = (Arc::clone(policy), client.profile, client.folders.clone());
            warrant.lapse(policy, client)
        })
    }
}

impl Warrant {
    fn lapse(&self, policy: &Arc<Policy>, client: &Principal) -> Option<String> {
        let now = self.context.under(policy, client);
        self.lost_rule(&now, client.profile)
            .or_else(|| self.lost_folder(&now.layout))
            .or_else(|| self.lost_setting(policy))
    }

    fn lost_rule(&self, now: &Context, profile: Profile) -> Option<String> {
        let held = self.rights?;
        let (before, config) = (&self.context.policy.config, &now.policy.config);
        let allowed = match &self.basis {
            Basis::Operation(id) if profile >= Profile::Operate => {
                let recipe = config.operations.enabled().remove(id.as_str());
                let was = before.operations.enabled().remove(id.as_str());
                match (was, recipe) {
                    (Some(was), Some(recipe)) if runs_the_same(&was, &recipe) => {
                        Some(recipe.rights())
                    }
                    _ => return Some(format!("the owner removed or changed the operation `{id}`")),
                }
            }
            Basis::Operation(_) => None,
            _ if profile == Profile::Autonomous => return None,
            Basis::Line(argv) | Basis::Approval(argv) => {
                let is_approved = matches!(self.basis, Basis::Approval(_))
                    && profile >= Profile::Operate
                    || now.has_shell(profile);
                let by_rule = now.rule(argv, profile, false).map(|rule| rule.rights);
                let by_approval = is_approved.then(Rights::default);
                (by_rule
                    .filter(|rights| rights.include(held))
                    .or(by_approval))
                .or(by_rule)
            }
        };
        let allowed = allowed.map(|rights| Rights {
            unconfined: rights.unconfined || !config.commands.sandbox,
            ..rights
        });
        if allowed.is_some_and(|allowed| allowed.include(held)) {
            None
        } else if profile < self.profile {
            Some(format!(
                "the owner lowered its client's profile to `{profile}`"
            ))
        } else if allowed.is_some() {
            Some("the owner narrowed the rights that it ran with".to_owned())
        } else {
            Some("the owner removed or narrowed the rule that allowed it".to_owned())
        }
    }

    fn lost_folder(&self, now: &Layout) -> Option<String> {
        let before = &*self.context.layout;
        let real = |layout: &Layout| -> Vec<PathBuf> {
            layout.roots().map(|root| root.real.clone()).collect()
        };
        let is_closed = |path: &&PathBuf| {
            let by_content = |text| now.operand(text, None).is_err_and(|why| why.is_refusal());
            before.can_read(path) && (!now.can_read(path) || path.to_str().is_some_and(by_content))
        };
        let (folders, new_folders) = (real(before), real(now));
        let readable = self.operands.as_ref().unwrap_or(&folders);
        if let Some(path) = readable.iter().find(is_closed) {
            let path = escaped(path.as_os_str());
            return Some(format!(
                "the owner no longer lets its client read {path}, which it could read"
            ));
        }
        self.rights.filter(|rights| !rights.read_only)?;
        let frozen = (folders.iter().chain(&new_folders))
            .find(|path| before.can_read(path) && before.can_write(path) && !now.can_write(path))?;
        let path = escaped(frozen.as_os_str());
        Some(format!(
            "the owner made {path} read-only, and it could write there"
        ))
    }

    /// A default command's operands are judged one by one, so no list concerns it.
    fn lost_setting(&self, now: &Policy) -> Option<String> {
        fn shrank<T: PartialEq>(before: &[T], now: &[T]) -> bool {
            before.iter().any(|entry| !now.contains(entry))
        }
        let (before, now) = (&self.context.policy.config, &now.config);
        let confined = self.rights.filter(|rights| !rights.unconfined);
        let obeys_protections = confined.is_some() || self.rights.is_none();
        if obeys_protections
            && self.operands.is_none()
            && shrank(&before.files.unprotect, &now.files.unprotect)
        {
            return Some("the owner protected a path again that was unprotected for it".to_owned());
        }
        let (before, now) = (&before.commands, &now.commands);
        let lists = [
            (
                "read",
                confined.is_some() && shrank(&before.read, &now.read),
            ),
            (
                "write",
                confined.is_some() && shrank(&before.write, &now.write),
            ),
            (
                "env",
                self.rights.is_some() && shrank(&before.env, &now.env),
            ),
        ];
        let (key, _) = lists.into_iter().find(|(_, is_lost)| *is_lost)?;
        Some(format!(
            "the owner removed an entry of `commands.{key}` that it had been given"
        ))
    }
}

/// Apart from its rights, and from what matters only before a run starts or after it ends.
fn runs_the_same(was: &Recipe, now: &Recipe) -> bool {
    (&was.argv, &was.env, &was.cwd) == (&now.argv, &now.env, &now.cwd)
        && was
            .params
            .values()
            .map(|param| &param.kind)
            .eq(now.params.values().map(|param| &param.kind))
        && was
            .own_folders
            .iter()
            .all(|folder| now.own_folders.contains(folder))
        && (was.destructive || !now.destructive)
}
