//! Which rule a command line falls under, for a given profile.

use std::path::{Path, PathBuf};

use edgeward_common::text::printable;

use super::{Basis, Context, ExecError, Job, is_client_writable, rules};
use crate::{
    access::{approvals::Request, permit::Profile},
    config::{
        commands::{Added, Allowed, Rights, split::Word},
        expand_home,
    },
};

pub enum Decision {
    Run(Job),
    /// No rule allows it. The job may run once the owner has approved `argv`.
    Ask {
        job: Job,
        argv: Vec<String>,
        why: String,
    },
}

impl Context {
    /// Whether the profile may run any line, with no question asked.
    pub fn has_shell(&self, profile: Profile) -> bool {
        profile == Profile::Autonomous
            || profile == Profile::Develop && super::why_unconfined(&self.policy.config).is_none()
    }

    pub fn shell_job(&self, line: &str, profile: Profile) -> Result<(Decision, Basis), ExecError> {
        let argv = Request::of_line(line, false, self.cwd.clone()).argv;
        let shell = self.program("bash").or_else(|_| self.program("sh"))?;
        let rights = Rights {
            unconfined: profile == Profile::Autonomous,
            ..Rights::default()
        };
        let job = self.job(shell, &argv, rights)?;
        Ok((Decision::Run(job), Basis::Line(argv)))
    }

    pub fn decide(
        &self,
        words: Vec<Word>,
        profile: Profile,
    ) -> Result<(Decision, Basis), ExecError> {
        let (argv, notes) = self.expand(words, profile)?;
        let mut decision = self.decide_on(argv.clone(), profile)?;
        let (Decision::Run(job) | Decision::Ask { job, .. }) = &mut decision;
        job.notes.extend(notes);
        let basis = match decision {
            Decision::Run(_) => Basis::Line(argv),
            Decision::Ask { .. } => Basis::Approval(argv),
        };
        Ok((decision, basis))
    }

    /// Those of the added rule that a line falls under.
    pub(super) fn rights_by_rule(&self, argv: &[String], profile: Profile) -> Option<Rights> {
        self.longest_prefix(argv, profile)
            .or_else(|| Some(self.trusted_script(argv, profile)?.1))
    }

    fn decide_on(&self, argv: Vec<String>, profile: Profile) -> Result<Decision, ExecError> {
        let program = argv.first().map_or("", String::as_str);
        refuse_shell_words(program)?;
        if profile == Profile::Autonomous {
            let mut job = self.job(
                self.program(program)?,
                &argv,
                Rights {
                    unconfined: true,
                    ..Rights::default()
                },
            )?;
            job.answers_with_one =
                rules::parse(&argv).is_ok_and(|parsed| parsed.rule.answers_with_one);
            return Ok(Decision::Run(job));
        }
        if let Some((program, rights, scripts)) = self.added(&argv, profile)? {
            let mut job = self.job(program, &argv, rights)?;
            job.plans()
                .for_each(|plan| plan.read.extend(scripts.clone()));
            return Ok(Decision::Run(job));
        }
        let why = match rules::parse(&argv) {
            Ok(parsed) => return self.default_job(parsed).map(Decision::Run),
            Err(why) => why,
        };
        if profile == Profile::Observe {
            return Err(ExecError::Refused(format!(
                "{why} This connection has the `observe` profile, which runs only read-only commands."
            )));
        }
        // The owner is not asked about what could not run anyway.
        match self
            .program(program)
            .and_then(|program| self.job(program, &argv, Rights::default()))
        {
            Ok(job) => Ok(Decision::Ask { job, argv, why }),
            Err(obstacle) => Err(ExecError::Refused(format!("{why} {obstacle}"))),
        }
    }

    /// The longest prefix that fits, or else a trusted folder that holds the program.
    fn added(
        &self,
        argv: &[String],
        profile: Profile,
    ) -> Result<Option<(PathBuf, Rights, Option<PathBuf>)>, ExecError> {
        if let Some(rights) = self.longest_prefix(argv, profile) {
            return Ok(Some((self.program(&argv[0])?, rights, None)));
        }
        Ok(self.trusted_script(argv, profile))
    }

    fn rules_for(&self, profile: Profile) -> impl Iterator<Item = &Added> {
        let rules = self.policy.config.commands.allow.iter();
        rules.filter(move |added| added.rights.read_only || profile >= Profile::Operate)
    }

    fn longest_prefix(&self, argv: &[String], profile: Profile) -> Option<Rights> {
        let same = |(allowed, typed): (&String, &String)| {
            allowed == typed
                || allowed.starts_with('~')
                    && expand_home(Path::new(allowed), self.home()) == Path::new(typed)
        };
        let prefixes = self
            .rules_for(profile)
            .filter_map(|added| match &added.what {
                Allowed::Prefix(prefix)
                    if (prefix.words.len() == argv.len()
                        || prefix.words.len() < argv.len() && !added.exact)
                        && prefix.words.iter().zip(argv).all(same) =>
                {
                    Some(((prefix.words.len(), added.exact), added.rights))
                }
                _ => None,
            });
        Some(prefixes.max_by_key(|(fit, _)| *fit)?.1)
    }

    fn trusted_script(
        &self,
        argv: &[String],
        profile: Profile,
    ) -> Option<(PathBuf, Rights, Option<PathBuf>)> {
        self.rules_for(profile).find_map(|added| {
            let Allowed::Scripts(folder) = &added.what else {
                return None;
            };
            let folder = dunce::canonicalize(folder.expanded(self.home())).ok()?;
            let script = self.script_in(&folder, &argv[0])?;
            (!is_client_writable(&self.policy, &script)).then_some((
                script,
                added.rights,
                Some(folder),
            ))
        })
    }
}

fn refuse_shell_words(program: &str) -> Result<(), ExecError> {
    let advice = match program {
        "cd" | "pushd" => "Set `cwd` instead.",
        "export" | "source" | "." | "set" | "unset" | "alias" => {
            "Nothing carries over from one call to the next."
        }
        _ if program.split_once('=').is_some_and(|(name, _)| {
            name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        }) =>
        {
            "Use a flag of the program instead, or ask the owner to pass the variable on with `commands.env`."
        }
        _ => return Ok(()),
    };
    Err(ExecError::Refused(format!(
        "There is no shell, so `{}` can't be used. {advice}",
        printable(program, 80)
    )))
}
