//! `#[udf]` for Weir. It has no dependencies, so a user's first function compiles in seconds.

use proc_macro::{Delimiter, Literal, TokenStream, TokenTree};

/// Adds `weir_entry`, which applies the function to columns. The compiler infers the types.
#[proc_macro_attribute]
pub fn udf(_options: TokenStream, mut function: TokenStream) -> TokenStream {
    let added = match signature(&function) {
        Ok((name, arguments)) => entry(&name, arguments),
        Err(problem) => format!("compile_error!({problem:?});"),
    };
    function.extend(added.parse::<TokenStream>());
    function
}

/// This file's text, from which an installed Weir builds the macro for its users' functions.
#[proc_macro]
pub fn own_source(_input: TokenStream) -> TokenStream {
    TokenTree::from(Literal::string(include_str!("lib.rs"))).into()
}

/// The function's name and its number of arguments.
fn signature(function: &TokenStream) -> Result<(String, usize), &'static str> {
    let mut tokens = function.clone().into_iter();
    match tokens.by_ref().map(|token| token.to_string()).find(|word| word == "fn" || word == "async") {
        Some(word) if word == "fn" => {}
        Some(_) => return Err("Weir does not run async functions; read outside data through a lookup join"),
        None => return Err("#[udf] goes on a function"),
    }
    let name = tokens.next().ok_or("the function has no name")?.to_string();
    let arguments = tokens.find_map(|token| match token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Parenthesis => Some(group.stream()),
        _ => None,
    });
    // No supported type has a comma in it.
    let arguments: Vec<String> = arguments.into_iter().flatten().map(|token| token.to_string()).collect();
    match arguments.split(|token| token == ",").filter(|argument| !argument.is_empty()).count() {
        0 => Err("a UDF takes at least one argument"),
        count => Ok((name, count)),
    }
}

fn entry(name: &str, arguments: usize) -> String {
    let each = |code: &dyn Fn(usize) -> String| (0..arguments).map(code).collect::<String>();
    let readers = each(&|n| format!("let weir_{n} = crate::abi::Reader::new(weir_call, {n});"));
    let kinds = each(&|n| format!("weir_{n}.kind(),"));
    let values = each(&|n| format!("weir_{n}.read(weir_row)?,"));
    format!(
        "pub extern \"C\" fn weir_entry(weir_call: &crate::abi::Call) {{
            {readers}
            weir_call.serve({name:?}, &[{kinds}], |weir_row| Some({name}({values})));
        }}"
    )
}
