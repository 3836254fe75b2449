//! Safety rules 11 and 12, on random histories with outages, kills, damage and overlapping requests.
//!
//! Two real repo-servers get the same requests: one with shims and sidecar, and one alone. A fresh
//! clone, made with plain git, says what each commit must render. The histories follow from the
//! seed, but the moment that a kill meets does not.

mod history;

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use super::harness::*;
use crate::support::git_faults::*;
use crate::support::*;
use history::{APP, History};

const REQUESTS_PER_HISTORY: usize = 25;
/// The shim replaces a clone at most three times in ten minutes.
const MAX_FAULTS_PER_HISTORY: usize = 2;

#[test]
fn with_the_systems_git() {
    compare_servers(1, None, true, rounds(2, 70));
}

#[test]
fn with_the_git_of_argo_cds_image() {
    compare_servers(2, Some("git-2.53/bin"), true, rounds(2, 70));
}

#[test]
fn with_submodules_switched_off() {
    compare_servers(3, Some("git-2.53/bin"), false, rounds(2, 60));
}

fn compare_servers(seed: u64, git: Option<&str>, has_submodules: bool, histories: usize) {
    let servers = [Argo::new(NEWEST).with_shims(), Argo::new(NEWEST)].map(|mut server| {
        let setting = ("ARGOCD_GIT_MODULES_ENABLED", has_submodules.to_string());
        server.environment.push(setting);
        server.git = git.map(tool);
        server.started()
    });
    let _sidecar = servers[0].sidecar("");
    let mut score = Score::default();
    for number in 0..histories {
        let mut random = Random(seed << 32 | number as u64);
        let mut trial = Trial {
            servers: &servers,
            history: History::new(&servers[0].scratch, &format!("h{number}"), &mut random),
            depth: u64::from(random.below(4) == 0),
            random,
            has_submodules,
            expected: HashMap::new(),
            is_down: false,
            faults: 0,
            is_disturbed: false,
            served: BTreeSet::new(),
            diary: vec![format!("seed {seed}, history {number}")],
            score: &mut score,
        };
        trial.run();
    }
    let [shimmed, alone] = &score.servers;
    println!("with tailbound: {shimmed:?}\nalone: {alone:?}");
    println!("commits that only a lost download had: {}", score.excused);
    assert_eq!(score.violations, 0);
    assert!(shimmed.right > alone.right, "the faults are no faults");
}

#[derive(Default)]
struct Score {
    servers: [Counts; 2],
    /// Failures with tailbound alone that [`Trial::is_excused`] allows.
    excused: usize,
    violations: usize,
}

#[derive(Debug, Default)]
struct Counts {
    requests: usize,
    right: usize,
    wrong: usize,
    /// A fresh clone could have been made, and nothing was killed.
    failed_needlessly: usize,
}

#[derive(Clone, Debug)]
enum Request {
    Render { commit: String, path: &'static str },
    Compare { commit: String, synced: String },
}

/// The values of a render's ConfigMaps, sorted.
type Marks = Vec<String>;

struct Trial<'a> {
    servers: &'a [Argo; 2],
    history: History<'a>,
    random: Random,
    depth: u64,
    has_submodules: bool,
    /// What a fresh clone of each commit has: in the application, and in the chart.
    expected: HashMap<String, [Marks; 2]>,
    is_down: bool,
    faults: usize,
    /// After a kill or damage, the two clones may hold different commits.
    is_disturbed: bool,
    /// The commits that the shimmed server has rendered since the last damage.
    served: BTreeSet<String>,
    diary: Vec<String>,
    score: &'a mut Score,
}

