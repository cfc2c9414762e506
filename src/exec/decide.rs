//! How a line may run for a given client: by its commands' rules, in a shell, or once approved.

use std::path::{Path, PathBuf};

use edgeward_common::text::printable;

use super::{
    Basis, Context, ExecError, Input, Job, is_client_writable,
    line::{Line, Simple},
    rules,
    script::{Others, Script, is_builtin},
};
use crate::{
    access::{
        approvals::{Request, Subject},
        permit::{Permit, Profile},
    },
    config::{
        commands::{Added, Allowed, Rights, split::Word},
        expand_home,
    },
};

const NEEDS_SHELL: &str = "This line needs a shell. Without one, allowed commands can be joined only by `|`, `&&`, `||` and `;`, with `cd`, `2>&1` and `2>/dev/null`; a `$` is text in single quotes.";
const LEFT_AS_TEXT: &str =
    "No shell ran this, so `$` and backticks inside double quotes were text.";
const DETACHED: &str = "What `&` started ended with the line. To keep a server running, give it a call of its own, with `background` and no `&`.";
const LONE_CD: &str = "`cd` lasts for one line. Set `cwd`, or start each line with `cd DIR &&`.";

pub struct Decision {
    pub script: Script,
    /// What the owner must approve first, and a sentence that says why.
    pub ask: Option<(Subject, String)>,
}

/// An added rule, as it applies to one command.
pub(super) struct Rule {
    pub rights: Rights,
    /// Input would be one more argument, so such a command gets none.
    exact: bool,
    /// The script that the command names, and its trusted folder.
    script: Option<(PathBuf, PathBuf)>,
}

impl Rule {
    /// Whether it gives something that a shell in the sandbox lacks.
    fn is_wide(&self) -> bool {
        !Rights::default().include(self.rights)
    }
}

impl Context {
    /// Whether the profile may run any line, with no question asked.
    pub(super) fn has_shell(&self, profile: Profile) -> bool {
        profile == Profile::Autonomous
            || profile == Profile::Develop && super::why_unconfined(&self.policy.config).is_none()
    }

    pub fn decide(&self, text: &str, input: Input, client: &Permit) -> Result<Decision, ExecError> {
        let rules = self.rules_for(client.principal().profile);
        let allowed = Vec::from_iter(rules.filter_map(program_of));
        let line =
            Line::parse(text, &allowed).map_err(|error| ExecError::Refused(error.to_string()))?;
        let mut decision = self.decide_on(text, &line, input, client)?;
        let is_lone_cd = line.lone().is_some_and(|command| command.program() == "cd");
        for (applies, note) in [(line.detaches, DETACHED), (is_lone_cd, LONE_CD)] {
            decision
                .script
                .notes
                .extend(applies.then(|| note.to_owned()));
        }
        Ok(decision)
    }

    fn decide_on(
        &self,
        text: &str,
        line: &Line,
        input: Input,
        client: &Permit,
    ) -> Result<Decision, ExecError> {
        let run = |script| Ok(Decision { script, ask: None });
        let profile = client.principal().profile;
        if self.has_shell(profile) {
            return run(self.whole_line(text, line, input, client, false)?);
        }
        let why = match self.by_rules(line, input, profile) {
            Ok(only_reads) => {
                let input = if only_reads { Input::None } else { input };
                let mut script = Script::of_line(self, client, line, input, None)?;
                script.only_reads = only_reads;
                let has_expansion = line.commands().any(Simple::has_expansion);
                (script.notes).extend(has_expansion.then(|| LEFT_AS_TEXT.to_owned()));
                return run(script);
            }
            Err(why) => why,
        };
        let request = Request::of_line(text.trim(), input == Input::Terminal, self.cwd.clone());
        // Where only that is approved, the owner has not seen what would be typed into it.
        let input = if input == Input::Pipe {
            Input::None
        } else {
            input
        };
        if let Some(rule) = self.rule(&request.argv, profile, false)
            && rule.exact
        {
            let job = self.shell_job(text, line, input, rule.rights)?;
            let basis = Basis::Line(request.argv);
            return run(Script::of_job(&self.working_in(line), client, job, basis));
        }
        if profile == Profile::Observe {
            return Err(ExecError::Refused(format!(
                "{why} This connection has the `observe` profile, which runs only read-only commands."
            )));
        }
        let lone = (line.lone()).filter(|lone| input == Input::None && !lone.has_expansion());
        let prepared = match lone {
            Some(command) => self.lone_command(command, client),
            None => (self.whole_line(text, line, input, client, true))
                .map(|script| (script, request, self.line_project(line))),
        };
        // The owner is not asked about what could not run anyway.
        let (script, request, project) =
            prepared.map_err(|obstacle| ExecError::Refused(format!("{why} {obstacle}")))?;
        let subject = Subject {
            project: self.policy.config.commands.sandbox.then_some(project),
            ..Subject::from(&request)
        };
        Ok(Decision {
            script,
            ask: Some((subject, why)),
        })
    }

