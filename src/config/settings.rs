//! Resolves flags, variables and `config.toml` into what one launch runs with.

use std::{
    fmt,
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    time::Duration,
};

use edgeward_common::text::printable;
use edgeward_ingress::{AcmeSettings, Choice, EdgeFlags, EdgeSpec, Origin};
use edgeward_probes::{CaFile, ProbeSettings, Resolver};
use strum::VariantNames;

use super::{
    Config, Places,
    env_file::{self, trust::EnvTrust},
    expand_home,
    file::ConfigFile,
    parse::{email, host, https_url, interval, listen_address, port, switch, timeout},
    variables::{Overrides, Variable},
};

const GATE_PORT: u16 = 9999;
const PANEL_PORT: u16 = 9998;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(45);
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

impl Faults {
    /// Gives `value` if there are none.
    pub fn or<T>(self, value: T) -> Result<T, Self> {
        self.0.is_empty().then_some(value).ok_or(self)
    }
}

/// Fixed for the life of the process. What may change meanwhile is in `Policy`.
pub struct Settings {
    pub places: Places,
    pub config_file: ConfigFile,
    /// The env file that was loaded.
    pub env_file: Option<PathBuf>,
    pub overrides: Overrides,
    /// `config.toml` as it stood at the start.
    pub start_config: Config,
    pub gate: SocketAddr,
    pub panel_port: u16,
    pub open_browser: bool,
    /// From `--root` and `MCP_DATA_DIR`.
    pub roots: Vec<PathBuf>,
    pub probe: ProbeSettings,
    pub acme: AcmeSettings,
    pub own_exe: PathBuf,
    timeout_override: Option<Duration>,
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
        let (settings, faults) = Self::resolve_leniently(places, launch, config);
        Faults(faults).or(settings)
    }

    /// Puts defaults in place of faulty values, for commands that must work while something is wrong.
    pub fn resolve_leniently(
        places: Places,
        launch: &StartFlags,
        config: &anyhow::Result<Config>,
    ) -> (Self, Vec<String>) {
        let mut faults = Vec::new();
        let flag_edge = launch.edge.spec(&places.home).unwrap_or_else(|more| {
            faults.extend(more);
            None
        });
        let env_file = read_env_file(&places, launch.env_file.as_deref(), &mut faults);
        let overrides = Overrides::read(env_file.as_ref(), &mut faults);
        faults.extend(config.as_ref().err().map(|fault| format!("{fault:#}")));
        let config = config.as_ref().cloned().unwrap_or_default();

        let mut parser = Parser {
            places: &places,
            overrides: &overrides,
            config: &config,
            faults,
        };
        let public_origin = parser.given(Variable::PublicOrigin, Origin::parse);
        let (gate, panel_port) = parser.listeners();
        let skip_open = parser.given(Variable::McpSkipBrowserOpen, switch);
        let skip_open = skip_open.or(config.panel.skip_browser_open);
        let timeout_override = parser.given(Variable::McpRequestTimeoutMs, timeout);
        let (probe, acme) = (parser.probe(), parser.acme());
        let roots = parser.roots(&launch.roots);
        let faults = parser.faults;

        let settings = Self {
            config_file: ConfigFile::in_folder(&places.state_dir),
            places,
            env_file: env_file.map(|(path, _)| path),
            overrides,
            start_config: config,
            gate,
            panel_port,
            open_browser: !launch.no_open && skip_open != Some(true),
            roots,
            probe,
            acme,
            own_exe: std::env::current_exe().unwrap_or_else(|_| "edgeward".into()),
            timeout_override,
            flag_edge,
            public_origin,
        };
        (settings, faults)
    }

    /// What a launch would say of the variables that `config` sets.
    pub fn check(&self, config: &Config) -> Result<(), Faults> {
        let mut parser = Parser {
            places: &self.places,
            overrides: &Overrides::default(),
            config,
            faults: Vec::new(),
        };
        let _ = (parser.listeners(), parser.probe(), parser.acme());
        Faults(parser.faults).or(())
    }

    /// The precedence: a flag, `PUBLIC_ORIGIN`, the saved edge, Funnel.
    pub fn edge(&self, config: &Config) -> Choice {
        edgeward_ingress::choose(
            self.flag_edge.clone(),
            self.public_origin.clone(),
            config.edge.clone(),
        )
    }

    pub fn request_timeout(&self, config: &Config) -> Duration {
        let saved = config.gate.request_timeout_ms;
        let saved = saved.map(|millis| Duration::from_millis(millis.get().into()));
        self.timeout_override.or(saved).unwrap_or(REQUEST_TIMEOUT)
    }
}

