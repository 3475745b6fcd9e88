//! Dependencies point one way, between the crates and between the modules of each.
//!
//! A module uses another if it names an item that the other defines, through any re-exports. A
//! re-export alone is no use. A folder counts as one module to its siblings, and a parent's own
//! items as one more beside its children. Method calls name no module, so they are not seen.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::Path;
use std::process::Command;

use proc_macro2::{TokenStream, TokenTree};
use serde_json::Value;
use syn::visit::{self, Visit};
use syn::{Attribute, Item, ItemMod, UseTree, Visibility};

use crate::support::repository;

#[test]
fn no_crates_depend_on_each_other_in_a_circle() {
    // Cargo itself allows a circle through dev-dependencies.
    let mut graph = Graph::default();
    for package in packages() {
        for dependency in package["dependencies"].as_array().unwrap() {
            graph.add(text(&package["name"]), text(&dependency["name"]), "Cargo.toml");
        }
    }
    assert_no_circles(&graph.circles());
}

#[test]
fn no_modules_use_each_other_in_a_circle() {
    let mut circles = Vec::new();
    for package in packages() {
        for target in package["targets"].as_array().unwrap() {
            if matches!(text(&target["kind"][0]), "lib" | "bin" | "proc-macro") {
                circles.extend(
                    Crate::read(text(&target["name"]), Path::new(text(&target["src_path"]))).circles(),
                );
            }
        }
    }
    assert_no_circles(&circles);
}

#[test]
fn circles_are_found_however_they_are_spelled() {
    let circles_in = |source: &str| {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("lib.rs");
        fs::write(&root, source).unwrap();
        Crate::read("sample", &root).circles().len()
    };
    let circular = [
        "mod a { use crate::b::B; struct A; } mod b { use super::a::A; struct B; }",
        "pub use a::A as Renamed; mod a { struct A(crate::b::B); } mod b { struct B(crate::Renamed); }",
        "struct Parent(child::Child); mod child { use super::*; struct Child(Parent); }",
        "pub use child::Child; struct Parent(Child); mod child { struct Child(super::Parent); }",
        "mod a { mod x { use crate::b::B; } mod y { struct Y; } } mod b { use crate::a::y::Y; struct B; }",
        "mod a { use crate::b; fn f() { assert!(b::g()); } } mod b { fn g() { use crate::a::f; } }",
        "mod a { use crate::b::B; struct A; } mod b { use crate::c::C; struct B; } mod c { struct C(crate::a::A); }",
    ];
    for source in circular {
        assert_eq!(circles_in(source), 1, "{source}");
    }
    let sound = [
        "pub use child::Child; struct Parent; mod child { struct Child(super::Parent); }",
        "pub use a::A; struct Parent(b::B); mod a { struct A; } mod b { struct B(crate::A); }",
        "mod a { struct A; #[cfg(test)] mod tests { use crate::b::B; } } mod b { struct B(crate::a::A); }",
    ];
    for source in sound {
        assert_eq!(circles_in(source), 0, "{source}");
    }
}

fn assert_no_circles(circles: &[String]) {
    assert!(
        circles.is_empty(),
        "move what both sides need into a module of its own:\n\n{}",
        circles.join("\n")
    );
}

fn packages() -> Vec<Value> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version", "1"]).current_dir(repository(""));
    let output = cargo.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["packages"].as_array().unwrap().clone()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// Who uses whom, with one example of each use.
#[derive(Default)]
struct Graph(BTreeMap<String, BTreeMap<String, String>>);

impl Graph {
    fn add(&mut self, user: &str, used: &str, example: &str) {
        self.0.entry(user.to_owned()).or_default().entry(used.to_owned()).or_insert(example.to_owned());
    }

    /// The shortest circle through each node that is on one, described once.
    fn circles(&self) -> Vec<String> {
        let mut members_seen = BTreeSet::new();
        let mut circles = Vec::new();
        for circle in self.0.keys().filter_map(|start| self.shortest_circle(start)) {
            if members_seen.insert(BTreeSet::from_iter(circle.clone())) {
                let mut description = circle.join(" -> ") + "\n";
                for step in circle.windows(2) {
                    description += &format!("    {}\n", self.0[step[0]][step[1]]);
                }
                circles.push(description);
            }
        }
        circles
    }

