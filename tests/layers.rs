//! Keeps the imports of `src/` going one way. docs/architecture.md says what each folder is for.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::{UseTree, visit::Visit};

/// A folder may import only from the rows above its own.
const ROWS: [&[&str]; 8] = [
    &["base"],
    &["engine", "cluster", "rules", "keys"],
    &["settings"],
    &["provisioning", "admission", "archives", "usage"],
    &["state"],
    &["tasks"],
    &["manager"],
    &["ffi"],
];

/// A module's path from the crate's root, which is itself empty.
type Module = Vec<String>;

/// Collects every path that one file names, in a `use` or in place.
struct Paths {
    module: Module,
    found: Vec<Module>,
}

impl Paths {
    fn note(&mut self, path: &[String]) {
        let ups = path.iter().take_while(|part| *part == "super").count();
        self.found.push(match path.split_first() {
            Some((first, rest)) if first == "crate" => rest.to_vec(),
            _ => [&self.module[..self.module.len() - ups], &path[ups..]].concat(),
        });
    }

    fn note_tree(&mut self, prefix: &[String], tree: &UseTree) {
        let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        match tree {
            UseTree::Path(path) => self.note_tree(&with(&path.ident), &path.tree),
            UseTree::Name(name) => self.note(&with(&name.ident)),
            UseTree::Rename(name) => self.note(&with(&name.ident)),
            UseTree::Glob(_) => self.note(prefix),
            UseTree::Group(group) => group
                .items
                .iter()
                .for_each(|item| self.note_tree(prefix, item)),
        }
    }
}

impl Visit<'_> for Paths {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.note_tree(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.note(&Vec::from_iter(
            path.segments.iter().map(|part| part.ident.to_string()),
        ));
        syn::visit::visit_path(self, path);
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        self.module.push(item.ident.to_string());
        let items = item.content.iter().flat_map(|(_, items)| items);
        items.for_each(|item| self.visit_item(item));
        self.module.pop();
    }

    // `pub(crate)` and `pub(super)` are no imports.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

fn read(folder: &Path, parent: &[String], files: &mut BTreeMap<Module, Vec<Module>>) {
    for path in fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let mut module = parent.to_vec();
        module.extend((!matches!(name, "mod" | "lib" | "main")).then(|| name.to_owned()));
        if path.is_file() {
            let mut paths = Paths {
                module,
                found: Vec::new(),
            };
            paths.visit_file(&syn::parse_file(&fs::read_to_string(path).unwrap()).unwrap());
            files.insert(paths.module, paths.found);
        } else if name != "bin" {
            read(&path, &module, files);
        }
    }
}

/// For each file of a crate, the other files that it imports from.
fn imports(root: &str) -> BTreeMap<Module, BTreeSet<Module>> {
    let mut files = BTreeMap::new();
    read(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join(root),
        &[],
        &mut files,
    );
    let file_of = |path: &Module| {
        let mut prefixes = (0..=path.len()).rev().map(|length| path[..length].to_vec());
        prefixes.find(|prefix| files.contains_key(prefix))
    };
    let others = |(file, paths): (&Module, &Vec<Module>)| {
        (
            file.clone(),
            paths
                .iter()
                .filter_map(file_of)
                .filter(|other| other != file)
                .collect(),
        )
    };
    files.iter().map(others).collect()
}

#[test]
fn a_folder_imports_only_from_the_rows_above_it() {
    let row = |file: &Module| {
        let folder = file
            .first()
            .expect("import a name from its own module, not through lib.rs");
        let row = ROWS.iter().position(|row| row.contains(&folder.as_str()));
        row.unwrap_or_else(|| panic!("give {folder} a row"))
    };
    let mut crossings = 0;
    for (file, others) in imports("src").iter().filter(|(file, _)| !file.is_empty()) {
        for other in others.iter().filter(|other| other.first() != file.first()) {
            assert!(row(other) < row(file), "{file:?} imports from {other:?}");
            crossings += 1;
        }
    }
    assert!(crossings > 0, "no import was found");
}

#[test]
fn no_files_import_each_other_in_a_cycle() {
    for root in ["src", "src/bin/nswatch"] {
        let mut left = imports(root);
        while let Some(free) = left.keys().find(|file| {
            let imports_none = left[*file].iter().all(|other| !left.contains_key(other));
            imports_none || left.values().all(|others| !others.contains(*file))
        }) {
            left.remove(&free.clone());
        }
        assert!(
            left.is_empty(),
            "these files of {root} form a cycle: {:?}",
            left.keys()
        );
    }
}
