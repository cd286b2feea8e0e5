//! Reads a crate's modules, and follows a path to the modules that define its item.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use syn::{Expr, ExprLit, Item, ItemMod, Lit};

use crate::mentions::{Contents, Mention, is_for_tests};

/// An index into a crate's modules.
type ModuleId = usize;
const ROOT: ModuleId = 0;

/// A source file, and its place in the tree of modules.
#[derive(Clone, PartialEq, Eq)]
pub struct SourceFile {
    pub path: PathBuf,
    /// The module's names, from the crate's root down.
    pub module_path: Vec<String>,
}

/// One place where a file names an item of another.
pub struct Dependency<'a> {
    pub user: &'a SourceFile,
    pub used: &'a SourceFile,
    pub mention: &'a Mention,
}

struct Module {
    /// An inline module has its parent's file.
    file: SourceFile,
    parent: Option<ModuleId>,
    children: BTreeMap<String, ModuleId>,
    contents: Contents,
}

#[derive(Clone, Copy)]
enum Meaning {
    Module(ModuleId),
    ItemOf(ModuleId),
}

/// The names that are being looked up. Globs can import each other, so a search must not repeat one.
type Pending = BTreeSet<(ModuleId, String)>;

pub struct Crate(Vec<Module>);

impl Crate {
    /// Reads the crate whose `root` file is given relative to `workspace`.
    pub fn read(workspace: &Path, root: &Path) -> Self {
        let mut modules = Self(Vec::new());
        let file = SourceFile { path: root.into(), module_path: Vec::new() };
        modules.add(workspace, file, None, root.parent().unwrap(), &parse(workspace, root).items);
        modules
    }

    /// Adds a module and all below it. Its children's files are in `folder`.
    fn add(
        &mut self,
        workspace: &Path,
        file: SourceFile,
        parent: Option<ModuleId>,
        folder: &Path,
        items: &[Item],
    ) -> ModuleId {
        let (id, contents) = (self.0.len(), Contents::of(items));
        self.0.push(Module { file: file.clone(), parent, children: BTreeMap::new(), contents });
        for item in items {
            let Item::Mod(declared) = item else { continue };
            if is_for_tests(&declared.attrs) {
                continue;
            }
            let name = declared.ident.to_string();
            let below = folder.join(name.trim_start_matches("r#"));
            let child = if let Some((_, items)) = &declared.content {
                self.add(workspace, file.clone(), Some(id), &below, items)
            } else {
                let (path, below) = match stated_path(declared) {
                    Some(stated) => {
                        let path = file.path.with_file_name(stated);
                        (path.clone(), path.parent().unwrap().into())
                    }
                    None if workspace.join(&below).join("mod.rs").exists() => {
                        (below.join("mod.rs"), below)
                    }
                    None => (below.with_extension("rs"), below),
                };
                let source = parse(workspace, &path);
                if is_for_tests(&source.attrs) {
                    continue;
                }
                let module_path = file.module_path.iter().chain([&name]).cloned().collect();
                let file = SourceFile { path, module_path };
                self.add(workspace, file, Some(id), &below, &source.items)
            };
            self.0[id].children.insert(name, child);
        }
        id
    }

