use image::GenericImageView;
use serde_json::json;

use super::{body, images::view, note, number_after};
use crate::support::{World, assert_has, assert_lacks};

/// A PDF with one page for each content stream. Every page can draw `/Loop`, which draws itself.
pub fn pdf(pages: &[String]) -> String {
    with_font("/Subtype /Type1 /BaseFont /Helvetica", "", pages)
}

/// `to_unicode` becomes object 5.
fn with_font(font: &str, to_unicode: &str, pages: &[String]) -> String {
    let resources = "/Resources << /Font << /F 3 0 R >> /XObject << /Loop 4 0 R >> >>";
    let stream = |keys: &str, data: &str| {
        format!(
            "<< {keys} /Length {} >>\nstream\n{data}\nendstream",
            data.len()
        )
    };
    let kids: String = (0..pages.len())
        .map(|n| format!("{} 0 R ", 6 + n * 2))
        .collect();
    let mut objects = vec![
        "<< /Type /Catalog /Pages 2 0 R >>".to_owned(),
        format!("<< /Type /Pages /Kids [{kids}] /Count {} >>", pages.len()),
        format!("<< /Type /Font {font} >>"),
        stream(
            &format!("/Type /XObject /Subtype /Form /BBox [0 0 9 9] {resources}"),
            "/Loop Do",
        ),
        stream("", to_unicode),
    ];
    for content in pages {
        let contents = objects.len() + 2;
        objects.push(format!("<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] {resources} /Contents {contents} 0 R >>"));
        objects.push(stream("", content));
    }
    let (mut file, mut table) = ("%PDF-1.4\n".to_owned(), "0000000000 65535 f \n".to_owned());
    for (index, object) in objects.iter().enumerate() {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{} 0 obj\n{object}\nendobj\n", index + 1);
    }
    let size = objects.len() + 1;
    format!(
        "{file}xref\n0 {size}\n{table}trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{}\n%%EOF\n",
        file.len()
    )
}

pub fn page(text: &str) -> String {
    format!("BT /F 12 Tf 72 700 Td ({text}) Tj ET")
}

#[tokio::test]
async fn a_pdf_gives_its_text_by_page() {
    let world = World::new();
    world.write(
        "a.pdf",
        pdf(&[page("Hello"), String::new(), page("Goodbye")]),
    );
    world.write("padded.pdf", "\r\n".to_owned() + &pdf(&[page("Hello")]));
    world.write("long.pdf", pdf(&vec![page(&"word ".repeat(400)); 60]));
    let (_instance, mcp) = world.serve().await;
    assert_eq!(
        mcp.ok("read_text_file", json!({"path": "a.pdf"})).await,
        "--- Page 1 of 3 ---\nHello\n--- Page 2 of 3 ---\n[This page is blank.]\n--- Page 3 of 3 ---\nGoodbye\n"
    );
    assert_eq!(
        mcp.ok("read_text_file", json!({"path": "a.pdf", "tail": 1}))
            .await,
        "Goodbye\n"
    );
    assert_eq!(
        mcp.ok(
            "read_text_file",
            json!({"path": "a.pdf", "offset": 2, "limit": 1})
        )
        .await,
        "Hello\n"
    );
    assert_eq!(
        mcp.ok("read_text_file", json!({"path": "padded.pdf", "tail": 1}))
            .await,
        "Hello\n"
    );
    let first = mcp
        .call("read_text_file", json!({"path": "long.pdf"}))
        .await;
    assert_lacks(body(&first), "Page 60");
    let rest = mcp
        .ok(
            "read_text_file",
            json!({"path": "long.pdf", "offset": number_after("offset", note(&first))}),
        )
        .await;
    assert_eq!(
        (body(&first).to_owned() + &rest).matches("word").count(),
        400 * 60
    );
}

#[tokio::test]
async fn a_bad_pdf_ends_only_its_reader() {
    let world = World::new();
    world.write("cut.pdf", &pdf(&[page("Hello")])[..150]);
    world.write(
        "loop.pdf",
        pdf(&[
            page("Hello"),
            "/Missing Do".to_owned(),
            "/Loop Do".to_owned(),
        ]),
    );
    let (mut instance, mcp) = world.serve().await;
    assert_has(
        &mcp.err("read_text_file", json!({"path": "cut.pdf"})).await,
        "damaged",
    );
    let partial = mcp.ok("read_text_file", json!({"path": "loop.pdf"})).await;
    assert_has(&partial, "Hello\n--- Page 2 of 3 ---\n[This page ");
    assert_has(&partial, "--- Page 3 of 3 ---\n[This page ");
    assert!(instance.is_running());
}

