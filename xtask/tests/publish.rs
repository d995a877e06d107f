//! Dry runs of `publish` in a small workspace: `top` needs `base` and the hack, and `inner` lies in
//! the folder of `base`.

use std::fs;
use std::process::Command;

use insta::assert_snapshot;
use tempfile::TempDir;

const SETUP: &str = r#"
cat >Cargo.toml <<END
[workspace]
resolver = "3"
members = ["top", "base", "base/inner", "mock", "workspace-hack"]
[workspace.package]
license = "MIT"
[workspace.dependencies]
base = { path = "base", version = "0.9.0" }
END
add() {
    mkdir -p $1/src && touch $1/src/lib.rs $1/README.md $1/LICENSE-MIT $1/LICENSE-APACHE
    printf '%s\n' '[package]' "name = '${1#*/}'" "version = '0.9.0'" "edition = '2024'" \
        "description = 'd'" "license.workspace = true" "rust-version = '1.95'" \
        "keywords = ['k']" "categories = ['science']" "${@:2}" >$1/Cargo.toml
}
add base
add base/inner
add mock 'publish = false'
add workspace-hack 'publish = false'
add top '[dependencies]' 'base.workspace = true' \
    'workspace-hack = { version = "0.9", path = "../workspace-hack" }' \
    '[dev-dependencies]' 'mock = { path = "../mock" }'
echo /target >.gitignore
git init -q && git add . && git -c user.name=test -c user.email= commit -qm First
"#;

const RELEASE: &str = "for name in base inner top; do git tag $name-v0.9.0; done";

struct Repository(TempDir);

impl Repository {
    fn after(script: &str) -> Self {
        let repository = Self(TempDir::new().unwrap());
        repository.shell(SETUP);
        repository.shell(script);
        repository
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.0)
            .env("CARGO_TARGET_DIR", self.0.path().join("target"))
            .env("CARGO_NET_OFFLINE", "true")
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        command
    }

    fn shell(&self, script: &str) {
        let status = self.command("bash").args(["-ec", script]).status();
        assert!(status.unwrap().success(), "{script}");
    }

    /// The crates that it lists, or else its complaint.
    fn dry_run(&self, names: &[&str]) -> String {
        let mut command = self.command(env!("CARGO_BIN_EXE_xtask"));
        let output = command
            .args(["publish", "--dry-run"])
            .args(names)
            .output()
            .unwrap();
        let text = match output.status.success() {
            true => output.stdout,
            false => output.stderr,
        };
        String::from_utf8(text).unwrap()
    }
}

#[test]
fn the_first_release_holds_all_but_tooling_and_changes_nothing() {
    let repository = Repository::after("");
    assert_eq!(
        repository.dry_run(&[]),
        "base 0.9.0\ninner 0.9.0\ntop 0.9.0\n"
    );
    let packaged = repository
        .0
        .path()
        .join("target/publish/top-0.9.0/Cargo.toml");
    assert!(!fs::read_to_string(packaged).unwrap().contains("hack"));
    repository.shell(r#"[ -z "$(git status --porcelain; git tag)" ]"#);
}

#[test]
fn a_named_crate_brings_only_its_unreleased_needs() {
    let repository = Repository::after("");
    assert_eq!(repository.dry_run(&["top"]), "base 0.9.0\ntop 0.9.0\n");
    repository.shell("git tag base-v0.9.0");
    assert_eq!(repository.dry_run(&["top"]), "top 0.9.0\n");
    assert_eq!(repository.dry_run(&["base"]), "");
    repository.shell("git tag top-v0.9.0; echo >>base/README.md");
    assert_eq!(repository.dry_run(&["top"]), "");
    assert_snapshot!(repository.dry_run(&["mock"]), @"xtask: mock is not a crate that can be published; these are: base, inner, top");
}

#[test]
fn a_change_needs_a_higher_version_of_that_crate_alone() {
    let repository = Repository::after(RELEASE);
    assert_eq!(repository.dry_run(&[]), "");
    repository.shell("touch base/inner/src/new.rs; echo >>mock/README.md");
    assert_snapshot!(repository.dry_run(&[]), @r"
    xtask: raise these versions first:
      inner has changed since 0.9.0, and its version is 0.9.0
    ");
    assert_eq!(repository.dry_run(&["top"]), "");
    repository.shell("sed -i s/0.9.0/0.10.0/ base/inner/Cargo.toml");
    assert_eq!(repository.dry_run(&[]), "inner 0.10.0\n");
    repository.shell(
        "git add . && git -c user.name=test -c user.email= commit -qm Next; git tag inner-v0.10.0",
    );
    assert_eq!(repository.dry_run(&[]), "");
}

#[test]
fn what_a_crate_inherits_counts_as_its_own() {
    let repository = Repository::after(RELEASE);
    repository.shell("sed -i s/0.9.0/1.0.0/ Cargo.toml base/Cargo.toml");
    assert_snapshot!(repository.dry_run(&[]), @r"
    xtask: raise these versions first:
      top has changed since 0.9.0, and its version is 0.9.0
    ");
}

#[test]
fn a_package_must_be_complete_in_itself() {
    let repository = Repository::after(
        r#"echo '#![doc = include_str!("../../top/README.md")]' >base/src/lib.rs
           rm base/inner/LICENSE-MIT"#,
    );
    assert!(repository.dry_run(&["base"]).contains("couldn't read"));
    assert_snapshot!(repository.dry_run(&["inner"]), @"xtask: the package of inner has no LICENSE-MIT");
}
