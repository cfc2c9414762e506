//! Joins the panel's modules into one script, so that there is neither a build step nor a request
//! for each.
//!
//! Each module becomes a function that returns its exports. That covers named imports and exports
//! with no cycle among them, which is all that the panel and Preact use.

use regex::{Captures, Regex};

const PACKAGES: [(&str, &str); 2] = [
    ("preact", "vendor/preact/preact.mjs"),
    ("preact/hooks", "vendor/preact/hooks.mjs"),
];

struct Linker<'a> {
    read: &'a dyn Fn(&str) -> String,
    import: Regex,
    export: Regex,
    comment: Regex,
    linked: Vec<String>,
    script: String,
}

pub fn link(entry: &str, read: &dyn Fn(&str) -> String) -> String {
    let pattern = |text| Regex::new(text).expect("the pattern is valid");
    let mut linker = Linker {
        read,
        import: pattern(r#"(?m)^import ?\{([^}]*)\} ?from ?"([^"]+)";"#),
        export: pattern(
            r"(?m-u)^export ((?:async function|function|const|class) (\w+))|\bexport\{([\w$, ]*)\};",
        ),
        comment: pattern(r"(?ms)^ *(?://[^\n]*|/\*\*(?:[^*]|\*[^/])*\*/)\r?\n"),
        linked: Vec::new(),
        script:
            "// Includes Preact, (c) Jason Miller, under the MIT licence.\nconst modules = {};\n"
                .to_owned(),
    };
    linker.add(entry);
    linker.script
}

impl Linker<'_> {
    /// After all that it imports.
    fn add(&mut self, path: &str) {
        if self.linked.iter().any(|known| known == path) {
            return;
        }
        self.linked.push(path.to_owned());
        let source = (self.read)(path);
        let source = self.comment.replace_all(&source, "");
        let mut imported = Vec::new();
        let body = self.import.replace_all(&source, |found: &Captures| {
            let (names, module) = (found[1].replace(" as ", ": "), resolve(path, &found[2]));
            let line = format!("const {{{names}}} = modules[{module:?}];");
            imported.push(module);
            line
        });
        let mut exports = Vec::new();
        let body = self.export.replace_all(&body, |found: &Captures| {
            let names = found
                .get(2)
                .or(found.get(3))
                .map_or("", |names| names.as_str());
            exports.extend(names.split(',').map(|name| match name.split_once(" as ") {
                Some((local, public)) => format!("{public}: {local}"),
                None => name.to_owned(),
            }));
            found
                .get(1)
                .map_or("", |declaration| declaration.as_str())
                .to_owned()
        });
        let exports = exports.join(", ");
        let module =
            format!("modules[{path:?}] = (() => {{\n{body}\nreturn {{{exports}}};\n}})();\n");
        imported.iter().for_each(|module| self.add(module));
        self.script += &module;
    }
}

fn resolve(importer: &str, specifier: &str) -> String {
    if let Some((_, path)) = PACKAGES.iter().find(|(name, _)| *name == specifier) {
        return (*path).to_owned();
    }
    let mut names: Vec<&str> = importer.split('/').collect();
    names.pop();
    for name in specifier.split('/') {
        match name {
            "." => {}
            ".." => drop(names.pop()),
            name => names.push(name),
        }
    }
    names.join("/")
}
