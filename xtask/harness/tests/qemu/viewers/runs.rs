//! `runs`, `clean`, `serve` and `--open`.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, symlink};
use std::time::{Duration, SystemTime};

use crate::support::{Printed, Sandbox, Server, interrupt, wait_until};

/// A sandbox with `count` numbered runs of a small guest.
fn with_runs(count: usize) -> Sandbox {
    let sandbox = Sandbox::scripted(b"~{~}");
    for _ in 0..count {
        sandbox.exits(0, &["--elf", "guest.elf"]);
    }
    sandbox
}

fn listed(sandbox: &Sandbox) -> Vec<String> {
    let listing = sandbox.exits(0, &["runs"]).stdout;
    listing.lines().skip(1).map(|row| row.split(' ').next().unwrap().into()).collect()
}

#[test]
fn clean_spares_the_newest_runs_those_in_use_and_other_peoples_files() {
    let sandbox = with_runs(4);
    assert_eq!(listed(&sandbox), ["0001", "0002", "0003", "0004"]);
    assert!(sandbox.exits(0, &["runs"]).stdout.contains("instructions in the workload"));
    sandbox.write("target/qperf/0002/notes.txt", "mine");
    let in_use = File::open(sandbox.path("target/qperf/0003/.qperf-files")).unwrap();
    in_use.lock().unwrap();

    assert!(sandbox.exits(0, &["clean", "--keep-last", "1"]).stdout.contains("kept 0003"));
    assert_eq!(listed(&sandbox), ["0003", "0004"]);
    assert!(!sandbox.path("target/qperf/0001").exists());
    assert_eq!(sandbox.read("target/qperf/0002/notes.txt"), "mine");
    sandbox.exits(0, &["report", "4"]);

    in_use.unlock().unwrap();
    sandbox.exits(0, &["clean"]);
    assert!(sandbox.exits(0, &["runs"]).stdout.starts_with("there are no runs"));
}

#[test]
fn runs_go_by_when_they_were_recorded_whatever_touched_their_files() {
    let sandbox = with_runs(2);
    sandbox.exits(0, &["report", "1"]);
    let later = SystemTime::now() + Duration::from_secs(3600);
    for file in sandbox
        .contents("target/qperf/0001")
        .into_keys()
        .filter(|it| !it.parent().unwrap().ends_with("symbols"))
    {
        File::options().write(true).open(file).unwrap().set_modified(later).unwrap();
    }
    sandbox.exits(0, &["report", "latest"]).shows(&["0002/flamegraph.html"]);
    sandbox.exits(0, &["clean", "--keep-last", "1"]);
    assert_eq!(listed(&sandbox), ["0002"]);
}

#[test]
fn clean_follows_no_link_out_of_the_store() {
    let sandbox = with_runs(1);
    sandbox.write(
        "history/a/1.json",
        include_str!("../../../../../analyzer/tests/fixtures/step-v1.json"),
    );
    fs::rename(sandbox.path("target/qperf/0001/symbols"), sandbox.path("shared")).unwrap();
    for (outside, link) in [("shared", "0001/symbols"), ("history", "_history")] {
        symlink(sandbox.path(outside), sandbox.path("target/qperf").join(link)).unwrap();
    }
    let outside = || ["shared", "history"].map(|folder| sandbox.contents(folder));
    let before = outside();
    sandbox.exits(0, &["clean"]).shows(&["removed 0001"]);
    assert!(before == outside() && !before[0].is_empty() && listed(&sandbox).is_empty());
}

#[test]
fn the_list_tells_runs_apart_and_shows_one_that_is_still_going() {
    let sandbox = Sandbox::scripted(b"$");
    let typed = ["--elf", "guest.elf", "--shell-prefix", "sh> ", "--workload"];
    sandbox.exits(0, &[&typed[..], &["work; off"]].concat());
    // Both harts run the guest, so they take turns lest their prompts mix.
    let other = ["off", "--smp=2", "--exact", "--deterministic", "--qemu-arg=-m 64M"];
    sandbox.exits(0, &[&typed[..], &other].concat());
    let going = sandbox.command(&["--elf", "guest.elf", "--timeout", "120"]).spawn().unwrap();
    sandbox.await_bytes("target/qperf/0003/console.log", 1);
    let listing = sandbox.exits(0, &["runs"]).stdout;
    interrupt(going);
    let cells = |row: &str| {
        Vec::from_iter(
            row.split("  ").map(str::trim).filter(|it| !it.is_empty()).skip(5).map(String::from),
        )
    };
    let rows = Vec::from_iter(listing.lines().skip(1).map(cells));
    assert_eq!(rows[0][1..], ["1", "instructions/100,000", "work; off"], "{listing}");
    assert_eq!(
        rows[1][1..],
        ["2", "instructions/100,000, exact, deterministic", "off", "-m 64M"],
        "{listing}"
    );
    assert_eq!(rows[2][0], "still running", "{listing}");
}

