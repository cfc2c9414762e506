//! Secrets that their form gives away: vendors' tokens, private keys and passwords in URLs.
//!
//! One pass finds the fixed words that these start with, and only those places are looked at.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use memchr::memmem;

use super::{CONTEXT_BYTES, MASK_START, MAX_SECRET_BYTES, Span, judge};

pub const KEY_HEADER: &str = "PRIVATE KEY";
/// A full line of a key has 64 or 70.
const SHORTEST_KEY_LINE: usize = 40;
/// Before a line of a key may stand headers, quotes, or the path that `grep` prints.
const MAX_KEY_GAP: usize = 300;
const SHORTEST_PASSWORD: usize = 5;

#[derive(Clone, Copy)]
enum Form {
    /// What it may hold besides letters and digits, and how many of all these at least.
    Token(&'static str, usize),
    Key,
    UserInfo,
    Parameter,
}

const FORMS: &[(&str, Form)] = &[
    ("://", Form::UserInfo),
    ("?password=, &password=", Form::Parameter),
    (KEY_HEADER, Form::Key),
    // edgeward
    (
        "ewa_, ewc_, ewo_, ewp_, ewr_, ews_, ewt_",
        Form::Token("-_", 43),
    ),
    // GitHub, GitLab
    ("ghp_, gho_, ghu_, ghs_, ghr_", Form::Token("", 30)),
    ("github_pat_", Form::Token("_", 40)),
    ("glpat-, glrt-, gldt-, glptt-", Form::Token("-_.", 20)),
    // AWS, Google, DigitalOcean, Tailscale, Vault, Doppler
    ("AKIA, ASIA", Form::Token("", 16)),
    ("AIza", Form::Token("-_", 35)),
    ("GOCSPX-", Form::Token("-_", 24)),
    ("ya29.", Form::Token("-_.", 50)),
    ("dop_v1_", Form::Token("", 60)),
    ("tskey-", Form::Token("-", 30)),
    ("hvs.", Form::Token("-_", 24)),
    ("dp.pt., dp.st.", Form::Token("-_.", 40)),
    // OpenAI, Anthropic and their kin; Hugging Face, Groq, xAI, Perplexity
    ("sk-", Form::Token("-_", 32)),
    ("hf_, gsk_, xai-, pplx-", Form::Token("", 34)),
    // Slack, Stripe, Shopify, SendGrid, Linear, Supabase
    ("xoxb-, xoxp-, xoxa-, xoxs-, xapp-", Form::Token("-", 24)),
    ("hooks.slack.com/services/", Form::Token("/", 40)),
    ("sk_live_, rk_live_, sk_test_, whsec_", Form::Token("", 20)),
    ("shpat_, shpss_", Form::Token("", 32)),
    ("SG.", Form::Token("-_.", 66)),
    ("lin_api_, sbp_", Form::Token("", 40)),
    // npm, PyPI, age
    ("npm_", Form::Token("", 36)),
    ("pypi-AgE", Form::Token("-_", 50)),
    ("AGE-SECRET-KEY-1", Form::Token("", 58)),
];

static STARTS: LazyLock<(AhoCorasick, Vec<Form>)> = LazyLock::new(|| {
    let (starts, forms): (Vec<_>, Vec<_>) = FORMS
        .iter()
        .flat_map(|(starts, form)| starts.split(',').map(|start| (start.trim(), *form)))
        .unzip();
    let finder = AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostLongest)
        .build(starts);
    (finder.expect("the table is small"), forms)
});

/// Whether more text could make a secret of this one's end.
pub fn may_start_in(text: &[u8]) -> bool {
    STARTS.0.is_match(text)
}

pub fn find(text: &[u8]) -> Vec<Span> {
    let (finder, forms) = &*STARTS;
    let (mut found, mut token_end) = (Vec::new(), 0);
    for hit in finder.find_iter(text) {
        match forms[hit.pattern().as_usize()] {
            Form::Token(..) if hit.start() < token_end || !starts_word(text, hit.start()) => {}
            // A signed URL names its key, and shows no secret by that.
            Form::Token(..) if text[..hit.start()].ends_with(b"X-Amz-Credential=") => {}
            Form::Token(signs, shortest) => {
                let body = run(text, hit.end(), |b| {
                    b.is_ascii_alphanumeric() || signs.as_bytes().contains(&b)
                });
                // A full stop after it ends the sentence.
                let dots = body.iter().rev().take_while(|b| **b == b'.').count();
                let body = &body[..body.len() - dots];
                if body.len() >= shortest {
                    token_end = hit.end() + body.len();
                    if is_token(&text[hit.range()], body) {
                        found.push(hit.start()..token_end);
                    }
                }
            }
            Form::Key => key_lines(text, hit.range(), &mut found),
            Form::UserInfo => found.extend(user_info(text, hit.end())),
            Form::Parameter => {
                let value = run(text, hit.end(), |b| is_in_url(b) && !b"&;,)".contains(&b));
                found.extend(is_password(value).then(|| hit.end()..hit.end() + value.len()));
            }
        }
    }
    found
}

