//! Fuzz targets. An input's parts are set apart by `|`.

use std::io::{BufReader, Cursor};

use super::{
    edit::{Miss, replace},
    endings::with_lf,
    page::{End, Position},
    *,
};

#[test]
fn fuzz_edit() {
    let seeds = [
        &b"a\nb|x\ny\nb|a\r\nb\nc\r\na\nb"[..],
        b"a\r\n|a\n|\xef\xbb\xbfa\r\n\xc3\xa9\r",
        b"a|\xc3\xa9|\xff\xfea\0\r\0\n\0",
        b"one  two||1\n2\n3\n4\n5\none two\n\xe9",
    ];
    edgeward_fuzz::bytes(seeds, |input| {
        let parts: Vec<_> = input.splitn(3, |byte| *byte == b'|').collect();
        let [old @ [_, ..], new, file] = parts[..] else {
            return;
        };
        let Some(Document { text, format, .. }) = Document::decode(file) else {
            return;
        };
        assert_eq!(format.encode(text.to_vec()).unwrap(), file);
        let [old, new] = [old, new].map(String::from_utf8_lossy);
        let plain = |text: &[u8]| {
            with_lf(text)
                .iter()
                .copied()
                .map(char::from)
                .collect::<String>()
        };
        let (plain_text, plain_old) = (plain(&text), plain(old.as_bytes()));
        let (edited, count) = match replace(&text, &old, &new, true, usize::MAX) {
            Ok(done) => done,
            Err(miss) => {
                assert_eq!(miss, Miss::NoMatch);
                assert!(!plain_text.contains(&plain_old));
                return drop(nearest::describe(&text, &old));
            }
        };
        match replace(&text, &old, &new, false, usize::MAX) {
            Ok(once) => assert_eq!((&once.0, count), (&edited, 1)),
            Err(miss) => assert!(matches!(miss, Miss::Several(..))),
        }
        assert_eq!(diff::unified(&text, &edited).is_empty(), *text == edited);
        // But for line endings, it is a plain replacement. A lone CR may join the next LF.
        let plain_new = plain(new.as_bytes());
        if plain_old != plain_new
            && ![&plain_text, &plain_old, &plain_new]
                .iter()
                .any(|text| text.contains('\r'))
        {
            assert_eq!(plain(&edited), plain_text.replace(&plain_old, &plain_new));
        }
        if old == new && !old.contains('\r') {
            assert_eq!(edited, *text);
        }
    });
}

#[test]
fn fuzz_page() {
    let seeds = [&b"\x04\x02\x01one\r\n\n\xf0\x9f\x98\x80 a longer line\xe9\nlast"[..]];
    edgeward_fuzz::bytes(seeds, |input| {
        let [most, count, buffer, bytes @ ..] = input else {
            return;
        };
        let [most, count, buffer] = [most, count, buffer].map(|byte| usize::from(*byte) + 1);
        let text = String::from_utf8_lossy(bytes);
        let (mut read, mut from) = (String::new(), Position { line: 1, byte: 0 });
        for _ in 0..20 {
            let source = BufReader::with_capacity(buffer, bytes);
            let page = page::forward(source, from, u64::MAX, most, &|| false).unwrap();
            read += &page.text;
            assert!(page.text.chars().count() <= most && text.starts_with(&read));
            let End::Cut(next) = page.end else {
                assert_eq!(read, text);
                break;
            };
            assert!(!page.text.is_empty());
            from = next;
        }
        let lines: Vec<_> = text.split_inclusive('\n').collect();
        let last = lines[lines.len().saturating_sub(count)..].concat();
        let page = page::tail(
            Cursor::new(bytes),
            Format::PLAIN,
            &Default::default(),
            count as u64,
            most,
        )
        .unwrap();
        assert!(page.text.chars().count() <= most && last.ends_with(&page.text));
        assert_eq!(page.end == End::Whole, page.text == last);
        assert_eq!(page.text.is_empty(), last.is_empty());
    });
}
