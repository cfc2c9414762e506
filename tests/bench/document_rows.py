"""Each reader on a file of a usual size, and on one ten times as large.

`tail` makes it parse all of the file, and each call gets a new copy, so that no text is kept.
"""

import gzip
import io
import random
import statistics
import struct
import subprocess
import tarfile
import tempfile
import zipfile
import zlib
from functools import partial
from pathlib import Path

from client import median, milliseconds

LINE = "The deposit is due on the first day of each month, and is not refundable"


def zipped(parts):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return out.getvalue()


def relations(kind, *parts):
    links = (f'<Relationship Id="{part}" Type="x/{kind}" Target="/{part}"/>' for part in parts)
    return f"<Relationships>{''.join(links)}</Relationships>"


def office(main, text, kind="", parts=None):
    folder, name = main.split("/")
    return zipped(
        {
            "_rels/.rels": relations("officeDocument", main),
            f"{folder}/_rels/{name}.rels": relations(kind, *parts or []),
            main: text,
            **(parts or {}),
        }
    )


def open_document(kind, text):
    media_type = f"application/vnd.oasis.opendocument.{kind}"
    return zipped({"mimetype": media_type, "content.xml": f"<body>{text}</body>"})


def pdf(pages, scan=None):
    """Each page has 50 lines, or shows `scan`: a width, a height and gray pixels."""
    text, image = "BT /F 10 Tf 12 TL 50 750 Td " + f"({LINE})'" * 50 + " ET", "null"
    if scan:
        text, packed = "612 0 0 792 0 0 cm /I Do", zlib.compress(scan[2], 1).decode("latin-1")
        image = f"<< /Subtype /Image /Width {scan[0]} /Height {scan[1]} /ColorSpace /DeviceGray "
        image += f"/BitsPerComponent 8 /Filter /FlateDecode /Length {len(packed)} >>"
        image += f"\nstream\n{packed}\nendstream"
    kids = " ".join(f"{6 + number} 0 R" for number in range(pages))
    resources = "<< /Font << /F 3 0 R >> /XObject << /I 5 0 R >> >>"
    page = f"/MediaBox [0 0 612 792] /Resources {resources} /Contents 4 0 R"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {pages} >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
        f"<< /Length {len(text)} >>\nstream\n{text}\nendstream",
        image,
        *[f"<< /Type /Page /Parent 2 0 R {page} >>"] * pages,
    ]
    file, table = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += f"{len(file):010} 00000 n \n"
        file += f"{number} 0 obj\n{body}\nendobj\n"
    trailer = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R >>\nstartxref\n{len(file)}\n%%EOF"
    return f"{file}xref\n0 {len(objects) + 1}\n{table}{trailer}".encode("latin-1")


