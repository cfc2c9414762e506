//! Each target fuzzes what lies inside a container, since checksums and tables would stop nearly
//! every mutation of a whole file. A panic would make a reader give up on all of its file.

use std::io::{Cursor, Seek, Write};

use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

use super::{Result, archive, pdf, picture, xls};

/// What a reader writes, up to the point where its parent would stop it.
fn written(read: impl FnOnce(&mut dyn Write) -> Result<()>) -> Vec<u8> {
    let mut out = Cursor::new(vec![0; 16 << 10].into_boxed_slice());
    let _ = read(&mut out);
    out.get_ref()[..out.position() as usize].to_vec()
}

fn text_of(parts: &[(&str, &[u8])]) -> String {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    for (name, content) in parts {
        zip.start_file(name, stored).unwrap();
        zip.write_all(content).unwrap();
    }
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(zip.finish().unwrap().get_ref()).unwrap();
    file.rewind().unwrap();
    String::from_utf8_lossy(&written(|out| super::write_text(file, out))).into_owned()
}

/// An Office file whose every part is `xml`, and whose main part has a relation of each kind.
fn office(folder: &str, kinds: &[&str], xml: &[u8]) -> String {
    let relation = |kind: &str, to: &str| {
        format!(r#"<Relationship Id="{kind}" Type="x/{kind}" Target="{to}"/>"#)
    };
    let main = format!("{folder}/a.xml");
    let own: String = kinds.iter().map(|kind| relation(kind, "a.xml")).collect();
    text_of(&[
        ("_rels/.rels", relation("officeDocument", &main).as_bytes()),
        (&format!("{folder}/_rels/a.xml.rels"), own.as_bytes()),
        (&main, xml),
    ])
}

#[test]
fn fuzz_docx() {
    let seed = r#"<style styleId="h"><name val="heading 2"/><basedOn val="h"/></style>
        <abstractNum abstractNumId="1"><lvl ilvl="1"><start val="4"/><numFmt val="upperRoman"/><lvlText val="%1.%2"/></lvl></abstractNum>
        <num numId="1"><abstractNumId val="1"/><lvlOverride ilvl="1"><startOverride val="9"/></lvlOverride></num>
        <p><pPr><pStyle val="h"/><numId val="1"/><ilvl val="1"/></pPr><t>a&amp;&#98;</t><tab/><del><t>c</t></del><footnoteReference id="1"/></p>
        <tr><tc><gridSpan val="2"/><p><t><![CDATA[d|]]></t></p></tc></tr>"#;
    let read = |xml: &[u8]| office("word", &["styles", "numbering"], xml);
    assert_eq!(read(seed.as_bytes()), "## 0.IX a&b\t[^1]\n| d\\| |  |\n");
    edgeward_fuzz::bytes([seed], |xml| drop(read(xml)));
}

#[test]
fn fuzz_pptx() {
    let seed = r#"<sldId r:id="slide"/><p><fld type="slidenum"><t>1</t></fld><t>a</t></p>"#;
    let read = |xml: &[u8]| office("ppt", &["slide", "notesSlide"], xml);
    assert_eq!(
        read(seed.as_bytes()),
        "--- Slide 1 of 1 ---\na\n--- Notes ---\na\n"
    );
    edgeward_fuzz::bytes([seed], |xml| drop(read(xml)));
}

#[test]
fn fuzz_xlsx() {
    let seed = r##"<workbookPr date1904="1"/><sheet name="A" r:id="worksheet"/><si><t>a_x000A_b</t></si>
        <numFmt numFmtId="200" formatCode="#,##0.0%;[Red](# ?/?)"/><xf numFmtId="200"/><xf numFmtId="22"/>
        <row r="2"><c r="B2" t="s"><v>0</v></c><c><v>12.5</v></c><c s="1"><v>1.5</v></c><c><f>A1</f></c></row>
        <comment ref="B2"><t>c</t></comment>"##;
    let kinds = ["worksheet", "styles", "sharedStrings", "comments"];
    assert_eq!(
        office("xl", &kinds, seed.as_bytes()),
        "--- Sheet A ---\n2 | | a<br>b | 1,250.0% | 1904-01-02 12:00 | =A1\n[Comment on B2: c]\n"
    );
    edgeward_fuzz::bytes([seed], |xml| drop(office("xl", &kinds, xml)));
}

#[test]
fn fuzz_open_document() {
    let seed = r#"<list><list-item><h outline-level="2">a<s c="2"/>b<note><p>c</p></note></h></list-item></list>
        <table name="A"><table-row number-rows-repeated="2"><table-cell number-columns-repeated="2"><p>d</p></table-cell></table-row></table>"#;
    let read = |xml: &[u8]| {
        ["text", "spreadsheet"].map(|kind| {
            let media_type = format!("application/vnd.oasis.opendocument.{kind}");
            text_of(&[("mimetype", media_type.as_bytes()), ("content.xml", xml)])
        })
    };
    let [text, sheet] = read(seed.as_bytes());
    assert!(text.starts_with("## a  b [Note  c]\n"), "{text}");
    assert_eq!(sheet, "--- Sheet A ---\n1 | d | d\n2 | d | d\n");
    edgeward_fuzz::bytes([seed], |xml| drop(read(xml)));
}

#[test]
fn fuzz_xls() {
    // The workbook is its own sheet, and its one string goes on in a second record.
    let records: [(u16, &[u8]); 9] = [
        (0x809, b"\0\x06"),
        (0x85, b"\0\0\0\0\0\0\x01\0A"),
        (0x41E, b"\xC8\0\x03\0\x000.0"),
        (0xE0, b"\0\0\xC8\0"),
        (0xFC, b"\0\0\0\0\0\0\0\0\x02\0\0a"),
        (0x3C, b"\x01b\0"),
        (0xFD, &[0; 10]),
        (0xBD, b"\0\0\x01\0\0\0\x1E\0\0\0\x01\0"),
        (0xA, b""),
    ];
    let record = |(kind, data): (u16, &[u8])| {
        [
            &kind.to_le_bytes(),
            &(data.len() as u16).to_le_bytes(),
            data,
        ]
        .concat()
    };
    let seed = records.map(record).concat();
    let read = |stream: &[u8]| written(|out| xls::write_sheets(stream, out));
    assert_eq!(read(&seed), b"--- Sheet A ---\n1 | ab | 7.0\n");
    edgeward_fuzz::bytes([seed], |stream| drop(read(stream)));
}

#[test]
fn fuzz_tar() {
    let mut header = tar::Header::new_gnu();
    header.set_path("a\n\x1b[2J").unwrap();
    header.set_size(0);
    edgeward_fuzz::bytes([header.as_bytes()], |input| {
        let (first, rest) = input.split_at(input.len().min(512));
        let mut header = tar::Header::new_old();
        header.as_mut_bytes()[..first.len()].copy_from_slice(first);
        header.set_cksum();
        let tar = Cursor::new([header.as_bytes(), rest].concat());
        let listing = written(|out| archive::list_tar(tar, out));
        assert!(!listing.contains(&0x1B));
    });
}

#[test]
fn fuzz_pdf_page() {
    let seed = "BT /F 10 Tf 12 TL 50 700 Td (one)' [(t) -400 (wo)] TJ 4 Ts (2) Tj 0 1 -1 0 9 9 Tm
        /Span <</ActualText (\\240\\220)>> BDC (x) Tj EMC ET 0 0 m 1 1 2 2 3 3 c f";
    let read = |content: &str| {
        let file = format!(
            "%PDF-1.4\n1 0 obj <</Type /Catalog /Pages 2 0 R>> endobj
            2 0 obj <</Type /Pages /Kids [3 0 R] /Count 1>> endobj
            3 0 obj <</Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents 4 0 R
            /Resources <</Font <</F <</Type /Font /Subtype /Type1 /BaseFont /Helvetica>>>>>>>> endobj
            4 0 obj <</Length {}>>\nstream\n{content}\nendstream endobj\ntrailer <</Root 1 0 R>>\n%%EOF",
            content.len()
        );
        String::from_utf8_lossy(&written(|out| pdf::write_text(file.into(), out))).into_owned()
    };
    assert_eq!(read(seed), "--- Page 1 of 1 ---\nonet wo2\n€’\n");
    edgeward_fuzz::text([seed], |content| assert!(!read(content).contains('\x1b')));
}

#[test]
fn fuzz_tiff_pages() {
    let seed = b"II*\0\x08\0\0\0\0\0\x0E\0\0\0\0\0\0\0\0\0";
    assert_eq!(picture::tiff_pages(seed).len(), 2);
    edgeward_fuzz::bytes([seed], |bytes| {
        assert!(picture::tiff_pages(bytes).is_empty() || bytes.len() >= 8);
    });
}
