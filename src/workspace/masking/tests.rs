use std::io::{BufReader, Read};

use super::{known::values_in, *};

/// Made here, so that the repository holds nothing that looks like a secret.
fn random(length: usize) -> String {
    "Zq7"
        .chars()
        .chain("k4Wm9Tb2Rx".chars().cycle())
        .take(length)
        .collect()
}

fn key(separator: &str) -> String {
    let lines = [random(64), random(65)[1..].to_owned(), random(11) + "="];
    let [begin, end] = ["BEGIN", "END"].map(|word| format!("-----{word} EC PRIVATE KEY-----"));
    [begin, lines.join(separator), end].join(separator)
}

fn knowing(env: &str) -> Masker {
    Masker {
        known: Arc::new(Known::new(&values_in(env.as_bytes(), true), [])),
        sees_arguments: false,
    }
}

/// With `#` for each mask.
fn shown(masker: &Masker, text: &str) -> String {
    let mut text = String::from_utf8(masker.mask(text.as_bytes()).into_owned()).unwrap();
    let masks: Vec<_> = masks_in(text.as_bytes()).collect();
    masks
        .into_iter()
        .rev()
        .for_each(|mask| text.replace_range(mask, "#"));
    text
}

#[test]
fn forms_give_secrets_away() {
    let long = random(48);
    for (text, expected) in [
        (format!("a=ghp_{long};"), "a=#;"),
        (format!("\\nsk-ant-api03-{long}."), "\\n#."),
        (format!("AKIA{}", random(16).to_uppercase()), "#"),
        (format!("https://me:{}@h/x", random(8)), "https://me:#@h/x"),
        (format!("redis://:p@{}@h", random(8)), "redis://:#@h"),
        (
            format!("https://{long}:x-oauth-basic@h"),
            "https://#:x-oauth-basic@h",
        ),
        (
            format!("jdbc:x://h?user=a&password={long}&b"),
            "jdbc:x://h?user=a&password=#&b",
        ),
    ] {
        assert_eq!(shown(&Masker::default(), &text), expected);
    }
    for separator in ["\n", "\r\n", "\\n", "\\n\" +\n    \""] {
        let text = shown(&Masker::default(), &key(separator));
        assert!(
            text.contains(&["-", "#", "#", "#", "-"].join(separator)),
            "{text}"
        );
    }
}

#[test]
fn placeholders_and_code_are_left_alone() {
    for text in [
        "https://user:pass@example.com ftp://me:my-password123@h ssh://git@h:22/x",
        "postgres://app:${DB_PASSWORD}@db https://a:%s@h https://a:<token>@h https://a:$SECRET@h",
        concat!("AKIA", "IOSFODNN7", "EXAMPLE"),
        "task-runner-configuration-for-the-2nd-stage sk-spinner-double-bounce-animation-delay-2",
        "if (pem.startsWith('-----BEGIN PRIVATE KEY-----')) return parsePrivateKey(pem);",
        "PASSWORD=abc --token abc",
    ] {
        assert_eq!(shown(&Masker::default(), text), text);
    }
}

#[test]
fn only_distinctive_values_are_known() {
    let settings = "production localhost 3000 postgres https://api.example.com/v1 /run/secrets/db1 access_token eu-west-1";
    let names = "MODE HOST PORT DB_PASSWORD AUTH_URL TOKEN TOKEN_TYPE REGION";
    let pairs = names.split(' ').zip(settings.split(' '));
    let mut env: String = pairs
        .map(|(name, value)| format!("{name}={value}\n"))
        .collect();
    env += &format!(
        "export A_PASS='Tr0ub &dor'\nODBC=\"Server=db;Pwd=Winter-77\"\nX={} # note",
        random(20)
    );
    let masker = knowing(&env);
    assert_eq!(shown(&masker, settings), settings);
    let text = format!(
        "Tr0ub &dor,Tr0ub%20%26dor,Tr0ub+%26dor,Winter-77,{}",
        random(20)
    );
    assert_eq!(shown(&masker, &text), "#,#,#,#,#");
}

#[test]
fn command_lines_lose_their_passwords() {
    let masker = Masker::default().for_output_of("ps auxww");
    for expected in [
        "app --password=# --port 80 --api-key # -v --password-file /run/x",
        "/usr/bin/mysql -u root -p# db\nssh -p 22 h",
        "env FOO_TOKEN=# PWD=/home/me redis-cli -a #",
        "curl -u me:# -H Authorization: Bearer # h",
    ] {
        assert_eq!(shown(&masker, &expected.replace('#', "abc")), expected);
    }
}

#[test]
fn fuzz_masking() {
    let known = format!("{} !", random(12));
    let masker = knowing(&format!("TOKEN='{known}'"));
    let seeds = [
        key("\n"),
        format!("x {}\r\n", key("\\n")),
        format!("é https://me:{}@h/ghp_{}\n", random(9), random(36)),
        format!("a{known}b [redacted:0123456789ab] [redacted:\n{known}"),
        format!("sk-{} ", random(40)).repeat(400),
    ];
    edgeward_fuzz::bytes(seeds, |text| {
        let view = masker.view(text);
        let lines = |text: &[u8]| memchr::memchr_iter(b'\n', text).count();
        assert_eq!(lines(&view.shown), lines(text));
        assert_eq!(view.restore(view.shown.to_vec()).as_deref(), Ok(text));
        for size in [7, 1000] {
            let mut read = Vec::new();
            let mut reader = masker.reader(BufReader::with_capacity(size, text));
            reader.read_to_end(&mut read).unwrap();
            assert_eq!(read, *view.shown);

            let mut stream = MaskedStream::new(masker.clone());
            let mut printed: Vec<_> = text
                .chunks(size)
                .flat_map(|piece| stream.push(piece))
                .collect();
            printed.extend(stream.finish());
            assert_eq!(lines(&printed), lines(text));
            assert!(memchr::memmem::find(&printed, known.as_bytes()).is_none());
        }
    });
}