#[test]
fn the_runs_of_a_check_are_stored_runs_too() {
    let sandbox = Sandbox::scripted(b"~{~}");
    sandbox.write("qperf.toml", "elf = 'guest.elf'\n[case.a]\n[case.b]");
    sandbox.exits(0, &["check", "--save-baseline"]);
    assert_eq!(listed(&sandbox), ["check/a", "check/b"]);
    assert!(sandbox.exits(0, &["report", "latest"]).stdout.contains("check/b/flamegraph.html"));
    let server = Server::start(sandbox.command(&["serve"]));
    let page = "/runs/check%2Fa/flamegraph.html";
    assert!(
        server.get("localhost", "/").1.contains(page) && server.get("localhost", page).0 == 200
    );

    sandbox.exits(0, &["clean", "--keep-last", "1"]);
    assert!(
        listed(&sandbox) == ["check/b"] && sandbox.path("target/qperf/check/junit.xml").exists()
    );
    sandbox.exits(0, &["clean"]);
    assert!(!sandbox.path("target/qperf/check").exists());
    assert!(sandbox.path("qperf-baselines/a.toml").exists());
}

#[test]
fn serve_lists_opens_and_compares_runs_and_gives_out_nothing_else() {
    let sandbox = with_runs(1);
    sandbox.exits(0, &["--elf", "guest.elf", "--out", "target/qperf/a <b>", "--period", "70000"]);
    sandbox.write("outside/run.json", sandbox.read("target/qperf/0001/run.json"));
    sandbox.write("outside/report.md", "private");
    sandbox.write("target/qperf/0001/notes.txt", "private");
    symlink(sandbox.path("outside"), sandbox.path("target/qperf/link")).unwrap();
    symlink(sandbox.path("outside/report.md"), sandbox.path("target/qperf/0001/diff.md")).unwrap();

    let server = Server::start(sandbox.command(&["serve"]));
    assert!(server.address.starts_with("127.0.0.1:"));
    let get = |path| server.get(&server.address, path);
    let page = "/runs/a%20%3Cb%3E/flamegraph.html";
    let (_, index) = get("/");
    assert!(index.contains(page) && index.contains("a &lt;b&gt;") && !index.contains("<b>"));
    assert!(get(page) == (200, sandbox.read("target/qperf/a <b>/flamegraph.html")));
    sandbox.exits(0, &["diff", "1", "a <b>", "--out", "diff"]);
    assert!(get("/diff?base=0001&new=a+%3Cb%3E") == (200, sandbox.read("diff/diff.html")));

    assert_eq!(server.get("other.example", page).0, 403);
    for path in [
        "/runs/../../outside/report.md",
        "/runs/..%2F..%2Foutside/report.md",
        "/runs/link/report.md",
        "/runs/0001/diff.md",
        "/runs/0001/notes.txt",
        "/diff?base=0001&new=..%2F..%2Foutside",
    ] {
        assert_eq!(get(path).0, 404, "{path}");
    }
    let port = server.address.rsplit(':').next().unwrap();
    sandbox.exits(1, &["serve", "--port", port]).says(&["choose another --port"]);
}

#[test]
fn serve_answers_only_whoever_has_the_address_that_it_printed() {
    let sandbox = with_runs(2);
    sandbox.write_script("browser", "echo \"$@\" >partial && mv partial opened");
    let mut serve = sandbox.command(&["serve", "--open"]);
    serve.env("BROWSER", sandbox.path("browser"));
    let [server, other] = [serve, sandbox.command(&["serve"])].map(Server::start);
    let (root, request) = (&server.root, |path: &str| server.request("localhost", path));
    for path in ["/", "/runs/0001/console.log", "/diff?base=0001&new=0002"] {
        assert_eq!(request(path).0, 403, "{path}");
        for wrong in [&other.root, &root[..root.len() - 1]] {
            let (status, headers, body) = request(&format!("{wrong}{path}"));
            assert!(status == 403 && !(headers + &body).contains(root), "{wrong}{path}");
        }
        let (status, headers, _) = request(&format!("{root}{path}"));
        assert!(status == 200 && headers.contains("Referrer-Policy: no-referrer"), "{headers}");
    }

    assert!(request(root).1.contains(&format!("Location: {root}/")));
    let index = request(&format!("{root}/")).2;
    let links = Vec::from_iter(index.split("href=\"").skip(1).flat_map(|it| it.split('"').next()));
    assert!(links.len() == 10 && index.contains("<form action=./diff>"), "{index}");
    for link in links {
        let (status, ..) = request(&format!("{root}/{}", link.strip_prefix("./").unwrap()));
        assert_eq!(status, 200, "{link}");
    }

    // Every user can read the browser's arguments.
    wait_until("the browser", || sandbox.path("opened").exists());
    let page = sandbox.read("opened").trim().to_owned();
    assert!(!page.contains(&root[1..]), "{page}");
    assert!(sandbox.read(&page).contains(&format!("url=http://{}{root}/", server.address)));
    assert_eq!(sandbox.path(&page).metadata().unwrap().mode() & 0o077, 0);
}

#[test]
fn open_hands_the_page_to_the_browser_and_only_warns_without_one() {
    let sandbox = Sandbox::scripted(b"~");
    sandbox.profile(0, &[]);
    let open_with = |browser: &str| {
        let mut command = sandbox.command(&["report", "run", "--open"]);
        Printed::expecting(0, command.env("BROWSER", sandbox.path(browser)).output().unwrap())
    };
    open_with("missing").says(&["cannot start a browser", "run/flamegraph.html"]);

    sandbox.write_script("browser", "echo \"$1\" >partial && mv partial opened");
    open_with("browser");
    // The browser outlives qperf.
    wait_until("the browser", || sandbox.path("opened").exists());
    assert_eq!(sandbox.read("opened"), "run/flamegraph.html\n");
}
