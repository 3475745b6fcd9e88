//! Builds expressions from `tests/differential/forms.txt`, each over earlier ones.

use rand::prelude::*;

use super::table::COLUMNS;

const FORMS: &str = include_str!("../../differential/forms.txt");
const MAX_DEPTH: usize = 4;

#[derive(Clone)]
pub struct Expression {
    pub kind: &'static str,
    pub weir: String,
    pub duckdb: String,
    /// Positions among the earlier expressions.
    pub operands: Vec<usize>,
    depth: usize,
}

struct Form {
    kind: &'static str,
    weir: &'static str,
    duckdb: Option<&'static str>,
}

fn forms(aggregates: bool) -> Vec<Form> {
    let lines = FORMS.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let form = |line: &'static str| {
        let (kind, spellings) = line.trim_start_matches('*').split_once(" = ").unwrap();
        let (weir, duckdb) =
            spellings.split_once(" ==> ").map_or((spellings, None), |(weir, other)| (weir, Some(other)));
        Form { kind, weir, duckdb }
    };
    lines.filter(|line| line.starts_with('*') == aggregates).map(form).collect()
}

/// The columns, and then `count` more.
pub fn scalars(random: &mut StdRng, count: usize) -> Vec<Expression> {
    let column = |column: &super::table::Column| {
        let name = column.name.to_owned();
        Expression { kind: column.kind, weir: name.clone(), duckdb: name, operands: Vec::new(), depth: 0 }
    };
    let (mut made, forms): (Vec<Expression>, _) = (COLUMNS.iter().map(column).collect(), forms(false));
    let is_constant = |form: &&Form| {
        form.weir.matches('{').count() == 1 && form.weir.ends_with('}') && form.weir.contains(';')
    };
    for form in forms.iter().filter(is_constant).chain(forms.iter().filter(is_constant)) {
        made.extend(form.fill(random, &made, &|_| true));
    }
    while made.len() < COLUMNS.len() + count {
        made.extend(forms.choose(random).unwrap().fill(random, &made, &|_| true));
    }
    made
}

/// Their operands are those of `scalars` that `is_usable`.
pub fn aggregates(
    random: &mut StdRng,
    count: usize,
    scalars: &[Expression],
    is_usable: &dyn Fn(usize) -> bool,
) -> Vec<Expression> {
    let forms = forms(true);
    std::iter::repeat_with(|| forms.choose(random).unwrap().fill(random, scalars, is_usable))
        .flatten()
        .take(count)
        .collect()
}

impl Form {
    /// None if there is no operand of some kind yet.
    fn fill(
        &self,
        random: &mut StdRng,
        earlier: &[Expression],
        is_usable: &dyn Fn(usize) -> bool,
    ) -> Option<Expression> {
        let (mut weir, mut duckdb, mut operands) = (Vec::new(), Vec::new(), Vec::new());
        let mut numbered = String::new();
        let mut rest = self.weir;
        while let Some((before, after)) = rest.split_once('{') {
            let (hole, after) = after.split_once('}').unwrap();
            numbered += &format!("{before}{{{}}}", weir.len());
            rest = after;
            if hole.contains(';') {
                let word = *Vec::from_iter(hole.split(';')).choose(random).unwrap();
                weir.push(word.to_owned());
                duckdb.push(word.to_owned());
                continue;
            }
            let fits = |position: &usize| {
                let Expression { kind, depth, .. } = earlier[*position];
                (kind == hole || (kind, hole) == ("money", "decimal"))
                    && depth < MAX_DEPTH
                    && is_usable(*position)
            };
            let candidates: Vec<usize> = (0..earlier.len()).filter(fits).collect();
            // Columns vary from row to row, so they find the most.
            let weight = |position: &usize| if *position < COLUMNS.len() { 6 } else { 1 };
            let operand = *candidates.choose_weighted(random, weight).ok()?;
            weir.push(format!("({})", earlier[operand].weir));
            duckdb.push(format!("({})", earlier[operand].duckdb));
            operands.push(operand);
        }
        numbered += rest;
        let filled = |template: &str, parts: &[String]| {
            let fill =
                |text: String, (index, part): (usize, &String)| text.replace(&format!("{{{index}}}"), part);
            parts.iter().enumerate().fold(template.to_owned(), fill)
        };
        Some(Expression {
            kind: self.kind,
            weir: filled(&numbered, &weir),
            duckdb: filled(self.duckdb.unwrap_or(&numbered), &duckdb),
            depth: 1 + operands.iter().map(|&operand| earlier[operand].depth).max().unwrap_or(0),
            operands,
        })
    }
}
