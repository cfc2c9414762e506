//! Fetch, pull, clone and push, over real sshd and git's own HTTP backend.

use super::lab::{Lab, fails, request_in, works};
use crate::{
    commands::{allow, by_hand, script},
    support::{Mcp, assert_has, assert_lacks},
};

const HTTPS: &str = "https://git.test/app.git";

/// Commits as the owner.
async fn commit(lab: &Lab, name: &str) {
    let lines = format!("cd app; echo {name} >{name}.txt; git add -A; git commit -qm 'Add {name}'");
    by_hand(&lab.world, &lines).await;
}

async fn over_https() -> Lab {
    let lab = Lab::new().await;
    lab.store_password().await;
    lab.make_project(HTTPS).await;
    lab
}

async fn pulls_freely_and_asks_to_push(lab: &Lab, mcp: &Mcp) {
    lab.colleague_pushes(
        "app",
        "echo second >second.txt; git tag -am v1 v1; git push -q --tags",
    )
    .await;
    assert_has(
        &works(mcp, "git pull && cat second.txt && git tag").await,
        "second\nv1\n",
    );
    assert_has(&works(mcp, "git pull").await, "Already up to date");
    let line = "echo mine >mine.txt && git add -A && git commit -qm 'Add mine' && git push";
    let stopped = fails(mcp, line).await;
    assert_eq!(lab.at_remote("log -1 --format=%s").await, "By a colleague");
    let shown = lab.owner("approvals list").await;
    for part in ["origin (", "branch main", "Add mine", "mine.txt"] {
        assert_has(&shown, part);
    }
    assert_lacks(&shown, "second.txt");
    assert_lacks(&shown, "hunter2");
    lab.approve(&stopped, "").await;
    works(mcp, "git push").await;
    let here = by_hand(&lab.world, "git -C app rev-parse origin/main main | uniq").await;
    assert_eq!(lab.at_remote("rev-parse main").await, here.trim());
    assert_has(&lab.owner("audit --json").await, here.trim());
}

#[tokio::test]
async fn over_https_with_a_credential_helper() {
    let lab = over_https().await;
    let (_instance, mcp) = lab.serve().await;
    pulls_freely_and_asks_to_push(&lab, &mcp).await;
    fails(
        &mcp,
        "printf 'url=https://git.test\\n' | git credential fill",
    )
    .await;
}

#[tokio::test]
async fn over_https_with_a_token_in_the_url() {
    let lab = Lab::new().await;
    lab.make_project("https://me:hunter2-git-token@git.test/app.git")
        .await;
    let (_instance, mcp) = lab.serve().await;
    pulls_freely_and_asks_to_push(&lab, &mcp).await;
}

#[tokio::test]
async fn over_ssh_with_an_agent() {
    let mut lab = Lab::new().await;
    lab.start_sshd().await;
    lab.make_project(&lab.ssh_url("app")).await;
    let socket = lab.world.dir.join("agent");
    let mut command = lab.world.program("ssh-agent");
    let agent = crate::support::Process::spawn(command.arg("-Da").arg(&socket));
    agent.printed("SSH_AUTH_SOCK").await;
    lab.world.set("SSH_AUTH_SOCK", socket);
    by_hand(&lab.world, "ssh-add ~/.ssh/id; rm ~/.ssh/id").await;
    let (_instance, mcp) = lab.serve().await;
    pulls_freely_and_asks_to_push(&lab, &mcp).await;
}

#[tokio::test]
async fn in_a_folder_that_is_not_shared() {
    let lab = Lab::new().await;
    lab.make_project("../../far/app.git").await;
    lab.make_remote("private").await;
    let (_instance, mcp) = lab.serve().await;
    pulls_freely_and_asks_to_push(&lab, &mcp).await;
    fails(&mcp, "git ls-remote ../../far/private.git").await;
    works(
        &mcp,
        "git init -q --bare $TMPDIR/a && git push $TMPDIR/a main && git clone $TMPDIR/a $TMPDIR/b",
    )
    .await;
}

