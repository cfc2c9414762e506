use serde_json::json;

use super::{body, note, number_after};
use crate::support::{World, assert_has, assert_lacks};

/// A PDF with one page for each content stream. Every page can draw `/Loop`, which draws itself.
fn pdf(pages: &[String]) -> String {
    let resources = "/Resources << /Font << /F 3 0 R >> /XObject << /Loop 4 0 R >> >>";
    let stream = |keys: &str, data: &str| {
        format!(
            "<< {keys} /Length {} >>\nstream\n{data}\nendstream",
            data.len()
        )
    };
    let kids: String = (0..pages.len())
        .map(|n| format!("{} 0 R ", 5 + n * 2))
        .collect();
    let mut objects = vec![
        "<< /Type /Catalog /Pages 2 0 R >>".to_owned(),
        format!("<< /Type /Pages /Kids [{kids}] /Count {} >>", pages.len()),
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>".to_owned(),
        stream(
            &format!("/Type /XObject /Subtype /Form /BBox [0 0 9 9] {resources}"),
            "/Loop Do",
        ),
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

fn page(text: &str) -> String {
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
        "--- Page 1 of 3 ---\nHello\n--- Page 2 of 3 ---\n[This page has no text; it may be a scan.]\n--- Page 3 of 3 ---\nGoodbye\n"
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
    assert_has(
        &partial,
        "Hello\n--- Page 2 of 3 ---\n[This page can't be read.]",
    );
    assert_has(&partial, "The rest of the PDF can't be read");
    assert!(instance.is_running());
}
