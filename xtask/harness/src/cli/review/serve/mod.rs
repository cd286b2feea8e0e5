//! `serve`: a web server on this machine that shows the stored runs to whoever has its secret address.

mod index;
mod plot;
mod token;
mod url;

use std::fs::File;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use qperf_analyzer::internal::compare::{DIFF_NAMES, Measurement, diff_files};
use qperf_analyzer::internal::reports::report_names;
use qperf_analyzer::internal::run::CONSOLE_FILE;
use tiny_http::{Header, Method, Request, Response, ResponseBox, Server};

use self::token::{Token, forwarding_page};
use crate::cli::gate;
use crate::cli::project::enter_project;
use crate::cli::show::open_in_browser;
use crate::cli::terminal::Terminal;
use crate::error::{Error, InputError};
use crate::store::{History, QEMU_LOG, Store, StoredRun};
use crate::supervise::Observer;

const HTML: &str = "text/html; charset=utf-8";
const TEXT: &str = "text/plain; charset=utf-8";
/// How often the server checks for Ctrl-C.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Serve {
    /// The port on 127.0.0.1 [default: any that is free]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Open the list of runs in a browser
    #[arg(long)]
    open: bool,
}

impl Serve {
    pub fn run(self) -> Result<(), Error> {
        enter_project([])?;
        let port = self.port.unwrap_or(0);
        let server = Server::http((Ipv4Addr::LOCALHOST, port))
            .map_err(|reason| InputError::CannotListen { port, reason: reason.to_string() })?;
        let (store, terminal) = (Store::default(), &mut Terminal::new(true));
        let token = Arc::new(Token::new().map_err(InputError::NoRandomness)?);
        let address = format!("http://{}{}", server.server_addr(), token.root());
        terminal.print(&format!("serving {} until Ctrl-C at {address}\n", store.root().display()));
        let page = self.open.then(|| forwarding_page(&address, store.root())).transpose();
        let page = page.map_err(Error::file("write in", store.root()))?;
        if let Some(page) = &page {
            open_in_browser(terminal, page.path().as_ref());
        }
        while !terminal.is_interrupted() {
            let received = server.recv_timeout(POLL_INTERVAL).map_err(InputError::CannotAccept)?;
            if let Some(request) = received {
                // A long comparison or a slow client must not block other requests. A client
                // that has left needs no answer.
                let token = token.clone();
                std::thread::spawn(move || {
                    let response = answer(&token, &request);
                    let _ = request.respond(response);
                });
            }
        }
        Ok(())
    }
}

fn answer(token: &Token, request: &Request) -> ResponseBox {
    // This stops DNS rebinding: a site can point its name at 127.0.0.1, but its requests then carry that name.
    let host = request.headers().iter().find(|header| header.field.equiv("Host"));
    let is_local = host.is_some_and(|host| url::is_loopback(host.value.as_str()));
    let (true, Some(target)) = (is_local, token.strip(request.url())) else {
        return refusal(403, "use the whole address that `serve` printed");
    };
    if !matches!(request.method(), Method::Get | Method::Head) {
        return refusal(405, "runs can only be read");
    }
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    // A request only picks among listed names. No path is ever made from a request's text.
    let store = Store::default();
    let runs = store.runs();
    let find = |name: &str| runs.iter().find(|run| run.name == name);
    let response = match path.split('/').collect::<Vec<_>>()[..] {
        [""] => Some(redirect(&token.root())),
        ["", ""] => Some(html(index::page(&runs, &store.history()))),
        ["", "runs", run, file] => find(&url::decode(run)).and_then(|run| report(run, file)),
        ["", "diff"] => {
            let [base, new] = ["base", "new"].map(|key| find(&url::parameter(query, key)?));
            base.zip(new).map(|(base, new)| compare(&base.folder, &new.folder))
        }
        ["", "step"] => compare_commits(&store.history(), query),
        _ => None,
    };
    response.unwrap_or_else(|| refusal(404, "there is no such run or report"))
}

fn report(run: &StoredRun, wanted: &str) -> Option<ResponseBox> {
    let others = DIFF_NAMES.into_iter().chain([CONSOLE_FILE, QEMU_LOG]).map(String::from);
    let name = report_names().into_iter().chain(others).find(|name| name == wanted)?;
    let path = run.folder.join(&name);
    // A symbolic link is refused, since it could point out of the store.
    path.symlink_metadata().ok().filter(|metadata| metadata.is_file())?;
    let content_type = match name.rsplit('.').next()? {
        "html" => HTML,
        "svg" => "image/svg+xml",
        "json" => "application/json",
        "gz" => "application/gzip",
        _ => TEXT,
    };
    Some(with_headers(Response::from_file(File::open(path).ok()?).boxed(), content_type))
}

/// The diff of two commits in a case's history.
fn compare_commits(history: &History, query: &str) -> Option<ResponseBox> {
    let wanted = url::parameter(query, "case")?;
    let steps = history.steps(history.cases().iter().find(|case| **case == wanted)?);
    let find =
        |key| steps.iter().find(|step| url::parameter(query, key) == Some(step.name().into()));
    Some(compare(&find("base")?.figures, &find("new")?.figures))
}

fn compare(base: &Path, new: &Path) -> ResponseBox {
    let pair = Measurement::open_pair(base, new).map_err(Error::from);
    match pair.and_then(|[base, new]| gate::compare(&base, &new, false)) {
        Ok(comparison) => {
            let [.., page] = diff_files(&comparison);
            html(page)
        }
        Err(error) => refusal(422, &error.to_string()),
    }
}

fn redirect(path: &str) -> ResponseBox {
    refusal(307, "see the list of runs")
        .with_header(Header::from_bytes("Location", path).expect("plain ASCII"))
}

fn refusal(status: u16, reason: &str) -> ResponseBox {
    let response = Response::from_string(format!("{reason}\n")).with_status_code(status);
    with_headers(response.boxed(), TEXT)
}

fn html(page: String) -> ResponseBox {
    with_headers(Response::from_string(page).boxed(), HTML)
}

fn with_headers(response: ResponseBox, content_type: &str) -> ResponseBox {
    let headers = [
        ("Content-Type", content_type),
        ("X-Content-Type-Options", "nosniff"),
        ("Cache-Control", "no-store"),
        ("Referrer-Policy", "no-referrer"),
    ];
    headers.into_iter().fold(response, |response, (name, value)| {
        response.with_header(Header::from_bytes(name, value).expect("plain ASCII"))
    })
}
