//! CSV and its relatives, respelled row by row as JSON objects.

use std::io;

use csv::{ByteRecord, ReaderBuilder};
use datafusion::arrow::datatypes::DataType;
use weir_engine::{Payload, Record, Unreadable};
use weir_plan::Column;

use super::open::{Block, Blocks, Reader};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many rows may stand above the header.
const MAX_TITLE_ROWS: usize = 50;
const BLOCK_BYTES: usize = 512 << 10;

pub(super) struct Delimited {
    rows: csv::Reader<Reader>,
    separator: u8,
    header: ByteRecord,
    /// Written `a, b`, so the spaces are no part of the values.
    is_padded: bool,
    /// Its numbers are written `1,5`, so a point in one groups thousands.
    has_decimal_commas: bool,
    fields: Vec<Field>,
}

struct Field {
    position: usize,
    /// As a JSON string.
    key: String,
    data_type: DataType,
}

fn reader<R: io::Read>(text: R, separator: u8) -> csv::Reader<R> {
    ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text)
}

/// `User ID`, `user-id` and `userId` are all `user_id`.
pub(super) fn name_key(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn cell_key(cell: &[u8]) -> String {
    name_key(&String::from_utf8_lossy(cell))
}

impl Delimited {
    /// Whether some early row looks like a header: several cells, all of them short words.
    pub fn suits(head: &[u8]) -> bool {
        let is_name = |cell: &[u8]| {
            cell.len() <= 64
                && !cell.contains(&b'"')
                && cell.trim_ascii().first().is_some_and(|first| !first.is_ascii_digit())
        };
        let is_header = |row: ByteRecord| {
            row.iter().filter(|cell| is_name(cell)).count()
                >= row.iter().filter(|cell| !cell.is_empty()).count().max(2)
        };
        SEPARATORS.iter().any(|&separator| {
            reader(head, separator).byte_records().take(MAX_TITLE_ROWS).flatten().any(is_header)
        })
    }

    /// The header is the row, under any separator, that names the most `columns`. `text` starts with `head`.
    pub fn open(head: &[u8], text: Reader, columns: &[Column]) -> io::Result<Self> {
        let is_known = |cell: &&[u8]| match columns {
            [] => !cell.trim_ascii().is_empty(),
            _ => columns.iter().any(|column| name_key(&column.name) == cell_key(cell)),
        };
        let mut best = (0, b',', 0, ByteRecord::new());
        for separator in SEPARATORS {
            for (index, row) in
                reader(head, separator).byte_records().take(MAX_TITLE_ROWS).flatten().enumerate()
            {
                let known = row.iter().filter(is_known).count();
                if known > best.0 {
                    best = (known, separator, index, row);
                }
            }
        }
        let (known, separator, titles, header) = best;
        if known == 0 {
            let names: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
            return Err(io::Error::other(format!(
                "it is neither JSON lines nor CSV with a header that names the columns {}",
                names.join(", ")
            )));
        }
        let mut rows = reader(text, separator);
        rows.byte_records().take(titles + 1).try_for_each(|row| row.map(drop))?;
        let is_padded = header.len() > 1 && header.iter().skip(1).all(|cell| cell.starts_with(b" "));
        let fields = fields(&header, columns)?;
        let has_comma = |row: ByteRecord| {
            let numbers = fields.iter().filter(|field| field.data_type.is_numeric());
            numbers.filter_map(|field| row.get(field.position)).any(|cell| cell.contains(&b','))
        };
        let has_decimal_commas = separator == b';'
            && reader(head, separator).byte_records().skip(titles + 1).flatten().any(has_comma);
        Ok(Self { fields, rows, separator, header, is_padded, has_decimal_commas })
    }

    fn write_object(&self, row: &ByteRecord, out: &mut Vec<u8>) -> Result<(), String> {
        let filled = |row: &ByteRecord| {
            row.len() - row.iter().rev().take_while(|cell| cell.trim_ascii().is_empty()).count()
        };
        if row.len() < filled(&self.header) || filled(row) > self.header.len() {
            return Err(format!(
                "the row has {} fields and the header {}; is it cut off, or a separator unquoted?",
                row.len(),
                self.header.len()
            ));
        }
        out.push(b'{');
        for (index, field) in self.fields.iter().enumerate() {
            let cell = str::from_utf8(&row[field.position])
                .map_err(|_| "the row is not valid UTF-8; save the file as CSV UTF-8")?;
            let value = self.value(if self.is_padded { cell.trim() } else { cell }, field)?;
            out.extend(
                [if index > 0 { "," } else { "" }, &field.key, ":"].iter().flat_map(|part| part.bytes()),
            );
            serde_json::to_writer(&mut *out, &value).map_err(|error| error.to_string())?;
        }
        out.push(b'}');
        Ok(())
    }

    fn value(&self, cell: &str, field: &Field) -> Result<Option<String>, String> {
        if cell.is_empty()
            || cell == "\\N"
            || !field.data_type.is_string() && cell.eq_ignore_ascii_case("null")
        {
            return Ok(None);
        }
        // Where the separator is a semicolon, the comma is the decimal mark and the point may group thousands.
        let is_european = self.separator == b';' && field.data_type.is_numeric();
        let may_group = cell.rsplit_once(['.', ',']).is_some_and(|(_, tail)| tail.len() == 3);
        if field.data_type.is_integer() && may_group
            || is_european && self.has_decimal_commas && cell.contains('.')
        {
            return Err(format!(
                "{} is {cell}, where the mark could group thousands or start a fraction; save it without",
                field.key
            ));
        }
        Ok(Some(if is_european { cell.replace(',', ".") } else { cell.to_owned() }))
    }
}

fn fields(header: &ByteRecord, columns: &[Column]) -> io::Result<Vec<Field>> {
    let field = |position, name: &str, data_type| Field {
        position,
        key: serde_json::Value::from(name).to_string(),
        data_type,
    };
    let names: Vec<String> =
        header.iter().map(|cell| String::from_utf8_lossy(cell).trim().to_owned()).collect();
    if columns.is_empty() {
        let named = names.iter().enumerate().filter(|(_, name)| !name.is_empty());
        return Ok(named
            .map(|(position, name)| {
                field(position, &name.to_lowercase().replace([' ', '-'], "_"), DataType::Utf8)
            })
            .collect());
    }
    let mut fields = Vec::new();
    for column in columns {
        let positions: Vec<usize> = (0..names.len())
            .filter(|&position| name_key(&names[position]) == name_key(&column.name))
            .collect();
        match positions[..] {
            [position] => fields.push(field(position, &column.name, column.data_type.clone())),
            [] if column.nullable => {}
            [] => {
                return Err(io::Error::other(format!(
                    "its header has no column `{}`; it has {}",
                    column.name,
                    names.join(", ")
                )));
            }
            _ => {
                return Err(io::Error::other(format!(
                    "its header has the column `{}` twice; remove one",
                    column.name
                )));
            }
        }
    }
    Ok(fields)
}

impl Blocks for Delimited {
    fn next_block(&mut self) -> io::Result<Option<Block>> {
        let (mut bytes, mut records, mut row) = (Vec::new(), Vec::new(), ByteRecord::new());
        while bytes.len() < BLOCK_BYTES && self.rows.read_byte_record(&mut row)? {
            // Exports that were joined together repeat the header.
            if row.iter().all(|cell| cell.trim_ascii().is_empty()) || row == self.header {
                continue;
            }
            let (start, inner_lines) = (bytes.len(), memchr::memchr_iter(b'\n', row.as_slice()).count());
            let line = row.position().map_or(0, |position| position.line()) as i64;
            // An open quote swallows the rows after it, which must not pass as one bad row.
            let swallowed = row.iter().any(|cell| {
                inner_lines > 1
                    && cell.split(|&byte| byte == self.separator).count()
                        > inner_lines * (self.header.len() - 1).max(1)
            });
            let payload = match self.write_object(&row, &mut bytes) {
                outcome
                    if swallowed || inner_lines > 0 && outcome.is_err() && row.len() != self.header.len() =>
                {
                    return Err(io::Error::other(format!(
                        "the quote opened near line {line} is not closed; close it or double it"
                    )));
                }
                Ok(()) => Payload::within_limit(start..bytes.len(), bytes.len() - start),
                Err(reason) => {
                    bytes.truncate(start);
                    bytes.extend(row.iter().collect::<Vec<_>>().join(&self.separator));
                    Payload::Unreadable(Box::new(Unreadable {
                        kept: start..bytes.len(),
                        length: bytes.len() - start,
                        reason,
                    }))
                }
            };
            records.push(Record { position: line, stamped_ms: None, key: None, payload });
        }
        Ok((!records.is_empty()).then_some((bytes, records)))
    }
}
