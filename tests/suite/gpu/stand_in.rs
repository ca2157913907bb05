//! Builds `tests/cuda/stand_in.cpp` as `libcuda.so`, and puts it in the place of the driver.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::project::Project;

pub struct StandIn {
    folder: PathBuf,
    sanitizer: Option<&'static str>,
}

pub static PLAIN: LazyLock<StandIn> = LazyLock::new(|| StandIn::build("plain", None, ("", "")));

pub fn kernels() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("kernels/cuda")
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().expect("these tests need g++");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

impl StandIn {
    /// With a sanitizer, `thread` or `address`, and with `old` in the kernels replaced by `new`.
    pub fn build(name: &str, sanitizer: Option<&'static str>, (old, new): (&str, &str)) -> Self {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cuda").join(name);
        std::fs::create_dir_all(&folder).unwrap();
        let mut is_planted = false;
        for file in kernels().read_dir().unwrap().map(|file| file.unwrap().path()).filter(|file| file.is_file()) {
            let source = std::fs::read_to_string(&file).unwrap();
            is_planted |= source.contains(old);
            std::fs::write(folder.join(file.file_name().unwrap()), source.replace(old, new)).unwrap();
        }
        assert!(is_planted, "the kernels no longer have `{old}`");
        // Renamed into place, since another test's process may be using the last one.
        let built = folder.join(format!("building-{}", std::process::id()));
        output_of(
            Command::new("g++")
                .args("-std=c++20 -g1 -shared -fPIC -pthread -ffp-contract=off -Wall -Wextra".split(' '))
                .args(sanitizer.map(|sanitizer| format!("-fsanitize={sanitizer}")))
                .args([Path::new("-I"), &folder, Path::new("-o"), &built])
                .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cuda/stand_in.cpp")),
        );
        std::fs::rename(built, folder.join("libcuda.so")).unwrap();
        Self { folder, sanitizer }
    }

    pub fn serve(&self, mut project: Project, settings: &[(&str, &str)]) -> Project {
        project.set_variable("LD_LIBRARY_PATH", self.folder.to_str().unwrap());
        settings.iter().for_each(|(name, value)| project.set_variable(&format!("STAND_IN_{name}"), value));
        project
    }

    /// Whether the self-test passes, and what is said.
    pub fn self_test(&self, settings: &[(&str, &str)]) -> (bool, String) {
        let project = self.serve(Project::new(""), settings);
        let mut command = project.command("gpu-check --rows 0");
        if let Some(sanitizer) = self.sanitizer {
            let runtime = output_of(Command::new("g++").arg(format!("-print-file-name=lib{}san.so", &sanitizer[..1])));
            let variables =
                command.get_envs().map(|(name, value)| format!("{}={}", name.display(), value.unwrap().display()));
            // Older sanitizers cannot start under the wide address randomisation of newer kernels.
            let can_fix = Command::new("setarch").args(["-R", "true"]).status().is_ok_and(|status| status.success());
            let mut wrapped = Command::new("env");
            wrapped.args(["setarch", "-R", "env"].iter().filter(|_| can_fix)).args(variables);
            wrapped
                .arg(format!("LD_PRELOAD={}", runtime.trim()))
                .args(["TSAN_OPTIONS=halt_on_error=1", "ASAN_OPTIONS=detect_leaks=0"]);
            wrapped.arg(command.get_program()).args(command.get_args());
            command = wrapped;
        }
        let output = command.output().unwrap();
        (output.status.success(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
    }
}