#[tokio::test]
async fn an_answer_holds_for_exactly_those_commits() {
    let lab = over_https().await;
    let (_instance, mcp) = lab.serve().await;
    commit(&lab, "one").await;
    let first = fails(&mcp, "git push").await;
    lab.approve(&first, "--hour").await;
    fails(&mcp, "git push origin main:other").await;
    commit(&lab, "two").await;
    let second = fails(&mcp, "git push").await;
    assert_ne!(request_in(&first), request_in(&second));
    works(&mcp, "git push origin main~:main").await;
    assert_eq!(lab.at_remote("log -1 --format=%s").await, "Add one");
    lab.at_remote("update-ref refs/heads/main main~").await;
    assert_has(
        &fails(&mcp, "git push origin main~:main").await,
        "/approve/",
    );
}

#[tokio::test]
async fn a_rule_lets_commits_be_added_and_never_lost() {
    let lab = over_https().await;
    let (_instance, mcp) = lab.serve().await;
    lab.owner("network allow --push feature/*").await;
    commit(&lab, "one").await;
    works(&mcp, "git push -u origin main:feature/a").await;
    assert_has(
        &fails(&mcp, "git push origin main:feature/b main").await,
        "/approve/",
    );
    assert_eq!(lab.at_remote("branch --list feature/b").await, "");

    let force = "git push --force origin main~:feature/a";
    let stopped = fails(&mcp, force).await;
    assert_has(
        &lab.owner("approvals list").await,
        "OVERWRITE branch feature/a (a forced push)",
    );
    let always = ["approvals", "allow", &request_in(&stopped), "--always"];
    lab.world.run(&always).await.failed(2);
    lab.approve(&stopped, "").await;
    works(&mcp, force).await;
    let delete = "git push origin :feature/a";
    let stopped = fails(&mcp, delete).await;
    assert_has(
        &lab.owner("approvals list").await,
        "DELETE branch feature/a",
    );
    lab.approve(&stopped, "").await;
    works(&mcp, delete).await;
    assert_eq!(lab.at_remote("branch --list feature/a").await, "");

    let hook = lab.far.join("app.git/hooks/pre-receive");
    script(&lab.world, hook, "echo Not on Fridays; exit 1");
    let declined = fails(&mcp, "git push origin main:feature/c").await;
    assert_has(&declined, "remote: Not on Fridays");
    assert_has(&declined, "hook declined");
}

#[tokio::test]
async fn a_push_that_holds_a_secret_is_refused() {
    let lab = over_https().await;
    lab.world.write("app/.git/info/exclude", ".env\n");
    lab.world.write("app/.env", "API_TOKEN=hunter2-x81Kq0Zp\n");
    let (_instance, mcp) = lab.serve().await;
    lab.owner("network allow --push *").await;
    for (change, place) in [
        (
            "echo key=hunter2-x81Kq0Zp >a.js; git add a.js; git commit -qm a; git rm -q a.js; git commit -qm b",
            "`a.js` of commit",
        ),
        (
            "git commit -q --allow-empty -m 'Use hunter2-x81Kq0Zp'",
            "the message of commit",
        ),
        ("git tag -am hunter2-x81Kq0Zp v1", "a tag's message"),
    ] {
        by_hand(
            &lab.world,
            &format!("cd app; git reset -q --hard origin/main; {change}"),
        )
        .await;
        let refused = fails(&mcp, "git push origin main --tags").await;
        assert_has(&refused, place);
        assert_lacks(&refused, "/approve/");
    }
    let key = "mkdir deploy && echo A=b >deploy/.env && git add -f deploy && git commit -qm Deploy";
    let line = format!("cd $TMPDIR && git clone -q {HTTPS} && cd app && {key} && git push");
    lab.owner(&format!("network allow --fetch {HTTPS}")).await;
    assert_has(&fails(&mcp, &line).await, "the secret file `deploy/.env`");
    assert_eq!(lab.at_remote("rev-list --all --count").await, "1");
}

