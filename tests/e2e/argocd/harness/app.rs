//! An application whose clone is then damaged: by a planted fault, or by a real kill.

use std::thread::JoinHandle;

use nix::sys::signal::{Signal, kill};

use super::{Argo, Origin, Rendered, Source, config_map, noise};
use crate::support::git_faults::{Fault, Needs, RUIN};
use crate::support::*;

/// A moment at which git is killed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kill {
    Fetch,
    ShallowFetch,
    Checkout,
    SubmoduleClone,
    SubmoduleCheckout,
}

pub const KILLS: [Kill; 5] = [
    Kill::Fetch,
    Kill::ShallowFetch,
    Kill::Checkout,
    Kill::SubmoduleClone,
    Kill::SubmoduleCheckout,
];

impl Kill {
    fn debris(self) -> &'static str {
        match self {
            Kill::Checkout | Kill::SubmoduleCheckout => "index.lock",
            _ => "tmp_pack_*",
        }
    }

    pub fn needs(self) -> Needs {
        match self {
            Kill::Fetch | Kill::Checkout => Needs::Nothing,
            Kill::ShallowFetch => Needs::Shallow,
            Kill::SubmoduleClone | Kill::SubmoduleCheckout => Needs::Submodule,
        }
    }
}

pub struct App {
    pub origin: Origin,
    /// Of the submodule `lib`.
    lib: Option<Origin>,
    pub source: Source,
}

impl App {
    /// Makes its repository, which the repo-server has yet to clone. `name` must be new.
    pub fn new(argo: &Argo, name: &str, needs: Needs) -> App {
        let scratch = &argo.scratch;
        let name = name.replace(|it: char| !it.is_alphanumeric(), "-");
        let origin = Origin::new(scratch, &name);
        origin.sh(scratch, "git tag v1");
        let mut app = App {
            source: origin.source("plain"),
            origin,
            lib: None,
        };
        match needs {
            Needs::Shallow => app.source.depth = 1,
            Needs::Submodule => {
                let lib = Origin::new(scratch, &format!("{name}-lib"));
                lib.write(scratch, "fixed.yaml", config_map("fixed", "fixed"));
                let add = format!("git submodule -q add {} lib", lib.url);
                app.origin.sh(scratch, &add);
                app.source.path = "lib".into();
                app.lib = Some(lib);
            }
            Needs::Nothing | Needs::MovedTag => {}
        }
        app.release(argo);
        app
    }

    /// An application that has rendered once, with the fault in its clone and a new commit to fetch.
    pub fn damaged(argo: &Argo, fault: &Fault) -> App {
        let mut app = App::new(argo, fault.name, fault.needs);
        app.render(argo).unwrap();
        argo.in_clone(&app.origin, &format!("{RUIN}{}", fault.script));
        if fault.needs == Needs::MovedTag {
            app.origin.sh(&argo.scratch, "git tag -d v1; git tag v1/x");
        }
        app.release(argo);
        app
    }

    /// An application whose last request was killed.
    pub fn killed(argo: &mut Argo, kill: Kill) -> App {
        let mut app = App::new(argo, &format!("{kill:?}"), kill.needs());
        if kill != Kill::SubmoduleClone {
            app.render(argo).unwrap();
        }
        let request = app.stall(argo, kill);
        argo.kill_stalled(request);
        app
    }

    /// Requests a new release, and returns once its git has come to `moment` and can get no further.
    pub fn stall(&mut self, argo: &Argo, moment: Kill) -> JoinHandle<Rendered> {
        let scratch = &argo.scratch;
        let origin = self.lib.as_ref().unwrap_or(&self.origin);
        // Enough for git to fetch it as a pack.
        let mut random = Random(origin.revisions.len() as u64);
        for number in 0..150 {
            origin.write(scratch, &format!("data/{number}"), noise(&mut random, 4096));
        }
        origin.write(scratch, ".gitattributes", "data/75 filter=stall\n");
        let place = match moment {
            Kill::Checkout | Kill::SubmoduleCheckout => "_argocd-repo/".into(),
            _ => format!("{}/", origin.dir),
        };
        self.release(argo);

        scratch.write("stall.sh", include_str!("stall.sh"));
        let hooks = r#"for hook in uploadpack.packObjectsHook filter.stall.smudge; do
            git config --global $hook "sh $PWD/stall.sh"; done"#;
        scratch.sh(hooks).ok();
        scratch.write("stall", place);
        let (client, source) = (argo.client(), self.source.clone());
        let request = std::thread::spawn(move || client.render(&source));
        until("git has stalled", || {
            scratch.exists("stalled") && !self.find(argo, moment.debris()).is_empty()
        });
        request
    }

    /// The names in its `.git` that match a glob. Root sees past a seal.
    pub fn find(&self, argo: &Argo, glob: &str) -> Vec<String> {
        let git_dir = argo.scratch.path(argo.clone_of(&self.origin)).join(".git");
        let mut find = std::process::Command::new("find");
        find.arg(git_dir).args(["-name", glob, "-printf", "%f\\n"]);
        let found = privileged(|| find.feed("")).stdout;
        text(&found).lines().map(Into::into).collect()
    }

    pub fn release(&mut self, argo: &Argo) {
        let scratch = &argo.scratch;
        if let Some(lib) = &mut self.lib {
            let mark = self.origin.mark_of(self.origin.revisions.len());
            lib.write(scratch, "release.yaml", config_map("release", &mark));
            lib.commit(scratch);
            self.origin.sh(scratch, "git -C lib pull -q");
        }
        self.origin.commit(scratch);
    }

    /// Succeeds if the repo-server renders the latest release.
    pub fn render(&self, argo: &Argo) -> Result<(), String> {
        let manifests = argo.render(&self.source)?;
        let is_latest = manifests.contains(&self.origin.mark());
        is_latest.then_some(()).ok_or(format!("stale: {manifests}"))
    }
}

impl Argo {
    /// Kills the container and starts it again. Argo CD 2.12 takes none of its clones back after
    /// a restart, so there only the request's processes are killed.
    pub fn kill_stalled(&mut self, request: JoinHandle<Rendered>) {
        let is_adopting = self.version == super::NEWEST;
        let tools = self.tools();
        let signal = |signal| tools.iter().for_each(|&pid| _ = kill(pid, signal));
        signal(Signal::SIGSTOP);
        self.scratch.sh("rm stall stalled").ok();
        if is_adopting {
            self.restart();
        } else {
            signal(Signal::SIGKILL);
        }
        let _ = request.join().unwrap();
    }

    /// Argo CD 2.12 makes no shallow clones.
    pub fn offers(&self, needs: Needs) -> bool {
        needs != Needs::Shallow || self.version == super::NEWEST
    }
}
