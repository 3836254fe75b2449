//! Finds the parts of a document that keep it from fitting, to name them in the error.
//!
//! Each open object or array remembers only its three largest parts. So memory stays small, and a
//! container whose size is spread over many members is named as a whole.

use super::outline::Outline;
use crate::display;

/// How many parts are named.
const MAX_NAMED: usize = 3;
/// A part below this size is not worth naming.
const MIN_NAMED_SIZE: u64 = 256;

struct Part {
    /// Relative to the container that lists it, such as `.history[3].values`.
    path: String,
    size: u64,
    /// Such as "9000 items".
    members: Option<String>,
}

/// An open object or array.
#[derive(Default)]
struct Container {
    size: u64,
    members: usize,
    largest: Vec<Part>,
}

#[derive(Default)]
pub struct Largest {
    containers: Vec<Container>,
    /// The largest parts of the whole document, once it has ended.
    found: Vec<Part>,
}

impl Largest {
    pub fn open(&mut self) {
        self.containers.push(Container::default());
    }

    /// Counts keys and punctuation.
    pub fn count(&mut self, cost: usize) {
        if let Some(container) = self.containers.last_mut() {
            container.size += cost as u64;
        }
    }

    /// Counts a string or a number. `cost` is the part of it that cannot be shortened.
    pub fn value(&mut self, cost: usize, outline: &Outline) {
        let size = cost as u64;
        let mut parts = Vec::new();
        if size >= MIN_NAMED_SIZE {
            parts.push(Part {
                path: String::new(),
                size,
                members: None,
            });
        }
        self.add(size, parts, outline);
    }

    /// Ends an object or array. If its largest parts are less than half of it, it replaces them.
    pub fn close(&mut self, is_array: bool, outline: &Outline) {
        let Container {
            size,
            members,
            mut largest,
        } = self.containers.pop().unwrap_or_default();
        if size >= MIN_NAMED_SIZE && largest.iter().map(|part| part.size).sum::<u64>() < size / 2 {
            let noun = if is_array { "items" } else { "keys" };
            largest = vec![Part {
                path: String::new(),
                size,
                members: Some(format!("{members} {noun}")),
            }];
        }
        self.add(size, largest, outline);
    }

    /// Adds a finished member, with its own largest parts, to the container that holds it.
    fn add(&mut self, size: u64, parts: Vec<Part>, outline: &Outline) {
        let (Some(container), Some(frame)) = (self.containers.last_mut(), outline.frames.last())
        else {
            self.found = parts;
            return;
        };
        for mut part in parts {
            let place = container.largest.partition_point(|it| it.size >= part.size);
            if place < MAX_NAMED {
                part.path = if frame.is_array {
                    format!("[{}]{}", container.members, part.path)
                } else {
                    format!(".{}{}", display::bytes(&frame.key), part.path)
                };
                container.largest.insert(place, part);
                container.largest.truncate(MAX_NAMED);
            }
        }
        container.size += size;
        container.members += 1;
    }

    /// A clause to end a message with, or nothing if no part stands out.
    pub fn describe(&self) -> String {
        let describe = |part: &Part| {
            let path = part.path.strip_prefix('.').unwrap_or(&part.path);
            let path = if path.is_empty() {
                "its top container"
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
        if self.found.is_empty() {
            return String::new();
        }
        let parts = Vec::from_iter(self.found.iter().map(describe)).join(", ");
        format!("; the largest parts that cannot be shortened: {parts}")
    }
}
