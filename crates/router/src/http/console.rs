//! Serves the web console, whose files in `console/` are compiled in.
//!
//! The page names its files and the API by relative URLs, so it also works under a proxy's prefix.

use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{Response, StatusCode};

macro_rules! files {
    ($($kind:literal: $($name:literal)*;)*) => {
        &[$($(($name, $kind, include_str!(concat!("../../console/", $name))),)*)*]
    };
}

/// Each file's name, media type and text.
const FILES: &[(&str, &str, &str)] = files! {
    "text/html; charset=utf-8": "index.html";
    "image/svg+xml": "chevron.svg" "icon.svg";
    "text/css; charset=utf-8": "base.css" "parts.css" "views.css";
    "text/javascript; charset=utf-8":
        "addresses.js" "api.js" "charts.js" "dialogs.js" "dom.js" "editor.js" "fields.js" "focus.js"
        "format.js" "forms.js" "icons.js" "last-list.js" "link-fields.js" "link-parts.js" "live.js"
        "main.js" "messages.js" "new-keys.js" "presses.js" "states.js"
        "views/cluster.js" "views/domain-actions.js" "views/domain-fields.js" "views/domains.js"
        "views/keys.js" "views/link.js" "views/link-actions.js" "views/link-clicks.js"
        "views/link-rows.js" "views/links.js" "views/shard-splits.js" "views/shorten.js"
        "views/sign-in.js";
};

/// Trusted types make the browser refuse any string as markup. QR codes need `blob:`, since an
/// image's own request cannot carry the key.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(HeaderName, &str); 6] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    // The files are small, and one kept from before an upgrade would not fit the others.
    (header::CACHE_CONTROL, "no-store"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

/// The answer to a request for `path`, if it is one of the console's.
pub fn respond(path: &str) -> Option<Response<Full<Bytes>>> {
    match path.strip_prefix("/-/console")? {
        "" => file("index.html"),
        // The page's relative URLs hold at one address only.
        "/" | "/index.html" => {
            Some(answer(StatusCode::FOUND, (header::LOCATION, "../console"), ""))
        }
        rest => file(rest.strip_prefix('/')?),
    }
}

fn file(name: &str) -> Option<Response<Full<Bytes>>> {
    let &(_, kind, text) = FILES.iter().find(|file| file.0 == name)?;
    Some(answer(StatusCode::OK, (header::CONTENT_TYPE, kind), text))
}

fn answer(
    status: StatusCode,
    own: (HeaderName, &'static str),
    text: &'static str,
) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::from(text));
    *response.status_mut() = status;
    let headers = HEADERS.into_iter().chain([own]);
    response
        .headers_mut()
        .extend(headers.map(|(name, text)| (name, HeaderValue::from_static(text))));
    response
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn every_script_and_style_sheet_on_disk_is_served() {
        for folder in ["", "views/"] {
            let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("console").join(folder);
            for entry in path.read_dir().unwrap() {
                let name = entry.unwrap().file_name().into_string().unwrap();
                let is_served = respond(&format!("/-/console/{folder}{name}")).is_some();
                assert!(is_served || !(name.ends_with(".js") || name.ends_with(".css")), "{name}");
            }
        }
    }

    #[test]
    fn the_page_has_one_address_and_other_paths_are_not_the_consoles() {
        let page = respond("/-/console").unwrap();
        assert_eq!(page.headers()[header::CONTENT_SECURITY_POLICY], POLICY);
        assert_eq!(respond("/-/console/").unwrap().headers()[header::LOCATION], "../console");
        for path in ["/-/consolemain.js", "/-/console/../Cargo.toml", "/-/console/types.d.ts"] {
            assert!(respond(path).is_none(), "{path}");
        }
    }
}
