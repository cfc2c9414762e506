//! Reads the list of servers that Claude Desktop, Claude Code, Cursor or VS Code keeps.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail};
use serde::Deserialize;
use serde_json::Value;

use super::Secrets;
use crate::config::file::through_link;

/// One server as the file has it, with its variables filled in.
pub struct Server {
    pub command: Vec<String>,
    pub cwd: Option<PathBuf>,
    pub url: Option<String>,
    pub secrets: Secrets,
}

pub enum Found {
    Server(Server),
    /// It is left out on purpose, for this reason.
    Skipped(String),
    Faulty(anyhow::Error),
}

/// What `${…}` in the file can refer to.
pub struct Surroundings<'a> {
    pub home: &'a Path,
    /// The project that the servers belong to.
    pub workspace: &'a Path,
    pub variable: &'a dyn Fn(&str) -> Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    #[serde(rename = "type")]
    kind: Option<String>,
    command: Option<String>,
    args: Vec<Value>,
    cwd: Option<String>,
    env: BTreeMap<String, Value>,
    env_file: Option<String>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    url: Option<String>,
    headers: BTreeMap<String, Value>,
    disabled: bool,
    enabled: Option<bool>,
}

/// Each server by its name in the file. One that is faulty does not spoil the others.
///
/// Claude Code's file also has servers for single projects. They are read in place of the others
/// when `project` names theirs, since one name may mean a different server in each.
pub fn read(
    text: &str,
    project: Option<&Path>,
    around: &Surroundings,
) -> anyhow::Result<Vec<(String, Found)>> {
    let file: Value = jsonc_parser::parse_to_serde_value(text, &Default::default())
        .map_err(|error| anyhow!("it is not JSON: {error}"))?;
    let projects = file["projects"].as_object().into_iter().flatten();
    let mut projects = projects.filter(|(_, settings)| listed(settings).next().is_some());
    let settings = match project {
        None => &file,
        Some(project) => {
            let is_meant = |folder: &str| through_link(Path::new(folder)) == through_link(project);
            let found = projects.find(|(folder, _)| is_meant(folder));
            found.with_context(|| format!("it lists no server for the project {}; without --project it shows those that have one", project.display()))?.1
        }
    };
    let mut found: Vec<_> = listed(settings)
        .map(|(name, entry)| {
            let is_off = settings["disabledMcpServers"]
                .as_array()
                .is_some_and(|off| off.iter().any(|off| off == name));
            let found = server(entry, is_off, around);
            (name.clone(), found.unwrap_or_else(Found::Faulty))
        })
        .collect();
    for (folder, settings) in projects.filter(|_| project.is_none()) {
        let quoted = shlex::try_quote(folder).unwrap_or_default();
        let why = format!("it belongs to one project; import it with --project {quoted}");
        found.extend(listed(settings).map(|(name, _)| (name.clone(), Found::Skipped(why.clone()))));
    }
    anyhow::ensure!(
        !found.is_empty(),
        "it lists no server under `mcpServers` or `servers`"
    );
    Ok(found)
}

fn listed(settings: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let lists = ["/mcpServers", "/servers", "/mcp/servers", "/mcp.servers"].into_iter();
    lists
        .filter_map(|list| settings.pointer(list)?.as_object())
        .flatten()
}

fn server(entry: &Value, is_off: bool, around: &Surroundings) -> anyhow::Result<Found> {
    let mut entry = entry.clone();
    if let Some(fields) = entry.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    // serde's own message would quote the value, which may be a secret.
    let mut entry: Entry = serde_path_to_error::deserialize(entry).map_err(|error| {
        anyhow!(
            "`{}` has the wrong type; correct it in the file",
            error.path()
        )
    })?;
    entry.command.take_if(|command| command.trim().is_empty());
    // The editors ignore what does not apply.
    if entry.command.is_some() {
        entry.headers.clear();
    } else {
        entry.args.clear();
        entry.env.clear();
        entry.env_file = None;
    }
    if is_off || entry.disabled || entry.enabled == Some(false) {
        return Ok(Found::Skipped("it is disabled there".to_owned()));
    }
    let program = entry
        .command
        .as_deref()
        .and_then(|command| Path::new(command).file_stem());
    if program.is_some_and(|program| program == "edgeward")
        && entry.args.first().is_some_and(|arg| arg == "bridge")
    {
        return Ok(Found::Skipped("it is edgeward's own bridge".to_owned()));
    }
    if entry.command.is_none() && entry.url.is_none() {
        bail!("it has neither a `command` nor a `url`; correct it in the file");
    }
    if entry.kind.as_deref() == Some("sse") {
        bail!(
            "it uses the old HTTP+SSE transport; add it with its Streamable HTTP URL, which usually ends in /mcp"
        );
    }
    let as_text = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    };
    let fill = |text: &String| expand(text, &BTreeMap::new(), around);
    let fill_all = |values: &BTreeMap<String, Value>| -> anyhow::Result<BTreeMap<_, _>> {
        let given = values.iter().filter(|(_, value)| !value.is_null());
        given
            .map(|(name, value)| Ok((name.clone(), fill(&as_text(value))?)))
            .collect()
    };
    let mut env = match &entry.env_file {
        Some(file) => env_file(&around.workspace.join(fill(file)?))?,
        None => BTreeMap::new(),
    };
    env.extend(fill_all(&entry.env)?);
    let mut command = Vec::from_iter(entry.command.as_ref().map(fill).transpose()?);
    // Cursor takes a whole line as the command.
    if let [line] = &command[..]
        && (entry.args.is_empty() || Path::new(line).is_relative())
        && !line.contains('\\')
        && !Path::new(line).exists()
    {
        command = shlex::split(line).context("its command has an unclosed quote")?;
    }
    for arg in &entry.args {
        command.push(expand(&as_text(arg), &entry.env, around)?);
    }
    Ok(Found::Server(Server {
        command,
        cwd: entry.cwd.as_ref().map(fill).transpose()?.map(PathBuf::from),
        url: entry.url.as_ref().map(fill).transpose()?,
        secrets: Secrets {
            env,
            headers: fill_all(&entry.headers)?,
            ..Secrets::default()
        },
    }))
}

