//! Files as people bring them: each gives the clean file's rows, or a message with the cause.

mod arrays;
mod lookups;
mod parquet_types;
mod records;
mod times;

use std::io::Write;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion::arrow::json::ReaderBuilder;
use serde_json::json;

use crate::support::{Project, assert_mentions, assert_same_rows, case, expected, parse_rows};

const COLUMNS: [&str; 6] = ["ts", "exchange", "symbol", "trade_id", "price", "quantity"];
const RUN: &str = "run pipelines/index_prices.sql --output out --input";

fn csv(header: &str, separator: &str, cell: impl Fn(String) -> String) -> String {
    let line = |trade: &serde_json::Value| {
        COLUMNS.map(|column| cell(trade[column].to_string().replace('"', ""))).join(separator) + "\n"
    };
    format!("{header}\n{}", parse_rows(&case("trades.jsonl")).iter().map(line).collect::<String>())
}

fn gzip(text: &str) -> Vec<u8> {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(text.as_bytes()).unwrap();
    packed.finish().unwrap()
}

fn parquet() -> Vec<u8> {
    let time = DataType::Timestamp(TimeUnit::Millisecond, Some("+08:00".into()));
    let types = [
        time,
        DataType::Utf8,
        DataType::Utf8,
        DataType::Int32,
        DataType::Float64,
        DataType::Decimal128(9, 3),
    ];
    let schema = Arc::new(Schema::new(Vec::from_iter(
        COLUMNS.iter().zip(types).map(|(name, of)| Field::new(*name, of, false)),
    )));
    let mut writer = parquet::arrow::ArrowWriter::try_new(Vec::new(), Arc::clone(&schema), None).unwrap();
    ReaderBuilder::new(schema)
        .build(case("trades.jsonl").as_bytes())
        .unwrap()
        .for_each(|rows| writer.write(&rows.unwrap()).unwrap());
    writer.into_inner().unwrap()
}

