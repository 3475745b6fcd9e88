//! The shipped project is embedded, so a change to it must rebuild the command.

fn main() {
    for folder in ["pipelines", "checks", "udfs", "sql"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
