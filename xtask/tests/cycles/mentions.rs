//! Finds the names that one module defines, imports and mentions.

use std::collections::BTreeSet;
use std::mem;

use proc_macro2::{Ident, Spacing, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, ImplItem, Item, UseTree, Visibility};

/// A path in the source, such as `crate::store::Store`.
#[derive(Clone)]
pub struct Mention {
    pub segments: Vec<String>,
    pub line: usize,
}

pub struct Import {
    /// The name that the import gets in the module. A glob has none.
    pub name: Option<String>,
    pub path: Mention,
    pub is_re_export: bool,
}

/// What a module holds apart from other modules. An import inside a function counts as the module's.
#[derive(Default)]
pub struct Contents {
    pub defined: BTreeSet<String>,
    pub macros_defined: BTreeSet<String>,
    pub imports: Vec<Import>,
    pub mentions: Vec<Mention>,
    /// The macros that the module calls by their bare names, which need no import.
    pub macro_calls: Vec<Mention>,
    /// The variables of the function that is being read. They hide items of the same name.
    variables: BTreeSet<String>,
}

pub fn is_for_tests(attributes: &[Attribute]) -> bool {
    let conditions = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    conditions.filter_map(|cfg| cfg.parse_args::<Ident>().ok()).any(|name| name == "test")
}

/// An item's attributes, and the name that it defines.
fn outline(item: &Item) -> (&[Attribute], Option<&Ident>) {
    match item {
        Item::Const(item) => (&item.attrs, Some(&item.ident)),
        Item::Enum(item) => (&item.attrs, Some(&item.ident)),
        Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
        Item::Macro(item) => (&item.attrs, item.ident.as_ref()),
        Item::Static(item) => (&item.attrs, Some(&item.ident)),
        Item::Struct(item) => (&item.attrs, Some(&item.ident)),
        Item::Trait(item) => (&item.attrs, Some(&item.ident)),
        Item::Type(item) => (&item.attrs, Some(&item.ident)),
        Item::Union(item) => (&item.attrs, Some(&item.ident)),
        Item::Impl(item) => (&item.attrs, None),
        Item::Use(item) => (&item.attrs, None),
        _ => (&[], None),
    }
}

impl Contents {
    pub fn of(items: &[Item]) -> Self {
        let mut contents = Self::default();
        for item in items {
            if let (attributes, Some(name)) = outline(item)
                && !is_for_tests(attributes)
            {
                contents.defined.insert(name.to_string());
                if matches!(item, Item::Macro(_)) {
                    contents.macros_defined.insert(name.to_string());
                }
            }
            contents.visit_item(item);
        }
        contents
    }

    fn import(&mut self, prefix: &[String], tree: &UseTree, is_re_export: bool) {
        let with = |last: &Ident| match last == "self" && !prefix.is_empty() {
            true => prefix.to_vec(),
            false => [prefix, &[last.to_string()]].concat(),
        };
        let (segments, name, span) = match tree {
            UseTree::Path(path) => {
                return self.import(&with(&path.ident), &path.tree, is_re_export);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.import(prefix, tree, is_re_export));
            }
            UseTree::Name(name) => (with(&name.ident), with(&name.ident).pop(), name.ident.span()),
            UseTree::Rename(it) => (with(&it.ident), Some(it.rename.to_string()), it.ident.span()),
            UseTree::Glob(glob) => (prefix.to_vec(), None, glob.star_token.span),
        };
        let path = Mention { segments, line: span.start().line };
        self.imports.push(Import { name, path, is_re_export });
    }

    fn mention(&mut self, path: &[&Ident], is_macro_call: bool) {
        let segments: Vec<_> = path.iter().map(ToString::to_string).collect();
        let mention = Mention { segments, line: path[0].span().start().line };
        match &mention.segments[..] {
            [_] if is_macro_call => self.macro_calls.push(mention),
            [name] if self.variables.contains(name) => {}
            _ => self.mentions.push(mention),
        }
    }

    /// Finds the paths in the arguments of a macro or an attribute, which have no fixed grammar.
    fn scan(&mut self, tokens: TokenStream) {
        let tokens = Vec::from_iter(tokens);
        let is_mark = |index: usize, mark: char, spacing: Spacing| {
            matches!(tokens.get(index), Some(TokenTree::Punct(punct))
                if punct.as_char() == mark && punct.spacing() == spacing)
        };
        let mut index = 0;
        while let Some(token) = tokens.get(index) {
            let start = index;
            index += 1;
            let mut path = match token {
                TokenTree::Ident(first) => vec![first],
                TokenTree::Group(group) => {
                    self.scan(group.stream());
                    continue;
                }
                _ => continue,
            };
            while is_mark(index, ':', Spacing::Joint)
                && let Some(TokenTree::Ident(next)) = tokens.get(index + 2)
            {
                path.push(next);
                index += 3;
            }
            // A lone name may be a field or a method, as in `a.name`, `name: 1` and `name = 1`.
            let ends_range = start > 1 && is_mark(start - 2, '.', Spacing::Joint);
            let is_member = start > 0 && is_mark(start - 1, '.', Spacing::Alone) && !ends_range;
            let is_label = [':', '='].iter().any(|&mark| is_mark(index, mark, Spacing::Alone));
            if path.len() > 1 || !(is_member || is_label) {
                self.mention(&path, is_mark(index, '!', Spacing::Alone));
            }
        }
    }
}

impl<'ast> Visit<'ast> for Contents {
    fn visit_item(&mut self, item: &'ast Item) {
        if !matches!(item, Item::Mod(_)) && !is_for_tests(outline(item).0) {
            let outer = mem::take(&mut self.variables);
            visit::visit_item(self, item);
            self.variables = outer;
        }
    }

    fn visit_impl_item(&mut self, item: &'ast ImplItem) {
        if !matches!(item, ImplItem::Fn(function) if is_for_tests(&function.attrs)) {
            self.variables.clear();
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_item_use(&mut self, item: &'ast syn::ItemUse) {
        self.import(&[], &item.tree, !matches!(item.vis, Visibility::Inherited));
    }

    /// The value comes first, so that `let json = json()` mentions the function.
    fn visit_local(&mut self, local: &'ast syn::Local) {
        local.init.iter().for_each(|value| self.visit_local_init(value));
        self.visit_pat(&local.pat);
    }

    fn visit_pat_ident(&mut self, pattern: &'ast syn::PatIdent) {
        let name = pattern.ident.to_string();
        if name.starts_with(char::is_uppercase) {
            self.mention(&[&pattern.ident], false);
        } else {
            self.variables.insert(name);
        }
        visit::visit_pat_ident(self, pattern);
    }

    fn visit_path(&mut self, path: &'ast syn::Path) {
        if path.leading_colon.is_none() {
            self.mention(&Vec::from_iter(path.segments.iter().map(|part| &part.ident)), false);
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &'ast syn::Macro) {
        self.mention(&Vec::from_iter(call.path.segments.iter().map(|part| &part.ident)), true);
        self.scan(call.tokens.clone());
    }

    fn visit_attribute(&mut self, attribute: &'ast Attribute) {
        if let syn::Meta::List(list) = &attribute.meta {
            self.scan(list.tokens.clone());
        }
    }
}
