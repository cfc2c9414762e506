//! Ready providers: a pinned version, safe flags, and the tools that are fit to give a chat.

use crate::config::providers::Choice;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Preset {
    /// A headless browser with a profile of its own; needs Node.js, and Chrome, Chromium or Edge
    Playwright,
}

/// tests/clients/package.json has the same version.
const PLAYWRIGHT: &str = "@playwright/mcp@0.0.88";
const BROWSERS: &str =
    "google-chrome google-chrome-stable chromium chromium-browser microsoft-edge";
/// Not among them: those that run code, and those that upload files.
const BROWSER_TOOLS: &str = "click close console_messages drag emulate_media fill_form find handle_dialog hover navigate navigate_back network_request network_requests press_key resize select_option snapshot tabs take_screenshot type wait_for";

impl Preset {
    /// The command, and what clients get of it. An error names what to install.
    pub fn provider(self) -> Result<(Vec<String>, Choice), &'static str> {
        let Self::Playwright = self;
        which::which("npx").map_err(|_| "the preset needs npx; install Node.js 20 or later")?;
        // It saves each snapshot, screenshot and download in its folder.
        let flags = "--headless --isolated --no-webmcp --codegen=none --output-max-size=100000000";
        let mut command = Vec::from_iter(
            ["npx", "-y", PLAYWRIGHT]
                .into_iter()
                .chain(flags.split(' '))
                .map(String::from),
        );
        // Chromium does not start as root with its sandbox on.
        let is_root = crate::platform::sandbox::system::is_root();
        command.push(if is_root { "--no-sandbox" } else { "--sandbox" }.to_owned());
        match BROWSERS.split(' ').find_map(|name| which::which(name).ok()) {
            Some(browser) => command.push(format!("--executable-path={}", browser.display())),
            None if cfg!(windows) => command.push("--browser=msedge".to_owned()),
            // Playwright finds Chrome in /Applications.
            None if cfg!(target_os = "macos") => {}
            None => return Err("the preset needs a browser; install Chromium or Chrome"),
        }
        let tools = BROWSER_TOOLS
            .split(' ')
            .map(|tool| format!("browser_{tool}"));
        let choice = Choice {
            allow: Some(tools.collect()),
            read_only: Vec::new(),
            // It saves a page's text in the provider's folder, where its code is too.
            deny_arguments: vec!["filename".to_owned()],
        };
        Ok((command, choice))
    }

    /// What the owner must know.
    pub fn reach(self) -> &'static str {
        let Self::Playwright = self;
        "The browser has none of your logins, and can't open files. But it reaches all that this machine does: the internet, your local network and router, and servers on this machine. `edgeward network` does not limit it, so a chat can send what it has read to any site, and a page can tell the chat what to do."
    }
}