#[tokio::test]
async fn the_remote_does_not_hand_out_the_secrets_in_history() {
    let lab = over_https().await;
    lab.colleague_pushes("app", "echo TOKEN=hunter2-old >.env")
        .await;
    lab.colleague_pushes("app", "rm .env").await;
    by_hand(
        &lab.world,
        "GIT_SSL_CAINFO=$SSL_CERT_FILE git -C app pull -q",
    )
    .await;
    let (_instance, mcp) = lab.serve().await;
    lab.colleague_pushes("app", "echo second >second.txt").await;
    works(&mcp, "git pull").await;
    let clone = format!("git clone -q {HTTPS} $TMPDIR/copy");
    assert_has(&fails(&mcp, &clone).await, "would show secret files: .env");
    let blob = lab.at_remote("rev-parse main~2:.env").await;
    let by_id =
        format!("git init -q --bare $TMPDIR/a && git --git-dir $TMPDIR/a fetch {HTTPS} {blob}");
    assert_has(&fails(&mcp, &by_id).await, "by its name");

    lab.owner("network allow --push *").await;
    works(
        &mcp,
        "git mv second.txt moved.txt && git commit -qm Move && git push",
    )
    .await;
    lab.colleague_pushes("app", "echo TOKEN=hunter2-new >.env")
        .await;
    let stopped = fails(&mcp, "git fetch").await;
    lab.approve(&stopped, "").await;
    works(&mcp, "git fetch").await;
}

#[tokio::test]
async fn a_new_url_asks_and_never_becomes_the_owners() {
    let lab = over_https().await;
    for name in ["public", "private"] {
        lab.make_remote(name).await;
        lab.colleague_pushes(name, "echo second >second.txt").await;
    }
    let (_instance, mcp) = lab.serve().await;
    let clone =
        "git clone --depth 1 https://git.test/private.git && git -C private rev-list --count HEAD";
    let stopped = fails(&mcp, clone).await;
    assert_lacks(&lab.internet.stdout(), "private");
    lab.approve(&stopped, "").await;
    assert_has(&works(&mcp, clone).await, "\n1\n");
    assert_has(&fails(&mcp, "git -C private pull").await, "/approve/");
    works(&mcp, "git remote add more https://git.test/private.git").await;
    let stopped = fails(&mcp, "git fetch more").await;

    // An allowed host gives what anyone can have, and no more.
    lab.owner("network allow git.test").await;
    works(
        &mcp,
        "git clone https://git.test/public.git $TMPDIR/a && test -f $TMPDIR/a/second.txt",
    )
    .await;
    assert_has(&fails(&mcp, "git fetch more").await, "/approve/");
    lab.approve(&stopped, "--always").await;
    let deepened = "cd private && git fetch --unshallow && git rev-list --count HEAD";
    assert_has(&works(&mcp, deepened).await, "\n2\n");
}

#[tokio::test]
async fn no_flag_url_setting_or_hook_runs_a_program_outside() {
    let mut lab = Lab::new().await;
    lab.start_sshd().await;
    let url = lab.ssh_url("app");
    lab.make_project(&url).await;
    let mark = lab.world.dir.join("ran");
    let program = script(
        &lab.world,
        "app/program",
        &format!("touch {}", mark.display()),
    );
    let program = program.display();
    let (_instance, mcp) = lab.serve().await;
    lab.owner("network allow --push *").await;
    lab.owner(&format!("network allow --fetch {url}")).await;
    for line in [
        format!("git fetch --upload-pack={program} origin"),
        format!("git push --receive-pack='{program};git-receive-pack' origin main:a"),
        format!("git -c protocol.ext.allow=always fetch ext::{program}"),
        format!("git fetch 'git.test:x;{program}'"),
        "git archive --remote=origin main".to_owned(),
    ] {
        fails(&mcp, &line).await;
    }
    for line in [
        format!("git -c core.sshCommand={program} -c credential.helper='!{program}' fetch"),
        format!(
            "git init -q new && cd new && git config core.sshCommand {program} && git fetch {url} main"
        ),
        format!("cd new && git fetch {url} main"),
    ] {
        works(&mcp, &line).await;
    }
    let in_new_repository =
        "git init -q newer && cd newer && git remote add origin git.test:other.git && git fetch";
    assert_has(&fails(&mcp, in_new_repository).await, "/approve/");
    assert!(!mark.exists());
}

#[tokio::test]
async fn operate_pulls_where_the_owner_has_allowed_that() {
    let lab = over_https().await;
    let (_instance, mcp) = lab.world.serve().await;
    lab.colleague_pushes("app", "echo second >second.txt").await;
    allow(&lab.world, &["git"]).await;
    assert_has(&fails(&mcp, "git pull").await, "/approve/");
    allow(&lab.world, &["git pull"]).await;
    works(&mcp, "git pull").await;
    assert!(lab.world.shared.join("app/second.txt").exists());
    fails(&mcp, "git fetch").await;
    lab.owner(&format!("network allow --fetch {HTTPS}")).await;
    works(&mcp, "git fetch").await;
}

