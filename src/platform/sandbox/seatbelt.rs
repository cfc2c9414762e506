//! Turns a plan into arguments for macOS's `sandbox-exec`. In a profile the last match wins.

use std::{
    ffi::OsString,
    fmt::Write,
    path::{Path, PathBuf},
};

use super::{Network, Plan};

#[cfg(target_os = "macos")]
pub const PROGRAM: &str = "/usr/bin/sandbox-exec";

const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork file-read-metadata ipc-posix-sem)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow file-read-data (literal "/"))
(allow file-read* file-write-data file-ioctl
  (literal "/dev/null" "/dev/zero" "/dev/random" "/dev/urandom" "/dev/dtracehelper") (subpath "/dev/fd"))
(allow pseudo-tty)
(allow file-read* file-write* file-ioctl (literal "/dev/ptmx" "/dev/tty"))
(allow file-read* file-write* (require-all (regex "^/dev/ttys[0-9]+") (extension "com.apple.sandbox.pty")))
(allow file-ioctl (regex "^/dev/ttys[0-9]+"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"
  "com.apple.system.opendirectoryd.membership" "com.apple.bsd.dirhelper" "com.apple.system.notification_center"))
"#;

const NETWORK: &str = r#"(allow system-socket)
(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.trustd.agent" "com.apple.networkd"
  "com.apple.SystemConfiguration.configd" "com.apple.SystemConfiguration.DNSConfiguration"))
"#;

/// All that comes before the program. Paths go in as parameters, so none is ever read as a rule.
pub fn arguments(plan: &Plan) -> Vec<OsString> {
    let mut profile = Profile {
        text: BASE.to_owned(),
        parameters: Vec::new(),
    };
    for path in &plan.list {
        profile.rule(
            "allow file-read-data",
            "(require-all (vnode-type DIRECTORY) (subpath @))",
            path,
        );
    }
    let caches = || plan.overlays.iter().map(|overlay| &overlay.lower);
    for path in (plan.read.iter().chain(&plan.write).chain(&plan.temp)).chain(caches()) {
        profile.rule("allow file-read* file-map-executable", "(subpath @)", path);
    }
    // Outer folders first, since writable and frozen ones can lie inside each other.
    let writable = plan
        .write
        .iter()
        .chain(&plan.temp)
        .map(|path| (path, false));
    let frozen = || plan.frozen.iter().chain(caches());
    let substituted = plan.substitutes.iter().map(|substitute| &substitute.hidden);
    let hidden = || plan.hidden.iter().chain(substituted.clone());
    let mut layers: Vec<(&PathBuf, bool)> =
        writable.chain(frozen().map(|path| (path, true))).collect();
    layers.sort();
    for (path, frozen) in layers {
        profile.rule(
            if frozen {
                "deny file-write* file-link"
            } else {
                "allow file-write* file-link"
            },
            "(subpath @)",
            path,
        );
    }
    for path in hidden() {
        profile.rule(
            "deny file-read-data file-read-xattr file-link file-clone file-write*",
            "(subpath @)",
            path,
        );
    }
    // These lie in hidden places, such as the state folder.
    for substitute in &plan.substitutes {
        let writing = if substitute.writable {
            " file-write* file-link"
        } else {
            ""
        };
        profile.rule(
            &format!("allow file-read*{writing}"),
            "(subpath @)",
            &substitute.shown,
        );
    }
    // Renaming a folder above a barred path would carry it out from under its rule.
    let mut above: Vec<&Path> = hidden()
        .chain(frozen())
        .flat_map(|path| path.ancestors().skip(1))
        .collect();
    above.retain(|folder| {
        plan.write
            .iter()
            .any(|writable| folder.starts_with(writable))
    });
    above.sort();
    above.dedup();
    for folder in above {
        profile.rule(
            "deny file-write-unlink file-write-create",
            "(literal @)",
            folder,
        );
    }
    if let Some(temp) = &plan.temp {
        profile
            .text
            .push_str("(allow system-socket (socket-domain AF_UNIX))\n");
        profile.rule("allow network-bind network-outbound", "(subpath @)", temp);
    }
    if let Network::OnlyPort(port) = plan.network {
        let _ = writeln!(
            profile.text,
            "(allow network-outbound (remote ip \"localhost:{port}\"))\n(allow mach-lookup (global-name \"com.apple.trustd.agent\"))"
        );
    }
    if let Network::AllButPort(port) = plan.network {
        let _ = writeln!(
            profile.text,
            "{NETWORK}(deny network-outbound (remote ip \"*:{port}\"))"
        );
    }
    profile
        .parameters
        .extend(["-p".into(), profile.text.into(), "--".into()]);
    profile.parameters
}

struct Profile {
    text: String,
    parameters: Vec<OsString>,
}

impl Profile {
    /// `@` in the filter stands for the path.
    fn rule(&mut self, action: &str, filter: &str, path: &Path) {
        let name = format!("P{}", self.parameters.len());
        let _ = writeln!(
            self.text,
            "({action} {})",
            filter.replace('@', &format!("(param \"{name}\")"))
        );
        let mut parameter = OsString::from(format!("-D{name}="));
        parameter.push(path);
        self.parameters.push(parameter);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_stay_out_of_the_profile_and_bars_come_after_grants() {
        let plan = Plan {
            write: vec!["/Users/a\") (allow default".into()],
            hidden: vec!["/Users/a\") (allow default/.ssh".into()],
            network: Network::AllButPort(9998),
            ..Plan::default()
        };
        let arguments = arguments(&plan);
        let profile = arguments[arguments.len() - 2].to_str().unwrap();
        assert!(!profile.contains("/Users"));
        assert!(
            profile.find("(allow file-write* ").unwrap()
                < profile.find("(deny file-read-data").unwrap()
        );
        assert!(profile.ends_with("(deny network-outbound (remote ip \"*:9998\"))\n"));
        assert_eq!(profile.matches('(').count(), profile.matches(')').count());
    }
}
