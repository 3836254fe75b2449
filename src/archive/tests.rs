use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::log::{self, Extent, Log};
use super::{Archive, LogPrinter, segment};
use crate::config::ArchiveSettings;

fn archive(dir: &Path, max_bytes: u64) -> (Archive, PathBuf) {
    let settings = ArchiveSettings {
        dir: dir.into(),
        max_bytes,
        max_age: None,
    };
    (Archive::new(&settings), dir.join(log::new_name("a", "")))
}

fn read(log: &Path) -> String {
    let mut text = Vec::new();
    LogPrinter::new(&mut text).stored(log).unwrap();
    String::from_utf8(text).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 32,
        rng_seed: RngSeed::Fixed(15),
        ..ProptestConfig::default()
    })]

    /// A kill comes between a segment's rename and the cursor's write.
    #[test]
    fn an_extent_that_missed_the_last_write_catches_up(
        max_bytes in prop_oneof![Just(0x1000), Just(1 << 30)],
        writes in prop::collection::vec((0..2u64, "[a-z\n]{1,600}"), 1..8),
    ) {
        let dir = tempfile::tempdir().unwrap();
        // It trims another directory, so the small limit only makes segments small.
        let (archive, _) = archive(&dir.path().join("other"), max_bytes);
        let (path, mut extent) = (dir.path().join("log"), Extent::default());
        let mut log = Log::new(&archive, path.clone());
        for (gap, text) in writes {
            extent.end += gap * 100;
            let mut saved = extent;
            prop_assert_eq!(saved.catch_up(&path), 0);
            prop_assert!(log.append(&mut extent, text.as_bytes()));
            prop_assert_eq!(saved.catch_up(&path), text.len() as u64);
            prop_assert_eq!(saved, extent);
        }
        let decode = |start| zstd::decode_all(&*fs::read(path.join(segment::name(start)))?);
        let plain = log::segments(&path)?.into_iter().map(decode);
        let plain = String::from_utf8(plain.collect::<Result<Vec<_>, _>>()?.concat())?;
        // Any decoder sees the same text and marks. Only we know whether a line had ended.
        prop_assert_eq!(plain.replace('\n', ""), read(&path).replace('\n', ""));
    }
}

#[test]
fn a_segment_that_was_never_finished_is_no_part_of_the_log() {
    let dir = tempfile::tempdir().unwrap();
    let (archive, path) = archive(dir.path(), 1 << 30);
    let (mut log, mut extent) = (Log::new(&archive, path.clone()), Extent::default());
    log.append(&mut extent, b"one\n");
    fs::write(path.join(log::UNFINISHED), "torn").unwrap();
    assert_eq!(read(&path), "one\n");
    log.append(&mut extent, b"two\n");
    assert_eq!(read(&path), "one\ntwo\n");
    assert_eq!(fs::read_dir(&path).unwrap().count(), 1);
}

#[test]
fn a_name_is_one_visible_component_that_tells_its_time() {
    for source in ["/a/b.log", "../..", "-rf", ".a@b\n", &"é".repeat(400)] {
        let name = log::new_name(source, ".4194304.stdout");
        assert!(name.len() <= 255 && !name.contains(['/', '\n']), "{name}");
        assert!(!name.starts_with(['.', '-']), "{name}");
        assert!(log::started(name.as_ref()).is_some(), "{name}");
    }
    for other in ["notes", "me@example.test", "a@20260102T030405Z"] {
        assert_eq!(log::started(other.as_ref()), None);
    }
}