#[tokio::test]
async fn a_bad_remote_gives_a_clear_error_and_changes_nothing() {
    let mut lab = Lab::new().await;
    lab.start_sshd().await;
    lab.make_project(HTTPS).await;
    let (known, far) = (lab.ssh_url("app"), lab.far.display());
    let remotes = format!(
        "cd app; git remote add keyless {known}; git remote add unknown other.test:{far}/app.git
         git remote add silent https://git.test:9000/a; git remote add mute ssh://git.test:9000/a; rm ~/.ssh/id"
    );
    by_hand(&lab.world, &remotes).await;
    commit(&lab, "one").await;
    let refs = by_hand(&lab.world, "git -C app show-ref").await;
    let (_instance, mcp) = lab.serve().await;
    let check = async |line: &str, cause: &str| assert_has(&fails(&mcp, line).await, cause);
    tokio::join!(
        check("git pull", "It asks for a password"),
        check("git push", "It asks for a password"),
        check("git fetch keyless", "It asks for a password or a key"),
        check("git push unknown main", "does not know this host's key"),
        check("git fetch silent", "no answer for 15 seconds"),
        check("git push mute main", "no answer for 15 seconds"),
    );
    assert_eq!(by_hand(&lab.world, "git -C app show-ref").await, refs);
    assert!(lab.waiting().await.is_empty());
}

#[tokio::test]
async fn a_secret_is_not_pushed_under_another_name() {
    let lab = Lab::new().await;
    lab.store_password().await;
    lab.make_project(HTTPS).await;
    lab.colleague_pushes("app", "echo TOKEN=hunter2-old >.env")
        .await;
    let rename = "cd app; GIT_SSL_CAINFO=$SSL_CERT_FILE git pull -q; git mv .env notes.txt; git commit -qm Move";
    by_hand(&lab.world, rename).await;
    let (_instance, mcp) = lab.serve().await;
    assert_has(
        &fails(&mcp, "git push").await,
        "give a secret file another name",
    );
}

#[tokio::test]
async fn a_worktree_a_submodule_and_a_shallow_clone_have_the_owners_remotes_too() {
    let lab = over_https().await;
    lab.make_remote("lib").await;
    let setup = format!(
        "export GIT_SSL_CAINFO=$SSL_CERT_FILE; git clone -q --depth 1 {HTTPS} shallow; cd app
         git worktree add -q -b side ../side origin/main; git submodule -q add https://git.test/lib.git"
    );
    lab.colleague_pushes("app", "echo second >second.txt").await;
    by_hand(&lab.world, &setup).await;
    for name in ["app", "lib"] {
        lab.colleague_pushes(name, "echo third >third.txt").await;
    }
    let (_instance, mcp) = lab.serve().await;
    lab.owner("network allow --push *").await;
    works(
        &mcp,
        "git submodule update --remote && test -f lib/third.txt",
    )
    .await;
    let pull_and_push = "git pull && test -f third.txt && git commit --allow-empty -m More && git push origin HEAD:main";
    for folder in ["side", "shallow"] {
        works(&mcp, &format!("cd ../{folder} && {pull_and_push}")).await;
    }
    let deepen = "cd ../shallow && git fetch --unshallow && git rev-list --count HEAD";
    assert_has(&works(&mcp, deepen).await, "\n5\n");
}

#[tokio::test]
async fn only_the_owners_remote_may_redirect() {
    let lab = Lab::new().await;
    lab.store_password().await;
    lab.make_project("https://other.test/moved/app.git").await;
    lab.make_remote("private").await;
    let (_instance, mcp) = lab.serve().await;
    works(&mcp, "git fetch").await;
    let clone = "git clone https://other.test/moved/private.git";
    lab.approve(&fails(&mcp, clone).await, "").await;
    assert_has(&fails(&mcp, clone).await, "It redirects");
    assert_lacks(&lab.internet.stdout(), "GET /private.git");
}

