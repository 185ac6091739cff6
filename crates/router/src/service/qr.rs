//! Drawing a link's short URL as a QR code.

use linkraft_core::problem::{Cause, Problem};
use linkraft_supervisor::panics::isolated_blocking;
use qrcode::render::svg;
use qrcode::{Color, QrCode};
use serde::Deserialize;
use utoipa::ToSchema;

use super::{Action, LinkName, Principal, Service};

const SIZES: std::ops::RangeInclusive<u32> = 32..=4096;
const DEFAULT_SIZE: u32 = 512;
/// The blank border that scanners need, in modules.
const QUIET_ZONE: usize = 4;

#[derive(Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum QrFormat {
    #[default]
    Svg,
    Png,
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

fn undrawable(error: impl std::fmt::Display) -> Problem {
    Cause::InvalidValue.because(format!("cannot draw this short URL: {error}"))
}

fn draw(url: &str, format: QrFormat, size: u32) -> Result<Vec<u8>, Problem> {
    let code = QrCode::new(url).map_err(undrawable)?;
    match format {
        QrFormat::Svg => {
            Ok(code.render::<svg::Color<'_>>().min_dimensions(size, size).build().into())
        }
        QrFormat::Png => png_of(&code, size as usize).map_err(undrawable),
    }
}

impl Service {
    /// The image file of a link's QR code. `size` is its least width in pixels.
    pub async fn qr_code(
        &self,
        principal: &mut Principal,
        name: LinkName<'_>,
        format: QrFormat,
        size: Option<u32>,
    ) -> Result<Vec<u8>, Problem> {
        principal.authorize(Action::ReadLinks)?;
        let size = size.unwrap_or(DEFAULT_SIZE);
        if !SIZES.contains(&size) {
            let detail = format!("size is {} to {} pixels", SIZES.start(), SIZES.end());
            return Err(Problem::invalid("size", detail));
        }
        let url = self.link(principal, name).await?.short_url;
        let work = move || isolated_blocking(|| draw(&url, format, size));
        tokio::task::spawn_blocking(work).await.map_err(undrawable)?
    }
}
