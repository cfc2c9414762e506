//! xls, as Excel has written it since 1997: a stream of BIFF8 records.

use std::io::{Cursor, Read, Write};

use super::{
    Fault, Result,
    sheet::{Formats, Sheet},
};

const FORMULA: u16 = 0x0006;
const EOF: u16 = 0x000A;
const DATE_1904: u16 = 0x0022;
const FILE_PASS: u16 = 0x002F;
const CONTINUE: u16 = 0x003C;
const BOUND_SHEET: u16 = 0x0085;
const MUL_RK: u16 = 0x00BD;
const XF: u16 = 0x00E0;
const SST: u16 = 0x00FC;
const LABEL_SST: u16 = 0x00FD;
const NUMBER: u16 = 0x0203;
const LABEL: u16 = 0x0204;
const BOOL_ERR: u16 = 0x0205;
const STRING: u16 = 0x0207;
const RK: u16 = 0x027E;
const FORMAT: u16 = 0x041E;
const BOF: u16 = 0x0809;

pub fn write_text(bytes: Vec<u8>, out: &mut dyn Write) -> Result<()> {
    let mut container = cfb::CompoundFile::open(Cursor::new(bytes))?;
    if container.is_stream("EncryptedPackage") {
        return Err(Fault::Password);
    }
    let too_old = || Fault::SaveAs("docx, xlsx, pptx or PDF");
    let mut stream = Vec::new();
    let mut workbook = container.open_stream("Workbook").map_err(|_| too_old())?;
    workbook.read_to_end(&mut stream)?;
    if stream.get(4..6) != Some(&[0, 6]) {
        return Err(too_old());
    }
    write_sheets(&stream, out)
}

pub(super) fn write_sheets(stream: &[u8], out: &mut dyn Write) -> Result<()> {
    let (mut formats, mut strings, mut sheets) = (Formats::default(), Vec::new(), Vec::new());
    each_record(stream, |kind, mut record| {
        match kind {
            FILE_PASS => return Err(Fault::Password),
            DATE_1904 if record.u16()? == 1 => formats.count_days_from_1904(),
            FORMAT => {
                let id = record.u16()?.into();
                formats.codes.insert(id, record.string()?);
            }
            XF => formats.styles.push(record.u32()? >> 16),
            BOUND_SHEET => {
                let (start, [state, _, length]) = (record.u32()?, record.bytes()?);
                sheets.push((start, state & 3 != 0, record.characters(length.into())?));
            }
            SST => {
                record.skip(8)?;
                while !record.is_done() {
                    strings.push(record.string()?);
                }
            }
            _ => {}
        }
        Ok(())
    })?;
    let mut sheet = Sheet::new(out);
    for (start, is_hidden, name) in sheets {
        sheet.start(&name, is_hidden)?;
        let records = stream.get(start as usize..).ok_or(Fault::Damaged)?;
        let mut cells = read_cells(records, &strings, &mut formats)?;
        cells.sort_by_key(|(row, column, _)| (*row, *column));
        for (row, column, text) in cells {
            sheet.cell(row, column, &text)?;
        }
    }
    Ok(sheet.end_row()?)
}

fn read_cells(
    records: &[u8],
    strings: &[String],
    formats: &mut Formats,
) -> Result<Vec<(u32, u32, String)>> {
    let mut cells: Vec<(u32, u32, String)> = Vec::new();
    each_record(records, |kind, mut record| {
        // The text that the formula before it gave.
        if let (STRING, Some((.., text))) = (kind, cells.last_mut()) {
            *text = record.string()?;
        }
        if ![FORMULA, MUL_RK, LABEL_SST, NUMBER, LABEL, BOOL_ERR, RK].contains(&kind) {
            return Ok(());
        }
        let (row, column) = (u32::from(record.u16()?), u32::from(record.u16()?));
        if kind == MUL_RK {
            for column in (column..).take(record.data.len() / 6) {
                let style = record.u16()?.into();
                cells.push((row, column, formats.show(unpacked(record.u32()?), style)));
            }
            return Ok(());
        }
        let style = record.u16()?.into();
        let text = match kind {
            LABEL => record.string()?,
            LABEL_SST => (strings.get(record.u32()? as usize).cloned()).ok_or(Fault::Damaged)?,
            RK => formats.show(unpacked(record.u32()?), style),
            BOOL_ERR => {
                let [value, is_error] = record.bytes()?;
                truth_or_error(value, is_error == 1)
            }
            _ => match record.bytes::<8>()? {
                [what @ (1 | 2), _, value, .., 0xFF, 0xFF] => truth_or_error(value, what == 2),
                [.., 0xFF, 0xFF] => String::new(),
                number => formats.show(f64::from_le_bytes(number), style),
            },
        };
        cells.push((row, column, text));
        Ok(())
    })?;
    Ok(cells)
}