/// The one place where a variable's text becomes a value. It gathers the faults.
struct Parser<'a> {
    places: &'a Places,
    overrides: &'a Overrides,
    config: &'a Config,
    faults: Vec<String>,
}

impl Parser<'_> {
    /// From the environment or `.env`, for a setting that `config.toml` holds ready to use.
    fn given<T, E: fmt::Display>(
        &mut self,
        variable: Variable,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Option<T> {
        self.overrides.get(variable)?;
        self.given_or_saved(variable, parse)
    }

    fn given_or_saved<T, E: fmt::Display>(
        &mut self,
        variable: Variable,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Option<T> {
        let (text, source) = self.overrides.or_saved(variable, self.config)?;
        let (name, shown) = (variable.name(), printable(&text, 200));
        let fault = |why| format!("{name} is `{shown}` in {source}: {why}");
        parse(&text)
            .map_err(|why| self.faults.push(fault(why)))
            .ok()
    }

    /// The gate's address and the panel's port.
    fn listeners(&mut self) -> (SocketAddr, u16) {
        let Config { gate, panel, .. } = self.config;
        let host = self.given(Variable::GatekeeperHost, host).or(gate.host);
        let gate = self.given(Variable::GatekeeperPort, port).or(gate.port);
        let panel = self.given(Variable::PanelPort, port).or(panel.port);
        let (gate, panel) = (gate.unwrap_or(GATE_PORT), panel.unwrap_or(PANEL_PORT));
        if gate == panel && panel != 0 {
            self.faults.push(format!("GATEKEEPER_PORT and PANEL_PORT are both {panel}; the panel is never on the gate's port, so change one"));
        }
        let host = host.unwrap_or(Ipv4Addr::LOCALHOST.into());
        ((host, gate).into(), panel)
    }

    fn probe(&mut self) -> ProbeSettings {
        let (places, default) = (self.places, ProbeSettings::default());
        let ca_file = |text: &str| CaFile::read(places.absolute(text.as_ref()));
        let resolvers = self.given_or_saved(Variable::ProbeResolvers, Resolver::parse_list);
        let interval = self.given_or_saved(Variable::ProbeIntervalSecs, interval);
        ProbeSettings {
            resolvers: resolvers.unwrap_or(default.resolvers),
            interval: interval.unwrap_or(default.interval),
            ca_file: self.given_or_saved(Variable::ProbeCaFile, ca_file),
        }
    }

    fn acme(&mut self) -> AcmeSettings {
        let (places, default) = (self.places, AcmeSettings::default());
        let ca_file = |text: &str| {
            let file = Some(places.absolute(text.as_ref())).filter(|path| path.is_file());
            file.ok_or("write the path of a PEM file")
        };
        let directory = self.given_or_saved(Variable::AcmeDirectory, https_url);
        let listen = self.given_or_saved(Variable::AcmeListen, listen_address);
        AcmeSettings {
            directory: directory.unwrap_or(default.directory),
            listen: listen.unwrap_or(default.listen),
            email: self.given_or_saved(Variable::AcmeEmail, email),
            ca_file: self.given_or_saved(Variable::AcmeCaFile, ca_file),
        }
    }

    fn roots(&mut self, flagged: &[PathBuf]) -> Vec<PathBuf> {
        let flagged = flagged.iter().filter_map(|path| self.root(path, "--root"));
        let mut roots: Vec<_> = flagged.collect();
        if let Some((list, source)) = self.overrides.get(Variable::McpDataDir) {
            // A folder may have a comma in its name.
            let whole = expand_home(Path::new(list), &self.places.home).is_dir();
            let listed = list.split(|c| c == ',' && !whole).map(str::trim);
            for path in listed.filter(|path| !path.is_empty()) {
                roots.extend(self.root(path.as_ref(), &format!("MCP_DATA_DIR in {source}")));
            }
        }
        roots
    }

    fn root(&mut self, typed: &Path, setting: &str) -> Option<PathBuf> {
        let path = self.places.absolute(typed);
        let Some(why) = super::unshareable(&path) else {
            return Some(path);
        };
        let path = printable(&path.to_string_lossy(), 400);
        self.faults
            .push(format!("{setting} names {path}, which {why}"));
        None
    }
}

fn sets_a_variable(bytes: &[u8]) -> bool {
    let file = env_file::parse(bytes, Variable::VARIANTS);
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