    /// Begins and ends with `start`.
    fn shortest_circle<'a>(&'a self, start: &'a str) -> Option<Vec<&'a str>> {
        let mut reached = BTreeSet::new();
        let mut routes = VecDeque::from([vec![start]]);
        while let Some(route) = routes.pop_front() {
            let Some(used) = self.0.get(route[route.len() - 1]) else { continue };
            for next in used.keys() {
                let longer = [&route[..], &[next.as_str()]].concat();
                if next == start {
                    return Some(longer);
                }
                if reached.insert(next) {
                    routes.push_back(longer);
                }
            }
        }
        None
    }
}

/// The segments of a path. That of a module begins with its crate's name.
type Segments = Vec<String>;

#[derive(Default)]
struct Module {
    items: BTreeSet<String>,
    /// By the name that they bind.
    imports: BTreeMap<String, Segments>,
    globs: Vec<Segments>,
    /// Every path in its code and in its private imports.
    mentions: BTreeSet<Segments>,
}

struct Crate {
    modules: BTreeMap<Segments, Module>,
}

enum Found {
    Module(Segments),
    ItemOf(Segments),
}

/// One name may be both a module and a function.
#[derive(Clone, Copy, PartialEq)]
enum Preference {
    Module,
    Item,
}

/// Ends the search where imports lead to each other, as `use time;` and mutual globs do.
const MAX_IMPORT_DEPTH: usize = 8;

impl Crate {
    fn read(name: &str, root: &Path) -> Self {
        let mut this = Self { modules: BTreeMap::new() };
        let folder = root.parent().unwrap();
        this.add(vec![name.to_owned()], &items_in(root), folder, folder);
        this
    }

    /// `folder` holds the module's children, and `base` is where a `#[path]` starts.
    fn add(&mut self, path: Segments, items: &[Item], folder: &Path, base: &Path) {
        let mut module = Module::default();
        for item in items {
            if let Item::Mod(child) = item {
                if !child.attrs.iter().any(is_test_only) {
                    self.add_child(&path, child, folder, base);
                }
            } else {
                module.items.extend(name_of(item));
                module.visit_item(item);
            }
        }
        self.modules.insert(path, module);
    }

    fn add_child(&mut self, parent: &[String], child: &ItemMod, folder: &Path, base: &Path) {
        let name = child.ident.to_string();
        let path = joined(parent, &name);
        let given = child.attrs.iter().find_map(given_path).map(|given| base.join(given));
        if let Some((_, items)) = &child.content {
            let folder = given.unwrap_or(folder.join(&name));
            self.add(path, items, &folder, &folder);
        } else {
            let flat = folder.join(format!("{name}.rs"));
            let file = given.unwrap_or(if flat.exists() { flat } else { folder.join(&name).join("mod.rs") });
            self.add(path, &items_in(&file), &folder.join(&name), file.parent().unwrap());
        }
    }

    fn circles(&self) -> Vec<String> {
        // A graph for each module: of its own items and its children.
        let mut families: BTreeMap<&[String], Graph> = BTreeMap::new();
        for (user, module) in &self.modules {
            for mention in &module.mentions {
                let Some(Found::ItemOf(used)) = self.resolve(user, mention, Preference::Item, 0) else {
                    continue;
                };
                if used == *user {
                    continue;
                }
                let shared = user.iter().zip(&used).take_while(|(left, right)| left == right).count();
                let folded = |path: &[String]| path[..path.len().min(shared + 1)].join("::");
                let example = format!("{} names {}", user.join("::"), mention.join("::"));
                families.entry(&user[..shared]).or_default().add(&folded(user), &folded(&used), &example);
            }
        }
        families.values().flat_map(Graph::circles).collect()
    }

    /// None for what lies outside the crate, and for local names.
    fn resolve(&self, from: &[String], path: &[String], last: Preference, depth: usize) -> Option<Found> {
        let mut module = from.to_vec();
        for (index, segment) in path.iter().enumerate() {
            let preference = if index + 1 == path.len() { last } else { Preference::Module };
            match segment.as_str() {
                "crate" => module.truncate(1),
                "super" => module.truncate(module.len().max(2) - 1),
                "self" => {}
                name => match self.look_up(&module, name, preference, depth)? {
                    Found::Module(inner) => module = inner,
                    item => return Some(item),
                },
            }
        }
        Some(Found::Module(module))
    }