impl Trial<'_> {
    fn run(&mut self) {
        let first = self.render();
        self.ask(&[first], None);
        let mut requests = 1;
        while requests < REQUESTS_PER_HISTORY {
            if self.random.below(5) < 2 && !self.is_down {
                let change = self.history.change(&mut self.random);
                self.diary.push(change);
            }
            let mut batch = vec![self.render()];
            let mut kill_after = None;
            match self.random.below(24) {
                0..12 if self.is_down => self.set_outage(false),
                0 | 1 => self.set_outage(true),
                2 | 3 => self.damage(),
                4 => kill_after = Some(Duration::from_millis(self.random.below(120) as u64)),
                5 | 6 => batch = vec![self.compare(&batch[0])],
                // The comparison comes first, so that the renders join the tree that it leaves.
                7 | 8 if requests + 3 <= REQUESTS_PER_HISTORY => {
                    batch = vec![self.compare(&batch[0]), batch[0].clone(), self.render()];
                }
                _ => {}
            }
            self.ask(&batch, kill_after);
            requests += batch.len();
        }
    }

    fn render(&mut self) -> Request {
        let commit = self.history.pick(&mut self.random);
        let share = if self.has_submodules { 16 } else { 4 };
        let path = [APP, "chart"][usize::from(self.random.below(share) == 0)];
        if !self.expected.contains_key(&commit)
            && let Some(marks) = self.fresh_clone(&commit)
        {
            self.expected.insert(commit.clone(), marks);
        }
        Request::Render { commit, path }
    }

    fn compare(&mut self, render: &Request) -> Request {
        Request::Compare {
            commit: render.commit().into(),
            synced: self.history.pick(&mut self.random),
        }
    }

    /// `None` if it cannot be made, as when a submodule's URL has stopped working.
    fn fresh_clone(&self, commit: &str) -> Option<[Marks; 2]> {
        let (scratch, dir) = (&self.servers[0].scratch, &self.history.dir);
        let mut script = format!(
            "if [ -e {dir}.down ]; then mv {dir}.down {dir}; trap 'mv ~/{dir} ~/{dir}.down' EXIT; fi
            rm -rf fresh; git init -q --template= fresh; cd fresh; git remote add origin {}
            git fetch -q origin {commit}; git checkout -q {commit}\n",
            self.history.url()
        );
        if self.has_submodules {
            script += "[ ! -e .gitmodules ] || git submodule -q update --init --recursive\n";
        }
        script += &format!(
            "grep -rh --include='*.yaml' '^  value:' {APP}; echo; grep value: dependency/*/*"
        );
        let output = scratch.sh(&script).feed("");
        let stdout = text(&output.stdout);
        let (application, chart) = stdout.split_once("\n\n")?;
        assert!(output.status.success());
        Some([application, chart].map(|lines| {
            let value = |line: &str| line["  value: ".len()..].replace('\'', "");
            sorted(lines.lines().map(value))
        }))
    }

    fn set_outage(&mut self, is_down: bool) {
        let dir = self.servers[0].scratch.path(&self.history.dir);
        let mut names = [dir.with_extension("down"), dir];
        if is_down {
            names.reverse();
        }
        std::fs::rename(&names[0], &names[1]).unwrap();
        self.is_down = is_down;
        self.diary.push(format!("outage: {is_down}"));
    }

    /// Plants the same fault in both clones. One that does not fit this history does nothing.
    fn damage(&mut self) {
        if self.faults == MAX_FAULTS_PER_HISTORY {
            return;
        }
        let faults = [FAULTS, UNREPORTED].concat();
        let fault = faults[self.random.below(faults.len())];
        for server in self.servers {
            let script = format!("{RUIN}set +e\n({}) 2>/dev/null; true", fault.script);
            server.in_clone_at(&self.history.url(), &script);
        }
        self.faults += 1;
        self.is_disturbed = true;
        self.served.clear();
        self.diary.push(format!("damage: {}", fault.name));
    }

    /// Sends the requests at once, to one server after the other.
    fn ask(&mut self, requests: &[Request], kill_after: Option<Duration>) {
        self.is_disturbed |= kill_after.is_some();
        let answers = self.servers.each_ref().map(|server| {
            std::thread::scope(|scope| {
                let send = |request| {
                    let (client, source) = (server.client(), self.source(request));
                    scope.spawn(move || Request::send(request, &client, &source))
                };
                let threads = Vec::from_iter(requests.iter().map(send));
                if let Some(delay) = kill_after {
                    std::thread::sleep(delay);
                    server.kill_tools();
                }
                Vec::from_iter(threads.into_iter().map(|thread| thread.join().unwrap()))
            })
        });
        for (index, request) in requests.iter().enumerate() {
            let answers = answers.each_ref().map(|answers| &answers[index]);
            let kill = kill_after.map_or("", |_| ", killed");
            let entry = format!("{request:?}{kill}, one of {}", requests.len());
            self.diary.push(entry);
            self.judge(request, answers, kill_after.is_some());
        }
    }

    fn source(&self, request: &Request) -> Source {
        let path = match request {
            Request::Render { path, .. } => *path,
            Request::Compare { .. } => APP,
        };
        Source {
            url: self.history.url(),
            revision: request.commit().into(),
            path: path.into(),
            depth: self.depth,
            lfs: self.history.has_lfs,
            recurse: path == APP,
            ..Source::default()
        }
    }

    fn judge(&mut self, request: &Request, answers: [&Result<Marks, String>; 2], was_killed: bool) {
        let expected = match request {
            Request::Render { commit, path } => {
                let marks = self.expected.get(commit);
                marks.map(|marks| marks[usize::from(*path != APP)].clone())
            }
            Request::Compare { .. } => Some(Marks::new()),
        };
        let is_right =
            answers.map(|answer| answer.as_ref().ok() == expected.as_ref() && answer.is_ok());
        // A commit of which no fresh clone could ever be made has no oracle.
        let is_wrong = [0, 1].map(|it| answers[it].is_ok() && expected.is_some() && !is_right[it]);
        let has_failed = answers.map(|answer| answer.is_err() && !was_killed);
        let could_clone = has_failed != [false; 2]
            && !self.is_down
            && self.fresh_clone(request.commit()).is_some();
        for (server, counts) in self.score.servers.iter_mut().enumerate() {
            counts.requests += 1;
            counts.right += usize::from(is_right[server]);
            counts.wrong += usize::from(is_wrong[server]);
            counts.failed_needlessly += usize::from(has_failed[server] && could_clone);
        }
        if has_failed[0] && could_clone {
            println!(
                "{}: {:.300}",
                self.diary[0],
                answers[0].as_ref().unwrap_err()
            );
        }
        let is_worse = has_failed[0] && is_right[1];
        if is_worse && !could_clone && self.is_excused(request) {
            self.score.excused += 1;
        } else if is_worse || is_wrong[0] {
            let diary = self.diary.join("\n");
            println!("VIOLATION in {diary}\nexpected {expected:?}, and got {answers:#?}");
            self.score.violations += 1;
        }
        if is_right[0] && matches!(request, Request::Render { .. }) {
            self.served.insert(request.commit().into());
        }
    }

    /// A kill may have met only one of two fetches, and a replacement keeps only recent commits.
    /// So where nothing can be fetched, the server that is alone may have a commit by luck.
    fn is_excused(&self, request: &Request) -> bool {
        let was_served = |commit| self.served.contains(commit);
        let has_all = match request {
            Request::Render { commit, .. } => was_served(commit),
            Request::Compare { commit, synced } => was_served(commit) && was_served(synced),
        };
        self.is_disturbed && !has_all
    }
}

impl Request {
    fn commit(&self) -> &str {
        let (Request::Render { commit, .. } | Request::Compare { commit, .. }) = self;
        commit
    }

    fn send(&self, client: &Client, source: &Source) -> Result<Marks, String> {
        if let Request::Compare { synced, .. } = self {
            return client.compare(source, synced).map(|()| Marks::new());
        }
        let value = |line: &str| {
            let manifest: serde_json::Value = serde_json::from_str(line).unwrap();
            manifest["data"]["value"].as_str().unwrap().to_owned()
        };
        Ok(sorted(client.render(source)?.lines().map(value)))
    }
}

fn sorted(marks: impl Iterator<Item = String>) -> Marks {
    let mut marks = Vec::from_iter(marks);
    marks.sort();
    marks
}
