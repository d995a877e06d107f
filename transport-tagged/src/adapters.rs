//! Finds fabric hardware in sysfs, which costs far less than loading a library to ask it.

use std::fs;
use std::path::Path;

use oxmpi_sys::topology::{self, Cpus};

/// The family of an adapter, which decides what library suits it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// InfiniBand or RoCE.
    Verbs,
    /// AWS's Elastic Fabric Adapter.
    Efa,
    /// Omni-Path.
    OmniPath,
    /// HPE Slingshot.
    Slingshot,
}

/// A port of a fabric adapter whose link is up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Adapter {
    /// Such as `mlx5_0`.
    pub name: String,
    /// Counted from 1.
    pub port: u32,
    /// Its family.
    pub family: Family,
    /// Whether it is on the NUMA node of some processor that this thread may use, or that is not known.
    pub is_near: bool,
}

/// This host's adapters. With an `interface`, only those that have that name or carry it.
pub fn adapters(interface: Option<&str>) -> Vec<Adapter> {
    let cpus = topology::affinity().unwrap_or_default();
    adapters_in(Path::new("/sys/class"), interface, &cpus)
}

/// Whether the host has any device of the verbs stack, even one that is done in software.
pub fn has_verbs_device() -> bool {
    !names_in(Path::new("/sys/class/infiniband")).is_empty()
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = (entries.filter_map(|it| it.file_name().into_string().ok())).collect();
    names.sort();
    names
}

fn adapters_in(classes: &Path, interface: Option<&str>, cpus: &Cpus) -> Vec<Adapter> {
    let mut found = Vec::new();
    for class in ["infiniband", "cxi"] {
        for name in names_in(&classes.join(class)) {
            let folder = classes.join(class).join(&name);
            // RDMA done in software has no device, and is slower than TCP.
            let Ok(driver) = fs::read_link(folder.join("device/driver")) else {
                continue;
            };
            let carried = || names_in(&folder.join("device/net"));
            if interface.is_some_and(|it| it != name && !carried().iter().any(|net| net == it)) {
                continue;
            }
            let family = match driver.file_name().and_then(|name| name.to_str()) {
                _ if class == "cxi" => Family::Slingshot,
                Some("efa") => Family::Efa,
                Some("hfi1") => Family::OmniPath,
                _ => Family::Verbs,
            };
            let is_active = |port: &String| {
                let state = fs::read_to_string(folder.join("ports").join(port).join("state"));
                state.is_ok_and(|state| state.trim_end().ends_with(": ACTIVE"))
            };
            let ports = match family {
                Family::Slingshot => vec![1],
                _ => (names_in(&folder.join("ports"))
                    .into_iter()
                    .filter(is_active))
                .filter_map(|port| port.parse().ok())
                .collect(),
            };
            let local = topology::read_list(folder.join("device/local_cpulist"));
            let is_near = local.is_none_or(|local| !local.is_disjoint(cpus));
            found.extend(ports.into_iter().map(|port| Adapter {
                name: name.clone(),
                port,
                family,
                is_near,
            }));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_adapters_with_a_link_count() {
        let (classes, cpus) = (tempfile::tempdir().unwrap(), Cpus::from([5]));
        assert_eq!(adapters_in(classes.path(), None, &cpus), []);
        for (path, driver, net, states) in [
            (
                "infiniband/mlx5_0",
                "mlx5_core",
                "ib0",
                &["1: DOWN", "4: ACTIVE"][..],
            ),
            ("infiniband/mlx5_1", "mlx5_core", "ib1", &["2: INIT"]),
            ("infiniband/rdmap0s6", "efa", "", &["4: ACTIVE"]),
            ("infiniband/hfi1_0", "hfi1", "ib2", &["4: ACTIVE"]),
            ("infiniband/rxe0", "", "", &["4: ACTIVE"]),
            ("cxi/cxi0", "cxi_ss1", "hsn0", &[]),
        ] {
            let folder = classes.path().join(path);
            fs::create_dir_all(folder.join("device/net").join(net)).unwrap();
            if !driver.is_empty() {
                let target = format!("../drivers/{driver}");
                std::os::unix::fs::symlink(target, folder.join("device/driver")).unwrap();
            }
            for (index, state) in states.iter().enumerate() {
                let port = folder.join(format!("ports/{}", index + 1));
                fs::create_dir_all(&port).unwrap();
                fs::write(port.join("state"), format!("{state}\n")).unwrap();
            }
        }
        let found = |interface| -> Vec<_> {
            (adapters_in(classes.path(), interface, &cpus).iter())
                .map(|it| format!("{}:{} {:?}", it.name, it.port, it.family))
                .collect()
        };
        let all = [
            "hfi1_0:1 OmniPath",
            "mlx5_0:2 Verbs",
            "rdmap0s6:1 Efa",
            "cxi0:1 Slingshot",
        ];
        assert_eq!(found(None), all);
        assert_eq!(found(Some("ib0")), ["mlx5_0:2 Verbs"]);
        assert_eq!(found(Some("cxi0")), ["cxi0:1 Slingshot"]);
        assert!(found(Some("eth0")).is_empty());
        for (list, is_near) in [("0-3,8\n", false), ("4-7\n", true)] {
            fs::write(classes.path().join("cxi/cxi0/device/local_cpulist"), list).unwrap();
            assert_eq!(
                adapters_in(classes.path(), Some("cxi0"), &cpus)[0].is_near,
                is_near
            );
        }
    }
}
