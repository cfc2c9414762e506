//! The edges in `config.toml`: `[edge]`, and the `[[added_edges]]` beside it.

use edgeward_common::finding::{Code, Finding, Severity};
use edgeward_ingress::{Choice, EdgeKind, EdgeSpec, Source};
use toml_edit::DocumentMut;

use super::{Config, file};

const FIRST: &str = "edge";
const ADDED: &str = "added_edges";

impl Config {
    /// The saved edge, and the added ones.
    pub fn edges(&self) -> impl Iterator<Item = Choice> {
        let saved = self.edge.iter().map(|spec| (spec, Source::Saved));
        let added = self.added_edges.iter().map(|spec| (spec, Source::Added));
        saved.chain(added).map(|(spec, source)| Choice {
            spec: spec.clone(),
            source,
        })
    }

    /// A warning for each added edge that does not run because `first` has its kind or origin.
    pub fn crowded_out_by(&self, first: &EdgeSpec) -> Vec<Finding> {
        let is_out = |added: &&EdgeSpec| *added != first && added.clashes_with(first);
        let warning = |added: &EdgeSpec| {
            let (kind, title) = (added.kind(), first.kind().title());
            let message = format!(
                "The added edge `{kind}` does not run, since the first edge ({title}) has the same kind or origin."
            );
            let remedy = format!(
                "Forget it with `edgeward edge remove {kind}`, or pick another first edge."
            );
            Finding {
                severity: Severity::Warning,
                ..Finding::new(Code::ConfigInvalid, message, remedy)
            }
        };
        self.added_edges
            .iter()
            .filter(is_out)
            .map(warning)
            .collect()
    }
}

/// Saves it as the first edge, or in place of the added one of its kind.
pub fn save(document: &mut DocumentMut, edge: &Choice) -> anyhow::Result<()> {
    if edge.source != Source::Added {
        return save_first(document, Some(&edge.spec));
    }
    remove_added(document, edge.spec.kind())?;
    file::tables(document, ADDED)?.push(file::table_of(&edge.spec)?);
    Ok(())
}

pub fn save_first(document: &mut DocumentMut, spec: Option<&EdgeSpec>) -> anyhow::Result<()> {
    let table = spec.map(file::table_of).transpose()?;
    file::set(document, FIRST, table.map(Into::into))
}

pub fn remove_added(document: &mut DocumentMut, kind: EdgeKind) -> anyhow::Result<()> {
    let kind = kind.to_string();
    file::remove_tables(document, ADDED, |table| {
        table.get("kind").and_then(|item| item.as_str()) == Some(&kind)
    })
    .map(drop)
}