    pub fn dependencies(&self) -> Vec<Dependency<'_>> {
        let mut found = Vec::new();
        for (id, Module { file: user, contents, .. }) in self.0.iter().enumerate() {
            let mut used = Vec::new();
            for import in &contents.imports {
                // A parent that passes on its children's items does not itself use them.
                let is_passed_on = |used: &SourceFile| {
                    import.is_re_export && used.module_path.starts_with(&user.module_path)
                };
                let files = self.defining_files(id, &import.path).filter(|it| !is_passed_on(it));
                used.extend(files.map(|file| (file, &import.path)));
            }
            for mention in &contents.mentions {
                used.extend(self.defining_files(id, mention).map(|file| (file, mention)));
            }
            for call in &contents.macro_calls {
                used.extend(self.macro_files(id, &call.segments[0]).map(|file| (file, call)));
            }
            let in_other_files = used.into_iter().filter(|(used, _)| *used != user);
            found.extend(in_other_files.map(|(used, mention)| Dependency { user, used, mention }));
        }
        found
    }

    fn defining_files(&self, user: ModuleId, path: &Mention) -> impl Iterator<Item = &SourceFile> {
        let meanings = self.resolve(user, &path.segments, &mut Pending::new());
        meanings.into_iter().filter_map(|meaning| match meaning {
            Meaning::ItemOf(module) => Some(&self.0[module].file),
            Meaning::Module(_) => None,
        })
    }

    /// A module's own macro hides those of the same name elsewhere.
    fn macro_files(&self, user: ModuleId, name: &str) -> impl Iterator<Item = &SourceFile> {
        let defines = move |module: &&Module| module.contents.macros_defined.contains(name);
        let is_own = defines(&&self.0[user]);
        self.0.iter().filter(defines).filter(move |_| !is_own).map(|module| &module.file)
    }

    /// A path has no meaning if it leaves the crate, and two if a module and a function share it.
    fn resolve(&self, user: ModuleId, segments: &[String], pending: &mut Pending) -> Vec<Meaning> {
        let Some((first, rest)) = segments.split_first() else { return Vec::new() };
        let mut meanings = self.look_up(user, first, pending);
        for segment in rest {
            // What follows an item is a variant or a method of it.
            let Some(module) = first_module(&meanings) else { break };
            meanings = self.look_up(module, segment, pending);
            if meanings.is_empty() {
                // The module has the name from another crate, or from a macro's expansion.
                meanings.push(Meaning::ItemOf(module));
            }
        }
        meanings
    }

    fn look_up(&self, id: ModuleId, name: &str, pending: &mut Pending) -> Vec<Meaning> {
        let Module { parent, children, contents, .. } = &self.0[id];
        match name {
            "crate" => return vec![Meaning::Module(ROOT)],
            "self" => return vec![Meaning::Module(id)],
            "super" => return Vec::from_iter(parent.map(Meaning::Module)),
            _ => {}
        }
        let mut meanings = Vec::from_iter(children.get(name).copied().map(Meaning::Module));
        meanings.extend(contents.defined.contains(name).then_some(Meaning::ItemOf(id)));
        if !pending.insert((id, name.into())) {
            return meanings;
        }
        let mut is_imported = false;
        for import in contents.imports.iter().filter(|it| it.name.as_deref() == Some(name)) {
            meanings.extend(self.resolve(id, &import.path.segments, pending));
            is_imported = true;
        }
        if meanings.is_empty() && !is_imported {
            for glob in contents.imports.iter().filter(|import| import.name.is_none()) {
                if let Some(source) = first_module(&self.resolve(id, &glob.path.segments, pending))
                {
                    meanings.extend(self.look_up(source, name, pending));
                }
            }
        }
        pending.remove(&(id, name.into()));
        meanings
    }
}

fn first_module(meanings: &[Meaning]) -> Option<ModuleId> {
    meanings.iter().find_map(|meaning| match meaning {
        Meaning::Module(module) => Some(*module),
        Meaning::ItemOf(_) => None,
    })
}

fn parse(workspace: &Path, file: &Path) -> syn::File {
    let fail = |error: &dyn std::error::Error| -> ! { panic!("{}: {error}", file.display()) };
    let source = fs::read_to_string(workspace.join(file)).unwrap_or_else(|error| fail(&error));
    syn::parse_file(&source).unwrap_or_else(|error| fail(&error))
}

/// The file that a `#[path]` attribute names.
fn stated_path(module: &ItemMod) -> Option<String> {
    let attribute = module.attrs.iter().find(|attribute| attribute.path().is_ident("path"))?;
    match &attribute.meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(path), .. }) => Some(path.value()),
        _ => None,
    }
}
