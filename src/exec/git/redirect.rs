//! A `git` for shell lines on systems without mounts, which sends the real one to a scratch `.git`.

use std::{
    io,
    path::{Path, PathBuf},
};

use edgeward_common::private;

/// Finds the work tree that git would, going by `-C`. A new repository has no scratch folder.
const FIND_TOP: &str = r#"#!/bin/sh
top=$(
  while [ $# -gt 0 ]; do
    case $1 in
      -C) cd -- "$2" 2>/dev/null || exit; shift ;;
      -c) shift ;;
      init | clone | --git-dir*) exit ;;
      -*) ;;
      *) break ;;
    esac
    shift
  done
  until [ -e .git ] || [ "$(pwd -P)" = / ]; do cd -P .. || exit; done
  pwd -P
)
[ -n "${GIT_DIR-}" ] || case $top in
"#;

/// `places` are work trees, each with its scratch folder.
pub(super) fn write(folder: &Path, git: &Path, places: &[(PathBuf, PathBuf)]) -> io::Result<()> {
    let quoted = |path: &Path| format!("'{}'", path.to_string_lossy().replace('\'', r"'\''"));
    let mut script = FIND_TOP.to_owned();
    for (top, git_dir) in places {
        let (top, git_dir) = (quoted(top), quoted(git_dir));
        script += &format!("  {top}) export GIT_WORK_TREE={top} GIT_DIR={git_dir} ;;\n");
    }
    script += &format!("esac\nexec {} \"$@\"\n", quoted(git));
    private::create_dir(folder)?;
    std::fs::write(folder.join("git"), script)?;
    private::set_mode(&folder.join("git"), 0o700)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn only_git_in_a_known_work_tree_is_sent_elsewhere() {
        let temp = tempfile::tempdir().unwrap();
        let at = dunce::canonicalize(temp.path()).unwrap();
        for folder in ["it's/.git", "it's/src", "it's/made/.git"] {
            std::fs::create_dir_all(at.join(folder)).unwrap();
        }
        std::fs::write(at.join("real"), "#!/bin/sh\nprintf %s \"$GIT_DIR\"\n").unwrap();
        private::set_mode(&at.join("real"), 0o700).unwrap();
        let places = [(at.join("it's"), "/scratch".into())];
        write(&at.join("bin"), &at.join("real"), &places).unwrap();
        for (cwd, line, expected) in [
            ("it's/src", "-c a=b status", "/scratch"),
            (".", "-C it's/src commit -C HEAD", "/scratch"),
            ("it's", "init", ""),
            ("it's/made", "status", ""),
        ] {
            let mut shell = std::process::Command::new("/bin/sh");
            shell.arg(at.join("bin/git")).args(line.split(' '));
            let printed = shell.current_dir(at.join(cwd)).output().unwrap().stdout;
            assert_eq!(printed, expected.as_bytes(), "{line} in {cwd}");
        }
    }
}
