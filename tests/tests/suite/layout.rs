//! The top-level modules of the two largest crates form layers: none imports one that imports it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

type Imports = BTreeMap<String, BTreeSet<String>>;

/// The code of a file or of every file in a folder, without comments.
fn code_in(path: &Path) -> String {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| code_in(&entry.unwrap().path())).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    text.lines().flat_map(|line| [line.split("//").next().unwrap(), "\n"]).collect()
}

/// The first name of each `crate::` path, those in a `crate::{…}` group included.
fn named_in(code: &str) -> BTreeSet<String> {
    let first_name = |path: &str| {
        path.trim_start().chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect()
    };
    let names = |path: &str| match path.strip_prefix('{') {
        Some(group) => group.split(';').next().unwrap().split(',').map(first_name).collect(),
        None => vec![first_name(path)],
    };
    code.split("crate::").skip(1).flat_map(names).collect()
}

/// Takes away modules that import no other, until only circles and their importers are left.
fn tangled(mut imports: Imports) -> Imports {
    loop {
        let left: BTreeSet<String> = imports.keys().cloned().collect();
        imports.retain(|module, named| {
            named.retain(|other| other != module && left.contains(other));
            !named.is_empty()
        });
        if imports.len() == left.len() {
            return imports;
        }
    }
}

#[test]
fn node_and_router_have_no_import_circles() {
    for name in ["node", "router"] {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates").join(name).join("src");
        let module = |path: &Path| {
            (path.file_stem().unwrap().to_string_lossy().into_owned(), named_in(&code_in(path)))
        };
        let entries = fs::read_dir(source).unwrap();
        let imports: Imports = entries.map(|entry| module(&entry.unwrap().path())).collect();
        assert!(imports.values().any(|named| named.len() > 2), "{name}: {imports:?}");
        assert_eq!(tangled(imports), Imports::new(), "{name}");
    }
}

#[test]
fn a_circle_is_found() {
    let modules = [("a", "use crate::{\n b, c::D};"), ("b", "crate::a::f()"), ("c", "")];
    let imports = modules.map(|(module, code)| (module.to_owned(), named_in(code))).into();
    assert_eq!(tangled(imports).keys().collect::<Vec<_>>(), ["a", "b"]);
}