#[tokio::test]
async fn a_token_for_the_owners_remote_goes_to_no_other_url() {
    let lab = Lab::new().await;
    lab.make_project(HTTPS).await;
    let (_instance, mcp) = lab.serve().await;
    lab.owner("network allow --fetch https://other.test/app.git")
        .await;
    let header =
        r#"http.extraHeader "Authorization: Basic $(printf me:hunter2-git-token | base64)""#;
    for setting in [
        "credential.helper '!echo username=me; echo password=hunter2-git-token; true'".to_owned(),
        header.to_owned(),
        format!("--global {header}"),
    ] {
        let lines =
            format!("cd app; git config --unset http.extraHeader || true; git config {setting}");
        by_hand(&lab.world, &lines).await;
        works(&mcp, "git fetch").await;
        let refused = fails(&mcp, "git fetch https://other.test/app.git").await;
        assert_has(&refused, "It asks for a password");
    }
}

#[tokio::test]
async fn plain_http_goes_through_the_proxy_unless_the_owner_has_named_the_url() {
    let lab = over_https().await;
    lab.make_remote("public").await;
    let (_instance, mcp) = lab.serve().await;
    lab.owner("network allow *.site.test").await;
    works(&mcp, "git ls-remote http://api.site.test/public.git").await;
    let inner = "http://inner.site.test/public.git";
    let list = format!("git ls-remote {inner}");
    assert_has(&fails(&mcp, &list).await, "a private network");
    assert!(lab.waiting().await.is_empty());
    lab.owner(&format!("network allow --fetch {inner}")).await;
    works(&mcp, &list).await;
}

#[tokio::test]
async fn always_holds_for_a_push_from_a_clone_that_the_chat_made() {
    let lab = over_https().await;
    lab.make_remote("private").await;
    let (_instance, mcp) = lab.serve().await;
    let clone = "git clone https://git.test/private.git";
    lab.approve(&fails(&mcp, clone).await, "").await;
    works(&mcp, clone).await;
    let push = "cd private && git commit --allow-empty -m More && git push";
    lab.approve(&fails(&mcp, push).await, "").await;
    lab.approve(&fails(&mcp, push).await, "--always").await;
    for _ in 0..2 {
        works(&mcp, push).await;
    }
    // The rule is none for fetching: only the "once" that the pushes did not need is left.
    works(&mcp, "git -C private fetch").await;
    assert_has(&fails(&mcp, "git -C private fetch").await, "/approve/");
}

#[tokio::test]
async fn the_owners_remote_stays_theirs_under_another_name() {
    let lab = over_https().await;
    let (_instance, mcp) = lab.serve().await;
    works(&mcp, "git remote rename origin upstream").await;
    works(&mcp, "git fetch upstream").await;

    lab.owner("network allow --push *").await;
    by_hand(
        &lab.world,
        "git -C app remote set-url --push upstream no:push",
    )
    .await;
    works(&mcp, &format!("git remote add again {HTTPS}")).await;
    let unset = works(&mcp, "git config --unset remote.upstream.url").await;
    assert_has(&unset, "Not kept");
    assert_has(&fails(&mcp, "git push again main:new").await, "/approve/");
}

#[tokio::test]
async fn no_spelling_makes_a_commands_url_the_owners() {
    let lab = over_https().await;
    lab.make_remote("private").await;
    let (_instance, mcp) = lab.serve().await;
    works(&mcp, "git remote add a 'https://x?@git.test/private.git'").await;
    works(&mcp, "git remote add b https://git.test/private.git").await;
    assert_has(&fails(&mcp, "git fetch b").await, "/approve/");
    let in_new_repository =
        "git init -q new && git -C new remote add origin https:git.test/private.git";
    works(&mcp, in_new_repository).await;
    assert_has(&fails(&mcp, "cd new && git fetch").await, "/approve/");
    assert_lacks(&lab.internet.stdout(), "private");
}

#[tokio::test]
async fn once_a_command_has_added_a_remote_only_those_from_before_are_the_owners() {
    let lab = over_https().await;
    lab.make_remote("private").await;
    let (_instance, mcp) = lab.serve().await;
    works(&mcp, "git remote add a https://other.test/a.git").await;
    works(&mcp, "git fetch origin").await;
    // However it got there.
    by_hand(
        &lab.world,
        "git -C app remote add b https://git.test/private.git",
    )
    .await;
    for line in [
        "git config --remove-section edgeward",
        "git config --add edgeward.ownerUrl https://git.test/private.git",
    ] {
        assert_has(&works(&mcp, line).await, "Not kept");
    }
    assert_has(&fails(&mcp, "git fetch b").await, "/approve/");
    by_hand(&lab.world, "git -C app config --remove-section edgeward").await;
    works(&mcp, "git fetch b").await;
}