#[tokio::test]
async fn a_page_that_has_lost_text_says_so() {
    let world = World::new();
    let lines = (0..200).map(|n| format!("(line {})'", n * n));
    let content = format!("BT /F 3 Tf 3 TL 9 780 Td {} ET", lines.collect::<String>());
    let mut packed = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::default());
    std::io::Write::write_all(&mut packed, content.as_bytes()).unwrap();
    let packed = packed.finish().unwrap();
    let with = |packed: &[u8]| {
        let (blank, keys) = ("~".repeat(packed.len()), "/Filter /FlateDecode /Length");
        let file = pdf(&[page("Hello"), blank.clone()]);
        let length = format!("/Length {}", packed.len());
        let file = file.replace(&length, &format!("{keys} {}", packed.len()));
        let (before, after) = file.split_once(&blank).unwrap();
        [before.as_bytes(), packed, after.as_bytes()].concat()
    };
    let whole = with(&packed);
    world.write("whole.pdf", &whole);
    world.write("half.pdf", with(&packed[..packed.len() / 2]));
    world.write("cut.pdf", &whole[..whole.len() - packed.len()]);
    let (_instance, mcp) = world.serve().await;
    let read = async |path: &str| mcp.ok("read_text_file", json!({"path": path})).await;
    assert_lacks(&read("whole.pdf").await, "[This");
    let half = read("half.pdf").await;
    assert_has(&half, "Hello\n--- Page 2 of 2 ---\nline 0\n");
    assert_has(&half, "[This page is damaged");
    let cut = read("cut.pdf").await;
    assert_has(&cut, "[This file is cut short");
    assert_has(&cut, "--- Page 2 of 2 ---\n[This page is damaged");
}

fn composite(encoding: &str, ordering: &str, widths: &str) -> String {
    format!(
        "/Subtype /Type0 /BaseFont /Some /Encoding {encoding} /DescendantFonts [<< /Type /Font /Subtype /CIDFontType2 /BaseFont /Some
         /CIDSystemInfo << /Registry (Adobe) /Ordering ({ordering}) /Supplement 2 >> /W [{widths}] >>]"
    )
}

#[tokio::test]
async fn words_come_out_as_a_person_sees_them() {
    let world = World::new();
    let (_instance, mcp) = world.serve().await;
    let at = |x: f64, y: u32, shown: &str| format!("BT /F 10 Tf {x} {y} Td {shown} Tj ET\n");
    let text = |x, y, text: &str| at(x, y, &format!("({text})"));
    // As Google Docs writes: one glyph at a time.
    let singly = |gaps: bool| {
        let glyphs = (0..)
            .zip("total 1250".bytes())
            .filter(|(_, c)| !gaps || *c != b' ');
        let glyphs = glyphs.map(|(n, c)| at(72.0 + 6.0 * f64::from(n), 700, &format!("<{c:04x}>")));
        with_font(
            &(composite("/Identity-H", "Identity", "32 126 600") + " /ToUnicode 5 0 R"),
            "1 begincodespacerange <0000> <ffff> endcodespacerange 1 beginbfrange <0020> <007e> <0020> endbfrange",
            &[glyphs.collect()],
        )
    };
    let lacking_unicode = |encoding, ordering| {
        with_font(
            &composite(encoding, ordering, ""),
            "",
            &[at(72.0, 700, "<5408540c>")],
        )
    };
    let [left, right] =
        ["left", "right"].map(|side| format!("running text in the {side} column here"));
    let columns =
        [(50.0, &left), (320.0, &right)].map(|(x, line)| text(x, 700, line) + &text(x, 688, line));
    let form = [
        text(50.0, 700, "Name:"),
        text(50.0, 685, "Total:"),
        text(200.0, 700, "Ann"),
        text(200.0, 685, "12"),
    ];
    // The viewer is left to draw these.
    let fields = "/Annots [<< /Subtype /Widget /V (Ann) /Rect [200 696 300 710] >> << /Subtype /Widget /AS /Yes /Rect [200 681 214 695] >>] /Contents";
    let filled = pdf(&[form[..2].concat()]).replace("/Contents", fields);
    for (index, (file, expected)) in [
        (filled, "Name:\tAnn\nTotal:\t[x]\n"),
        (singly(false), "total 1250\n"),
        (singly(true), "total 1250\n"),
        (lacking_unicode("/UniGB-UCS2-H", "GB1"), "合同\n"),
        (
            lacking_unicode("/Identity-H", "Identity"),
            "\u{fffd}\u{fffd}\n[Some characters on this page can't be read as text. See it by read_image with page=1.]\n",
        ),
        (pdf(&[columns.concat()]), &format!("{left}\n{left}\n{right}\n{right}\n")),
        (pdf(&[form.concat()]), "Name:\tAnn\nTotal:\t12\n"),
        (pdf(&[text(50.0, 700, "all bold") + &text(50.3, 700, "all bold")]), "all bold\n"),
        (pdf(&[at(50.0, 700, "2.5 Tc (SPACED OUT)")]), "SPACED OUT\n"),
        (pdf(&[at(50.0, 700, "(10) Tj 4 Ts (2)")]), "10^2\n"),
        (pdf(&[at(50.0, 700, "0 1 -1 0 99 99 Tm 3 Tr (turned and unseen)")]), "turned and unseen\n"),
    ]
    .into_iter()
    .enumerate()
    {
        world.write(format!("{index}.pdf"), file);
        let arguments = json!({"path": format!("{index}.pdf"), "offset": 2});
        assert_eq!(mcp.ok("read_text_file", arguments).await, expected);
    }
}