def gray(megapixels):
    """Bands of short strokes on white, as a scanned page has."""
    width = round((megapixels * 1e6 * 3 / 4) ** 0.5 / 8) * 8
    chance, height = random.Random(1), width // 6 * 8
    strokes = [b"".join(chance.choices([b"\0" * 4, b"\xff" * 4], k=width // 4)) for _ in range(97)]
    rows = (strokes[y // 4 % 97] if y % 64 < 24 else b"\xff" * width for y in range(height))
    return width, height, b"".join(rows)


def tiff(megapixels):
    """In one strip, deflated."""
    width, height, pixels = gray(megapixels)
    packed = zlib.compress(pixels, 1)
    tags = {256: width, 257: height, 258: 8, 259: 8, 262: 1, 273: 110, 278: height}
    tags[279] = len(packed)
    fields = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<IH", 8, len(tags)) + fields + bytes(4) + packed


def heic(megapixels):
    width, height, pixels = gray(megapixels)
    head = f"YUV4MPEG2 W{width} H{height} F1:1 C420jpeg\nFRAME\n".encode()
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "in.y4m").write_bytes(head + pixels + b"\x80" * (len(pixels) // 2))
        encode = ["heif-enc", "-p", "preset=ultrafast", "-o", "out.heic", "in.y4m"]
        subprocess.run(encode, cwd=scratch, check=True, capture_output=True)
        return Path(scratch, "out.heic").read_bytes()


def docx(paragraphs):
    return office("word/document.xml", f"<d>{f'<p><r><t>{LINE}</t></r></p>' * paragraphs}</d>")


def pptx(slides):
    parts = {f"ppt/{n}.xml": f"<s>{f'<p><t>{LINE}</t></p>' * 10}</s>" for n in range(slides)}
    order = "".join(f'<sldId r:id="{part}"/>' for part in parts)
    return office("ppt/presentation.xml", f"<p>{order}</p>", "slide", parts)


def xlsx(rows):
    row = f'<row>{"<c><v>12.5</v></c>" * 9}<c t="str"><v>{LINE}</v></c></row>'
    parts = {"xl/s.xml": f"<s>{row * rows}</s>"}
    return office("xl/workbook.xml", '<sheet name="A" r:id="xl/s.xml"/>', "worksheet", parts)


def xls(rows):
    def record(kind, body=b""):
        return struct.pack("<HH", kind, len(body)) + body

    start, end = record(0x809, b"\0\6"), record(0xA)
    stream = start + record(0x85, struct.pack("<I", 23) + b"\0\0\1\0A") + end + start
    label = struct.pack("<HB", len(LINE), 0) + LINE.encode()
    for row in range(rows):
        numbers = (record(0x203, struct.pack("<3Hd", row, at, 0, 12.5)) for at in range(9))
        stream += b"".join(numbers) + record(0x204, struct.pack("<3H", row, 9, 0) + label)
    return compound(stream + end)


def compound(stream):
    """A container of 4 KiB sectors: the stream, the directory, and the table of both."""
    last, free, count = 0xFFFFFFFE, 0xFFFFFFFF, -(-len(stream) // 4096)
    tables = count // 1000 + 1

    def entry(name, kind, child, start, size):
        name = (name + "\0").encode("utf-16-le")
        fields = struct.pack("<HBB3I36xIQ", len(name), kind, 1, free, free, child, start, size)
        return name.ljust(64, b"\0") + fields

    def words(values, size):
        return struct.pack(f"<{len(values)}I", *values).ljust(size, b"\xff")

    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack("<16x5H6x", 62, 4, 0xFFFE, 12, 6)
    header += words([1, tables, count, 0, 4096, last, 0, last, 0], 0)
    header += words(range(count + 1, count + 1 + tables), 436)
    directory = entry("Root Entry", 5, 1, last, 0) + entry("Workbook", 2, free, 0, len(stream))
    directory += (bytes(68) + b"\xff" * 12 + bytes(48)) * 30
    table = words([*range(1, count), last, last, *[0xFFFFFFFD] * tables], tables * 4096)
    return header.ljust(4096, b"\0") + stream.ljust(count * 4096, b"\0") + directory + table


def ods(rows):
    cells = "".join(f"<table-cell><p>{text}</p></table-cell>" for text in [12.5] * 9 + [LINE])
    return open_document(
        "spreadsheet", f"<table>{f'<table-row>{cells}</table-row>' * rows}</table>"
    )


def odp(slides):
    return open_document("presentation", f"<page>{f'<p>{LINE}</p>' * 10}</page>" * slides)


def tar(mode, entries):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode=mode) as archive:
        for number in range(entries):
            archive.addfile(tarfile.TarInfo(f"{number}/refundable"))
    return out.getvalue()


READERS = [
    ("PDF", 20, "pages", pdf),
    ("docx", 1000, "paragraphs", docx),
    ("odt", 1000, "paragraphs", lambda count: open_document("text", f"<p>{LINE}</p>" * count)),
    ("pptx", 30, "slides", pptx),
    ("odp", 30, "slides", odp),
    ("xlsx", 2000, "rows", xlsx),
    ("xls", 2000, "rows", xls),
    ("ods", 2000, "rows", ods),
    (".gz", 20_000, "lines", lambda count: gzip.compress(f"{LINE}\n".encode() * count)),
    ("zip", 1000, "entries", lambda count: zipped({f"{n}/refundable": "" for n in range(count)})),
    ("tar", 1000, "entries", partial(tar, "w")),
    ("tar.gz", 1000, "entries", partial(tar, "w:gz")),
]
# Ten times a phone's 12 megapixels would be refused, so its largest photo is the tenfold one.
PICTURES = [
    ("a page of a PDF", 20, "pages", pdf),
    ("a scanned page of a PDF", 4, "megapixels", lambda size: pdf(1, gray(size))),
    ("a TIFF", 9, "megapixels", tiff),
    ("a HEIC", 4.8, "megapixels", heic),
]


def measure(client, work, scale=1):
    """`scale` makes the files smaller."""
    yield from texts(client, work, scale)
    yield from legacy_text(client, work, scale)
    yield from pictures(client, work, scale)


def texts(client, work, scale):
    def first_read(content, number):
        file = work / f"document-{number}"
        file.write_bytes(content)
        time = milliseconds(
            lambda: client.expect("refundable", "read_text_file", path=file.name, tail=1)
        )
        file.unlink()
        return time

    def pdftotext(content):
        assert b"refundable" in subprocess.check_output(["pdftotext", "-", "-"], input=content)

    for name, usual, unit, make in READERS:
        usual = max(1, round(usual * scale))
        for count in [usual, usual * 10]:
            content = make(count)
            times = [first_read(content, number) for number in range(3)]
            yield f"All the text of a {name}, {count:,} {unit}", statistics.median(times)
            if make is pdf:
                yield "The same by `pdftotext`", median(partial(pdftotext, content), 3)


def legacy_text(client, work, scale):
    file = work / "legacy.txt"
    search = {"query": "合同", "path": file.name, "encoding": "gbk", "output": "count"}
    for count in [round(20_000 * scale), round(200_000 * scale)]:
        file.write_text(f"{LINE} 合同\n" * count, encoding="gbk")
        counted = partial(client.expect, f":{count}", "search_content", **search)
        yield f"A search of a GBK text, {count:,} lines", median(counted, 3)
    file.unlink()


def pictures(client, work, scale):
    file = work / "picture"

    def look():
        answer = client.result("read_image", path=file.name)
        assert 1000 < len(answer["content"][0].get("data", "")) < 1_000_000, answer

    for name, usual, unit, make in PICTURES:
        usual = max(1, round(usual * scale)) if make is pdf else usual * scale
        for size in [usual, usual * 10]:
            file.write_bytes(make(size))
            yield f"`read_image`, {name}, {size:g} {unit}", median(look, 3)
    file.unlink()
