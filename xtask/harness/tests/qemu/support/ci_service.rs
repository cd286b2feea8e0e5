//! A stand-in for GitHub and GitLab on loopback. It serves a release, and keeps the comments of one pull
//! request, whose number is 7.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::{fs, thread};

use serde_json::{Value, json};
use tiny_http::{Method, Request, Response, Server};

pub const TOKEN: &str = "token-of-the-job";
pub const FORK: &str = "fork/kernel";
/// The number of comments on a page, which is fewer than a client asks for.
const PAGE: usize = 2;

#[derive(Default)]
pub struct State {
    /// The pull request's last commit.
    pub head: String,
    /// Each comment's author and text.
    pub comments: Vec<(String, String)>,
    pub archives_sent: usize,
}

pub struct CiService {
    pub url: String,
    server: Arc<Server>,
    state: Arc<Mutex<State>>,
}

impl CiService {
    /// Serves the files in `release` as those of this version's release of `tools/qperf`.
    pub fn start(release: PathBuf) -> Self {
        let (server, state) = (Arc::new(Server::http("127.0.0.1:0").unwrap()), Arc::default());
        let service = Self { url: format!("http://{}", server.server_addr()), server, state };
        let (server, state) = (service.server.clone(), service.state.clone());
        thread::spawn(move || {
            let files = concat!("/tools/qperf/releases/download/v", env!("CARGO_PKG_VERSION"), "/");
            for mut request in server.incoming_requests() {
                let state = &mut *state.lock().unwrap();
                let answer = match request.url().strip_prefix(files) {
                    Some(name) => {
                        state.archives_sent += usize::from(name.ends_with(".tgz"));
                        fs::read(release.join(name)).map_err(|_| 404)
                    }
                    None => state.answer(&mut request).map(|it| it.to_string().into_bytes()),
                };
                let status = answer.as_ref().err().copied().unwrap_or(200);
                let _ = request.respond(
                    Response::from_data(answer.unwrap_or_default()).with_status_code(status),
                );
            }
        });
        service
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl Drop for CiService {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

impl State {
    /// Answers a request to either service's API, or gives the status of an error.
    fn answer(&mut self, request: &mut Request) -> Result<Value, u16> {
        let authorization = request.headers().iter().find(|it| it.field.equiv("Authorization"));
        if authorization.is_none_or(|it| it.value != *format!("Bearer {TOKEN}")) {
            return Err(401);
        }
        let body: Value = serde_json::from_reader(request.as_reader()).unwrap_or_default();
        let text = || body["body"].as_str().map(String::from).ok_or(422_u16);
        let (path, query) = request.url().split_once('?').unwrap_or((request.url(), ""));
        let parameter = |name| form_urlencoded::parse(query.as_bytes()).find(|it| it.0 == name);
        let on_gitlab = path.strip_prefix("/api/v4/projects/3/merge_requests/7");
        let on_github = path.strip_prefix("/api/repos/team/kernel");
        let author = if on_gitlab.is_some() { "project_3_bot" } else { "github-actions[bot]" };
        let edited = |rest: Option<&str>, folder| rest?.strip_prefix(folder)?.parse::<usize>().ok();
        match (request.method(), on_github, on_gitlab) {
            (Method::Get, ..) if path == "/api/v4/user" => {
                Ok(json!({ "username": "project_3_bot" }))
            }
            (Method::Get, ..) if path == "/api/user" => Err(403),
            (Method::Get, _, Some("")) => Ok(json!({ "sha": self.head })),
            (Method::Get, Some("/pulls/7"), _) => Ok(json!({ "head": { "sha": self.head } })),
            (Method::Get, Some("/pulls"), _)
                if parameter("head").is_some_and(|it| it.1 == "fork:a&b") =>
            {
                Ok(
                    json!([{ "number": 7, "head": { "sha": self.head, "repo": { "full_name": FORK } } }]),
                )
            }
            (Method::Get, Some("/issues/7/comments"), _) | (Method::Get, _, Some("/notes")) => {
                let page: usize = parameter("page").map_or(1, |it| it.1.parse().unwrap());
                let listed = self.comments.iter().enumerate().skip((page - 1) * PAGE).take(PAGE);
                let entry = |(id, (author, body)): (usize, &(String, String))| match on_gitlab {
                    Some(_) => json!({ "id": id, "author": { "username": author }, "body": body }),
                    None => json!({ "id": id, "user": { "login": author }, "body": body }),
                };
                Ok(listed.map(entry).collect())
            }
            (Method::Post, Some("/issues/7/comments"), _) | (Method::Post, _, Some("/notes")) => {
                self.comments.push((author.into(), text()?));
                Ok(json!({}))
            }
            (method, ..) => {
                let id = match method {
                    Method::Patch => edited(on_github, "/issues/comments/"),
                    Method::Put => edited(on_gitlab, "/notes/"),
                    _ => None,
                };
                let comment = id.and_then(|id| self.comments.get_mut(id)).ok_or(404_u16)?;
                comment.1 = text()?;
                if comment.0 == author { Ok(json!({})) } else { Err(403) }
            }
        }
    }
}