#[tokio::test]
async fn a_scan_is_shown_as_an_image() {
    let world = World::new();
    let black_and_white = "612 0 0 792 0 0 cm BI /W 2 /H 1 /BPC 8 /CS /G /F /AHx ID 00ff> EI";
    world.write(
        "scan.pdf",
        pdf(&[page("Cover"), black_and_white.to_owned()]),
    );
    let (_instance, mcp) = world.serve().await;
    assert_has(
        &mcp.ok("read_text_file", json!({"path": "scan.pdf"})).await,
        "it may be a scan. See it by read_image with page=2.",
    );
    let (image, caption) = view(&mcp, json!({"path": "scan.pdf", "page": 2})).await;
    assert_eq!(caption, "scan.pdf: 1212x1568, page 2 of 2");
    assert!(image.get_pixel(100, 700)[0] < 20 && image.get_pixel(1100, 700)[0] > 235);
    let beyond = mcp
        .err("read_image", json!({"path": "scan.pdf", "page": 3}))
        .await;
    assert_has(&beyond, "ends with page 2");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn ghostscript_loses_no_line_and_a_password_is_named() {
    let mut world = World::new();
    let lines = [
        "Lease",
        "Rent is 1250 a month.",
        "The deposit is NOT refundable.",
        "No pets.",
        "Signed",
    ];
    let shown = (0..)
        .zip(lines)
        .map(|(n, line)| format!("72 {} moveto ({line}) show\n", 700 - 14 * n));
    world.write(
        "a.ps",
        format!(
            "%!PS\n/Helvetica findfont 12 scalefont setfont\n{}showpage\n",
            shown.collect::<String>()
        ),
    );
    let script = "cd shared; ps2pdf a.ps a.pdf; qpdf --encrypt secret owner 256 -- a.pdf locked.pdf
        qpdf --encrypt '' owner 256 -- a.pdf open.pdf";
    let mut shell = world.with_system_programs().program("sh");
    crate::support::Output::of(shell.args(["-ec", script]))
        .await
        .ok();
    let (_instance, mcp) = world.serve().await;
    for path in ["a.pdf", "open.pdf"] {
        let text = mcp.ok("read_text_file", json!({"path": path})).await;
        assert_eq!(text, format!("--- Page 1 of 1 ---\n{}\n", lines.join("\n")));
    }
    for tool in ["read_text_file", "read_image"] {
        assert_has(
            &mcp.err(tool, json!({"path": "locked.pdf"})).await,
            "needs a password",
        );
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_long_pdf_costs_what_its_length_does_and_is_parsed_once() {
    let world = World::new();
    for pages in [500, 2000] {
        world.write(
            format!("{pages}.pdf"),
            pdf(&vec![page(&"word ".repeat(12)); pages]),
        );
    }
    // In clock ticks, of the children of a shell.
    let cpu_time = async |pages: u32| {
        let script = format!(
            "\"$0\" document-text <shared/{pages}.pdf >/dev/null 2>&1; read -r stat </proc/$$/stat; echo $stat"
        );
        let stat =
            crate::support::Output::of(&mut world.command_under(&["/bin/sh", "-c", &script], &[]))
                .await
                .ok();
        let ticks = stat
            .split(' ')
            .skip(15)
            .take(2)
            .map(|ticks| ticks.parse::<u32>().unwrap());
        ticks.sum::<u32>()
    };
    // Other work on the machine can only add to a time, so the least of several counts.
    let (short, mut long) = (cpu_time(500).await, Vec::new());
    while long.last().is_none_or(|last| *last > short * 7 + 5) {
        assert!(long.len() < 4, "{short} and {long:?}");
        long.push(cpu_time(2000).await);
    }

    let (instance, mcp) = world.serve().await;
    // It counts what the children that have ended read, too.
    let bytes_read = || {
        let io = std::fs::read_to_string(format!("/proc/{}/io", instance.pid)).unwrap();
        io.split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<u64>()
            .unwrap()
    };
    let last = json!({"path": "2000.pdf", "tail": 2});
    assert_has(
        &mcp.ok("read_text_file", last.clone()).await,
        "Page 2000 of 2000",
    );
    let before = bytes_read();
    for offset in (1..4000).step_by(400) {
        let part = json!({"path": "2000.pdf", "offset": offset, "limit": 1});
        assert_has(
            &mcp.ok("read_text_file", part).await,
            &format!("Page {} of", offset / 2 + 1),
        );
    }
    let size = world.shared.join("2000.pdf").metadata().unwrap().len();
    // Each of the ten calls looks at the file's start, and no more.
    assert!(bytes_read() - before < size * 4);
    world.write("2000.pdf", pdf(&[page("New")]));
    assert_has(&mcp.ok("read_text_file", last).await, "New");
}
