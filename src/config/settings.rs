//! Resolves flags, variables and `config.toml` into what one launch runs with.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    time::Duration,
};

use edgeward_common::text::printable;
use edgeward_ingress::{Choice, EdgeFlags, EdgeSpec, Origin};
use edgeward_probes::ProbeSettings;

use super::{
    Config, Places,
    env_file::{self, trust::EnvTrust},
    expand_home,
    file::ConfigFile,
    variables::{Overrides, VARIABLES, Values},
};

const GATE_PORT: u16 = 9999;
const PANEL_PORT: u16 = 9998;
const MAX_ENV_FILE_BYTES: u64 = 1 << 20;

/// The flags of a launch. Other commands have only `env_file`.
#[derive(Clone, Default)]
pub struct StartFlags {
    pub edge: EdgeFlags,
    pub roots: Vec<PathBuf>,
    pub env_file: Option<PathBuf>,
    pub no_open: bool,
}

/// Everything that is wrong with the usage or the settings. The process exits 2.
#[derive(Debug)]
pub struct Faults(pub Vec<String>);

impl std::error::Error for Faults {}

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("\n"))
    }
}

/// Fixed for the life of the process. What may change meanwhile is in `Policy`.
pub struct Settings {
    pub places: Places,
    pub config_file: ConfigFile,
    /// The env file that was loaded.
    pub env_file: Option<PathBuf>,
    pub overrides: Overrides,
    /// The variables as they stood at the start.
    pub values: Values,
    pub gate: SocketAddr,
    pub panel_port: u16,
    pub open_browser: bool,
    /// From `--root` and `MCP_DATA_DIR`.
    pub roots: Vec<PathBuf>,
    pub probe: ProbeSettings,
    pub own_exe: PathBuf,
    flag_edge: Option<EdgeSpec>,
    public_origin: Option<Origin>,
}

impl Settings {
    pub fn env_trust(&self) -> EnvTrust {
        EnvTrust::of(&self.places.state_dir)
    }

    /// Names every fault at once. `config` is the saved file, or why it can't be used.
    pub fn resolve(
        places: Places,
        launch: &StartFlags,
        config: &anyhow::Result<Config>,
    ) -> Result<Self, Faults> {
        match Self::resolve_leniently(places, launch, config)? {
            (settings, faults) if faults.is_empty() => Ok(settings),
            (_, faults) => Err(Faults(faults)),
        }
    }

    /// Puts defaults in place of faulty values, for commands that must work while something is wrong.
    pub fn resolve_leniently(
        places: Places,
        launch: &StartFlags,
        config: &anyhow::Result<Config>,
    ) -> Result<(Self, Vec<String>), Faults> {
        let mut faults = Vec::new();
        let flag_edge = launch.edge.spec(&places.home).unwrap_or_else(|more| {
            faults.extend(more);
            None
        });
        let env_file = read_env_file(&places, launch.env_file.as_deref(), &mut faults);
        let overrides = Overrides::read(
            env_file
                .as_ref()
                .map(|(path, bytes)| (path.as_path(), bytes.as_slice())),
            &mut faults,
        );
        faults.extend(config.as_ref().err().map(|fault| format!("{fault:#}")));
        let values = overrides.over(config.as_ref().unwrap_or(&Config::default()));

        let mut reader = Reader {
            values: &values,
            faults: &mut faults,
        };
        let public_origin = reader.parse("PUBLIC_ORIGIN", |text| {
            Origin::parse(text).map_err(|e| e.to_string())
        });
        let host = reader
            .parse("GATEKEEPER_HOST", host)
            .unwrap_or(Ipv4Addr::LOCALHOST.into());
        let gate = SocketAddr::new(
            host,
            reader.parse("GATEKEEPER_PORT", port).unwrap_or(GATE_PORT),
        );
        let panel_port = reader.parse("PANEL_PORT", port).unwrap_or(PANEL_PORT);
        let skip_open = reader
            .parse("MCP_SKIP_BROWSER_OPEN", switch)
            .unwrap_or(false);
        reader.parse("MCP_REQUEST_TIMEOUT_MS", timeout);
        faults.extend(port_clash(gate.port(), panel_port));
        let own_exe = std::env::current_exe().unwrap_or_else(|_| PathBuf::from("edgeward"));
        let probe = check_edge_variables(&places, &values, gate, &own_exe, &mut faults);
        let roots = roots(&places, &launch.roots, &values, &mut faults);

        let probe = probe
            .map_or_else(|| ProbeSettings::new(&|_| None), Ok)
            .map_err(Faults)?;
        let settings = Self {
            config_file: ConfigFile {
                path: places.config_file(),
            },
            places,
            env_file: env_file.map(|(path, _)| path),
            overrides,
            values,
            gate,
            panel_port,
            open_browser: !launch.no_open && !skip_open,
            roots,
            probe,
            own_exe,
            flag_edge,
            public_origin,
        };
        Ok((settings, faults))
    }