    /// Whether all its commands are default ones, or why one has no rule. Their paths are judged
    /// when each is due, since an earlier one may change what they lead to.
    fn by_rules(&self, line: &Line, input: Input, profile: Profile) -> Result<bool, String> {
        let mut only_reads = true;
        for (context, command, is_fed) in self.each_command(line, input).ok_or(NEEDS_SHELL)? {
            let argv = context.unexpanded(&command.words);
            if context.rule(&argv, profile, is_fed).is_some() {
                only_reads = false;
            } else if !is_builtin(&argv[0]) {
                rules::parse(&argv).map_err(|why| self.with_near_rules(why, &argv, profile))?;
            }
        }
        Ok(only_reads)
    }

    /// With the folder that it will most likely run in, and whether it is given input.
    fn each_command<'a>(
        &self,
        line: &'a Line,
        input: Input,
    ) -> Option<Vec<(Self, &'a Simple, bool)>> {
        let (mut context, mut all) = (self.clone(), Vec::new());
        for pipeline in line.pipelines.as_ref()? {
            for (index, command) in pipeline.commands.iter().enumerate() {
                all.push((
                    context.clone(),
                    command,
                    index > 0 || input == Input::Terminal,
                ));
                if let [cd, folder] = &command.words[..]
                    && cd.text == "cd"
                {
                    context = context.inside(folder).unwrap_or(context);
                }
            }
        }
        Some(all)
    }

    fn unexpanded(&self, words: &[Word]) -> Vec<String> {
        words.iter().map(|word| self.with_home(word)).collect()
    }

    fn with_home(&self, word: &Word) -> String {
        match word.from_home {
            true => format!("{}{}", self.home().display(), &word.text[1..]),
            false => word.text.clone(),
        }
    }

    pub(super) fn inside(&self, folder: &Word) -> Result<Self, ExecError> {
        Ok(Self {
            cwd: super::folder(&self.layout, &self.with_home(folder), Some(&self.cwd))?,
            ..self.clone()
        })
    }

    /// Where a line works, which a leading `cd` decides.
    pub fn working_folder(&self, text: &str) -> PathBuf {
        Line::parse(text, &[]).map_or_else(|_| self.cwd.clone(), |line| self.working_in(&line).cwd)
    }

    fn working_in(&self, line: &Line) -> Self {
        let inside = (line.folder.as_ref()).and_then(|folder| self.inside(folder).ok());
        inside.unwrap_or_else(|| self.clone())
    }

    fn line_project(&self, line: &Line) -> PathBuf {
        self.working_in(line).project_of(&[])
    }

    /// What the owner approves is its arguments, with wildcards expanded.
    fn lone_command(
        &self,
        command: &Simple,
        client: &Permit,
    ) -> Result<(Script, Request, PathBuf), ExecError> {
        let (argv, left_out) = self.expand(command.words.clone(), client.principal().profile)?;
        let mut job = self.job(self.program(&argv[0])?, &argv, Rights::default())?;
        job.notes.extend(left_out);
        job.approved = true;
        let project = self.project_of(&argv);
        let script = Script::of_job(self, client, job, Basis::Approval(argv.clone()));
        let request = Request {
            operation: None,
            argv,
            cwd: self.cwd.clone(),
        };
        Ok((script, request, project))
    }

    /// For a line that may run whatever it holds.
    fn whole_line(
        &self,
        text: &str,
        line: &Line,
        input: Input,
        client: &Permit,
        approved: bool,
    ) -> Result<Script, ExecError> {
        let profile = client.principal().profile;
        let others = Others {
            project: self.line_project(line),
            rights: Rights {
                unconfined: profile == Profile::Autonomous,
                ..Rights::default()
            },
            approved,
        };
        if self.is_better_without_shell(line, input, profile) {
            return Script::of_line(self, client, line, input, Some(others));
        }
        let mut job = self.shell_job(text, line, input, others.rights)?;
        job.approved = approved;
        let argv = Request::of_line(text, false, PathBuf::new()).argv;
        Ok(Script::of_job(
            &self.working_in(line),
            client,
            job,
            others.basis(argv),
        ))
    }

    /// In a shell, a command would lose the network or the freedom that its own rule gives it. And
    /// Windows may have no such shell.
    fn is_better_without_shell(&self, line: &Line, input: Input, profile: Profile) -> bool {
        let Some(commands) = self.each_command(line, input) else {
            return false;
        };
        let is_wide = |(context, command, is_fed): &(Self, &Simple, bool)| {
            let rule = context.rule(&context.unexpanded(&command.words), profile, *is_fed);
            rule.is_some_and(|rule| rule.is_wide())
        };
        match profile {
            Profile::Autonomous => cfg!(windows),
            _ => !line.commands().any(Simple::has_expansion) && commands.iter().any(is_wide),
        }
    }

    fn shell_job(
        &self,
        text: &str,
        line: &Line,
        input: Input,
        rights: Rights,
    ) -> Result<Job, ExecError> {
        let shell = self.program("bash").or_else(|_| self.program("sh"))?;
        let argv = ["bash", "-c", text].map(str::to_owned);
        let mut job = self.working_in(line).job(shell, &argv, rights)?;
        for step in &mut job.steps {
            // The line does its own `cd`.
            step.cwd = self.cwd.clone();
            step.arg0 = (step.program.file_name()).map(|name| name.to_string_lossy().into_owned());
        }
        job.input = input;
        job.answers_with_one = (line.commands().next_back())
            .is_some_and(|last| rules::answers_with_one(last.program()));
        Ok(job)
    }

    /// The job of one command in a line that runs with no shell.
    pub(super) fn command_job(
        &self,
        command: &Simple,
        profile: Profile,
        input: Input,
        is_piped: bool,
        others: Option<&Others>,
    ) -> Result<(Job, Basis), ExecError> {
        let (argv, left_out) = self.expand(command.words.clone(), profile)?;
        let rule = self.rule(&argv, profile, is_piped || input == Input::Terminal);
        let rule = rule
            .filter(|rule| others.is_none_or(|others| rule.is_wide() && !others.rights.unconfined));
        let (mut job, basis) = match (rule, others) {
            (Some(rule), _) => {
                let (script, folder) = rule.script.unzip();
                let program = script.map_or_else(|| self.program(&argv[0]), Ok)?;
                let mut job = self.job(program, &argv, rule.rights)?;
                job.plans()
                    .for_each(|plan| plan.read.extend(folder.clone()));
                job.input = if rule.exact { Input::None } else { input };
                (job, Basis::Line(argv))
            }
            (None, Some(others)) => {
                let program = self.program(&argv[0])?;
                let mut job = self.job_in(&others.project, program, &argv, others.rights)?;
                (job.input, job.approved) = (input, others.approved);
                job.answers_with_one = rules::answers_with_one(&argv[0]);
                (job, others.basis(argv))
            }
            (None, None) => {
                let parsed = rules::parse(&argv).map_err(ExecError::Refused)?;
                (self.default_job(parsed)?, Basis::Line(argv))
            }
        };
        job.notes.extend(left_out);
        Ok((job, basis))
    }

    /// The longest prefix that fits, or else a trusted folder that holds the program.
    pub(super) fn rule(&self, argv: &[String], profile: Profile, is_fed: bool) -> Option<Rule> {
        self.longest_prefix(argv, profile, is_fed)
            .or_else(|| self.trusted_script(argv, profile))
    }

    fn rules_for(&self, profile: Profile) -> impl Iterator<Item = &Added> {
        let rules = self.policy.config.commands.allow.iter();
        rules.filter(move |added| added.rights.read_only || profile >= Profile::Operate)
    }

    fn longest_prefix(&self, argv: &[String], profile: Profile, is_fed: bool) -> Option<Rule> {
        let same = |(allowed, typed): (&String, &String)| {
            allowed == typed
                || allowed.starts_with('~')
                    && expand_home(Path::new(allowed), self.home()) == Path::new(typed)
        };
        let prefixes = self
            .rules_for(profile)
            .filter_map(|added| match &added.what {
                Allowed::Prefix(prefix)
                    if prefix.words.len() <= argv.len()
                        && (!added.exact || prefix.words.len() == argv.len() && !is_fed)
                        && prefix.words.iter().zip(argv).all(same) =>
                {
                    Some(((prefix.words.len(), added.exact), added.rights))
                }
                _ => None,
            });
        let ((_, exact), rights) = prefixes.max_by_key(|(fit, _)| *fit)?;
        Some(Rule {
            rights,
            exact,
            script: None,
        })
    }

    fn trusted_script(&self, argv: &[String], profile: Profile) -> Option<Rule> {
        self.rules_for(profile).find_map(|added| {
            let Allowed::Scripts(folder) = &added.what else {
                return None;
            };
            let folder = dunce::canonicalize(folder.expanded(self.home())).ok()?;
            let script = self.script_in(&folder, &argv[0])?;
            (!is_client_writable(&self.policy, &script)).then_some(Rule {
                rights: added.rights,
                exact: false,
                script: Some((script, folder)),
            })
        })
    }

    /// Names the rules for the same program, as `npm install` to one who typed `npm i`.
    fn with_near_rules(&self, why: String, argv: &[String], profile: Profile) -> String {
        const MAX_NAMED: usize = 5;
        let near = (self.rules_for(profile)).filter(|added| program_of(added) == Some(&argv[0]));
        let named = near.take(MAX_NAMED).map(|added| {
            let exactly = if added.exact {
                " (exactly so, with no input)"
            } else {
                ""
            };
            format!("`{}`{exactly}", printable(&added.what.to_string(), 200))
        });
        match Vec::from_iter(named).join(", ") {
            near if near.is_empty() => why,
            near => format!(
                "`{}` is not allowed as typed. The owner has allowed {near}; use that if it does the same.",
                printable(&argv.join(" "), 80)
            ),
        }
    }
}

fn program_of(added: &Added) -> Option<&str> {
    match &added.what {
        Allowed::Prefix(prefix) => Some(&prefix.words[0]),
        Allowed::Scripts(_) => None,
    }
}
