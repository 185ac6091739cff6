//! QR codes, read back by a real decoder.

use std::io::Cursor;

use linkraft_tests::links::url;
use serde_json::json;

use crate::single;

/// The image's width, and the text of its one QR code.
pub fn scan(png: &[u8]) -> (usize, String) {
    let mut decoder = png::Decoder::new(Cursor::new(png));
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    let mut reader = decoder.read_info().unwrap();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    let frame = reader.next_frame(&mut pixels).unwrap();
    let (width, height) = (frame.width as usize, frame.height as usize);
    let grey = |x: usize, y: usize| pixels[y * frame.line_size + x * frame.color_type.samples()];
    let mut image = rqrr::PreparedImage::prepare_from_greyscale(width, height, grey);
    let [grid] = &image.detect_grids()[..] else { panic!("not exactly one QR code") };
    (width, grid.decode().unwrap().1)
}

#[tokio::test]
async fn a_qr_code_holds_the_short_url() {
    let server = single().await;
    let http = &server.http;
    let link = http.new_link(json!({"url": url("menu"), "code": "menú/1"})).await;
    let qr = |query: &str| http.api("GET", &format!("/links/men%C3%BA%2F1/qr{query}"));

    let png = qr("?format=png&size=400").await.is(200);
    assert_eq!(png.header("content-type"), Some("image/png"));
    let (width, text) = scan(&png.body);
    assert_eq!(text, link.short_url);
    assert!((350..=450).contains(&width), "{width}");

    let svg = qr("").await.is(200);
    assert_eq!(svg.header("content-type"), Some("image/svg+xml"));
    assert!(svg.text().contains("<svg"));
    qr("?format=png&size=1000000").await.is_problem(422, "invalid_value");
    http.api("GET", "/links/unknown/qr").await.is_problem(404, "not_found");
}
