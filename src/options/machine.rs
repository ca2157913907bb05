//! How much memory and disk the machine has for this process.

use std::path::Path;
use std::sync::LazyLock;

/// The least of the machine's memory and the limits of the control groups that this process is in. Only Linux tells.
pub(super) static MEMORY: LazyLock<Option<u64>> = LazyLock::new(|| memory_below(Path::new("/")));

fn memory_below(root: &Path) -> Option<u64> {
    let read = |path: &Path| std::fs::read_to_string(root.join(path)).unwrap_or_default();
    let mut limits = Vec::from_iter(bytes_of("MemTotal:", &read(Path::new("proc/meminfo"))));
    for line in read(Path::new("proc/self/cgroup")).lines() {
        let (mount, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        limits.extend(
            groups.filter_map(|group| read(&Path::new(mount).join(group).join(file)).trim().parse::<u64>().ok()),
        );
    }
    limits.into_iter().min()
}

/// The bytes that this process has in memory, without mapped files, which the system can drop. Only Linux tells.
pub(crate) fn resident_memory() -> Option<u64> {
    bytes_of("RssAnon:", &std::fs::read_to_string("/proc/self/status").ok()?)
}

/// Reads a line such as `MemTotal: 8 kB`.
fn bytes_of(name: &str, text: &str) -> Option<u64> {
    let kibibytes = text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? << 10)
}

#[cfg(unix)]
pub(crate) fn free_disk(folder: &Path) -> Option<u64> {
    let about = folder.ancestors().chain([Path::new(".")]).find_map(|folder| rustix::fs::statvfs(folder).ok())?;
    Some(about.f_bavail.saturating_mul(about.f_frsize))
}

#[cfg(not(unix))]
pub(crate) fn free_disk(_: &Path) -> Option<u64> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(target_os = "linux")]
    #[test]
    fn the_resident_memory_has_what_the_process_holds() {
        let held = std::hint::black_box(vec![1_u8; 16 << 20]);
        assert!(resident_memory().unwrap() >= held.len() as u64);
    }

    #[test]
    fn the_tightest_group_counts() {
        let root = tempfile::tempdir().unwrap();
        let limit_after = |files: &[(&str, &str)]| {
            for (path, text) in files {
                std::fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
                std::fs::write(root.path().join(path), text).unwrap();
            }
            memory_below(root.path())
        };
        assert_eq!(limit_after(&[]), None);
        assert_eq!(
            limit_after(&[("proc/meminfo", "MemTotal:   8 kB\n"), ("proc/self/cgroup", "0::/job/step\n4:memory:/\n")]),
            Some(8192)
        );
        assert_eq!(
            limit_after(&[("sys/fs/cgroup/job/step/memory.max", "max\n"), ("sys/fs/cgroup/job/memory.max", "5000\n")]),
            Some(5000)
        );
        assert_eq!(limit_after(&[("sys/fs/cgroup/memory/memory.limit_in_bytes", "4000\n")]), Some(4000));
    }
}
