//! Compares what a program writes now with what its release wrote.
//!
//! A transcript is a file in `fixtures/expected`, with a titled section for each output. Only the
//! release may write one: to add a case, build that release, and run the test once with
//! `QPERF_RELEASE` set to the folder that holds its programs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;

const RELEASE_VARIABLE: &str = "QPERF_RELEASE";
const TITLE_PREFIX: &str = "=== ";

/// Some commands' outputs, and the folder in which the commands run.
pub struct Transcript {
    program: PathBuf,
    expected_file: PathBuf,
    folder: TempDir,
    sections: Vec<(String, String)>,
}

impl Transcript {
    /// The folder starts as a copy of the fixtures, so that no command can change them.
    pub fn new(program: &str, fixtures: &Path, name: &str) -> Self {
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        for file in files_under(fixtures).iter().filter(|file| !file.starts_with("expected/")) {
            let copy = folder.path().join(file);
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            fs::copy(fixtures.join(file), copy).unwrap();
        }
        let program = match env::var_os(RELEASE_VARIABLE) {
            Some(release) => Path::new(&release).join(Path::new(program).file_name().unwrap()),
            None => program.into(),
        };
        let expected_file = fixtures.join(format!("expected/{name}.txt"));
        Self { program, expected_file, folder, sections: Vec::new() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Runs the program, which must exit with `status`, and gives its standard output.
    #[track_caller]
    pub fn run(&self, status: i32, arguments: &str) -> String {
        let mut command = Command::new(&self.program);
        command.args(arguments.split_whitespace()).current_dir(&self.folder);
        // Git must not find this checkout, whose commit no fixture is of.
        command.env("GIT_CEILING_DIRECTORIES", env!("CARGO_TARGET_TMPDIR"));
        let output = command.env_remove("GITHUB_STEP_SUMMARY").stdin(Stdio::null()).output();
        let output = output.unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{arguments}\n{stderr}");
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Adds an output. If its title ends in `.json` it may gain fields, if in `.list` it may gain
    /// lines, and otherwise it must keep every byte.
    pub fn add(&mut self, title: String, mut content: String) {
        assert!(self.sections.iter().all(|(other, _)| *other != title), "two of {title}");
        if !content.is_empty() && !content.ends_with('\n') {
            content += "\n\\ no newline at the end\n";
        }
        self.sections.push((title, content));
    }

    /// Fails unless every section that the release wrote is still the same.
    #[track_caller]
    pub fn verify(self) {
        if env::var_os(RELEASE_VARIABLE).is_some() {
            let sections = self.sections.iter();
            let text = sections.map(|(title, content)| format!("{TITLE_PREFIX}{title}\n{content}"));
            fs::write(&self.expected_file, text.collect::<String>()).unwrap();
        }
        let expected = parse(&fs::read_to_string(&self.expected_file).unwrap());
        assert!(!expected.is_empty(), "{} has no sections", self.expected_file.display());
        let actual = BTreeMap::from_iter(self.sections);
        let faults = expected.iter().filter_map(|(title, released)| {
            let fault = match actual.get(title) {
                Some(now) => difference(title, released, now)?,
                None => "it is no longer written".into(),
            };
            Some(format!("\n{title}\n  {fault}\n"))
        });
        let faults: String = faults.collect();
        assert!(faults.is_empty(), "not as in {}:\n{faults}", self.expected_file.display());
    }
}

/// The sorted paths of the files under a folder, relative to it.
pub fn files_under(folder: &Path) -> Vec<String> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.path().is_dir() {
            files.extend(files_under(&entry.path()).iter().map(|file| format!("{name}/{file}")));
        } else {
            files.push(name);
        }
    }
    files.sort();
    files
}

/// The tooltips of a flame graph, which have each frame's name and weight.
pub fn flame_graph_frames(svg: &str) -> String {
    let titles = svg.split("<title>").skip(1).map(|rest| rest.split_once("</title>").unwrap().0);
    let mut lines: Vec<_> = titles.map(|title| format!("{title}\n")).collect();
    lines.sort();
    lines.concat()
}

fn parse(transcript: &str) -> Vec<(String, String)> {
    let mut sections = Vec::<(String, String)>::new();
    for line in transcript.split_inclusive('\n') {
        match line.strip_prefix(TITLE_PREFIX) {
            Some(title) => sections.push((title.trim_end().into(), String::new())),
            None => sections.last_mut().expect("a title comes first").1 += line,
        }
    }
    sections
}

fn difference(title: &str, released: &str, now: &str) -> Option<String> {
    if title.ends_with(".json") {
        let [released, now] = [released, now].map(|text| serde_json::from_str(text).unwrap());
        json_difference("", &released, &now)
    } else if title.ends_with(".list") {
        let lost = released.lines().filter(|line| !now.lines().any(|kept| kept == *line));
        let lost: Vec<_> = lost.collect();
        (!lost.is_empty()).then(|| format!("gone: {}", lost.join("\n  gone: ")))
    } else if title.ends_with(".svg") && released.contains("%; ") {
        // A diff's tooltip ends in a remark on the frame's change, after its name and weight.
        let weights = |frames: &str| {
            let weight =
                |line: &str| line.split_once("%; ").map_or(line.into(), |it| format!("{}%)", it.0));
            let mut lines = Vec::from_iter(frames.lines().map(weight));
            lines.sort();
            lines.join("\n")
        };
        difference("", &weights(released), &weights(now))
    } else if title.ends_with("standard output") && now.contains("hottest in the focus") {
        // With a focus, the tables after that of the phases are about the focus.
        difference("", released.split("\n\n").next()?, now.split("\n\n").next()?)
    } else {
        (released != now).then(|| {
            let pairs = released.split_inclusive('\n').zip(now.split_inclusive('\n'));
            let same = pairs.take_while(|(released, now)| released == now).count();
            let [released, now] = [released, now].map(|text| text.lines().nth(same));
            let [released, now] = [released, now].map(|line| line.unwrap_or("(the end)"));
            format!("line {} was: {released}\n  line {0} is:  {now}", same + 1)
        })
    }
}

fn json_difference(path: &str, released: &Value, now: &Value) -> Option<String> {
    match (released, now) {
        (Value::Object(released), Value::Object(now)) => {
            released.iter().find_map(|(key, value)| match now.get(key) {
                Some(now) => json_difference(&format!("{path}.{key}"), value, now),
                None => Some(format!("{path}.{key} is gone")),
            })
        }
        (Value::Array(released), Value::Array(now)) if released.len() == now.len() => {
            let mut pairs = released.iter().zip(now).enumerate();
            pairs.find_map(|(index, (a, b))| json_difference(&format!("{path}[{index}]"), a, b))
        }
        _ => (released != now).then(|| format!("{path} was {released}\n  {path} is  {now}")),
    }
}

#[test]
fn json_may_gain_a_field_but_not_lose_or_change_one() {
    let compare = |now| difference("a.json", r#"{"a": [{"b": 1, "c": null}]}"#, now);
    assert_eq!(compare(r#"{"a": [{"b": 1, "c": null, "d": 2}], "e": 3}"#), None);
    assert_eq!(compare(r#"{"a": [{"b": 1}]}"#).unwrap(), ".a[0].c is gone");
    assert!(compare(r#"{"a": [{"b": 2, "c": null}]}"#).unwrap().starts_with(".a[0].b was 1"));
    assert!(compare(r#"{"a": []}"#).unwrap().starts_with(".a was"));
}

#[test]
fn a_list_may_gain_a_line_and_other_text_may_not() {
    assert_eq!(difference("a.list", "a\nb\n", "b\nc\na\n"), None);
    assert_eq!(difference("a.list", "a\nb\n", "a\nbc\n").unwrap(), "gone: b");
    assert_eq!(difference("a.csv", "a\n", "a\n"), None);
    assert_eq!(
        difference("a.csv", "a\n", "a\nb\n").unwrap(),
        "line 2 was: (the end)\n  line 2 is:  b"
    );
}
