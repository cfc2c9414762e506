//! The app's files, as both doors serve them.
//!
//! A phone's link is slow, so the modules go out as one script and the styles as one sheet, gzipped,
//! at addresses that change with their content.

use std::{collections::HashMap, sync::LazyLock};

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::{HeaderMap, header};

use super::linker;
use crate::{gate::gzip, workspace::journal::Digest};

const STYLES: [&str; 3] = ["base.css", "parts.css", "pages.css"];
const FOR_GOOD: &str = "private, max-age=31536000, immutable";

#[derive(rust_embed::Embed)]
#[folder = "src/owner/panel/assets"]
struct Assets;

fn text(name: &str) -> String {
    let file = Assets::get(name).unwrap_or_else(|| panic!("the panel has no file {name}"));
    String::from_utf8_lossy(&file.data).into_owned()
}

struct Packed {
    kind: &'static str,
    plain: Bytes,
    gzipped: Option<Bytes>,
}

impl Packed {
    fn new(kind: &'static str, plain: String) -> Self {
        Self {
            kind,
            gzipped: gzip::compress(plain.as_bytes()),
            plain: plain.into(),
        }
    }

    fn respond(&self, request: &HeaderMap) -> Response {
        let gzipped = self.gzipped.as_ref().filter(|_| gzip::is_accepted(request));
        let headers = [
            (header::CONTENT_TYPE, self.kind),
            (header::CACHE_CONTROL, FOR_GOOD),
            (header::VARY, "accept-encoding"),
        ];
        let mut response = (headers, gzipped.unwrap_or(&self.plain).clone()).into_response();
        if gzipped.is_some() {
            gzip::mark(response.headers_mut());
        }
        response
    }
}

struct App {
    version: String,
    files: HashMap<&'static str, Packed>,
}

static APP: LazyLock<App> = LazyLock::new(|| {
    let (script, styles) = (linker::link("main.js", &text), STYLES.map(text).concat());
    let digest = Digest::of_bytes([script.as_str(), &styles].concat().as_bytes());
    App {
        version: digest.to_string()[..12].to_owned(),
        files: HashMap::from([
            (
                "app.js",
                Packed::new("text/javascript; charset=utf-8", script),
            ),
            ("app.css", Packed::new("text/css; charset=utf-8", styles)),
        ]),
    }
});

/// `prefix` is the door's path, such as `/owner`, and `name` what follows it and its slash.
pub fn serve(prefix: &str, name: &str, request: &HeaderMap) -> Option<Response> {
    let filled = |file| text(file).replace("{prefix}", prefix);
    let (kind, body) = match name {
        "" => {
            let page = filled("index.html").replace("{version}", &APP.version);
            ("text/html; charset=utf-8", page.into())
        }
        "manifest.webmanifest" => {
            let start = if prefix.is_empty() { "/" } else { prefix };
            (
                "application/manifest+json",
                filled(name).replace("{start}", start).into(),
            )
        }
        "icon.svg" => ("image/svg+xml", Bytes::from(crate::gate::ICON)),
        "icon.png" => ("image/png", Assets::get(name)?.data.into_owned().into()),
        "app.js" | "app.css" => return APP.files.get(name).map(|file| file.respond(request)),
        _ => return None,
    };
    Some(([(header::CONTENT_TYPE, kind)], body).into_response())
}
