//! What files turn into, without a server.

use linkraft_client::{NewDomain, NewLink, Preset, Time};
use linkraft_core::domain::Domain;

use super::row::Place;
use super::window::ROW_BYTES;
use super::*;

type Found = Vec<(u64, Result<NewLink, String>)>;

/// Each link or bad row with its line, and the notes, in a cluster that also has the counter domain
/// `s.example`.
pub(super) fn read_with(
    file: impl AsRef<[u8]>,
    sheets: &[String],
    dedupe: Option<bool>,
) -> Result<(Found, Vec<String>)> {
    let own = Domain::new(1, &NewDomain::new("s.example", Preset::Counter), Time::now())?;
    let hosts = Hosts::of([Domain::default_one(Preset::Hash, "https://go.example"), own]);
    let mut routes = Routes::new(&hosts, &[], None, None)?;
    let source = Source::copy_of(file.as_ref(), source::Options { encoding: None, sheets })?;
    let survey = survey::survey(&source, &mut routes, None, None)?;
    let mut converter = Converter {
        routes: &routes,
        order: survey.order,
        forward_query: None,
        may_purge: true,
        identities: Identities::new(dedupe),
    };
    let mut found = Vec::new();
    source.read(&indicatif::ProgressBar::hidden(), |record: Record| {
        let (Place::Line(line) | Place::Row(_, line)) = record.place;
        match record.row().and_then(|row| converter.wish(&row)) {
            Ok(Wish::Links(links)) => {
                found.extend(links.into_iter().map(|one| (line, Ok(one.link))))
            }
            Ok(Wish::Root(_, url)) => found.push((line, Err(format!("root {url}")))),
            Err(cause) => found.push((line, Err(cause))),
        }
        Ok(())
    })?;
    Ok((found, survey.findings.notes))
}

fn read(file: impl AsRef<[u8]>) -> Result<Found> {
    Ok(read_with(file, &[], None)?.0)
}

pub(super) fn notes(file: impl AsRef<[u8]>) -> String {
    read_with(file, &[], None).unwrap().1.join("\n")
}

/// `LINE CODE URL` for a link, and `LINE CAUSE` for a bad row.
pub(super) fn outline(file: impl AsRef<[u8]>) -> Vec<String> {
    let shown = read(file).unwrap().into_iter().map(|(line, link)| match link {
        Ok(link) => format!("{line} {} {}", link.code.as_deref().unwrap_or("-"), link.url),
        Err(cause) => format!("{line} {}", cause.split(';').next().unwrap()),
    });
    shown.collect()
}

pub(super) fn links(file: impl AsRef<[u8]>) -> Vec<NewLink> {
    read(file).unwrap().into_iter().map(|(_, link)| link.unwrap()).collect()
}

pub(super) fn refusal(file: impl AsRef<[u8]>) -> String {
    format!("{:#}", read(file).unwrap_err())
}

#[test]
fn lines_are_counted_as_an_editor_does() {
    for end in ["\n", "\r\n", "\r"] {
        let file = "My links\n\ncode,url,title\n\na,https://a.example,\"two\nlines\"\n,,\nb,https://b.example,\nTotal,,2\n";
        assert_eq!(
            outline(file.replace('\n', end)),
            ["5 a https://a.example", "8 b https://b.example"]
        );
    }
}

#[test]
fn a_row_that_could_cut_its_url_short_is_refused_and_the_rest_are_read() {
    let long = "x".repeat(ROW_BYTES);
    let mut file = format!("code,url,title\na,https://a.example/1,2,\nb,\"https://b.example,\nc,{long},\nd,https://d.example,\n").into_bytes();
    file.extend(b"e,https://e.example/caf\xe9,\nf,https://f.exam");
    let expected = [
        "2 the row has 4 cells and the header 3",
        "3 a quote is never closed",
        "4 the row is too long",
        "5 d https://d.example",
        "6 the text is not UTF-8",
        "7 the file ends after 2 of this row's 3 cells",
    ];
    assert_eq!(outline(file), expected);
}

#[test]
fn a_list_keeps_the_commas_of_its_urls() {
    let list = "# mine\nhttps://a.example/?x=1,2;3\n\n\"https://b.example/1,2\"\n";
    let urls = |file: &str| links(file).into_iter().map(|link| link.url).collect::<Vec<_>>();
    let expected = ["https://a.example/?x=1,2;3", "https://b.example/1,2"];
    assert_eq!(urls(list), expected);
    assert_eq!(urls(&format!("URL\n{list}")), expected);
    assert_eq!(urls("url\nhttps://a.example/1,leaflet"), ["https://a.example/1,leaflet"]);
}

