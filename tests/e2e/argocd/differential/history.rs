//! A random history: a repository and its submodules, changed as people change them.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::argocd::harness::config_map;
use crate::support::*;

/// Below this are all manifests. The Helm chart is in `chart`.
pub const APP: &str = "plain";

#[derive(Clone)]
struct Submodule {
    name: String,
    /// Its repository's index in [`History::libraries`].
    library: usize,
    url: String,
    commit: String,
    /// If not, it is a link that `.gitmodules` does not explain.
    is_listed: bool,
}

#[derive(Clone, Default)]
struct Commit {
    id: String,
    files: BTreeMap<String, String>,
    /// By path.
    submodules: BTreeMap<String, Submodule>,
}

struct Library {
    dir: String,
    head: Commit,
}

pub struct History<'a> {
    scratch: &'a Scratch,
    /// All its repositories are below this, so to move it is an outage.
    pub dir: String,
    pub has_submodules: bool,
    pub has_lfs: bool,
    /// The first is only ever nested in the others.
    libraries: Vec<Library>,
    commits: Vec<Commit>,
    /// The index in `commits` of the branches `main` and `dev`.
    branches: [usize; 2],
    marks: usize,
}

impl<'a> History<'a> {
    pub fn new(scratch: &'a Scratch, name: &str, random: &mut Random) -> History<'a> {
        let mut history = History {
            scratch,
            dir: format!("origins/{name}"),
            has_submodules: random.below(2) == 0,
            has_lfs: random.below(5) == 0,
            libraries: Vec::new(),
            commits: Vec::new(),
            branches: [0; 2],
            marks: 0,
        };
        let mut first = Commit::default();
        history.init("top");
        for name in ["kept", "ident"] {
            let mark = history.mark() + if name == "ident" { "$Id$" } else { "" };
            let manifest = config_map(name, &format!("'{mark}'"));
            first.files.insert(format!("{APP}/{name}.yaml"), manifest);
        }
        history.raise_dependency(&mut first);
        if history.has_lfs {
            let attributes = "large.yaml filter=lfs -text\n".into();
            first.files.insert(".gitattributes".into(), attributes);
            history.change_large_file(&mut first);
        }
        if history.has_submodules {
            for library in 0..3 {
                let (dir, head) = (format!("library{library}"), Commit::default());
                history.init(&dir);
                history.libraries.push(Library { dir, head });
                history.advance_library(library, random);
            }
            history.add_submodule(&mut first, "lib", random);
        }
        history.commit("top", "refs/heads/main", &mut first);
        history.commits.push(first);
        history
    }

    pub fn url(&self) -> String {
        self.url_of("top")
    }

    /// Mostly the latest commit, and otherwise any.
    pub fn pick(&self, random: &mut Random) -> String {
        let index = match random.below(4) {
            0 | 1 => self.commits.len() - 1,
            2 => self.branches[random.below(2)],
            _ => random.below(self.commits.len()),
        };
        self.commits[index].id.clone()
    }

    /// Makes one commit, on a branch, by a force push or as a pull request, and says what it did.
    pub fn change(&mut self, random: &mut Random) -> String {
        let (branch, index) = (random.below(2), self.commits.len());
        let (parent, is_pull_request) = match random.below(8) {
            0 => (random.below(index), false),
            1 => (self.branches[branch], true),
            _ => (self.branches[branch], false),
        };
        let mut reference = format!("refs/heads/{}", ["main", "dev"][branch]);
        if is_pull_request {
            reference = format!("refs/pull/{index}/head");
        } else {
            self.branches[branch] = index;
        }
        let mut commit = self.commits[parent].clone();
        let what = if self.has_submodules && random.below(3) > 0 {
            self.change_submodules(&mut commit, random)
        } else {
            self.change_files(&mut commit, random)
        };
        let from = commit.id.clone();
        self.commit("top", &reference, &mut commit);
        let said = format!("{reference}: {from:.7} -> {:.7}, {what}", commit.id);
        self.commits.push(commit);
        said
    }

    fn change_files(&mut self, commit: &mut Commit, random: &mut Random) -> &'static str {
        let attributes = format!("{APP}/.gitattributes");
        match random.below(8) {
            0 | 1 => {
                self.raise_dependency(commit);
                "a new version of the chart's dependency"
            }
            2 | 3 | 4 if self.has_lfs => {
                self.change_large_file(commit);
                "a large file"
            }
            5 => {
                if commit.files.remove(&attributes).is_none() {
                    commit.files.insert(attributes, "ident.yaml ident\n".into());
                }
                "attributes"
            }
            _ => {
                self.toggle_file(commit, &format!("{APP}/"), random);
                "a manifest"
            }
        }
    }

