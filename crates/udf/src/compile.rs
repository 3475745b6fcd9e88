//! Builds a user's file into a shared library with Cargo, keeps it in a cache, and loads it.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use libloading::Library;
use sha2::{Digest, Sha256};

use crate::abi::Entry;
use crate::function::Function;

const ABI: &str = include_str!("abi.rs");
const MACRO: &str = weir_udf_macro::own_source!();
const MACRO_MANIFEST: &str = "[package]\nname = \"arroyo-udf-plugin\"\nversion = \"0.2.0\"\nedition = \"2021\"\n[lib]\npath = \"lib.rs\"\nproc-macro = true\n";

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct CompileError {
    path: PathBuf,
    problem: String,
}

/// A file in Arroyo's format: one `#[udf]` function, and any dependencies in a leading comment.
#[derive(Clone, Debug)]
pub struct UdfFile {
    pub path: PathBuf,
    pub source: String,
}

impl UdfFile {
    /// The name that SQL calls it by, found without compiling.
    pub fn function_name(&self) -> Option<String> {
        let code = self.source.lines().filter(|line| !line.trim_start().starts_with("//"));
        let mut words = code
            .skip_while(|line| !line.contains("#[udf"))
            .flat_map(|line| line.split([' ', '\t', '(', '<', ']']));
        words.by_ref().find(|word| *word == "fn")?;
        words.find(|word| !word.is_empty()).map(str::to_lowercase)
    }

    /// SHA-256 of the source, with Unix line endings.
    pub fn digest(&self) -> String {
        hex(&Sha256::digest(self.source.replace("\r\n", "\n")))
    }

    /// Needs Cargo only if `cache` has not seen this source before.
    pub fn load(&self, cache: &Path) -> Result<Function, CompileError> {
        let digest =
            Sha256::new().chain_update(ABI).chain_update(MACRO).chain_update(&self.source).finalize();
        let name = format!("udf_{}", hex(&digest[..12]));
        let library = cache.join(format!("{DLL_PREFIX}{name}{DLL_SUFFIX}"));
        let built = if library.exists() { Ok(()) } else { self.build(&name, cache, &library) };
        built
            .and_then(|()| open(&library))
            .map_err(|problem| CompileError { path: self.path.clone(), problem })
    }

    fn build(&self, name: &str, cache: &Path, library: &Path) -> Result<(), String> {
        let dependencies = self.dependencies()?;
        let in_cache = |error: io::Error| format!("cannot write to {}: {error}", cache.display());
        fs::create_dir_all(cache).map_err(in_cache)?;
        // One build at a time: they share a folder, and with it their compiled dependencies.
        let lock = fs::File::create(cache.join("lock"))
            .and_then(|lock| lock.lock().map(|()| lock))
            .map_err(in_cache)?;
        let project = cache.join("build");
        self.write_project(&project, name, dependencies).map_err(in_cache)?;
        tracing::info!("compiling {}", self.path.display());
        let mut cargo = Command::new("cargo");
        cargo
            .args(["build", "--release", "--quiet", "--color=never", "--target-dir=target"])
            .current_dir(&project);
        let output = cargo.args(dependencies.is_empty().then_some("--offline")).output().map_err(|error| {
            format!("compiling your own UDFs needs Rust, and `cargo` did not start: {error}. Install it from rust-lang.org")
        })?;
        if !output.status.success() {
            let complaints = String::from_utf8_lossy(&output.stderr);
            let complaints = complaints.split("error: could not compile").next().unwrap_or_default();
            return Err(format!("it does not compile\n\n{}", complaints.trim_end()));
        }
        let built = project.join("target/release").join(library.file_name().unwrap_or_default());
        fs::rename(built, library).map_err(in_cache)?;
        drop(lock);
        Ok(())
    }

    fn write_project(&self, project: &Path, name: &str, dependencies: &str) -> io::Result<()> {
        let manifest = format!(
            "[package]\nname = \"{name}\"\nversion = \"0.0.0\"\nedition = \"2021\"\n\
             [lib]\npath = \"lib.rs\"\ncrate-type = [\"cdylib\"]\n[workspace]\n\
             [profile.release]\noverflow-checks = true\npanic = \"unwind\"\n\
             [dependencies.arroyo-udf-plugin]\npath = \"macro\"\n{dependencies}"
        );
        // The compiler reads the user's own file, so that its errors point there.
        let root = format!(
            "#![allow(warnings)]\nmod abi;\n#[path = {:?}]\nmod udf;\n\
             #[no_mangle]\npub extern \"C\" fn weir_udf(call: &abi::Call) {{ udf::weir_entry(call) }}\n",
            std::path::absolute(&self.path)?
        );
        fs::create_dir_all(project.join("macro"))?;
        let files = [
            ("Cargo.toml", manifest.as_str()),
            ("lib.rs", &root),
            ("abi.rs", ABI),
            ("macro/Cargo.toml", MACRO_MANIFEST),
            ("macro/lib.rs", MACRO),
        ];
        // Touching the macro would make Cargo build it again.
        let mut changed = files
            .into_iter()
            .filter(|(file, text)| fs::read(project.join(file)).ok().as_deref() != Some(text.as_bytes()));
        changed.try_for_each(|(file, text)| fs::write(project.join(file), text))
    }

    /// The `[dependencies]` table from the leading comment, or nothing.
    fn dependencies(&self) -> Result<&str, String> {
        let comments =
            self.source.split("/*").skip(1).filter_map(|rest| Some(rest.split_once("*/")?.0.trim()));
        let Some(comment) = comments.into_iter().find(|comment| comment.starts_with("[dependencies")) else {
            return Ok("");
        };
        let table: toml::Table = comment
            .parse()
            .map_err(|error| format!("its [dependencies] comment is not valid TOML: {error}"))?;
        match table.keys().find(|key| *key != "dependencies") {
            Some(other) => Err(format!("its leading comment may hold [dependencies] only, not [{other}]")),
            None => Ok(comment),
        }
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn open(library: &Path) -> Result<Function, String> {
    // SAFETY: the library was built from the user's source and this same ABI, which its name hashes.
    let entry = unsafe {
        // Never unloaded, since plans keep the function's address.
        let library: &Library =
            Box::leak(Box::new(Library::new(library).map_err(|error| error.to_string())?));
        *library.get::<Entry>(b"weir_udf").map_err(|error| error.to_string())?
    };
    Function::new(entry)
}
