use std::io::Cursor;

use base64::{Engine, prelude::BASE64_STANDARD};
use image::{
    DynamicImage, GenericImageView, ImageEncoder, ImageFormat, Rgb, RgbImage, Rgba, RgbaImage,
    codecs::jpeg::JpegEncoder,
};
use serde_json::json;

use crate::support::{Mcp, World, assert_has};

fn encoded(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Vec::new();
    image
        .into()
        .write_to(Cursor::new(&mut bytes), format)
        .unwrap();
    bytes
}

pub async fn view(mcp: &Mcp, arguments: serde_json::Value) -> (DynamicImage, String) {
    let answer = mcp.call("read_image", arguments).await;
    let block = &answer.result["content"][0];
    let data = block["data"]
        .as_str()
        .unwrap_or_else(|| panic!("{}", answer.text));
    assert!(data.len() < 1_000_000);
    let format = ImageFormat::from_mime_type(block["mimeType"].as_str().unwrap()).unwrap();
    assert!(matches!(format, ImageFormat::Png | ImageFormat::Jpeg));
    (
        image::load_from_memory_with_format(&BASE64_STANDARD.decode(data).unwrap(), format)
            .unwrap(),
        answer.text,
    )
}

#[tokio::test]
async fn an_image_comes_upright_scaled_and_small() {
    let world = World::new();
    let left_is_black =
        RgbImage::from_fn(2000, 100, |x, _| Rgb([if x < 1000 { 0 } else { 255 }; 3]));
    let mut photo = Vec::new();
    let mut encoder = JpegEncoder::new(&mut photo);
    // One EXIF entry: orientation 6, which is a quarter turn clockwise.
    encoder
        .set_exif_metadata(
            b"MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0".to_vec(),
        )
        .unwrap();
    left_is_black.write_with_encoder(encoder).unwrap();
    world.write("photo.jpg", photo);
    let mut random = fastrand::Rng::with_seed(6);
    let noise = RgbaImage::from_fn(600, 600, |x, _| {
        Rgba([
            random.u8(..),
            random.u8(..),
            random.u8(..),
            if x < 50 { 0 } else { 255 },
        ])
    });
    world.write("noise.png", encoded(noise, ImageFormat::Png));
    let formats = [
        ImageFormat::Png,
        ImageFormat::Gif,
        ImageFormat::WebP,
        ImageFormat::Bmp,
        ImageFormat::Tiff,
    ];
    for format in formats {
        world.write(
            format!("{format:?}.jpg"),
            encoded(RgbImage::from_pixel(3, 2, Rgb([255, 0, 0])), format),
        );
    }
    let (_instance, mcp) = world.serve().await;

    let (photo, caption) = view(&mcp, json!({"path": "photo.jpg"})).await;
    assert_eq!(caption, "photo.jpg: 100x2000, shown at 78x1568");
    assert!(photo.get_pixel(39, 9)[0] < 20 && photo.get_pixel(39, 1560)[0] > 235);
    assert!(
        view(&mcp, json!({"path": "noise.png"}))
            .await
            .0
            .get_pixel(9, 9)[0]
            > 235
    );
    for format in formats {
        assert_eq!(
            view(&mcp, json!({"path": format!("{format:?}.jpg")}))
                .await
                .0
                .get_pixel(2, 1),
            Rgba([255, 0, 0, 255])
        );
    }
}

#[tokio::test]
async fn what_cannot_be_shown_gets_the_reason() {
    let world = World::new();
    world.write(
        "cut.png",
        &encoded(RgbImage::new(50, 50), ImageFormat::Png)[..50],
    );
    world.write("drawing.svg", "<svg/>");
    let mut vast = encoded(RgbImage::new(1, 1), ImageFormat::Bmp);
    vast[18..26].copy_from_slice(&[30_000u32.to_le_bytes(); 2].concat());
    world.write("vast.bmp", vast);
    let (_instance, mcp) = world.serve().await;
    for (path, why) in [
        ("cut.png", "damaged"),
        ("drawing.svg", "read_text_file"),
        ("vast.bmp", "too many pixels"),
    ] {
        assert_has(&mcp.err("read_image", json!({"path": path})).await, why);
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_phones_photo_and_a_faxs_second_page_are_shown() {
    let mut world = World::new();
    let red_and_black =
        RgbImage::from_fn(128, 64, |x, _| Rgb([if x < 64 { 255 } else { 0 }, 0, 0]));
    world.write("a.png", encoded(red_and_black, ImageFormat::Png));
    let script = "cd shared; heif-enc -o a.heic a.png
        gs -q -sDEVICE=tiffg4 -g64x64 -o fax.tif -c 'showpage clippath fill showpage'
        gs -q -sDEVICE=tiffg3 -o old.tif -c showpage";
    let (_instance, mcp) = world.serve().await;
    let mut shell = world.with_system_programs().program("sh");
    crate::support::Output::of(shell.args(["-ec", script]))
        .await
        .ok();

    for (page, brightness) in [(1, 255), (2, 0)] {
        let (fax, caption) = view(&mcp, json!({"path": "fax.tif", "page": page})).await;
        assert_eq!(caption, format!("fax.tif: 64x64, page {page} of 2"));
        assert_eq!(fax.get_pixel(9, 9)[0], brightness);
    }
    let old = mcp.err("read_image", json!({"path": "old.tif"})).await;
    assert_has(&old, "Group 3");
    let photo = json!({"path": "a.heic"});
    assert_has(
        &mcp.err("read_text_file", photo.clone()).await,
        "read_image",
    );
    assert_has(
        &mcp.err("read_image", photo.clone()).await,
        "libheif-examples",
    );
    let converter = crate::support::program("heif-convert");
    std::os::unix::fs::symlink(converter, world.bin.join("heif-convert")).unwrap();
    let (photo, caption) = view(&mcp, photo).await;
    assert_eq!(caption, "a.heic: 128x64");
    assert!(photo.get_pixel(9, 9)[0] > 235 && photo.get_pixel(120, 9)[0] < 20);
}