#[test]
fn a_table_without_a_header_is_not_taken_for_a_list() {
    for file in [
        "a,https://a.example\n",
        "https://s.example/a,https://a.example\n",
        "a,https://a.example,URL\n",
    ] {
        assert!(refusal(file).contains("header"), "{file}");
    }
    let stray = "https://a.example\nhttps://b.example\nhttps://c.example/1, poster\n";
    assert_eq!(outline(stray)[2], "3 the line seems to hold more than a URL");
}

#[test]
fn json_is_read_as_lines_an_array_or_pages() {
    let (a, b) =
        (r#"{"code":"a","url":"https://a.example"}"#, r#"{"url":"https://b.example","code":7}"#);
    for file in [
        format!("{a}\n{b}\n"),
        format!("[{a},\n{b}]"),
        format!("[{a}, // first\n{b},]\n```"),
        format!("{{\"total\":2,\"data\":[{a},\n{b}],\"next\":{{\"page\":null}}}}"),
        format!("{{\"links\":[{a}]}}\n{{\"links\":[{b}]}}"),
        format!("[{{\"links\":[{a}]}},\n{{\"shortUrls\":{{\"data\":[{b}]}}}}]"),
        format!("{{\"links\":{{\"link_1\":{a},\n\"link_2\":{b}}},\"stats\":{{}}}}"),
    ] {
        assert_eq!(outline(&file), ["1 a https://a.example", "2 7 https://b.example"], "{file}");
    }
    assert_eq!(outline(format!("{a}\n{{\"url\"\n{b}"))[2], "3 7 https://b.example");
    assert!(refusal(format!("[{a},\n{b}")).contains("line 2: the JSON ends too soon"));
}

#[test]
fn an_array_far_larger_than_the_window_is_read_whole() {
    let item = format!(r#"{{"url":"https://a.example/{}"}}"#, "x".repeat(1000));
    let count = 6 * ROW_BYTES / item.len();
    let page = format!(r#"{{"links":[{}]}}"#, vec![item; count].join(","));
    assert_eq!(links(&page).len(), count);
    assert_eq!(links(format!("[{page}]")).len(), count);
}

#[test]
fn one_clear_date_settles_the_order_of_all() {
    let file = |second: &str| {
        format!("url,created\nhttps://a.example,01/05/2024\nhttps://b.example,{second}\n")
    };
    let first = |second: &str| links(file(second))[0].created_at.unwrap().to_string();
    assert_eq!(first("13/05/2024"), "2024-05-01T00:00:00Z");
    assert_eq!(first("05/13/2024"), "2024-01-05T00:00:00Z");
    assert!(refusal(file("02/05/2024")).contains("\"01/05/2024\" on line 2"));
}

#[test]
fn the_short_url_mends_a_code_that_a_spreadsheet_changed() {
    let file = "shortCode,shortUrl,longUrl\n7,https://s.example/007,https://a.example\nb,https://old.example/go/b,https://b.example\n";
    assert_eq!(outline(file), ["2 007 https://a.example", "3 b https://b.example"]);
}

#[test]
fn hosts_clash_only_where_they_share_a_domain_and_differ_in_destination() {
    let file = |host: &str, url: &str| {
        format!("short url,url\none.example/a,https://a.example\n{host}/a,{url}\n")
    };
    assert_eq!(links(file("s.example", "https://b.example")).len(), 2);
    assert_eq!(links(file("two.example", "https://A.example/")).len(), 2);
    let refused = refusal(file("two.example", "https://b.example"));
    assert!(refused.contains("one.example/a (line 2) and two.example/a (line 3)"), "{refused}");
}

#[test]
fn a_code_that_a_spreadsheet_rewrote_is_refused() {
    let file = "code,url,utm_term\n1.00E+05,https://a.example,\n1e5,https://b.example,\nc,https://c.example,#REF!\n";
    let rewritten =
        |line, text| format!("{line} a spreadsheet has put \"{text}\" in place of what was there");
    let expected =
        [rewritten(2, "1.00E+05"), "3 1e5 https://b.example".into(), rewritten(4, "#REF!")];
    assert_eq!(outline(file), expected);
}

#[test]
fn a_code_that_is_marked_as_text_loses_the_mark() {
    let file = "code,url\n'007,https://a.example\n=\"008\",https://b.example\n";
    assert_eq!(outline(file), ["2 007 https://a.example", "3 008 https://b.example"]);
}

#[test]
fn json_values_of_the_wrong_shape_are_refused() {
    for code in ["1e5", "[\"a\"]", "{\"id\":1}"] {
        let found = read(format!(r#"[{{"url":"https://a.example","code":{code}}}]"#)).unwrap();
        assert!(found[0].1.as_ref().unwrap_err().contains("code"), "{found:?}");
    }
}

#[test]
fn a_file_that_lacks_an_apis_later_pages_says_so() {
    let shlink = |page: u8| {
        format!(
            r#"{{"shortUrls":{{"data":[],"pagination":{{"currentPage":{page},"pagesCount":2}}}}}}"#
        )
    };
    let kutt = r#"{"total":11,"limit":10,"skip":0,"data":[]}"#;
    for file in [&shlink(1), kutt, r#"{"links":[],"pagination":{"next":"https://a.example"}}"#] {
        assert!(notes(file).contains("Fetch the others"), "{file}");
    }
    assert_eq!(notes(shlink(1) + &shlink(2)), "");
}

#[test]
fn dubs_codes_are_in_lower_case_unless_their_host_shows_that_case_matters() {
    let rows = ["a.example/Sale", "a.example/API", "b.example/aB", "b.example/Ab", "b.example/Cd"];
    let rows = rows.map(|short| format!("https://{short},https://example.com,0\n")).concat();
    let file = format!("Short link,Destination URL,Clicks\nhttps://a.example,,0\n{rows}");
    let codes: Vec<_> = links(file).into_iter().map(|link| link.code.unwrap()).collect();
    assert_eq!(codes, ["sale", "API", "aB", "Ab", "Cd"]);
}

#[test]
fn dubs_api_gives_roots_keys_in_any_script_and_links_that_were_closed() {
    let link = |key: &str, more: &str| {
        format!(
            r#"{{"domain":"d.example","key":"{key}","shortLink":"https://d.example/{key}","url":"https://a.example/?utm_source=a+b","utm_source":"a b"{more}}}"#
        ) + "\n"
    };
    let url = "https://a.example/?utm_source=a+b";
    let file = link("_root", "") + &link("xn--caf-dma", "");
    assert_eq!(outline(file), [format!("1 root {url}"), format!("2 café {url}")]);
    for closed in [r#","password":"open sesame""#, r#","disabledAt":"2024-05-01T12:00:00.000Z""#] {
        assert_eq!(links(link("a", closed))[0].disabled, Some(true), "{closed}");
        assert!(!outline(link("_root", closed))[0].starts_with("1 root"), "{closed}");
    }
}

/// The `dedupe_key` of each row.
fn keys(file: &str, dedupe: Option<bool>) -> Vec<String> {
    let (found, _) = read_with(file, &[], dedupe).unwrap();
    found.into_iter().filter_map(|(_, link)| link.unwrap().dedupe_key).collect()
}

#[test]
fn a_row_keeps_its_name_when_the_file_is_sorted_grows_or_gains_clicks() {
    let (leeds, york) = ("Leeds,https://a.example,", "York,https://a.example,");
    let first = keys(&format!("shop,url,clicks\n{leeds}1\n{york}1\n{york}1\n"), Some(false));
    let later = format!("Shop,URL,Clicks\nHull,https://a.example,\n{york}5\n{york}5\n{leeds}9\n");
    let later = keys(&later, Some(false));
    assert_eq!([&later[3], &later[1], &later[2]], [&first[0], &first[1], &first[2]]);
    assert!(first[0] != first[1] && first[1] != first[2] && !first.contains(&later[0]));
}

/// Clusters keep these names, so a change to them would make every rerun duplicate its links.
#[test]
fn the_names_of_rows_are_fixed() {
    let file = "shop,url,title,tags,expires,created\nYork,https://a.example,Sale,\"b, A\",2099-01-01,2024-05-01\n";
    assert_eq!(keys(file, None), ["import-38c2901159ea653aed1fb1ac6edd8ba5-0"]);
    assert_eq!(keys(file, Some(false)), ["import-c36bb02501597bd5635fa04587e54fcf-1"]);
}

#[test]
fn no_damage_to_a_file_causes_a_panic() {
    let table = "code;url;created;tags\n\"a\";https://a.example/é;1 May 2024 1:00 pm;[\"x\"]\n";
    let json =
        "{\"links\":[{\"link\":\"s.example/é\",\"target\":\"https://a.example\",\"hits\":1e3}]}";
    let mut readable = 0;
    for file in [table.as_bytes(), json.as_bytes()] {
        for at in 0..file.len() {
            let changed =
                b"\"\n;[:\xff".map(|byte| [&file[..at], &[byte], &file[at + 1..]].concat());
            readable += changed
                .iter()
                .map(Vec::as_slice)
                .chain([&file[..at]])
                .filter(|file| read(file).is_ok())
                .count();
        }
    }
    assert!(readable > 100, "{readable}");
}
