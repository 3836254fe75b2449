//! Damage to plant in a clone of Argo CD, as shell scripts that run in its working tree.
//!
//! The clone has the branch `main`, the tag `v1`, and the directory `plain`. In one that needs it,
//! the submodule `lib` has the files `release.yaml` and `fixed.yaml`. A new commit then changes
//! `release.yaml` in both.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Needs {
    Nothing,
    Shallow,
    Submodule,
    /// The remote replaces its tag `v1` by `v1/x`.
    MovedTag,
}

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub name: &'static str,
    pub needs: Needs,
    pub script: &'static str,
}

const fn fault(name: &'static str, script: &'static str) -> Fault {
    needing(Needs::Nothing, name, script)
}

const fn needing(needs: Needs, name: &'static str, script: &'static str) -> Fault {
    Fault {
        name,
        needs,
        script,
    }
}

/// Defines `ruin FILE...`, which overwrites all but the first 12 and the last 20 bytes of each.
pub const RUIN: &str = r#"ruin() { for file; do
    chmod u+w "$file"
    size=$(($(wc -c <"$file") - 32))
    yes | head -c $((size > 0 ? size : 0)) | dd of="$file" bs=4 seek=3 conv=notrunc status=none
done; }
"#;

#[rustfmt::skip]
pub const FAULTS: &[Fault] = &[
    fault("index.lock", "touch .git/index.lock"),
    fault("HEAD.lock", "touch .git/HEAD.lock"),
    needing(Needs::Shallow, "shallow.lock", "touch .git/shallow.lock"),
    fault("a ref's lock", "touch .git/refs/remotes/origin/main.lock"),
    fault("packed-refs.new", "git update-ref refs/remotes/origin/gone HEAD; git pack-refs --all; touch .git/packed-refs.new"),
    fault("empty index", ": >.git/index"),
    fault("zeroed index", "head -c 500 /dev/zero >.git/index"),
    fault("garbage in HEAD", "echo garbage >.git/HEAD"),
    fault("empty config", ": >.git/config"),
    fault("garbage in config", "echo '[[garbage' >>.git/config"),
    fault("garbage in packed-refs", "git pack-refs --all; echo garbage >>.git/packed-refs"),
    needing(Needs::Shallow, "garbage in shallow", "echo garbage >.git/shallow"),
    fault("empty ref", ": >.git/refs/remotes/origin/main"),
    fault("dangling ref", "printf '%040d\\n' 1 >.git/refs/remotes/origin/main"),
    needing(Needs::MovedTag, "tag v1 replaced by v1/x", ":"),
    fault("no objects", "rm -rf .git/objects"),
    fault("overwritten pack", "git repack -adq; ruin .git/objects/pack/*.pack"),
    needing(Needs::Shallow, "overwritten shallow pack", "git repack -adq; ruin .git/objects/pack/*.pack"),
    fault("empty loose objects", "for file in .git/objects/??/*; do chmod u+w $file; : >$file; done"),
    fault("closed directories", "chmod 0 plain .git/objects .git/refs/remotes"),
    fault("read-only tree", "chmod -R a-w plain .git"),
    fault("unreadable files", "chmod 0 .git/index .git/FETCH_HEAD .git/objects/??/* plain/*"),
    needing(Needs::Submodule, "dirty submodule", "echo dirty >lib/release.yaml"),
    needing(Needs::Submodule, "submodule without HEAD", "rm .git/modules/lib/HEAD"),
];