#[test]
fn every_way_to_save_the_trades_gives_the_same_candles() {
    let (project, plain) = (Project::new(), csv(&COLUMNS.join(","), ",", |cell| cell));
    let excel =
        csv("\u{feff}Trades; January\n\nTS;Exchange;Symbol;Trade ID;Price;Quantity", ";", |cell| match cell
            .strip_suffix('Z')
        {
            Some(time) => time.replace('T', " "),
            None => cell.replace('.', ","),
        });
    let utf16 =
        format!("\u{feff}{}", plain.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [(&str, Vec<u8>); 11] = [
        ("array", gzip(&format!("{:#}", json!(parse_rows(&case("trades.jsonl")))))),
        ("cased", csv(&format!("TS,{}", COLUMNS.join(",")), ",", |cell| cell).replace("\n2", "\nx,2").into()),
        ("plain", plain.clone().into()),
        ("excel", (excel + ";;;;;\n").replace('\n', "\r\n").into()),
        (
            "quoted",
            csv("sep=,\nts,exchange,symbol,tradeId,price,quantity", ",", |cell| format!("\"{cell}\"")).into(),
        ),
        ("padded", plain.replace(',', ", ").into()),
        ("utf16", utf16),
        ("joined", [gzip(&plain), gzip(&format!("\n{}\n", COLUMNS.join(",")))].concat()),
        ("zstd", zstd::encode_all(case("trades.jsonl").as_bytes(), 1).unwrap()),
        ("upper", case("trades.jsonl").replace("\"price\"", "\"Price\"").into()),
        ("parquet", parquet()),
    ];
    for (name, bytes) in files {
        assert_mentions(
            &project.write(name, bytes).succeeds(&format!("{RUN} {name}")),
            &["2,904 read = 2,904 accepted"],
        );
        assert_same_rows(name, &project.rows("out/candles.jsonl"), &expected("candles"));
    }
}

#[test]
fn what_cannot_be_read_is_named_with_its_fix() {
    let (project, plain) = (Project::new(), csv(&COLUMNS.join(","), ",", |cell| cell));
    let files: [(Vec<u8>, &str); 9] = [
        (
            plain.replacen("price", "cost", 1).into(),
            "no column `price`; it has ts, exchange, symbol, trade_id, cost",
        ),
        (plain.split_once('\n').unwrap().1.into(), "CSV with a header that names the columns"),
        (plain.replacen("ts,", "Ts,TS,", 1).into(), "`ts` twice"),
        (plain.replacen("beta", "\"beta", 1).into(), "the quote opened near line 2 is not closed"),
        (plain.replace("2026-01-01T", "01/02/2026 ").into(), "the day or the month first"),
        (gzip(&plain)[..9000].to_vec(), "cannot read file"),
        (b"PK\x03\x04".into(), "save the sheet as CSV"),
        (b"t\0s\0,\0".into(), "UTF-16 without a byte order mark"),
        (parquet()[..5000].to_vec(), "cannot read file"),
    ];
    for (bytes, cause) in files {
        assert_mentions(&project.write("file", bytes).fails(&format!("{RUN} file")), &[cause]);
    }
    project.write("file", plain + "2026-01-01,a,X\n").succeeds(&format!("{RUN} file"));
    assert_mentions(
        &project.read("out/dead_letters.jsonl"),
        &["has 3 fields and the header 6", "\"line\":2906"],
    );
    project.write("file", "ts,tag,op_id,user_id,amount\n2026-01-01,t,o,u,1.000\n");
    assert_mentions(
        &project.fails("run pipelines/risk_checks.sql --output out --input file"),
        &["could group thousands"],
    );
}

#[test]
fn a_dead_letter_has_its_line_despite_blank_lines_and_line_ends() {
    let project = Project::new();
    let text =
        format!("{}\n\nsoon,a,X,1,1,1\n2026-01-01,\"a\nb\",X,1,1,1\n\nsoon,a,X,1,1,1\n", COLUMNS.join(","));
    for text in [text.replace('\n', "\r\n"), text] {
        project.write("file", text).fails(&format!("{RUN} file"));
        assert_eq!(
            Vec::from_iter(
                project.rows("out/dead_letters.jsonl").iter().map(|letter| letter["line"].clone())
            ),
            [3, 7]
        );
    }
}

#[test]
fn a_point_among_decimal_commas_is_not_read_as_a_fraction() {
    let project = Project::new();
    project.write("file", format!("{}\n2026-01-01;a;X;1;1.234;0,5\n", COLUMNS.join(";")));
    assert_mentions(&project.fails(&format!("{RUN} file")), &["`price` is 1.234", "could group thousands"]);
}

#[test]
fn access_logs_may_be_wrapped_respelled_or_rotated() {
    let (project, log) = (Project::new(), case("access.log"));
    let nginx = |line: &str| {
        let (time, parts) = (line.split(['[', ']']).nth(1).unwrap(), line.split('"').collect::<Vec<_>>());
        json!({"time_local": time, "remote_addr": "2001:db8::1", "request": parts[1], "status": parts[2].split_whitespace().next()}).to_string()
    };
    let spellings: [&dyn Fn(&str) -> String; 4] = [
        &|line| json!({"@timestamp": "2030-01-01T00:00:00Z", "message": line, "tags": ["a"]}).to_string(),
        &nginx,
        &|line| json!({"message": nginx(line)}).to_string(),
        &|line| format!("2001:db8::1, 10.0.0.1, {}", line.replacen(" /", " https://shop.example/", 1)),
    ];
    let hot_keys = |input: &str| {
        assert_mentions(
            &project
                .succeeds(&format!("run pipelines/hot_keys.sql --output out --as-stream --input {input}")),
            &["7,500 accepted"],
        );
        assert_same_rows(input, &project.rows("out/hot_keys.jsonl"), &expected("hot_keys"));
    };
    for (index, respell) in spellings.iter().enumerate() {
        project.write(&index.to_string(), log.lines().map(respell).collect::<Vec<_>>().join("\n"));
        hot_keys(&index.to_string());
    }
    let lines: Vec<&str> = log.lines().collect();
    project
        .write("access.log.10.gz", gzip(&lines[..2500].join("\n")))
        .write("access.log.2", lines[2500..5000].join("\n"));
    project.write("access.log", lines[5000..].join("\n"));
    hot_keys("access_log=access.log*");
}
