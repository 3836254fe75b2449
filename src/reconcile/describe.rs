//! What one path is taken for, for a person who asks.
//!
//! It asks the same code that a sweep does, so the two cannot disagree.

use std::path::Path;

use super::pass::Pass;
use super::removal;
use super::{output, tree};
use crate::config::{Policy, Role, Unit};
use crate::error::{ErrorContext, Result};
use crate::sys::{Entry, Stat, Type};

pub struct Description {
    /// A sentence.
    pub taken_for: String,
    /// As it really applies. `None` if the path is left alone.
    pub policy: Option<Policy>,
}

pub fn path(pass: &Pass, path: &Path) -> Result<Description> {
    let described = tree::reach(pass, path, |entry, stat, mut policy| {
        let what = if policy.is_unit() && removal::is_divided(pass, entry) {
            policy.unit = Unit::No;
            "never removed whole, since it holds paths that have rules of their own".into()
        } else {
            what(pass, entry, stat, policy)?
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

fn what(pass: &Pass, entry: Entry, stat: &Stat, policy: Policy) -> Result<String> {
    let (role, is_file) = (pass.scope.spec.role, stat.kind == Type::File);
    Ok(String::from(match policy.unit {
        _ if policy.bound && is_file => {
            return output::describe(&pass.output(), entry, stat, policy);
        }
        _ if policy.clone => "a clone, which its generator seals while it is idle",
        Unit::Child | Unit::Entry if role == Role::Cache => "an entry of the cache",
        Unit::Child | Unit::Entry => "one unit of work, which goes whole once stale",
        Unit::Kept => "kept by a rule, and never removed",
        Unit::No if role == Role::Output && is_file => "not in INCLUDE, so never cut or removed",
        Unit::No => "nothing that is cut, or removed on its own",
    }))
}
