//! The call for a link's QR code.

use hyper::StatusCode;
use serde::Deserialize;
use utoipa::IntoParams;

use super::request::{ApiRequest, Reply};
use crate::http::response::bytes;
use crate::service::{Action, LinkName, QrFormat};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct QrQuery {
    /// Left out, the key's own domain, else `default`.
    domain: Option<String>,
    /// `svg` if left out.
    #[param(inline)]
    format: Option<QrFormat>,
    /// The least width in pixels, 512 if left out. Modules are whole pixels, so it can be more.
    #[param(minimum = 32, maximum = 4096)]
    size: Option<u32>,
}

/// Draw a link's QR code
#[utoipa::path(get, path = "/api/v1/links/{code}/qr", operation_id = "getQrCode", params(("code" = String, Path), QrQuery), responses(
    (status = 200, description = "The image", content(("image/svg+xml"), ("image/png"))),
))]
pub async fn get(request: ApiRequest) -> Reply {
    let (mut principal, QrQuery { domain, format, size }) =
        request.admit(Action::ReadLinks).await?;
    let name = LinkName { domain: domain.as_deref(), code: &request.path_segment(1) };
    let format = format.unwrap_or_default();
    let image = request.service().qr_code(&mut principal, name, format, size).await?;
    let content_type = match format {
        QrFormat::Svg => "image/svg+xml",
        QrFormat::Png => "image/png",
    };
    Ok(bytes(StatusCode::OK, content_type, image))
}
