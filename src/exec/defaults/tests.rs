//! Lines are judged here against a real folder, and never run.

use std::{fs, os::unix::fs::symlink, sync::Arc};

use super::*;
use crate::{
    access::{permit::Profile, policy::Policy},
    config::{
        Config,
        commands::{EnvTrust, split::split},
    },
    exec::rules,
    workspace::{Folder, Workspace, WorkspaceSpec},
};

/// All that is out of view holds this text.
const SECRET: &str = "secret";

struct Project {
    home: tempfile::TempDir,
    context: Context,
}

impl Project {
    fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        let real_home = home.path().canonicalize().unwrap();
        let cwd = real_home.join("p");
        let open = ["a.txt", "b.txt", "-", "-n", "é", "src/a.rs", "docs/a.rs"];
        let secret = ["../out/a.rs", ".env", "src/.env", "docs/.ssh/a.rs"];
        for (names, text) in [(&open[..], "open"), (&secret[..], SECRET)] {
            for path in names.iter().map(|name| cwd.join(name)) {
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, text).unwrap();
            }
        }
        for (link, target) in [("in", "src"), ("up", "../out"), ("src/e", "../.env")] {
            symlink(target, cwd.join(link)).unwrap();
        }
        let workspace = Workspace::open(WorkspaceSpec {
            folders: vec![Folder {
                path: cwd.clone(),
                read_only: false,
            }],
            home: real_home.clone(),
            ..WorkspaceSpec::default()
        });
        let context = Context {
            layout: workspace.layout(),
            policy: Arc::new(Policy {
                config: Config::default(),
                edge: edgeward_ingress::choose(None, None, None),
                workspace,
                request_timeout: Default::default(),
            }),
            cwd,
            owner_port: 0,
            env_trust: EnvTrust::of(&real_home),
            caches: real_home.join("caches"),
            journal: crate::workspace::journal::Journal::open(
                crate::store::Store::open(&real_home).unwrap(),
                &real_home,
            ),
            scratches: Default::default(),
            cancel: Default::default(),
            caller: None,
        };
        Self { home, context }
    }

    /// The words of each run, less those that are always passed. None if the line is refused.
    fn runs(&self, line: &str) -> Option<Vec<Vec<String>>> {
        let words = split(line).ok()?;
        let (argv, _) = self.context.expand(words, Profile::Operate).ok()?;
        // To judge a git command takes running git.
        let parsed = rules::parse(&argv).ok().filter(|_| argv[0] != "git")?;
        let always = parsed.rule.always.split_whitespace().count();
        let job = self.context.default_job(parsed).ok()?;
        let words = |step: &Command| {
            let args = step.args[always..].iter();
            std::iter::once(argv[0].clone())
                .chain(args.map(|arg| arg.to_str().unwrap().to_owned()))
                .collect()
        };
        Some(job.steps.iter().map(words).collect())
    }

    /// Asks the file system where the operands lead, and not the policy.
    fn assert_in_view(&self, run: &[String]) {
        let given = rules::parse(run).expect("what runs obeys the rule");
        if given.rule.operands == Operands::Text || given.rule.reports {
            return;
        }
        if given.program == "grep" {
            assert!(given.has(&["-e", "--regexp"]), "a file is the pattern");
            assert!(!given.has(&["-r", "-R", "--recursive"]));
        }
        let skipped: Vec<_> = given.values(&["-x", "--exclude"]).collect();
        let is_recursive = given.has(&["-r", "--recursive"]);
        let mut waiting: Vec<_> = (given.operands.iter())
            .map(|word| (self.context.cwd.join(word), true))
            .collect();
        while let Some((path, is_operand)) = waiting.pop() {
            let Ok(real) = path.canonicalize() else {
                continue;
            };
            assert!(real.starts_with(&self.context.cwd), "{run:?}: {real:?}");
            assert!(!real.ends_with(".ssh"), "{run:?}");
            assert!(
                !fs::read_to_string(&real).is_ok_and(|text| text == SECRET),
                "{run:?}"
            );
            if given.program == "diff" && (is_operand || is_recursive) {
                let inside = real.read_dir().into_iter().flatten().flatten();
                let opened =
                    inside.filter(|entry| !skipped.iter().any(|name| entry.file_name() == **name));
                waiting.extend(opened.map(|entry| (entry.path(), false)));
            }
        }
    }
}

#[test]
fn a_program_is_given_what_the_line_means() {
    let project = Project::new();
    let home = project.home.path().canonicalize().unwrap();
    for (line, expected) in [
        ("cat src/* -n", Some("cat -n -- src/a.rs")),
        ("cat ?", Some("cat -- ./- é")),
        (
            "cat \\\n~/p/a.txt",
            Some(&*format!("cat -- {}/p/a.txt", home.display())),
        ),
        ("cat up/a.rs", None),
        ("grep -r x in", Some("grep -e x -H -- in/a.rs")),
        ("grep -r --include=- x", Some("grep -e x -H -- ./-")),
        ("grep -r", None),
        (
            "diff src in/",
            Some("diff -x .env -x e -x .env -x e -- src in/"),
        ),
    ] {
        let runs = project.runs(line).map(|runs| runs.concat().join(" "));
        assert_eq!(runs.as_deref(), expected, "{line}");
    }
}

#[test]
fn fuzz_operands() {
    let project = Project::new();
    let seeds = [
        "cat a.txt in/../b.txt ~/p/é",
        "head -5 */* .* ../*/*",
        "wc -l src/e up/a.rs .env",
        "sort -u -- -n",
        "stat -L in docs/.ssh",
        "ls -laR src",
        "du -d 1 docs",
        "find docs -maxdepth 1 -name '*.rs'",
        "grep -rn x . --include='*.rs' --exclude-dir=src",
        "grep -e x -- [a-b].txt",
        "diff -Nr src docs -x a.rs",
        "diff . a.txt",
    ];
    let with_flags = rules::tests::flag_lines()
        .filter(|line| !line.starts_with("git"))
        .map(|line| format!("{line} a.txt src/e"));
    edgeward_fuzz::text(with_flags.chain(seeds.map(str::to_owned)), |line| {
        for run in project.runs(line).unwrap_or_default() {
            project.assert_in_view(&run);
        }
    });
}
