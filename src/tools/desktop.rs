//! `desktop`.

use std::{
    io::Cursor,
    sync::{Arc, LazyLock},
};

use anyhow::{Context, anyhow, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use edgeward_common::text::printable;
use image::{ImageFormat, imageops};
use rmcp::model::ContentBlock;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Semaphore;

use super::{Call, Effect, Reply, Tool, ToolError};
use crate::{
    access::permit::{Principal, Profile},
    platform::desktop::{Button, Desktop, Key},
};

/// Chats shrink a larger picture by themselves, and the model's coordinates would then be off.
const LARGEST_PICTURE: (f64, f64) = (1366.0, 800.0);
/// Past this, JPEG is sent.
const MAX_PNG_BYTES: usize = 700_000;
const MAX_TEXT_CHARS: usize = 5_000;
const MAX_SCROLL_STEPS: u32 = 50;

/// There is one mouse and one keyboard.
static TURN: LazyLock<Arc<Semaphore>> = LazyLock::new(|| Arc::new(Semaphore::new(1)));

#[derive(Deserialize, JsonSchema)]
pub struct UseDesktop {
    action: Action,
    /// In the screenshot's pixels.
    x: Option<u32>,
    y: Option<u32>,
    button: Option<Button>,
    double: Option<bool>,
    /// What to type, or keys such as `ctrl+s`.
    text: Option<String>,
    /// Wheel steps; negative goes back.
    down: Option<i32>,
    right: Option<i32>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Action {
    Screenshot,
    Click,
    Type,
    Key,
    Scroll,
}

impl Tool for UseDesktop {
    const NAME: &'static str = "desktop";
    const TITLE: &'static str = "Use the desktop";
    const DESCRIPTION: &'static str = "Sees and drives the owner's screen. Take a screenshot before and after acting. Nothing here can be undone.";
    const EFFECT: Effect = Effect::Runs;
    const PROFILE: Profile = Profile::Observe;
    const KEEPS_ZEROS: bool = true;

    fn is_for(client: &Principal) -> bool {
        client.desktop.any()
    }

    /// What is typed may be a password.
    fn subject(&self) -> String {
        let (action, text) = (self.action, self.text.as_deref().unwrap_or_default());
        match (action, self.x.zip(self.y)) {
            (Action::Type, _) => format!("type {} characters", text.chars().count()),
            (Action::Key, _) if text.chars().count() > 1 => format!("key {text}"),
            (_, Some((x, y))) => format!("{action} at {x},{y}"),
            _ => action.to_string(),
        }
    }

    async fn run(self, call: Call) -> Result<Reply, ToolError> {
        self.admit(call.permit.principal())?;
        call.blocking_in_turn(&TURN, move |call| {
            let done = self.perform(|| !call.cancel.is_cancelled());
            done.map_err(|error| ToolError::Failed(format!("{error:#}")))
        })
        .await
    }
}

impl UseDesktop {
    fn admit(&self, client: &Principal) -> Result<(), ToolError> {
        let (is_given, right) = match self.action {
            Action::Screenshot => (client.desktop.screenshots, "screenshots"),
            _ => (client.desktop.control, "control"),
        };
        if !is_given {
            return Err(ToolError::Refused(format!(
                "This connection has not been given {right} of the desktop. Only the owner can give that, on the machine: `edgeward desktop give {} --{right}`.",
                client.grant
            )));
        }
        if self.action != Action::Screenshot && !client.may_use(Profile::Operate) {
            let why = "This connection has the `observe` profile, so it can't control the desktop.";
            return Err(ToolError::Refused(why.to_owned()));
        }
        Ok(())
    }

    fn perform(&self, goes_on: impl Fn() -> bool) -> anyhow::Result<Reply> {
        let mut desktop = Desktop::open()?;
        let screen = desktop.size()?;
        if self.action == Action::Screenshot {
            desktop.check_screenshots()?;
            return screenshot(&desktop, screen);
        }
        desktop.check_control()?;
        // Models write 0 for what they mean to leave out.
        let is_meant = self.action == Action::Click || (self.x, self.y) != (Some(0), Some(0));
        let place = self.place(screen)?.filter(|_| is_meant);
        let text = || {
            self.text
                .as_deref()
                .with_context(|| format!("`{}` needs `text`.", self.action))
        };
        ensure!(
            place.is_none() || matches!(self.action, Action::Click | Action::Scroll),
            "`{}` goes to the window that has the focus. Click there first, and leave out `x` and `y`.",
            self.action
        );
        match self.action {
            Action::Click => {
                desktop.point_at(place.context("`click` needs `x` and `y`.")?)?;
                let times = if self.double == Some(true) { 2 } else { 1 };
                desktop.click(self.button.unwrap_or_default(), times)?;
            }
            Action::Scroll => {
                let (right, down) = (self.right.unwrap_or(0), self.down.unwrap_or(0));
                ensure!(
                    (1..=MAX_SCROLL_STEPS).contains(&right.unsigned_abs().max(down.unsigned_abs())),
                    "`scroll` needs `down` or `right`, of at most {MAX_SCROLL_STEPS} steps."
                );
                place.map(|place| desktop.point_at(place)).transpose()?;
                desktop.scroll(right, down)?;
            }
            Action::Key => desktop.press(&Key::chord(text()?).map_err(|name| {
                anyhow!(
                    "There is no key `{}`. Join with +: ctrl, shift, alt, meta, enter, tab, escape, space, backspace, delete, home, end, pageup, pagedown, up, down, left, right, f1 to f12, or one character.",
                    printable(name, 40)
                )
            })?)?,
            Action::Type | Action::Screenshot => {
                let text = text()?.replace("\r\n", "\n");
                ensure!(text.chars().count() <= MAX_TEXT_CHARS, "Type at most {MAX_TEXT_CHARS} characters at once.");
                ensure!(
                    !text.contains(|c: char| c.is_control() && !"\n\t".contains(c)),
                    "The text holds a control character. Press such keys with `key`."
                );
                desktop.type_text(&text, goes_on)?;
            }
        }
        Ok(Reply::text("Done."))
    }

    /// On the screen, from where it is in a screenshot.
    fn place(&self, screen: (u32, u32)) -> anyhow::Result<Option<(u32, u32)>> {
        ensure!(
            self.x.is_some() == self.y.is_some(),
            "Give both `x` and `y`."
        );
        let (Some((x, y)), (width, height)) = (self.x.zip(self.y), shown_size(screen)) else {
            return Ok(None);
        };
        ensure!(
            x < width && y < height,
            "{x},{y} is outside the screenshot, which is {width} by {height}."
        );
        let middle = |at: u32, shown: u32, real: u32| (2 * at + 1) * real / (2 * shown);
        Ok(Some((
            middle(x, width, screen.0),
            middle(y, height, screen.1),
        )))
    }
}

fn shown_size((width, height): (u32, u32)) -> (u32, u32) {
    let (width, height) = (f64::from(width), f64::from(height));
    let scale = (LARGEST_PICTURE.0 / width)
        .min(LARGEST_PICTURE.1 / height)
        .min(1.0);
    (
        (width * scale).round().max(1.0) as u32,
        (height * scale).round().max(1.0) as u32,
    )
}

fn screenshot(desktop: &Desktop, screen: (u32, u32)) -> anyhow::Result<Reply> {
    let (mut picture, (width, height)) = (desktop.screenshot()?, shown_size(screen));
    if picture.dimensions() != (width, height) {
        picture = imageops::thumbnail(&picture, width, height);
    }
    let encoded = |format| {
        let mut bytes = Cursor::new(Vec::new());
        picture
            .write_to(&mut bytes, format)
            .map(|()| (bytes.into_inner(), format))
    };
    let (bytes, format) = match encoded(ImageFormat::Png)? {
        (bytes, _) if bytes.len() > MAX_PNG_BYTES => encoded(ImageFormat::Jpeg)?,
        small => small,
    };
    Ok(Reply::blocks(vec![
        ContentBlock::image(BASE64_STANDARD.encode(bytes), format.to_mime_type()),
        ContentBlock::text(format!("{width} by {height} pixels")),
    ]))
}
