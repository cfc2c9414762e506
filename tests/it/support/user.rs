//! Who runs edgeward, and what the kernel lets them do.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum User {
    /// Whoever runs the tests: root, or a user with every capability in a namespace.
    Root,
    #[cfg(target_os = "linux")]
    Ordinary,
    /// As in many containers.
    #[cfg(target_os = "linux")]
    RootWithoutNamespaces,
    /// As on Ubuntu 24.04.
    #[cfg(target_os = "linux")]
    OrdinaryWithoutNamespaces,
}

impl User {
    #[cfg(target_os = "linux")]
    pub fn has_namespaces(self) -> bool {
        matches!(self, Self::Root | Self::Ordinary)
    }

    /// The words that run a program as this user. Each `exec`s, so the process id is kept.
    pub(super) fn wrapper(self) -> Vec<std::ffi::OsString> {
        #[cfg(target_os = "linux")]
        {
            let unshare = super::program("unshare");
            let ordinary = format!("{} --map-user=1000 --map-group=1000", unshare.display());
            let limited = |limit: &str, then: &str| {
                let script = format!("echo {limit} && exec {then} \"$@\"");
                let words = ["--map-root-user", "/bin/sh", "-c", &script, "sh"];
                std::iter::once(unshare.clone().into())
                    .chain(words.map(Into::into))
                    .collect()
            };
            match self {
                Self::Root => Vec::new(),
                Self::Ordinary => ordinary.split(' ').map(Into::into).collect(),
                Self::RootWithoutNamespaces => limited(
                    "0 >/proc/sys/user/max_user_namespaces && echo 0 >/proc/sys/user/max_mnt_namespaces",
                    "",
                ),
                Self::OrdinaryWithoutNamespaces => {
                    limited("1 >/proc/sys/user/max_user_namespaces", &ordinary)
                }
            }
        }
        #[cfg(not(target_os = "linux"))]
        Vec::new()
    }
}

/// Makes a test for each [`User`] out of each `async fn(User)` named.
#[cfg(target_os = "linux")]
macro_rules! for_every_user {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use $crate::support::User;

            #[tokio::test]
            async fn root() {
                super::$test(User::Root).await;
            }

            #[tokio::test]
            async fn ordinary() {
                super::$test(User::Ordinary).await;
            }

            #[tokio::test]
            async fn root_without_namespaces() {
                super::$test(User::RootWithoutNamespaces).await;
            }

            #[tokio::test]
            async fn ordinary_without_namespaces() {
                super::$test(User::OrdinaryWithoutNamespaces).await;
            }
        }
    )+};
}
#[cfg(target_os = "linux")]
pub(crate) use for_every_user;
