//! Runs the Python tests on the module that cargo has just built, in an environment that is made on first use.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::fs;
use std::path::Path;
use std::process::Command;

fn run(command: &mut Command) {
    assert!(command.status().expect("the tests need Python 3").success(), "{command:?}");
}

#[test]
fn the_python_tests_pass() {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("python");
    let requirements = here.join("tests/requirements.txt");
    let python = home.join("env/bin/python");
    if fs::read(home.join("installed")).ok() != fs::read(&requirements).ok() {
        run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(home.join("env")));
        run(Command::new(&python)
            .args("-m pip install --quiet --disable-pip-version-check -r".split(' '))
            .arg(&requirements));
        fs::copy(&requirements, home.join("installed")).unwrap();
    }
    let package = home.join("path/shardmill");
    _ = fs::remove_dir_all(&package);
    fs::create_dir_all(&package).unwrap();
    for file in
        here.join("shardmill").read_dir().unwrap().map(|file| file.unwrap().path()).filter(|file| file.is_file())
    {
        fs::copy(&file, package.join(file.file_name().unwrap())).unwrap();
    }
    let module = std::env::current_exe().unwrap().with_file_name(format!("{DLL_PREFIX}shardmill_native{DLL_SUFFIX}"));
    fs::copy(module, package.join("_native.abi3.so")).unwrap();
    let pytest = |chosen: &str| {
        run(Command::new(&python)
            .args("-B -m pytest -q -p no:cacheprovider --durations 5 -k".split(' '))
            .arg(chosen)
            .arg(here.join("tests"))
            .current_dir(&home)
            .env("PYTHONPATH", home.join("path")));
    };
    // pytest keeps to one core, so two halves that take about as long run side by side.
    let half = "test_grid or test_history or test_expressions";
    std::thread::scope(|threads| {
        threads.spawn(|| pytest(half));
        pytest(&format!("not ({half})"));
    });
}