    /// What a launch would say of the variables that `config` sets.
    pub fn check(&self, config: &Config) -> Result<(), Faults> {
        let mut faults = Vec::new();
        faults.extend(port_clash(
            config.gate.port.unwrap_or(GATE_PORT),
            config.panel.port.unwrap_or(PANEL_PORT),
        ));
        let values = Overrides::default().over(config);
        check_edge_variables(&self.places, &values, self.gate, &self.own_exe, &mut faults);
        if faults.is_empty() {
            Ok(())
        } else {
            Err(Faults(faults))
        }
    }

    /// The precedence: a flag, `PUBLIC_ORIGIN`, the saved edge, Funnel.
    pub fn edge(&self, config: &Config) -> Choice {
        edgeward_ingress::choose(
            self.flag_edge.clone(),
            self.public_origin.clone(),
            config.edge.clone(),
        )
    }

    /// As the two crates are given it.
    pub fn variable(&self, name: &str) -> Option<String> {
        lookup(&self.places, &self.values, name)
    }

    /// `gate` is the address really bound.
    pub fn edge_context(&self, gate: SocketAddr) -> Result<edgeward_ingress::Context, Faults> {
        edge_context(&self.places, &self.values, gate, &self.own_exe).map_err(Faults)
    }

    pub fn request_timeout(&self, config: &Config) -> Duration {
        let values = self.overrides.over(config);
        let set = values
            .get("MCP_REQUEST_TIMEOUT_MS")
            .and_then(|(text, _)| timeout(text).ok());
        set.unwrap_or(Duration::from_secs(45))
    }
}

struct Reader<'a> {
    values: &'a Values,
    faults: &'a mut Vec<String>,
}

impl Reader<'_> {
    fn parse<T>(&mut self, name: &str, parse: impl Fn(&str) -> Result<T, String>) -> Option<T> {
        let (text, source) = self.values.get(name)?;
        let fault = |why| format!("{name} is `{}` in {source}: {why}", printable(text, 200));
        parse(text).map_err(|why| self.faults.push(fault(why))).ok()
    }
}

fn port_clash(gate: u16, panel: u16) -> Option<String> {
    (gate == panel && panel != 0).then(|| format!("GATEKEEPER_PORT and PANEL_PORT are both {panel}; the panel is never on the gate's port, so change one"))
}

/// A value typed for a variable, as `config.toml` holds it. None for one that is saved as it is.
pub fn saved_form(variable: &str, text: &str) -> Option<Result<toml_edit::Value, String>> {
    Some(match variable {
        "GATEKEEPER_HOST" => host(text).map(|host| host.to_string().into()),
        "GATEKEEPER_PORT" | "PANEL_PORT" => port(text).map(|port| i64::from(port).into()),
        "MCP_SKIP_BROWSER_OPEN" => switch(text).map(Into::into),
        "MCP_REQUEST_TIMEOUT_MS" => {
            timeout(text).map(|limit| crate::store::clock::millis(limit).into())
        }
        "ACME_LISTEN" => Ok(text.into()),
        _ => return None,
    })
}

fn host(text: &str) -> Result<IpAddr, String> {
    if text.eq_ignore_ascii_case("localhost") {
        return Ok(Ipv4Addr::LOCALHOST.into());
    }
    text.trim_matches(['[', ']'])
        .parse()
        .map_err(|_| "write an IP address, such as 127.0.0.1".to_owned())
}

fn port(text: &str) -> Result<u16, String> {
    text.parse()
        .map_err(|_| "write a port number, up to 65535".to_owned())
}

fn switch(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Ok(true),
        "0" | "false" | "no" | "off" => Ok(false),
        _ => Err("write true or false".to_owned()),
    }
}

