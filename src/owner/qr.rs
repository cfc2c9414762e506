//! A link for the owner's phone.

use qrcode::{QrCode, render::svg};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

#[derive(Serialize, Deserialize, TS)]
pub struct QrLink {
    pub url: String,
    /// The URL as an SVG image.
    pub qr_code: String,
}

impl QrLink {
    pub fn new(url: String) -> anyhow::Result<Self> {
        let qr_code = QrCode::new(&url)?.render::<svg::Color>().build();
        Ok(Self { url, qr_code })
    }
}
