//! Picks modules, with all that they depend on, out of an unpacked Linux package.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

pub(crate) struct Module {
    pub name: String,
    pub elf: Vec<u8>,
}

/// The modules that give the kernel the `wanted` drivers, each after those that it depends on.
/// Drivers that are built in need none.
///
/// `folder` is the package's `lib/modules/VERSION`. `read` gets the path of a `.ko` file in it, as
/// the kernel's build named it before any compression.
pub(crate) fn in_load_order(
    folder: &Path,
    wanted: &[&str],
    read: &dyn Fn(&Path) -> Result<Vec<u8>>,
) -> Result<Vec<Module>> {
    let list = |name: &str| {
        let path = folder.join(name);
        fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
    };
    let package = Package {
        folder,
        built_in: list("modules.builtin")?,
        loadable: list("modules.order")?,
        read,
    };
    let mut modules = Vec::new();
    for name in wanted {
        package.add(name, &mut modules)?;
    }
    Ok(modules)
}

struct Package<'a> {
    folder: &'a Path,
    built_in: String,
    loadable: String,
    read: &'a dyn Fn(&Path) -> Result<Vec<u8>>,
}

impl Package<'_> {
    fn add(&self, name: &str, modules: &mut Vec<Module>) -> Result<()> {
        let name = name.replace('-', "_");
        if find(&self.built_in, &name).is_some() || modules.iter().any(|it| it.name == name) {
            return Ok(());
        }
        let path = find(&self.loadable, &name)
            .with_context(|| format!("this kernel has no module {name}"))?;
        let elf = (self.read)(&self.folder.join(path))?;
        for dependency in dependencies(&elf) {
            self.add(dependency, modules)?;
        }
        modules.push(Module { name, elf });
        Ok(())
    }
}

/// The path of a module in a list of paths. Linux takes `-` and `_` in a name to be the same.
fn find<'a>(list: &'a str, name: &str) -> Option<&'a str> {
    let ending = format!("/{name}.ko");
    list.lines().find(|path| path.replace('-', "_").ends_with(&ending))
}

/// The names in the `depends=` string of a module's `.modinfo` section.
fn dependencies(elf: &[u8]) -> impl Iterator<Item = &str> {
    let names = elf.split(|&byte| byte == 0).find_map(|text| text.strip_prefix(b"depends="));
    let names = names.and_then(|names| str::from_utf8(names).ok()).unwrap_or_default();
    names.split(',').filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_module_comes_once_and_after_its_dependencies() {
        let folder = tempfile::tempdir().unwrap();
        for (name, contents) in [
            ("modules.builtin", "kernel/virtio.ko\n"),
            ("modules.order", "./ext4.ko\n./jbd2.ko\n./crc-16.ko\n"),
            ("ext4.ko", "ELF\0depends=jbd2,crc-16\0"),
            ("jbd2.ko", "ELF\0depends=crc_16\0"),
            ("crc-16.ko", "ELF\0depends=\0"),
        ] {
            fs::write(folder.path().join(name), contents).unwrap();
        }
        let pick = |wanted| in_load_order(folder.path(), wanted, &|path| Ok(fs::read(path)?));
        let modules = pick(&["virtio", "ext4", "jbd2"]).unwrap();
        let names: Vec<_> = modules.iter().map(|module| &module.name).collect();
        assert_eq!(names, ["crc_16", "jbd2", "ext4"]);
        assert_eq!(pick(&["xfs"]).err().unwrap().to_string(), "this kernel has no module xfs");
    }
}