    fn change_submodules(&mut self, commit: &mut Commit, random: &mut Random) -> &'static str {
        let paths = Vec::from_iter(commit.submodules.keys().cloned());
        if paths.is_empty() || random.below(6) == 0 {
            let name = ["lib".into(), self.mark()][random.below(2)].clone();
            self.add_submodule(commit, &name, random);
            return "a submodule is added";
        }
        let mut path = paths[random.below(paths.len())].clone();
        let mut submodule = commit.submodules.remove(&path).unwrap();
        let what = match random.below(12) {
            0 => return "a submodule is removed",
            1 | 2 => {
                self.toggle_file(commit, &format!("{path}/"), random);
                return "a submodule becomes a directory";
            }
            3 => {
                path = free_slot(commit, random);
                "a submodule is moved"
            }
            4 => {
                submodule.name = self.mark();
                "a submodule is renamed"
            }
            5 => {
                submodule.url = self.move_library(submodule.library, random);
                "a submodule gets a new URL"
            }
            6 if paths.len() == 1 => {
                submodule.is_listed = false;
                "a submodule loses its section"
            }
            _ => {
                self.advance_library(submodule.library, random);
                submodule = self.submodule_of(submodule.library, &submodule.name);
                "a submodule is advanced"
            }
        };
        commit.submodules.insert(path, submodule);
        what
    }

    fn add_submodule(&mut self, commit: &mut Commit, name: &str, random: &mut Random) {
        commit
            .submodules
            .retain(|_, it| it.name != name && it.is_listed);
        let submodule = self.submodule_of(1 + random.below(2), name);
        let path = free_slot(commit, random);
        commit.submodules.insert(path, submodule);
    }

    fn submodule_of(&self, library: usize, name: &str) -> Submodule {
        Submodule {
            name: name.into(),
            library,
            url: self.url_of(&self.libraries[library].dir),
            commit: self.libraries[library].head.id.clone(),
            is_listed: true,
        }
    }

    fn advance_library(&mut self, library: usize, random: &mut Random) {
        let mut head = self.libraries[library].head.clone();
        self.toggle_file(&mut head, "", random);
        if library > 0 && random.below(4) == 0 {
            self.advance_library(0, random);
            head.submodules.clear();
            if random.below(3) > 0 {
                let nested = self.submodule_of(0, "nested");
                head.submodules.insert("nested".into(), nested);
            }
        }
        let dir = self.libraries[library].dir.clone();
        self.commit(&dir, "refs/heads/main", &mut head);
        self.libraries[library].head = head;
    }

    /// Returns its new URL. The old one may stop working.
    fn move_library(&mut self, library: usize, random: &mut Random) -> String {
        let new = self.mark();
        let old = std::mem::replace(&mut self.libraries[library].dir, new.clone());
        let how = ["cp -a", "mv"][random.below(2)];
        let script = format!("cd {}; {how} {old} {new}", self.dir);
        self.scratch.sh(&script).ok();
        self.url_of(&new)
    }

    /// Adds, changes or deletes a manifest.
    fn toggle_file(&mut self, commit: &mut Commit, dir: &str, random: &mut Random) {
        let path = format!("{dir}f{}.yaml", random.below(3));
        if commit.files.remove(&path).is_none() || random.below(2) == 0 {
            commit.files.insert(path, config_map("f", &self.mark()));
        }
    }

    /// Helm packs the dependency into `chart/charts`, where git does not know it.
    fn raise_dependency(&mut self, commit: &mut Commit) {
        let template = config_map("dependency", &self.mark());
        let version = format!("version: {}.0.0", self.marks);
        let top = format!(
            "apiVersion: v2\nname: top\nversion: 1.0.0\n\
             dependencies: [{{name: dependency, {version}, repository: 'file://../dependency'}}]\n"
        );
        let chart = format!("apiVersion: v2\nname: dependency\n{version}\n");
        commit.files.extend([
            ("chart/Chart.yaml".into(), top),
            ("dependency/Chart.yaml".into(), chart),
            ("dependency/templates/map.yaml".into(), template),
        ]);
    }

    fn change_large_file(&mut self, commit: &mut Commit) {
        let content = config_map("large", &self.mark());
        let id = &text(&command("sha256sum").feed(&content).stdout)[..64];
        let store = format!("{}/top/lfs/objects/{}/{}", self.dir, &id[..2], &id[2..4]);
        self.scratch.write(format!("{store}/{id}"), &content);
        let size = content.len();
        let pointer =
            format!("version https://git-lfs.github.com/spec/v1\noid sha256:{id}\nsize {size}\n");
        commit.files.insert(format!("{APP}/large.yaml"), pointer);
    }

    /// Makes `commit` a child of the one whose id it has, and gives it its own id.
    fn commit(&mut self, repository: &str, reference: &str, commit: &mut Commit) {
        let mut stream = format!("commit {reference}\nmark :1\n");
        let time = 1_700_000_000 + self.marks + self.commits.len();
        writeln!(stream, "committer t <t@localhost> {time} +0000\ndata 0").unwrap();
        if !commit.id.is_empty() {
            writeln!(stream, "from {}\ndeleteall", commit.id).unwrap();
        }
        let mut files = commit.files.clone();
        for (path, submodule) in &commit.submodules {
            let Submodule { name, url, .. } = submodule;
            writeln!(stream, "M 160000 {} {path}", submodule.commit).unwrap();
            if submodule.is_listed {
                let list = files.entry(".gitmodules".into()).or_default();
                writeln!(list, "[submodule \"{name}\"]\npath = {path}\nurl = {url}").unwrap();
            }
        }
        for (path, content) in files {
            let length = content.len();
            writeln!(stream, "M 100644 inline {path}\ndata {length}\n{content}").unwrap();
        }
        let mut import = self.scratch.command("git");
        import.args(["-C", &format!("{}/{repository}", self.dir)]);
        let output = import
            .args(["fast-import", "--quiet", "--force"])
            .feed(stream + "\nget-mark :1\n");
        assert!(output.status.success(), "{}", text(&output.stderr));
        commit.id = text(&output.stdout).trim().into();
    }

    fn init(&self, repository: &str) {
        let mut git = self.scratch.command("git");
        git.args(["init", "-q", "--bare", "--template="]);
        git.arg(format!("{}/{repository}", self.dir)).ok();
    }

    fn url_of(&self, repository: &str) -> String {
        let path = self.scratch.path(&self.dir).join(repository);
        format!("file://{}", path.display())
    }

    /// A word that this history has not used.
    fn mark(&mut self) -> String {
        self.marks += 1;
        format!("m{}", self.marks)
    }
}

/// A path for a submodule, which is cleared of whatever was there.
fn free_slot(commit: &mut Commit, random: &mut Random) -> String {
    let path = format!("{APP}/s{}", random.below(2));
    commit.files.retain(|file, _| !file.starts_with(&path));
    commit.submodules.remove(&path);
    path
}
