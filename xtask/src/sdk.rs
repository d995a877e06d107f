//! Finds the vendors' headers and libraries.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::ValueEnum;

/// A transport that runs on a vendor's library.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Vendor {
    Gasnet,
    Mx,
    Mxm,
    Ucx,
    Ofi,
}

/// What an SDK consists of, and where its vendor installs it.
struct Parts {
    header: &'static str,
    libraries: &'static [&'static str],
    homes: &'static [&'static str],
}

pub struct Sdk {
    /// The folder in which the compiler finds the header.
    pub include: PathBuf,
    pub library: PathBuf,
}

impl Vendor {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// The setting that names its library.
    pub fn setting(self) -> String {
        format!("OXMPI_{}_LIBRARY", self.name().to_uppercase())
    }

    pub fn has_mock(self) -> bool {
        matches!(self, Self::Gasnet | Self::Mx | Self::Mxm)
    }

    fn parts(self) -> Parts {
        let (header, libraries, homes): (_, &[_], &[_]) = match self {
            Self::Gasnet => ("gasnet.h", &["libgasnet-udp-seq.a"], &["/usr/local/gasnet"]),
            Self::Mx => (
                "myriexpress.h",
                &["libmyriexpress.so", "libopen-mx.so.0"],
                &["/opt/mx", "/opt/open-mx"],
            ),
            Self::Mxm => ("mxm/api/mxm_api.h", &["libmxm.so"], &["/opt/mellanox/mxm"]),
            Self::Ucx => ("ucp/api/ucp.h", &["libucp.so.0"], &[]),
            Self::Ofi => ("rdma/fabric.h", &["libfabric.so.1"], &["/opt/amazon/efa"]),
        };
        Parts {
            header,
            libraries,
            homes,
        }
    }

    fn header_in(self, root: &Path) -> Option<PathBuf> {
        folders(root, &["include"]).find(|folder| folder.join(self.parts().header).exists())
    }

    fn library_in(self, root: &Path) -> Option<PathBuf> {
        let files = |folder: PathBuf| self.parts().libraries.iter().map(move |it| folder.join(it));
        (folders(root, &["lib", "lib64"]).flat_map(files)).find(|file| file.exists())
    }

    /// The SDK under `root`. A transport that has a mock needs the SDK's header, and the others do not.
    pub fn sdk(self, root: &Path) -> Result<Sdk> {
        let root = &std::path::absolute(root)?;
        let lacks = |file: &str| format!("there is no {file} in {}", root.display());
        let library = self.library_in(root);
        let library =
            library.with_context(|| lacks(&format!("lib/{}", self.parts().libraries[0])))?;
        let include =
            (self.header_in(root)).or_else(|| (!self.has_mock()).then(|| root.join("include")));
        let include =
            include.with_context(|| lacks(&format!("include/{}", self.parts().header)))?;
        Ok(Sdk { include, library })
    }
}

/// The folders of `root` with these names, each also as Debian divides it by architecture.
fn folders(root: &Path, names: &[&str]) -> impl Iterator<Item = PathBuf> {
    let triple = format!("{}-linux-gnu", std::env::consts::ARCH);
    (names.iter()).flat_map(move |name| [root.join(name), root.join(name).join(&triple)])
}

/// What there is of each SDK under `root`, or else in the usual places.
pub fn report(root: Option<&Path>) -> String {
    let mut text = String::new();
    for &vendor in Vendor::value_variants() {
        let usual = vendor.parts().homes.iter().chain(&["/usr/local", "/usr"]);
        let roots = root.map_or_else(|| usual.map(Path::new).collect(), |root| vec![root]);
        let found = (roots.iter()).find_map(|root| Some((root, vendor.library_in(root)?)));
        let verdict = match found {
            Some((root, library)) => {
                let header = vendor
                    .header_in(root)
                    .map(|it| it.join(vendor.parts().header));
                let header = header.map_or("no header".into(), |it| it.display().to_string());
                format!("--sdk {}: {}, {header}", root.display(), library.display())
            }
            None => {
                let instead = if vendor.has_mock() {
                    "; tests use the mock"
                } else {
                    ""
                };
                format!("no {}{instead}", vendor.parts().libraries[0])
            }
        };
        text += &format!("{:<8}{verdict}\n", vendor.name());
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_an_sdk_has_and_lacks_is_named() {
        let root = tempfile::TempDir::new().unwrap();
        let root = root.path();
        let add = |file: &str| {
            std::fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            std::fs::write(root.join(file), "").unwrap();
        };
        let error = || Vendor::Mx.sdk(root).err().unwrap().to_string();
        assert!(error().starts_with("there is no lib/libmyriexpress.so in "));
        add("lib64/libopen-mx.so.0");
        assert!(error().starts_with("there is no include/myriexpress.h in "));
        add("include/myriexpress.h");
        assert_eq!(Vendor::Mx.sdk(root).unwrap().include, root.join("include"));
        add("lib/libfabric.so.1");
        assert_eq!(
            report(Some(root)).replace(root.to_str().unwrap(), "DIR"),
            "gasnet  no libgasnet-udp-seq.a; tests use the mock\n\
             mx      --sdk DIR: DIR/lib64/libopen-mx.so.0, DIR/include/myriexpress.h\n\
             mxm     no libmxm.so; tests use the mock\n\
             ucx     no libucp.so.0\n\
             ofi     --sdk DIR: DIR/lib/libfabric.so.1, no header\n"
        );
    }
}