fn timeout(text: &str) -> Result<Duration, String> {
    let millis = text.parse::<std::num::NonZeroU32>();
    millis
        .map(|millis| Duration::from_millis(millis.get().into()))
        .map_err(|_| "write a number of milliseconds, such as 45000".to_owned())
}

/// A variable for the two crates, which know nothing of `.env` or `~`.
fn lookup(places: &Places, values: &Values, name: &str) -> Option<String> {
    match values.get(name) {
        Some((path, _)) if name.ends_with("_FILE") => {
            Some(places.absolute(Path::new(path)).display().to_string())
        }
        Some((value, _)) => Some(value.clone()),
        None if VARIABLES.iter().any(|variable| variable.name == name) => None,
        None => std::env::var(name).ok(),
    }
}

fn edge_context(
    places: &Places,
    values: &Values,
    gate: SocketAddr,
    own_exe: &Path,
) -> Result<edgeward_ingress::Context, Vec<String>> {
    edgeward_ingress::Context::new(
        gate,
        places.state_dir.clone(),
        own_exe.to_owned(),
        &|name| lookup(places, values, name),
    )
}

fn check_edge_variables(
    places: &Places,
    values: &Values,
    gate: SocketAddr,
    own_exe: &Path,
    faults: &mut Vec<String>,
) -> Option<ProbeSettings> {
    let probe = ProbeSettings::new(&|name| lookup(places, values, name))
        .map_err(|more| faults.extend(more))
        .ok();
    let context = edge_context(places, values, gate, own_exe);
    faults.extend(context.err().unwrap_or_default());
    probe
}

fn sets_a_variable(bytes: &[u8]) -> bool {
    let names: Vec<&str> = VARIABLES.iter().map(|variable| variable.name).collect();
    let file = env_file::parse(bytes, &names);
    !file.values.is_empty() || !file.faults.is_empty()
}

fn read_env_file(
    places: &Places,
    named: Option<&Path>,
    faults: &mut Vec<String>,
) -> Option<(PathBuf, Vec<u8>)> {
    use std::io::Read;
    let path = places.absolute(named.unwrap_or(Path::new(".env")));
    // A folder named .env is a Python virtual environment.
    if named.is_none() && !path.is_file() {
        return None;
    }
    let mut bytes = Vec::new();
    match std::fs::File::open(&path)
        .and_then(|file| file.take(MAX_ENV_FILE_BYTES + 1).read_to_end(&mut bytes))
    {
        Ok(size) if size as u64 <= MAX_ENV_FILE_BYTES => {
            // One that sets nothing of ours belongs to the project, whose tests may need it.
            if named.is_none() && !sets_a_variable(&bytes) {
                return None;
            }
            if named.is_some() || !EnvTrust::of(&places.state_dir).doubts(&path) {
                return Some((path, bytes));
            }
            faults.push(format!(
                "{} has settings for edgeward, and a client could have written it; read it, and if it is yours, start once with --env-file .env",
                path.display()
            ));
        }
        Ok(_) => faults.push(format!(
            "{} is over 1 MiB, so it is no env file; name another with --env-file",
            path.display()
        )),
        Err(error) => faults.push(format!(
            "can't read the env file {} ({error}); name another with --env-file",
            path.display()
        )),
    }
    None
}

fn roots(
    places: &Places,
    flagged: &[PathBuf],
    values: &Values,
    faults: &mut Vec<String>,
) -> Vec<PathBuf> {
    let flagged = flagged
        .iter()
        .map(|path| (path.as_path(), "--root".to_owned()));
    let listed = values
        .get("MCP_DATA_DIR")
        .into_iter()
        .flat_map(|(list, source)| {
            // A folder may have a comma in its name.
            let whole = expand_home(Path::new(list), &places.home).is_dir();
            list.split(move |c| c == ',' && !whole)
                .map(str::trim)
                .filter(|path| !path.is_empty())
                .map(move |path| (Path::new(path), format!("MCP_DATA_DIR in {source}")))
        });
    let mut roots = Vec::new();
    for (typed, setting) in flagged.chain(listed) {
        let path = places.absolute(typed);
        match super::unshareable(&path) {
            None => roots.push(path),
            Some(why) => {
                let path = printable(&path.to_string_lossy(), 400);
                faults.push(format!("{setting} names {path}, which {why}"));
            }
        }
    }
    roots
}
