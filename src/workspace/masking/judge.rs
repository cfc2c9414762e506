//! Tells secrets from settings and placeholders, by a value's look and its name.

const SECRET_WORDS: &str = "key apikey token secret password passwd passphrase pass pwd pw pat auth \
    authorization credential credentials salt pepper cookie";
/// These also end a longer word, as in `PGPASSWORD` and `authToken`.
const SECRET_ENDINGS: &str = "key token secret password passwd passphrase smtppass";
/// A name that ends so says something about a secret, and does not hold one.
const SETTING_WORDS: &str = "id ids name user username email type kind mode method provider driver url uri \
    host domain endpoint path file dir store stdin env header prefix algorithm alg ttl expiry expires \
    in at timeout length size version region issuer audience scope scopes arn sock plugin";
/// Samples and tests make their passwords of these.
const PLACEHOLDER_WORDS: &str = "password passwd passphrase pass word pwd pw secret token key api access \
    auth oauth basic personal private app client username user name admin root guest test testing dummy \
    fake sample example demo dev development local default my your some the a an other new old \
    super very top not wrong bad insert replace change me this it here goes with foo bar baz qux quux \
    hello world abc def xyz redacted hidden masked placeholder todo none null true false postgres mysql \
    redis mongo proxy github gitlab jwt db database value string in production secure alice bob open sesame";

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

fn words_of(name: &str) -> impl DoubleEndedIterator<Item = &str> {
    name.split(|c: char| !c.is_ascii_alphabetic())
        .filter(|word| !word.is_empty())
}

/// Such as `CLIENT_ID` or `NEXT_PUBLIC_KEY`.
pub fn is_setting_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    words_of(&name).any(|word| word.starts_with("publi"))
        || words_of(&name)
            .next_back()
            .is_some_and(|last| is_among(SETTING_WORDS, last))
}

pub fn is_secret_name(name: &str) -> bool {
    let tells = |word: &str| {
        is_among(SECRET_WORDS, word) || SECRET_ENDINGS.split(' ').any(|end| word.ends_with(end))
    };
    words_of(&name.to_ascii_lowercase()).any(tells) && !is_setting_name(name)
}

/// A variable, a template's slot, a row of `x`, or words such as `my-password123`.
pub fn is_placeholder(value: &str) -> bool {
    let value = value.to_ascii_lowercase();
    let is_variable = value
        .strip_prefix('$')
        .is_some_and(|name| name.bytes().all(|b| b.is_ascii_alphabetic() || b == b'_'));
    let is_slot = ["${", "$(", "{{", "#{", "%(", "***", "...", "…", "xxxx"]
        .into_iter()
        .chain([super::MASK_START])
        .any(|sign| value.contains(sign));
    let is_enclosed = ["{}", "<>", "[]", "%%"]
        .into_iter()
        .any(|pair| value.starts_with(&pair[..1]) && value.ends_with(&pair[1..]));
    let counts_up = |digits: &str| "1234567890".starts_with(digits);
    is_variable
        || is_slot
        || is_enclosed
        || (value.split(|c: char| !c.is_ascii_digit()).all(counts_up)
            && value.is_ascii()
            && is_made_of_placeholder_words(&words_of(&value).collect::<String>()))
}

fn is_made_of_placeholder_words(letters: &str) -> bool {
    let mut reached = vec![false; letters.len() + 1];
    reached[0] = true;
    for at in 0..letters.len() {
        if reached[at] {
            let words = PLACEHOLDER_WORDS.split(' ');
            for word in words.filter(|word| letters[at..].starts_with(word)) {
                reached[at + word.len()] = true;
            }
        }
    }
    reached[letters.len()]
}

/// It has a long run in which letters and digits take turns, as no word or version has.
pub fn looks_random(value: &[u8]) -> bool {
    value.split(|b| !b.is_ascii_alphanumeric()).any(|run| {
        let turns = run
            .windows(2)
            .filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit());
        run.len() >= 16 && turns.count() >= 3
    })
}

pub fn has_both_cases(value: &[u8]) -> bool {
    value.iter().any(u8::is_ascii_lowercase) && value.iter().any(u8::is_ascii_uppercase)
}

pub fn is_path(value: &str) -> bool {
    let is_rooted = ["/", "./", "../", "~/"]
        .into_iter()
        .any(|start| value.starts_with(start));
    (is_rooted && !looks_random(value.as_bytes())) || value.get(1..3) == Some(":\\")
}

/// Whether it can be masked wherever it stands, without blotting out ordinary words and numbers.
pub fn is_distinctive(value: &str) -> bool {
    let is_wordlike = value
        .bytes()
        .skip(1)
        .all(|b| b.is_ascii_lowercase() || b"-_. ".contains(&b));
    let is_number = value.bytes().all(|b| b.is_ascii_digit() || b == b'.');
    let shortest = if is_wordlike || is_number { 16 } else { 8 };
    (shortest..=super::MAX_SECRET_BYTES).contains(&value.len())
        && !value.contains("://")
        && !value.contains("-----")
        && !is_path(value)
        && !is_placeholder(value)
}
