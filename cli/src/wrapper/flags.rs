//! Which wrapper this is, and the flags that its installation needs.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, ensure};

oxmpi_env::settings! {
    /// The C compiler that mpicc runs.
    CC: Option<String> = "";
    /// The C++ compiler that mpicxx runs.
    CXX: Option<String> = "";
    /// The Fortran compiler that mpifort runs.
    FC: Option<String> = "";
    /// The Fortran compiler that mpif77 runs.
    F77: Option<String> = "";
}

/// How a language's compiler is chosen.
pub struct Language {
    pub flag: &'static str,
    pub variables: &'static [&'static str],
    default: &'static str,
}

const C: Language = Language {
    flag: "-cc=",
    variables: &[CC.name, "MPICH_CC"],
    default: "cc",
};

const CPP: Language = Language {
    flag: "-cxx=",
    variables: &[CXX.name, "MPICH_CXX"],
    default: "c++",
};

const FORTRAN: Language = Language {
    flag: "-fc=",
    variables: &[FC.name, "MPICH_FC", "MPICH_F90"],
    default: "gfortran",
};

const FORTRAN_77: Language = Language {
    flag: "-f77=",
    variables: &[F77.name, "MPICH_F77", FC.name, "MPICH_FC"],
    default: "gfortran",
};

impl Language {
    /// The language of the wrapper that is installed as `name`.
    pub fn of(name: &str) -> &'static Self {
        match name {
            "mpif77" => &FORTRAN_77,
            "mpifort" | "mpif90" => &FORTRAN,
            _ if name.starts_with("mpicxx") => &CPP,
            _ => &C,
        }
    }

    /// The starts of the flags that name the compiler. Each Fortran wrapper takes all of MPICH's.
    pub fn flags(&self) -> &[&'static str] {
        match self.is_fortran() {
            true => &["-fc=", "-f77=", "-f90="],
            false => std::slice::from_ref(&self.flag),
        }
    }

    pub fn is_fortran(&self) -> bool {
        self.default == FORTRAN.default
    }

    /// The words of the compiler's command: at least one. A blank choice counts as none.
    pub fn compiler(&self, from_flag: Option<String>) -> Result<Vec<OsString>> {
        let read = |&name| (name, env::var(name).ok());
        let from_variables = self.variables.iter().map(read);
        for (source, choice) in [(self.flag, from_flag)].into_iter().chain(from_variables) {
            let choice = choice.unwrap_or_default();
            let words = shell_words::split(&choice)
                .with_context(|| format!("cannot read the compiler `{choice}` from {source}"))?;
            if !words.is_empty() {
                return Ok(words.into_iter().map(OsString::from).collect());
            }
        }
        Ok(vec![self.default.into()])
    }
}

/// The flags that a wrapper adds.
pub struct Flags {
    pub compile: Vec<OsString>,
    pub libraries: Vec<OsString>,
}

impl Flags {
    /// Those for C and C++, in the installation at `prefix`.
    pub fn new(prefix: &Path, standard_abi: bool) -> Self {
        let mut compile = vec![joined("-I", &prefix.join("include"))];
        compile.extend(standard_abi.then(|| "-DMPI_ABI".into()));
        let libraries = vec![if standard_abi { "-lmpi_abi" } else { "-lmpi" }.into()];
        Self { compile, libraries }
    }
}

/// The flags that tell the linker and the loader where our libraries are.
pub fn search_flags(prefix: &Path) -> Result<Vec<OsString>> {
    let folder = prefix.join("lib");
    let has = |byte| folder.as_os_str().as_encoded_bytes().contains(&byte);
    ensure!(
        !has(b':'),
        "a run path cannot hold a colon, so programs would not find {}; move the installation",
        folder.display()
    );
    let mut flags = vec![joined("-L", &folder)];
    // More build systems understand `-Wl`, but it splits at commas.
    if has(b',') {
        flags.extend(["-Xlinker", "-rpath", "-Xlinker"].map(OsString::from));
        flags.push(folder.into());
    } else {
        flags.push(joined("-Wl,-rpath,", &folder));
    }
    Ok(flags)
}

pub fn joined(flag: &str, path: &Path) -> OsString {
    let mut word = OsString::from(flag);
    word.push(path);
    word
}
