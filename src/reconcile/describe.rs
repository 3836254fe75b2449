//! What one path is taken for, for a person who asks.

use std::path::Path;

use super::context::Context;
use super::idle::{Idle, Obstacle};
use super::{output, tree};
use crate::config::{Policy, Role, Unit};
use crate::error::{ErrorContext, Result};
use crate::sys::{Dir, Entry, Stat, Time, Type};

pub struct Description {
    /// A sentence.
    pub taken_for: String,
    /// As it really applies. `None` if the path is left alone.
    pub policy: Option<Policy>,
}

pub fn path(cx: &Context, root: &Dir, path: &Path) -> Result<Description> {
    let described = tree::reach(cx, root, path, |entry, stat, mut policy| {
        let proof = || Idle::since(Time(i64::MAX)).prove(cx, entry, None);
        let what = if policy.is_unit() && matches!(proof(), Err(Obstacle::Divided)) {
            policy.unit = Unit::No;
            "never removed whole, since it holds paths that have rules of their own".into()
        } else {
            what(cx, entry, stat, policy)?
        };
        Ok(Description {
            taken_for: format!("it is {what}"),
            policy: Some(policy),
        })
    });
    described.context("look at it")?.unwrap_or_else(|why| {
        Ok(Description {
            taken_for: format!("it {why}, and is left alone"),
            policy: None,
        })
    })
}

fn what(cx: &Context, entry: Entry, stat: &Stat, policy: Policy) -> Result<String> {
    let (role, is_file) = (cx.root.spec.role, stat.kind == Type::File);
    Ok(String::from(match policy.unit {
        _ if policy.bound && is_file => {
            return output::describe(&cx.output(entry.dir), entry, stat, policy);
        }
        _ if policy.clone => "a clone of Argo CD's",
        Unit::Child | Unit::Entry if role == Role::Cache => "an entry of the cache",
        Unit::Child | Unit::Entry => "one unit of work, which goes whole once stale",
        Unit::Kept => "kept by a rule, and never removed",
        Unit::No if role == Role::Output && is_file => "not in INCLUDE, so never cut or removed",
        Unit::No => "nothing that is cut, or removed on its own",
    }))
}
