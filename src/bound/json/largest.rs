//! Finds the parts of a document that keep it from fitting, to name them in the error.

use super::outline::Outline;
use crate::display;

/// How many parts are named.
const NAMED: usize = 3;
/// A part below this size is not worth naming.
const SMALL: u64 = 256;

struct Part {
    /// From the value that holds it, such as `.history[3].values`.
    path: String,
    size: u64,
    /// Such as "9000 items".
    members: Option<String>,
}

/// An open object or array.
#[derive(Default)]
struct Level {
    size: u64,
    members: usize,
    largest: Vec<Part>,
}

#[derive(Default)]
pub struct Largest {
    levels: Vec<Level>,
    found: Vec<Part>,
}

impl Largest {
    pub fn open(&mut self) {
        self.levels.push(Level::default());
    }

    /// Counts keys and punctuation.
    pub fn count(&mut self, cost: usize) {
        if let Some(level) = self.levels.last_mut() {
            level.size += cost as u64;
        }
    }

    /// A string or a number has ended, of which `cost` cannot be given up.
    pub fn value(&mut self, cost: usize, outline: &Outline) {
        let size = cost as u64;
        let part = Part {
            path: String::new(),
            size,
            members: None,
        };
        self.add(
            size,
            Vec::from_iter((size >= SMALL).then_some(part)),
            outline,
        );
    }

    /// An object or array has ended. It is named itself unless a few parts are most of it.
    pub fn close(&mut self, is_array: bool, outline: &Outline) {
        let Level {
            size,
            members,
            mut largest,
        } = self.levels.pop().unwrap_or_default();
        if size >= SMALL && largest.iter().map(|part| part.size).sum::<u64>() < size / 2 {
            let noun = if is_array { "items" } else { "keys" };
            largest = vec![Part {
                path: String::new(),
                size,
                members: Some(format!("{members} {noun}")),
            }];
        }
        self.add(size, largest, outline);
    }

    fn add(&mut self, size: u64, parts: Vec<Part>, outline: &Outline) {
        let (Some(level), Some(frame)) = (self.levels.last_mut(), outline.frames.last()) else {
            self.found = parts;
            return;
        };
        for mut part in parts {
            let place = level.largest.partition_point(|it| it.size >= part.size);
            if place < NAMED {
                part.path = if frame.is_array {
                    format!("[{}]{}", level.members, part.path)
                } else {
                    format!(".{}{}", display::bytes(&frame.key), part.path)
                };
                level.largest.insert(place, part);
                level.largest.truncate(NAMED);
            }
        }
        level.size += size;
        level.members += 1;
    }

    /// A clause to end a message with, or nothing if no part stands out.
    pub fn describe(&self) -> String {
        let describe = |part: &Part| {
            let path = part.path.strip_prefix('.').unwrap_or(&part.path);
            let path = if path.is_empty() {
                "its top level"
            } else {
                path
            };
            let members = part.members.as_ref().map(|it| format!(" in {it}"));
            format!(
                "{path} ({} bytes{})",
                part.size,
                members.unwrap_or_default()
            )
        };
        match Vec::from_iter(self.found.iter().map(describe)).join(", ") {
            parts if parts.is_empty() => parts,
            parts => format!("; the largest parts that cannot be shortened: {parts}"),
        }
    }
}
