//! Names, strings and types in Arroyo's dialect.

use datafusion::arrow::datatypes::DataType;
use datafusion::sql::sqlparser::ast::{Expr, Ident, Query};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use weir_plan::{Column, Place, PlanError, type_name};

use crate::route::{INNER, is_nested_array};

pub(super) fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub(super) fn quoted(name: &str) -> Ident {
    Ident::with_quote('"', name)
}

pub(super) fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

pub(super) fn sql_type(column: &Column) -> Result<String, PlanError> {
    spelled_type(&column.data_type).ok_or_else(|| {
        let message =
            format!("`{}`, a {}, cannot pass through Arroyo", column.name, type_name(&column.data_type));
        PlanError::new(column.place, message).with_help("make it TEXT".to_owned())
    })
}

pub(super) fn source_type(column: &Column) -> Result<String, PlanError> {
    match &column.data_type {
        DataType::List(item) if is_nested_array(&column.data_type) => {
            let inner = sql_type(&Column { data_type: item.data_type().clone(), ..column.clone() })?;
            Ok(format!("STRUCT<{INNER} {inner}>[]"))
        }
        _ => sql_type(column),
    }
}

pub(super) fn spelled_type(data_type: &DataType) -> Option<String> {
    Some(match data_type {
        DataType::UInt8 => "TINYINT UNSIGNED".to_owned(),
        DataType::UInt16 => "SMALLINT UNSIGNED".to_owned(),
        DataType::Decimal128(precision, scale) => format!("DECIMAL({precision}, {scale})"),
        DataType::List(_) if is_nested_array(data_type) => return None,
        DataType::List(item) => format!("{}[]", spelled_type(item.data_type())?),
        DataType::Struct(fields) => {
            let fields = fields.iter().map(|field| {
                // Arroyo would take quotes for part of the name.
                let is_plain = field.name().chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
                Some(format!("{} {}", field.name(), spelled_type(field.data_type()).filter(|_| is_plain)?))
            });
            format!("STRUCT<{}>", fields.collect::<Option<Vec<_>>>()?.join(", "))
        }
        DataType::Boolean | DataType::Utf8 | DataType::Timestamp(..) => type_name(data_type),
        number if number.is_integer() || number.is_floating() => type_name(number),
        _ => return None,
    })
}

/// For text of our own, in which every name is quoted.
pub(super) fn expression(sql: &str, place: Place) -> Result<Expr, PlanError> {
    parse(sql, place, Parser::parse_expr)
}

pub(super) fn query(sql: &str, place: Place) -> Result<Query, PlanError> {
    parse(sql, place, |parser| parser.parse_query().map(|query| *query))
}

fn parse<T>(
    sql: &str,
    place: Place,
    read: fn(&mut Parser<'static>) -> Result<T, ParserError>,
) -> Result<T, PlanError> {
    let parsed = Parser::new(&GenericDialect).try_with_sql(sql).and_then(|mut parser| read(&mut parser));
    parsed.map_err(|error| PlanError::new(place, format!("cannot translate this for Arroyo: {error}")))
}