    fn look_up(&self, path: &[String], name: &str, preference: Preference, depth: usize) -> Option<Found> {
        let module = &self.modules[path];
        let child = joined(path, name);
        let has_child = self.modules.contains_key(&child);
        let has_other = module.items.contains(name) || module.imports.contains_key(name);
        if has_child && (preference == Preference::Module || !has_other) {
            return Some(Found::Module(child));
        }
        if module.items.contains(name) {
            return Some(Found::ItemOf(path.to_vec()));
        }
        if depth == MAX_IMPORT_DEPTH {
            return None;
        }
        if let Some(import) = module.imports.get(name) {
            return self.resolve(path, import, preference, depth + 1);
        }
        module.globs.iter().find_map(|glob| {
            match self.resolve(path, glob, Preference::Module, depth + 1)? {
                Found::Module(source) => self.look_up(&source, name, preference, depth + 1),
                Found::ItemOf(_) => None,
            }
        })
    }
}

impl Module {
    fn import(&mut self, prefix: &[String], tree: &UseTree, is_private: bool) {
        match tree {
            UseTree::Path(step) => self.import(&joined(prefix, &step.ident), &step.tree, is_private),
            UseTree::Group(group) => {
                group.items.iter().for_each(|tree| self.import(prefix, tree, is_private))
            }
            UseTree::Glob(_) => self.globs.push(prefix.to_vec()),
            UseTree::Rename(leaf) => {
                self.bind(leaf.rename.to_string(), joined(prefix, &leaf.ident), is_private)
            }
            UseTree::Name(leaf) => {
                let name = if leaf.ident == "self" {
                    prefix[prefix.len() - 1].clone()
                } else {
                    leaf.ident.to_string()
                };
                self.bind(name, joined(prefix, &leaf.ident), is_private);
            }
        }
    }

    fn bind(&mut self, name: String, path: Segments, is_private: bool) {
        // A trait may be imported for its methods, and never named again.
        if is_private {
            self.mentions.insert(path.clone());
        }
        self.imports.insert(name, path);
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        if item.leading_colon.is_none() {
            self.import(&[], &item.tree, matches!(item.vis, Visibility::Inherited));
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.leading_colon.is_none() {
            self.mentions.insert(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    /// The inside of a macro has no grammar, so whatever looks like a path counts as one.
    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        let mut path = Segments::new();
        let mut punctuation = String::new();
        for token in tokens.clone() {
            match token {
                TokenTree::Punct(mark) => {
                    punctuation.push(mark.as_char());
                    continue;
                }
                TokenTree::Ident(name) if punctuation == "::" => path.push(name.to_string()),
                // A field or a method.
                TokenTree::Ident(_) if punctuation == "." => {}
                TokenTree::Ident(name) => {
                    self.mentions.insert(std::mem::replace(&mut path, vec![name.to_string()]));
                }
                TokenTree::Group(group) => self.visit_token_stream(&group.stream()),
                TokenTree::Literal(_) => {}
            }
            punctuation.clear();
        }
        self.mentions.insert(path);
    }
}

fn items_in(file: &Path) -> Vec<Item> {
    let source = fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    syn::parse_file(&source).unwrap_or_else(|error| panic!("{}: {error}", file.display())).items
}

fn name_of(item: &Item) -> Option<String> {
    let name = match item {
        Item::Const(item) => &item.ident,
        Item::Enum(item) => &item.ident,
        Item::Fn(item) => &item.sig.ident,
        Item::Macro(item) => item.ident.as_ref()?,
        Item::Static(item) => &item.ident,
        Item::Struct(item) => &item.ident,
        Item::Trait(item) => &item.ident,
        Item::Type(item) => &item.ident,
        Item::Union(item) => &item.ident,
        _ => return None,
    };
    Some(name.to_string())
}

fn is_test_only(attribute: &Attribute) -> bool {
    attribute.path().is_ident("cfg") && attribute.parse_args::<syn::Ident>().is_ok_and(|name| name == "test")
}

fn given_path(attribute: &Attribute) -> Option<String> {
    let assignment = attribute.meta.require_name_value().ok()?;
    match &assignment.value {
        syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(path), .. }) if assignment.path.is_ident("path") => {
            Some(path.value())
        }
        _ => None,
    }
}

fn joined(path: &[String], segment: impl ToString) -> Segments {
    [path, &[segment.to_string()]].concat()
}
