//! No module of the product imports one that imports it back, however long the way round.
//!
//! An import is a path, in a `use` or inline, that starts with `crate`, `super`, `self` or a child
//! module. A folder counts as one module to those outside it. Test code does not count.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::iter::Peekable;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree, token_stream};

type Tokens = Peekable<token_stream::IntoIter>;
/// The way to a module from its crate's root.
type Module = Vec<String>;

#[test]
fn no_crate_has_an_import_cycle() {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let mut packages = ["runtime", "guest-sdk", "guest-sdk/abi"].map(|p| checkout.join(p)).to_vec();
    packages.extend(checkout.join("runtime/crates").read_dir().unwrap().map(|e| e.unwrap().path()));
    let mut cycles = String::new();
    for package in packages {
        let mut imports = Imports::default();
        imports.read_file(&package.join("src/lib.rs"), &package.join("src"), &[]);
        for cycle in imports.cycles() {
            cycles += &format!("\n{}: {cycle}", package.strip_prefix(checkout).unwrap().display());
        }
    }
    assert!(cycles.is_empty(), "these modules import each other:{cycles}");
}

#[test]
fn cycles_are_found_through_parents_folders_and_macros_but_not_through_tests() {
    let source = "
        mod a { pub use b::B; mod b { use super::A; } }
        mod c { mod d { use crate::{e::{f::F}, a}; } }
        mod e { mod f {} mod g { fn g() { dbg!(super::super::c::C); } } }
        mod h { use crate::i::I; mod j { pub(in crate::h) struct J; } use j::J; }
        mod i { #[cfg(test)] mod tests { use crate::h::H; } }";
    let mut imports = Imports::default();
    imports.read(source.parse().unwrap(), Path::new(""), &[]);
    assert_eq!(Vec::from_iter(imports.cycles()), ["a -> a::b -> a", "c -> e -> c"]);
}

#[derive(Default)]
struct Imports {
    modules: BTreeSet<Module>,
    /// Each path as it is written, after the module that has it.
    paths: Vec<(Module, Vec<String>)>,
}

impl Imports {
    fn read_file(&mut self, file: &Path, folder: &Path, module: &[String]) {
        let source = fs::read_to_string(file).unwrap_or_else(|error| panic!("{file:?}: {error}"));
        self.read(source.parse().unwrap(), folder, module);
    }

    /// `folder` holds the files of the module's children.
    fn read(&mut self, code: TokenStream, folder: &Path, module: &[String]) {
        self.modules.insert(module.to_vec());
        let tokens = &mut code.into_iter().peekable();
        while let Some(token) = tokens.next() {
            match token {
                TokenTree::Group(group) => match group.stream().to_string().as_str() {
                    "cfg (test)" => _ = tokens.find(|token| is(token, ';') || is_braced(token)),
                    visibility if visibility.starts_with("in ") => {}
                    _ => self.read(group.stream(), folder, module),
                },
                // A macro's `$crate` is resolved where the macro is used.
                TokenTree::Punct(mark) if mark.as_char() == '$' => {
                    tokens.next_if(|token| matches!(token, TokenTree::Ident(_)));
                    self.read_path(Vec::new(), tokens, module);
                }
                TokenTree::Ident(word) if word == "mod" => {
                    let name = tokens.next().unwrap().to_string();
                    let (folder, child) = (folder.join(&name), [module, &[name]].concat());
                    match tokens.next() {
                        Some(TokenTree::Group(body)) => self.read(body.stream(), &folder, &child),
                        _ if folder.join("mod.rs").exists() => {
                            self.read_file(&folder.join("mod.rs"), &folder, &child)
                        }
                        _ => self.read_file(&folder.with_extension("rs"), &folder, &child),
                    }
                }
                TokenTree::Ident(word) => self.read_path(vec![word.to_string()], tokens, module),
                _ => {}
            }
        }
    }

    /// Reads on from the start of a path, into each branch of a `use`.
    fn read_path(&mut self, mut path: Vec<String>, tokens: &mut Tokens, module: &[String]) {
        let mut is_path = false;
        while (0..2).all(|_| tokens.next_if(|token| is(token, ':')).is_some()) {
            is_path = true;
            match tokens.next() {
                Some(TokenTree::Ident(name)) => path.push(name.to_string()),
                Some(TokenTree::Group(branches)) => {
                    let tokens = &mut branches.stream().into_iter().peekable();
                    while let Some(first) = tokens.next() {
                        let branch = [&path[..], &[first.to_string()]].concat();
                        if !tokens.peek().is_some_and(|token| is(token, ':')) {
                            self.paths.push((module.to_vec(), branch.clone()));
                        }
                        self.read_path(branch, tokens, module);
                        tokens.find(|token| is(token, ','));
                    }
                    return;
                }
                _ => break,
            }
        }
        self.paths.extend(is_path.then(|| (module.to_vec(), path)));
    }

    /// Each import, between the outermost modules that hold only one of its two ends.
    fn graph(&self) -> BTreeMap<Module, BTreeSet<Module>> {
        let mut graph = BTreeMap::<_, BTreeSet<_>>::new();
        for (from, path) in &self.paths {
            let mut to = from.clone();
            for name in path {
                match name.as_str() {
                    "crate" => to.clear(),
                    "super" => _ = to.pop(),
                    "self" => {}
                    _ if self.modules.contains(&[&to[..], &[name.into()]].concat()) => {
                        to.push(name.clone())
                    }
                    _ => break,
                }
            }
            let shared = from.iter().zip(&to).take_while(|(one, other)| one == other).count();
            let outer = |module: &Module| module[..module.len().min(shared + 1)].to_vec();
            graph.entry(outer(from)).or_default().extend((*from != to).then(|| outer(&to)));
        }
        graph
    }

    /// The shortest way back to each module that has one.
    fn cycles(&self) -> BTreeSet<String> {
        let graph = self.graph();
        let way_back = |start| {
            let (mut ways, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
            while let Some(way) = ways.pop_front() {
                for next in graph.get(way[way.len() - 1]).into_iter().flatten() {
                    if next == start {
                        return Some(way);
                    }
                    ways.extend(seen.insert(next).then(|| [&way[..], &[next]].concat()));
                }
            }
            None
        };
        let name = |to: &Module| if to.is_empty() { "crate".into() } else { to.join("::") };
        let spell = |mut way: Vec<&Module>| {
            let first = (0..way.len()).min_by_key(|at| way[*at]).unwrap();
            way.rotate_left(first);
            way.push(way[0]);
            way.into_iter().map(name).collect::<Vec<String>>().join(" -> ")
        };
        graph.keys().filter_map(way_back).map(spell).collect()
    }
}

fn is(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(found) if found.as_char() == mark)
}

fn is_braced(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
}
