//! A short unified diff. It looks only at the lines around each change, so a large file costs little.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use memchr::{memchr_iter, memrchr_iter};
use similar::{Algorithm, DiffOp, DiffTag};

use super::{excerpt, lines, without_ending};

const CONTEXT: usize = 3;
/// Far more lines than are shown, so the window's edge never distorts them.
const WINDOW: usize = 2000;
const MAX_LINES: usize = 150;
const MAX_LINE_CHARS: usize = 240;

pub fn unified(old: &[u8], new: &[u8]) -> String {
    unified_within(old, new, MAX_LINES)
}

/// Where it must be cut, long runs of lines are shortened first, so that both sides still show.
pub fn unified_within(old: &[u8], new: &[u8], max_lines: usize) -> String {
    let mut out = hunks(old, new, max_lines, max_lines);
    if out.len() > max_lines && !old.is_empty() && !new.is_empty() {
        out = hunks(old, new, max_lines, max_lines / 3);
    }
    if out.len() > max_lines {
        out.truncate(max_lines);
        out.push("[The diff is cut here; read the file for the rest.]".to_owned());
    }
    out.into_iter().map(|line| line + "\n").collect()
}

/// Stops after the hunk that goes past `max_lines`.
fn hunks(mut old: &[u8], mut new: &[u8], max_lines: usize, max_run: usize) -> Vec<String> {
    let (mut out, mut passed) = (Vec::new(), [0, 0]);
    let deadline = Some(Instant::now() + Duration::from_secs(1));
    while out.len() <= max_lines {
        let same = common_start(old, new);
        let start = memrchr_iter(b'\n', &old[..same])
            .nth(CONTEXT)
            .map_or(0, |newline| newline + 1);
        let skipped = memchr_iter(b'\n', &old[..start]).count();
        (old, new) = (&old[start..], &new[start..]);
        let [old_lines, new_lines] =
            [old, new].map(|text| lines(text).take(WINDOW).collect::<Vec<_>>());
        let ops = similar::capture_diff_slices_deadline(
            Algorithm::Myers,
            &old_lines,
            &new_lines,
            deadline,
        );
        let groups = similar::group_diff_ops(ops, CONTEXT);
        let Some(hunk @ [first, ..]) = groups.first().map(Vec::as_slice) else {
            break;
        };
        let last = hunk.last().unwrap_or(first);
        let (old_end, new_end) = (last.old_range().end, last.new_range().end);
        out.push(format!(
            "@@ -{} +{} @@",
            range(first.old_range().start..old_end, passed[0] + skipped),
            range(first.new_range().start..new_end, passed[1] + skipped)
        ));
        hunk.iter()
            .for_each(|op| write(op, &old_lines, &new_lines, max_run, &mut out));
        passed = [passed[0] + skipped + old_end, passed[1] + skipped + new_end];
        let length = |lines: &[&[u8]]| lines.iter().map(|line| line.len()).sum::<usize>();
        (old, new) = (
            &old[length(&old_lines[..old_end])..],
            &new[length(&new_lines[..new_end])..],
        );
    }
    out
}

fn common_start(old: &[u8], new: &[u8]) -> usize {
    let blocks = old.chunks_exact(256).zip(new.chunks_exact(256));
    let same = blocks.take_while(|(old, new)| old == new).count() * 256;
    let bytes = old[same..].iter().zip(&new[same..]);
    same + bytes.take_while(|(old, new)| old == new).count()
}

fn range(lines: Range<usize>, passed: usize) -> String {
    match lines.len() {
        0 => format!("{},0", passed + lines.start),
        1 => format!("{}", passed + lines.start + 1),
        count => format!("{},{count}", passed + lines.start + 1),
    }
}

fn write(op: &DiffOp, old: &[&[u8]], new: &[&[u8]], max_run: usize, out: &mut Vec<String>) {
    let (tag, old_range, new_range) = op.as_tag_tuple();
    let (old, new) = (&old[old_range], &new[new_range]);
    let sides: &[_] = if tag == DiffTag::Equal {
        &[(' ', old, &[][..])]
    } else {
        &[('-', old, new), ('+', new, old)]
    };
    for (sign, lines, others) in sides {
        for (index, line) in lines.iter().enumerate().take(max_run) {
            // Of a long line, show the part that differs.
            let differs_at = others
                .get(index)
                .map_or(0, |other| common_start(line, other));
            out.push(format!(
                "{sign}{}",
                excerpt(without_ending(line), differs_at, MAX_LINE_CHARS)
            ));
            if !line.ends_with(b"\n") {
                out.push("\\ No newline at end of file".to_owned());
            }
        }
        if lines.len() > max_run {
            out.push("[More lines like these are left out.]".to_owned());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn distant_changes_get_their_own_hunks_and_line_numbers() {
        let old: String = (1..=9000).map(|n| format!("{n}\n")).collect();
        let new = old
            .replacen("2\n", "two\nand more\n", 1)
            .replace("\n8999\n9000\n", "\n9000");
        assert_eq!(
            unified(old.as_bytes(), new.as_bytes()),
            "@@ -1,5 +1,6 @@\n 1\n-2\n+two\n+and more\n 3\n 4\n 5\n\
             @@ -8996,5 +8997,4 @@\n 8996\n 8997\n 8998\n-8999\n-9000\n+9000\n\\ No newline at end of file\n"
        );
        assert_eq!(unified(old.as_bytes(), old.as_bytes()), "");
        assert_eq!(unified(b"", old.as_bytes()).lines().count(), MAX_LINES + 1);
    }
}