fn env_file(path: &Path) -> anyhow::Result<BTreeMap<String, String>> {
    let variables = dotenvy::from_path_iter(path).and_then(Iterator::collect);
    // The library's message would quote the line.
    variables.map_err(|_| anyhow!("its envFile {} is missing or malformed", path.display()))
}

/// Fills in `${env:NAME}`, `${NAME}`, `${NAME:-default}`, `${input:ID}` and the editors' folders.
/// One that names a variable of `own` is left, to be filled in when the provider starts.
fn expand(
    text: &str,
    own: &BTreeMap<String, Value>,
    around: &Surroundings,
) -> anyhow::Result<String> {
    let (mut done, mut rest) = (String::new(), text);
    while let Some((before, (inside, after))) = rest
        .split_once("${")
        .and_then(|(before, tail)| Some((before, tail.split_once('}')?)))
    {
        let value = match inside {
            "userHome" => around.home.display().to_string(),
            "workspaceFolder" => around.workspace.display().to_string(),
            "workspaceFolderBasename" => around
                .workspace
                .file_name()
                .unwrap_or_default()
                .display()
                .to_string(),
            "pathSeparator" | "/" => std::path::MAIN_SEPARATOR.to_string(),
            _ if own.contains_key(inside) => format!("${{{inside}}}"),
            _ => {
                let (name, default) = inside
                    .split_once(":-")
                    .map_or((inside, None), |(name, default)| (name, Some(default)));
                // VS Code asks for an input and keeps it to itself, so a variable stands in.
                let name = match name.strip_prefix("input:") {
                    Some(id) => id
                        .to_uppercase()
                        .replace(|c: char| !c.is_ascii_alphanumeric(), "_"),
                    None => name.trim_start_matches("env:").to_owned(),
                };
                let value = (around.variable)(&name).or(default.map(str::to_owned));
                value.with_context(|| {
                    format!("it needs ${{{inside}}}; set the variable {name}, and import again")
                })?
            }
        };
        done.extend([before, &value]);
        rest = after;
    }
    Ok(done + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcomes(text: &str) -> Vec<String> {
        let variable = |name: &str| (name == "API_KEY").then(|| "k1".to_owned());
        let around = Surroundings {
            home: Path::new("/h"),
            workspace: Path::new("/w"),
            variable: &variable,
        };
        let shown = |(name, found)| match found {
            Found::Server(Server {
                command,
                url,
                secrets,
                ..
            }) => {
                let secrets: Vec<_> = secrets
                    .env
                    .into_values()
                    .chain(secrets.headers.into_values())
                    .collect();
                format!(
                    "{name}: {}{} {secrets:?}",
                    command.join("|"),
                    url.unwrap_or_default()
                )
            }
            Found::Skipped(why) => format!("{name} skipped: {why}"),
            Found::Faulty(fault) => format!("{name} faulty: {fault}"),
        };
        read(text, None, &around)
            .unwrap()
            .into_iter()
            .map(shown)
            .collect()
    }

    #[test]
    fn claude_and_cursor_files_are_read() {
        let file = r#"{"theme": "dark", "mcpServers": {
            "a": {"command": "npx", "args": ["-y", "a", 3], "env": {"K": "${API_KEY}", "N": 1, "D": "${NOPE:-d}"}},
            "b": {"command": "uvx b --flag 'x y'", "env": null},
            "c": {"command": "npx", "args": ["--header", "Authorization:${AUTH}"], "env": {"AUTH": "t"}},
            "d": {"url": "https://d/mcp", "headers": {"X": "Bearer ${env:API_KEY}"}},
            "e": {"command": "x", "disabled": true},
            "f": {"command": "/bin/edgeward", "args": ["bridge"]},
            "g": {"command": "x", "args": "hunter2"},
            "h": {"command": "npx -y", "args": ["h"], "headers": {"X": "unused"}},
            "i": {"url": "https://i/mcp", "args": ["x"], "env": {"K": "${UNSET}"}},
            "j": {"command": "", "args": ["j"]}}}"#;
        assert_eq!(
            outcomes(file),
            [
                r#"a: npx|-y|a|3 ["d", "k1", "1"]"#,
                "b: uvx|b|--flag|x y []",
                r#"c: npx|--header|Authorization:${AUTH} ["t"]"#,
                r#"d: https://d/mcp ["Bearer k1"]"#,
                "e skipped: it is disabled there",
                "f skipped: it is edgeward's own bridge",
                "g faulty: `args` has the wrong type; correct it in the file",
                "h: npx|-y|h []",
                "i: https://i/mcp []",
                "j faulty: it has neither a `command` nor a `url`; correct it in the file",
            ]
        );
    }

    #[test]
    fn vs_code_files_have_comments_and_inputs() {
        let file = r#"{ // settings.json
            "mcp": {"servers": {
                "a": {"type": "stdio", "command": "a", "args": ["${workspaceFolder}", "${userHome}/x", "${input:api-key}",],},
                /* later */ "b": {"command": "b", "env": {"T": "${input:gh-token}"}},
        }}}"#;
        assert_eq!(
            outcomes(file),
            [
                "a: a|/w|/h/x|k1 []",
                "b faulty: it needs ${input:gh-token}; set the variable GH_TOKEN, and import again",
            ]
        );
    }
}
