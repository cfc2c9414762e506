//! The parts of the operating system that a confined command may read.

/// What any program needs in order to start and to name users, dates and file types.
pub const TO_START: &[&str] = if cfg!(target_os = "macos") {
    &[
        "/usr",
        "/bin",
        "/sbin",
        "/System/Library",
        "/System/Volumes/Preboot/Cryptexes",
        "/Library/Apple",
        "/Library/Developer",
        "/Applications/Xcode.app",
        "/opt/homebrew",
        "/opt/local",
        "/nix/store",
        "/private/var/db/timezone",
        "/private/var/db/dyld",
        "/private/var/select",
        "/private/var/run/utmpx",
    ]
} else {
    &[
        "/usr",
        "/bin",
        "/lib",
        "/lib64",
        "/nix/store",
        "/home/linuxbrew",
        "/etc/ld.so.cache",
        "/etc/nsswitch.conf",
        "/etc/passwd",
        "/etc/group",
        "/etc/localtime",
        "/etc/magic",
    ]
};

/// What `ps`, `df` and their kin report from.
pub const TO_REPORT: &[&str] = if cfg!(target_os = "macos") {
    &[]
} else {
    &["/proc", "/sys", "/run/utmp"]
};

/// What compilers and test runners need besides.
pub const TO_BUILD: &[&str] = if cfg!(target_os = "macos") {
    &[
        "/private/etc",
        "/opt",
        "/Applications",
        "/Library/Frameworks",
        "/Library/Java",
        "/Library/Preferences",
    ]
} else {
    &[
        "/etc",
        "/etc/resolv.conf",
        "/opt",
        "/sbin",
        "/lib32",
        "/snap",
        "/var/lib/ca-certificates",
    ]
};

/// Secrets inside the above, which file modes keep from all but root.
pub const ROOTS_SECRETS: &[&str] = &[
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/ssh",
    "/etc/ssl/private",
    "/etc/pki/tls/private",
    "/etc/letsencrypt",
    "/etc/wireguard",
    "/etc/cloudflared",
    "/etc/NetworkManager/system-connections",
];

pub fn is_root() -> bool {
    #[cfg(unix)]
    return rustix::process::geteuid().is_root();
    #[cfg(not(unix))]
    false
}