fn run(text: &[u8], start: usize, fits: impl Fn(u8) -> bool) -> &[u8] {
    let rest = text[start..].iter().take(MAX_SECRET_BYTES);
    &text[start..start + rest.take_while(|b| fits(**b)).count()]
}

/// An escape such as `\n`, `%20` or a colour ends a word too.
fn starts_word(text: &[u8], at: usize) -> bool {
    match text[..at] {
        [] | [.., b'\\', _] | [.., b'%', _, _] | [.., b'[' | b'0'..=b'9', b'm'] => true,
        [.., b'\x1b', b'[', _] => true,
        [.., last] => !last.is_ascii_alphanumeric(),
    }
}

fn is_token(prefix: &[u8], body: &[u8]) -> bool {
    let lowered = body.to_ascii_lowercase();
    let is_sample = ["example", "xxxxxx", "00000000"]
        .into_iter()
        .any(|sign| memmem::find(&lowered, sign.as_bytes()).is_some());
    !is_sample
        && match prefix {
            b"AKIA" | b"ASIA" => body.len() == 16 && !body.iter().any(u8::is_ascii_lowercase),
            // Names in code start so too.
            b"sk-" | b"SG." | b"hvs." => {
                let is_long = |part: &[u8]| part.len() >= 20 && judge::has_both_cases(part);
                judge::looks_random(body)
                    || (body.iter().any(u8::is_ascii_digit)
                        && body.split(|b| *b == b'.').any(is_long))
            }
            _ => !judge::is_placeholder(&String::from_utf8_lossy(body)),
        }
}

fn is_in_url(byte: u8) -> bool {
    byte.is_ascii_graphic() && !b"/?#\"'`<>\\".contains(&byte)
}

/// The password in `user:password@host`, or a token that stands for the user.
fn user_info(text: &[u8], start: usize) -> Option<Span> {
    let authority = run(text, start, |b| is_in_url(b) || b == b'#');
    let info = &authority[..memchr::memrchr(b'@', authority)?];
    let (user, password) = match memchr::memchr(b':', info) {
        Some(colon) => (&info[..colon], &info[colon + 1..]),
        None => (info, &b""[..]),
    };
    let end = start + info.len();
    if memmem::find(info, MASK_START.as_bytes()).is_some_and(|at| at < user.len()) {
        None
    } else if is_password(password) && password != user && password != b"x-oauth-basic" {
        Some(end - password.len()..end)
    } else {
        (user.len() >= 20 && judge::looks_random(user)).then(|| start..start + user.len())
    }
}

fn is_password(value: &[u8]) -> bool {
    let decoded = percent_encoding::percent_decode(value).decode_utf8_lossy();
    decoded.chars().count() >= SHORTEST_PASSWORD && !judge::is_placeholder(&decoded)
}

/// The base64 after a PEM header, line by line, however the lines are quoted or indented.
fn key_lines(text: &[u8], header: Span, found: &mut Vec<Span>) {
    let before = &text[header.start.saturating_sub(32)..header.start];
    let rest = &text[header.end..];
    let rest = rest.strip_prefix(b" BLOCK").unwrap_or(rest);
    let (Some(begin), Some(rest)) = (
        memmem::rfind(before, b"-----BEGIN "),
        rest.strip_prefix(b"-----"),
    ) else {
        return;
    };
    let is_added_in_diff = before[..begin].trim_ascii_end().ends_with(b"+");
    let mut at = text.len() - rest.len();
    let limit = text.len().min(at + CONTEXT_BYTES / 2);
    let (mut last_end, mut follows_line) = (at, false);
    while at < limit && at - last_end <= MAX_KEY_GAP {
        match text[at..] {
            [b'-', b'-', b'-', b'-', ..] => return,
            [b'[', ..] if text[at..].starts_with(MASK_START.as_bytes()) => return,
            [b'\\', b'n' | b'r' | b't', ..] => at += 2,
            [b'\n', b'+', ..] if is_added_in_diff => at += 2,
            _ => {
                let line = run(text, at, |b| {
                    b.is_ascii_alphanumeric() || b"+/=".contains(&b)
                });
                let is_full = line.len() >= SHORTEST_KEY_LINE && judge::has_both_cases(line);
                let is_last = follows_line && !line.is_empty() && line.len().is_multiple_of(4);
                if is_full || is_last {
                    last_end = at + line.len();
                    found.push(at..last_end);
                }
                if line.len() > 1 {
                    follows_line = is_full;
                }
                at += line.len().max(1);
            }
        }
    }
}
