//! No two sibling modules depend on each other, directly or through other siblings.
//!
//! A module depends on whatever it, or a module inside it, names by a path that starts with `crate`
//! or `super`. A name that another module only re-exports counts as that of the module it comes from.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use bootpack_tests::tools;
use proc_macro2::{Delimiter, TokenStream, TokenTree};
use walkdir::WalkDir;

/// From the top of a crate.
type Path = Vec<String>;

#[derive(Default)]
struct Crate {
    modules: BTreeSet<Path>,
    /// Each module, with a path that it names.
    references: Vec<(Path, Path)>,
    /// What each name that a `use` brings into a module stands for.
    imports: BTreeMap<Path, Path>,
}

impl Crate {
    /// `file` is relative to the crate's `src`.
    fn add(&mut self, file: &str, source: &str) {
        let parts = file.trim_end_matches(".rs").split('/');
        let module: Path =
            parts.filter(|it| !["lib", "mod"].contains(it)).map(Into::into).collect();
        if !module.iter().any(|part| part == "tests") {
            self.scan(&module, source.parse().unwrap());
        }
    }

    fn scan(&mut self, module: &Path, stream: TokenStream) {
        self.modules.insert(module.clone());
        let tokens = Vec::from_iter(stream);
        let word = |at: usize| tokens.get(at).map(ident).unwrap_or_default();
        let mut at = 0;
        while let Some(token) = tokens.get(at) {
            let is_use = word(at) == "use";
            if let ("mod", Some(TokenTree::Group(body))) = (&*word(at), tokens.get(at + 2)) {
                if word(at + 1) != "tests" {
                    self.scan(&[&module[..], &[word(at + 1)]].concat(), body.stream());
                }
                at += 2;
            } else if is_use || ["crate", "super"].contains(&&*word(at)) {
                at += usize::from(is_use);
                let (paths, length) = read_paths(&tokens[at..], module.clone());
                for (name, path) in paths {
                    if is_use {
                        self.imports.insert([&module[..], &[name]].concat(), path.clone());
                    }
                    self.references.push((module.clone(), path));
                }
                at += length.max(1) - 1;
            } else if let TokenTree::Group(group) = token {
                self.scan(module, group.stream());
            }
            at += 1;
        }
    }

    /// The module that defines what the path names.
    fn module_of(&self, path: &[String]) -> Path {
        let mut path = path.to_vec();
        // The bound ends the search for an import of another crate, such as `use anyhow::anyhow`.
        for _ in 0..16 {
            let depth = (0..=path.len()).rfind(|&n| self.modules.contains(&path[..n])).unwrap_or(0);
            match path.get(..=depth).and_then(|name| self.imports.get(name)) {
                Some(origin) => path = [origin, &path[depth + 1..]].concat(),
                None => break,
            }
        }
        while !path.is_empty() && !self.modules.contains(&path) {
            path.pop();
        }
        path
    }

    /// Each dependency between siblings that is part of a circle.
    fn circles(&self) -> Vec<String> {
        let mut edges = BTreeMap::new();
        for (from, path) in &self.references {
            let to = self.module_of(path);
            if let Some(fork) = from.iter().zip(&to).position(|(a, b)| a != b) {
                let siblings = (from[..=fork].join("::"), to[..=fork].join("::"));
                edges.insert(siblings, format!("{} uses {}", from.join("::"), path.join("::")));
            }
        }
        let leads_back = |(from, to): &(String, String)| {
            let (mut reached, mut pending) = (BTreeSet::new(), vec![to]);
            while let Some(module) = pending.pop() {
                let next = edges.keys().filter(|edge| edge.0 == *module).map(|edge| &edge.1);
                pending.extend(next.filter(|it| reached.insert(*it)));
            }
            reached.contains(from)
        };
        edges.iter().filter(|(edge, _)| leads_back(edge)).map(|(_, how)| how.clone()).collect()
    }
}

fn ident(token: &TokenTree) -> String {
    if let TokenTree::Ident(ident) = token { ident.to_string() } else { String::new() }
}

/// Reads `a::b::{c, d as e}` relative to `path`. Gives each name with its path, and how many tokens
/// were read.
fn read_paths(tokens: &[TokenTree], mut path: Path) -> (Vec<(String, Path)>, usize) {
    let is =
        |token: &TokenTree, c: char| matches!(token, TokenTree::Punct(it) if it.as_char() == c);
    let mut at = 0;
    while let Some(token) = tokens.get(at) {
        match token {
            TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => {
                let inner = Vec::from_iter(group.stream());
                let items = inner.split(|it| is(it, ',')).filter(|item| !item.is_empty());
                return (items.flat_map(|item| read_paths(item, path.clone()).0).collect(), at + 1);
            }
            _ => match &*ident(token) {
                "crate" => path.clear(),
                "super" => drop(path.pop()),
                "self" | "" => {}
                name => path.push(name.to_owned()),
            },
        }
        at += 1;
        if !tokens.get(at).is_some_and(|it| is(it, ':')) {
            break;
        }
        at += 2;
    }
    let is_renamed = tokens.get(at).is_some_and(|it| ident(it) == "as");
    let name = if is_renamed { tokens.get(at + 1).map(ident) } else { path.last().cloned() };
    (vec![(name.unwrap_or_default(), path)], at)
}

#[test]
fn no_crate_has_one() {
    let mut found = Vec::new();
    for name in ["bundle", "compiler", "runners", "proxy", "bootstrap"] {
        let (top, mut sources) = (tools::checkout().join(name).join("src"), Crate::default());
        for entry in WalkDir::new(&top) {
            let path = entry.unwrap().into_path();
            if path.extension().is_some_and(|ending| ending == "rs") {
                let file = path.strip_prefix(&top).unwrap().to_str().unwrap();
                sources.add(file, &fs::read_to_string(&path).unwrap());
            }
        }
        assert!(sources.references.len() > 50, "{name} was not read");
        found.extend(sources.circles().into_iter().map(|circle| format!("{name}: {circle}")));
    }
    assert!(found.is_empty(), "these imports form circles:\n{}", found.join("\n"));
}

#[test]
fn circles_are_found_however_they_are_written() {
    let cases = [
        ("use super::b::B;", "use crate::p::{a::{self, A}};", 2),
        ("use super::B;", "fn f() { m!(super::a::g()) }", 2),
        ("use super::Renamed;", "use super::c;", 3),
        ("use super::b::B;", "use super::Own; // use super::a::A;", 0),
        ("use super::b::B;", "mod tests { use crate::p::a::A; }", 0),
    ];
    for (a, b, edges) in cases {
        let mut sources = Crate::default();
        sources.add("p/mod.rs", "pub use b::{B, B as Renamed}; use self::a::A; struct Own;");
        sources.add("p/a.rs", a);
        sources.add("p/b.rs", b);
        sources.add("p/c/mod.rs", "mod inner { use crate::p::A; }");
        assert_eq!(sources.circles().len(), edges, "{a} {b}: {:?}", sources.circles());
    }
}