/// No report has these. They show that the repair follows from a check, and not from a list.
#[rustfmt::skip]
pub const UNREPORTED: &[Fault] = &[
    fault("a directory for a lock", "mkdir .git/index.lock"),
    fault("a directory for FETCH_HEAD", "rm .git/FETCH_HEAD; mkdir -p .git/FETCH_HEAD/x"),
    fault("a directory for the index", "rm .git/index; mkdir .git/index"),
    fault("a file for the packs", "git repack -adq; rm -rf .git/objects/pack; touch .git/objects/pack"),
    fault("a file for the logs", "rm -rf .git/logs; touch .git/logs"),
    fault("a directory that cannot be listed", "touch plain/stale.yaml; chmod 300 plain"),
    fault("no refs", "rm -rf .git/refs"),
    fault("a dangling HEAD", "printf '%040d\\n' 1 >.git/HEAD"),
    fault("a ref that leads to itself", "echo 'ref: refs/remotes/origin/main' >.git/refs/remotes/origin/main"),
    fault("packed-refs cut short", "git pack-refs --all; truncate -s -9 .git/packed-refs"),
    fault("a config that says bare", "git config core.bare true"),
    fault("a config of the future", "git config core.repositoryformatversion 9"),
    fault("a bad refspec", "git config remote.origin.fetch 'a*:b'"),
    fault("a working tree elsewhere", "git config core.worktree /nowhere"),
    fault("a stray commondir", "echo /nowhere >.git/commondir"),
    fault("a garbled origin", "sed -i 's|file://|&\\xff|' .git/config"),
    fault("a hook that fails", "mkdir -p .git/hooks; cp /bin/false .git/hooks/post-checkout"),
    fault("a lost shared index", "git update-index --split-index; rm .git/sharedindex.*"),
    fault("a ruined multi-pack index", "git repack -adq; git multi-pack-index write; ruin .git/objects/pack/multi-pack-index"),
    fault("a pack index with no pack", "git repack -adq; rm -f .git/objects/pack/*.pack"),
    fault("a directory for a ref", "ref=.git/refs/remotes/origin/main; rm $ref; mkdir $ref; touch $ref/x"),
    fault("a directory for the excludes", "mkdir -p .git/info/exclude"),
    fault("half a pack", "git repack -adq; chmod u+w .git/objects/pack/*; truncate -s 200 .git/objects/pack/*.pack"),
    fault("a ruined pack index", "git repack -adq; ruin .git/objects/pack/*.idx"),
    fault("no pack index", "git repack -adq; rm -f .git/objects/pack/*.idx"),
    fault("ruined loose objects", "ruin .git/objects/??/*"),
    fault("a lost tree", "rm -f .git/objects/$(git rev-parse HEAD:chart/templates | sed 's|..|&/|')"),
    fault("a lost blob and its file", "rm -f chart/Chart.yaml .git/objects/$(git rev-parse HEAD:chart/Chart.yaml | sed 's|..|&/|')"),
    fault("a ruined commit graph", "git commit-graph write --reachable; ruin .git/objects/info/commit-graph"),
    fault("a wrong id in the index", "rm chart/Chart.yaml; printf xxxx | dd of=.git/index bs=1 seek=55 conv=notrunc status=none"),
    fault("a ruined index", "ruin .git/index"),
    needing(Needs::MovedTag, "a packed tag in the way", "git pack-refs --all"),
    needing(Needs::Shallow, "no list of shallow commits", "rm .git/shallow"),
    needing(Needs::Submodule, "no modules", "rm -rf .git/modules"),
    needing(Needs::Submodule, "a submodule's lock", "touch .git/modules/lib/index.lock"),
    needing(Needs::Submodule, "a submodule's ruined objects", "git -C lib repack -adq; ruin .git/modules/lib/objects/pack/*.pack"),
    needing(Needs::Submodule, "a submodule's empty config", ": >.git/modules/lib/config"),
    needing(Needs::Submodule, "a submodule's garbled link", "echo garbage >lib/.git"),
    needing(Needs::Submodule, "a submodule's unreadable file", "chmod 0 lib/fixed.yaml"),
    needing(Needs::Submodule, "a submodule's lost link", "rm lib/.git"),
];

/// The repo-server fails on these in its own code, before it runs any git.
pub const BEFORE_GIT: &[Fault] = &[
    fault("empty HEAD", ": >.git/HEAD"),
    fault("no HEAD", "rm .git/HEAD"),
    fault("no .git", "rm -rf .git"),
    fault("closed .git", "chmod 0 .git"),
    fault("unreadable HEAD", "chmod 0 .git/HEAD"),
];