/// A number in 30 bits: an integer or the top of a float, and maybe a hundredth of that.
fn unpacked(rk: u32) -> f64 {
    let number = if rk & 2 == 0 {
        f64::from_bits(u64::from(rk & !3) << 32)
    } else {
        f64::from(rk.cast_signed() >> 2)
    };
    if rk & 1 == 0 { number } else { number / 100.0 }
}

fn truth_or_error(value: u8, is_error: bool) -> String {
    String::from(match (is_error, value) {
        (false, 0) => "FALSE",
        (false, _) => "TRUE",
        (_, 0x00) => "#NULL!",
        (_, 0x07) => "#DIV/0!",
        (_, 0x0F) => "#VALUE!",
        (_, 0x17) => "#REF!",
        (_, 0x1D) => "#NAME?",
        (_, 0x24) => "#NUM!",
        _ => "#N/A",
    })
}

/// Those of the workbook or sheet that starts here, without the charts in it.
fn each_record(mut stream: &[u8], mut each: impl FnMut(u16, Record) -> Result<()>) -> Result<()> {
    let mut depth = 0;
    loop {
        let (kind, data) = next_record(&mut stream).ok_or(Fault::Damaged)?;
        match kind {
            BOF => depth += 1,
            EOF if depth <= 1 => return Ok(()),
            EOF => depth -= 1,
            _ if depth == 1 => each(kind, Record { data, rest: stream })?,
            _ => {}
        }
    }
}

fn next_record<'a>(stream: &mut &'a [u8]) -> Option<(u16, &'a [u8])> {
    let (&[a, b, c, d], rest) = stream.split_first_chunk()?;
    let (data, rest) = rest.split_at_checked(u16::from_le_bytes([c, d]).into())?;
    *stream = rest;
    Some((u16::from_le_bytes([a, b]), data))
}

/// Reads on into the records that continue it.
struct Record<'a> {
    data: &'a [u8],
    rest: &'a [u8],
}

impl Record<'_> {
    fn is_done(&mut self) -> bool {
        if self.data.is_empty()
            && self.rest.starts_with(&CONTINUE.to_le_bytes())
            && let Some((_, more)) = next_record(&mut self.rest)
        {
            self.data = more;
        }
        self.data.is_empty()
    }

    fn byte(&mut self) -> Result<u8> {
        if self.is_done() {
            return Err(Fault::Damaged);
        }
        self.data.split_off_first().copied().ok_or(Fault::Damaged)
    }

    fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        for byte in &mut bytes {
            *byte = self.byte()?;
        }
        Ok(bytes)
    }

    fn u16(&mut self) -> Result<u16> {
        self.bytes().map(u16::from_le_bytes)
    }

    fn u32(&mut self) -> Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn skip(&mut self, count: u64) -> Result<()> {
        (0..count).try_for_each(|_| self.byte().map(drop))
    }

    fn string(&mut self) -> Result<String> {
        let length = self.u16()?;
        self.characters(length.into())
    }

    fn characters(&mut self, length: usize) -> Result<String> {
        const WIDE: u8 = 1;
        const PHONETIC: u8 = 4;
        const RICH: u8 = 8;
        let mut flags = self.byte()?;
        let runs = if flags & RICH == 0 { 0 } else { self.u16()? };
        let extra = if flags & PHONETIC == 0 {
            0
        } else {
            self.u32()?
        };
        let mut units = Vec::with_capacity(length);
        for _ in 0..length {
            // Each continuation says anew how wide its characters are.
            if self.data.is_empty() {
                flags = self.byte()?;
            }
            units.push(if flags & WIDE == 0 {
                self.byte()?.into()
            } else {
                self.u16()?
            });
        }
        self.skip(u64::from(runs) * 4 + u64::from(extra))?;
        Ok(String::from_utf16_lossy(&units))
    }
}
