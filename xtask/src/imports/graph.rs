//! Which of a crate's files uses what another defines. Tests are left out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Item, Type, UseTree};

/// By each module's path, such as `php::binary`.
pub type Imports = BTreeMap<String, BTreeSet<String>>;

type Names = Vec<String>;

#[derive(Default)]
struct Module {
    /// What each name that a `use` brings in stands for.
    uses: BTreeMap<String, Names>,
    /// Those in its code, and in each `use` that isn't only a re-export.
    paths: Vec<Names>,
    /// The types that it gives methods.
    extended: Names,
}

#[derive(Default)]
struct Crate(BTreeMap<Names, Module>);

/// `read` gives the text of a file, if there is one.
pub fn imports(root: &Path, read: &dyn Fn(&Path) -> Option<String>) -> Result<Imports> {
    let mut all = Crate::default();
    all.add(Vec::new(), root, read)?;
    let mut imports = Imports::new();
    for (name, module) in &all.0 {
        let mut used: BTreeSet<_> = module.paths.iter().filter_map(|path| all.owner(name, path)).collect();
        used.remove(name);
        // A file that goes on with the methods of its parent's type is a part of that parent.
        let parent = &name[..name.len().saturating_sub(1)];
        if module
            .extended
            .iter()
            .any(|kind| all.owner(name, std::slice::from_ref(kind)).is_some_and(|owner| owner == parent))
        {
            used.remove(parent);
        }
        imports.insert(name.join("::"), used.iter().map(|owner| owner.join("::")).collect());
    }
    Ok(imports)
}

impl Crate {
    fn add(&mut self, name: Names, file: &Path, read: &dyn Fn(&Path) -> Option<String>) -> Result<()> {
        let text = read(file).with_context(|| format!("can't read {}", file.display()))?;
        let mut module = Module::default();
        for item in syn::parse_file(&text).with_context(|| format!("can't parse {}", file.display()))?.items {
            match &item {
                Item::Mod(child) if child.ident.to_string().ends_with("tests") => {}
                Item::Mod(child) if child.content.is_none() => {
                    let child_name = [&name[..], &[child.ident.to_string()]].concat();
                    match files_of(&child.ident.to_string(), file).into_iter().find(|file| read(file).is_some()) {
                        Some(file) => self.add(child_name, &file, read)?,
                        // It has a file for each architecture.
                        None => drop(self.0.insert(child_name, Module::default())),
                    }
                }
                Item::Use(item) => {
                    module.add_use(&item.tree, Vec::new(), matches!(item.vis, syn::Visibility::Inherited))
                }
                _ => module.add_paths(item.to_token_stream()),
            }
            if let Item::Impl(block) = &item
                && let (None, Type::Path(kind)) = (&block.trait_, &*block.self_ty)
            {
                module.extended.extend(kind.path.segments.first().map(|segment| segment.ident.to_string()));
            }
        }
        self.0.insert(name, module);
        Ok(())
    }

    /// The module that defines the item that `path` names in `from`. `None` for another crate's, or for a module.
    fn owner(&self, from: &[String], path: &[String]) -> Option<Names> {
        self.resolve(from.to_vec(), path, true)
    }

    fn resolve(&self, mut at: Names, path: &[String], is_first: bool) -> Option<Names> {
        let (name, rest) = path.split_first()?;
        let child = [&at[..], std::slice::from_ref(name)].concat();
        match &**name {
            "crate" => at.clear(),
            "self" => {}
            "super" => drop(at.pop()),
            _ if self.0.contains_key(&child) && !rest.is_empty() => at = child,
            _ => {
                return match self.0.get(&at)?.uses.get(name) {
                    // As in `use anyhow::anyhow`, which would otherwise lead to itself.
                    Some(full) if full[0] == *name && !self.0.contains_key(&child) => None,
                    Some(full) => self.resolve(at, &[full, rest].concat(), true),
                    _ => (!is_first && !self.0.contains_key(&child)).then_some(at),
                };
            }
        }
        self.resolve(at, rest, false)
    }
}

impl Module {
    fn add_use(&mut self, tree: &UseTree, mut path: Names, is_private: bool) {
        let (last, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(&step.tree, path, is_private);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_use(tree, path.clone(), is_private));
            }
            UseTree::Name(name) => (name.ident.to_string(), None),
            UseTree::Rename(name) => (name.ident.to_string(), Some(name.rename.to_string())),
            UseTree::Glob(_) => ("*".to_owned(), None),
        };
        path.extend((last != "self").then_some(last));
        self.paths.extend(is_private.then(|| path.clone()));
        self.uses.extend(alias.or(path.last().cloned()).map(|name| (name, path)));
    }

    /// From tokens, so that those inside macros count too.
    fn add_paths(&mut self, tokens: TokenStream) {
        let mut colons = 0;
        let mut is_after_dot = false;
        for token in tokens {
            match (&token, self.paths.last_mut()) {
                (TokenTree::Ident(name), Some(path)) if colons == 2 => path.push(name.to_string()),
                (TokenTree::Ident(name), _) if !is_after_dot => self.paths.push(vec![name.to_string()]),
                (TokenTree::Group(group), _) => self.add_paths(group.stream()),
                _ => {}
            }
            let mark = if let TokenTree::Punct(mark) = &token { mark.as_char() } else { ' ' };
            colons = if mark == ':' { colons + 1 } else { 0 };
            // One dot leads to a field or a method, and two to a value.
            is_after_dot = mark == '.' && !is_after_dot;
        }
    }
}

/// Where the module `name` that `parent` declares can be.
fn files_of(name: &str, parent: &Path) -> [PathBuf; 2] {
    let owns_folder = ["lib.rs", "main.rs", "mod.rs"].iter().any(|own| parent.ends_with(own));
    let folder = if owns_folder { parent.with_file_name("") } else { parent.with_extension("") };
    [folder.join(format!("{name}.rs")), folder.join(name).join("mod.rs")]
}
