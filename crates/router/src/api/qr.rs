//! A link's short URL as a QR code.

use hyper::StatusCode;
use linkraft_core::api::Role;
use linkraft_core::problem::{Cause, Problem};
use qrcode::render::svg;
use qrcode::{Color, QrCode};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::Reply;
use super::caller::Caller;
use super::reply::bytes;

const SIZES: std::ops::RangeInclusive<u32> = 32..=4096;
const DEFAULT_SIZE: u32 = 512;
/// The blank border that scanners need, in modules.
const QUIET_ZONE: usize = 4;

#[derive(Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    Svg,
    Png,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct QrQuery {
    /// Left out, the key's own domain, else `default`.
    domain: Option<String>,
    /// `svg` if left out.
    #[param(inline)]
    format: Option<Format>,
    /// The least width in pixels, 512 if left out. Modules are whole pixels, so it can be more.
    #[param(minimum = 32, maximum = 4096)]
    size: Option<u32>,
}

fn png_of(code: &QrCode, least_size: usize) -> Result<Vec<u8>, png::EncodingError> {
    let modules = code.width() + 2 * QUIET_ZONE;
    let scale = least_size.div_ceil(modules);
    let size = modules * scale;
    let inside =
        |module: usize| module.checked_sub(QUIET_ZONE).filter(|&place| place < code.width());
    let mut pixels = Vec::new();
    for y in 0..modules {
        let mut row = vec![0xff_u8; size.div_ceil(8)];
        for x in (0..size)
            .filter(|x| inside(x / scale).zip(inside(y)).is_some_and(|at| code[at] == Color::Dark))
        {
            row[x / 8] &= !(0x80 >> (x % 8));
        }
        pixels.extend(row.repeat(scale));
    }
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, size as u32, size as u32);
    encoder.set_color(png::ColorType::Grayscale);
    encoder.set_depth(png::BitDepth::One);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&pixels)?;
    writer.finish().map(|()| file)
}

/// Draw a link's QR code
#[utoipa::path(get, path = "/api/v1/links/{code}/qr", operation_id = "getQrCode", params(("code" = String, Path), QrQuery), responses(
    (status = 200, description = "The image", content(("image/svg+xml"), ("image/png"))),
))]
pub async fn get(mut caller: Caller) -> Reply {
    let query: QrQuery = caller.needs(Role::Read)?;
    let size = query.size.unwrap_or(DEFAULT_SIZE);
    if !SIZES.contains(&size) {
        return Err(Problem::invalid(
            "size",
            format!("size is {} to {} pixels", SIZES.start(), SIZES.end()),
        )
        .into());
    }
    let link = caller.live_link(query.domain.as_deref()).await?;
    let undrawable = |error: &dyn std::fmt::Display| {
        Cause::InvalidValue.because(format!("cannot draw this short URL: {error}"))
    };
    let draw = move || {
        let code = QrCode::new(&link.short_url).map_err(|error| undrawable(&error))?;
        Ok::<_, Problem>(match query.format.unwrap_or_default() {
            Format::Svg => bytes(
                StatusCode::OK,
                "image/svg+xml",
                code.render::<svg::Color<'_>>().min_dimensions(size, size).build(),
            ),
            Format::Png => bytes(
                StatusCode::OK,
                "image/png",
                png_of(&code, size as usize).map_err(|error| undrawable(&error))?,
            ),
        })
    };
    Ok(tokio::task::spawn_blocking(|| linkraft_supervisor::panics::isolated_blocking(draw))
        .await
        .map_err(|error| undrawable(&error))??)
}
