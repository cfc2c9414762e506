//! macOS and Windows: input through enigo, and screenshots by the system's own programs.

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use edgeward_common::process::Command;
use enigo::{Axis, Coordinate, Direction, Enigo, Keyboard, Mouse, NewConError, Settings};
use image::RgbImage;

use super::{Button, Key};

const CAPTURE_TIME: Duration = Duration::from_secs(20);
const WINDOWS_CAPTURE: &str = "Add-Type -AssemblyName System.Windows.Forms, System.Drawing; \
    Add-Type -Name Dpi -Namespace Native -MemberDefinition ('[DllImport(' + [char]34 + 'user32.dll' + [char]34 + ')] public static extern bool SetProcessDPIAware();'); \
    [void][Native.Dpi]::SetProcessDPIAware(); \
    $area = [Windows.Forms.Screen]::PrimaryScreen.Bounds; \
    $picture = New-Object Drawing.Bitmap $area.Width, $area.Height; \
    [Drawing.Graphics]::FromImage($picture).CopyFromScreen($area.Location, [Drawing.Point]::Empty, $area.Size); \
    $picture.Save($env:PICTURE, [Drawing.Imaging.ImageFormat]::Png)";

#[cfg(target_os = "macos")]
#[allow(unsafe_code)]
#[link(name = "CoreGraphics", kind = "framework")]
unsafe extern "C" {
    safe fn CGPreflightScreenCaptureAccess() -> bool;
    safe fn CGMainDisplayID() -> u32;
    safe fn CGDisplayPixelsWide(display: u32) -> usize;
    safe fn CGDisplayPixelsHigh(display: u32) -> usize;
}

/// It holds no connection, since macOS gives none without a permission that screenshots don't need.
pub struct Desktop;

fn input() -> anyhow::Result<Enigo> {
    let settings = Settings {
        open_prompt_to_get_permissions: false,
        ..Settings::default()
    };
    Enigo::new(&settings).map_err(|error| match error {
        NewConError::NoPermission => anyhow!(
            "macOS does not let edgeward use the mouse and keyboard. Allow it, or the terminal that runs it, under System Settings, Privacy & Security, Accessibility, and restart it."
        ),
        other => anyhow!("edgeward can't reach the desktop ({other}). Start it in your signed-in session."),
    })
}

impl Desktop {
    pub fn open() -> anyhow::Result<Self> {
        let (width, height) = Self.size()?;
        ensure!(
            width > 0 && height > 0,
            "edgeward has no display. Start it in your signed-in session."
        );
        Ok(Self)
    }

    pub fn check_screenshots(&self) -> anyhow::Result<()> {
        // Without it, a screenshot shows only the wallpaper.
        #[cfg(target_os = "macos")]
        ensure!(
            CGPreflightScreenCaptureAccess(),
            "macOS does not let edgeward see the screen. Allow it, or the terminal that runs it, under System Settings, Privacy & Security, Screen Recording, and restart it."
        );
        Ok(())
    }

    pub fn check_control(&self) -> anyhow::Result<()> {
        input().map(drop)
    }

    /// Of the main display, in the units of [`Self::point_at`].
    #[cfg(target_os = "macos")]
    pub fn size(&self) -> anyhow::Result<(u32, u32)> {
        let main = CGMainDisplayID();
        Ok((
            CGDisplayPixelsWide(main).try_into()?,
            CGDisplayPixelsHigh(main).try_into()?,
        ))
    }

    /// Of the main display, in the units of [`Self::point_at`].
    #[cfg(not(target_os = "macos"))]
    pub fn size(&self) -> anyhow::Result<(u32, u32)> {
        let (width, height) = input()?.main_display()?;
        Ok((width.try_into()?, height.try_into()?))
    }

    pub fn screenshot(&self) -> anyhow::Result<RgbImage> {
        let scratch = tempfile::tempdir()?;
        edgeward_common::private::restrict_dir(scratch.path())?;
        let file = scratch.path().join("screen.png");
        let mut command;
        if cfg!(windows) {
            let system = std::env::var_os("SYSTEMROOT").context("SYSTEMROOT is not set.")?;
            command = Command::new(
                std::path::Path::new(&system)
                    .join(r"System32\WindowsPowerShell\v1.0\powershell.exe"),
            );
            command.args(["-NoProfile", "-NonInteractive", "-Command", WINDOWS_CAPTURE]);
            command.env("SYSTEMROOT", system).env("PICTURE", &file);
            command
                .env("TEMP", scratch.path())
                .env("TMP", scratch.path());
        } else {
            command = Command::new("/usr/sbin/screencapture");
            command.args(["-x", "-m", "-t", "png"]).arg(&file);
        }
        let said = tokio::runtime::Handle::current().block_on(command.capture(CAPTURE_TIME))?;
        let picture = image::open(&file).with_context(|| {
            let said = edgeward_common::text::printable(&said.stderr, 200);
            format!(
                "The screen can't be captured, as when it is locked or nobody is signed in. {said}"
            )
        });
        Ok(picture?.into_rgb8())
    }

    pub fn point_at(&mut self, (x, y): (u32, u32)) -> anyhow::Result<()> {
        Ok(input()?.move_mouse(x.try_into()?, y.try_into()?, Coordinate::Abs)?)
    }

    pub fn click(&mut self, button: Button, times: u8) -> anyhow::Result<()> {
        let button = match button {
            Button::Left => enigo::Button::Left,
            Button::Middle => enigo::Button::Middle,
            Button::Right => enigo::Button::Right,
        };
        let mut input = input()?;
        Ok((0..times).try_for_each(|_| input.button(button, Direction::Click))?)
    }

    /// In steps of the wheel.
    pub fn scroll(&mut self, right: i32, down: i32) -> anyhow::Result<()> {
        let mut input = input()?;
        input.scroll(down, Axis::Vertical)?;
        Ok(input.scroll(right, Axis::Horizontal)?)
    }

    /// If this fails halfway, enigo lets go of the keys when it is dropped.
    pub fn press(&mut self, chord: &[Key]) -> anyhow::Result<()> {
        let (mut input, keys) = (input()?, chord.iter().copied().map(native));
        keys.clone()
            .try_for_each(|key| input.key(key, Direction::Press))?;
        Ok(keys
            .rev()
            .try_for_each(|key| input.key(key, Direction::Release))?)
    }

    /// Stops early once `goes_on` says no.
    pub fn type_text(&mut self, text: &str, goes_on: impl Fn() -> bool) -> anyhow::Result<()> {
        let mut input = input()?;
        let mut lines = text.split_inclusive('\n').take_while(|_| goes_on());
        Ok(lines.try_for_each(|line| input.text(line))?)
    }
}

fn native(key: Key) -> enigo::Key {
    use enigo::Key::*;
    match key {
        Key::Control => Control,
        Key::Shift => Shift,
        Key::Alt => Alt,
        Key::Meta => Meta,
        Key::Enter => Return,
        Key::Tab => Tab,
        Key::Escape => Escape,
        Key::Backspace => Backspace,
        Key::Delete => Delete,
        Key::Home => Home,
        Key::End => End,
        Key::PageUp => PageUp,
        Key::PageDown => PageDown,
        Key::Up => UpArrow,
        Key::Down => DownArrow,
        Key::Left => LeftArrow,
        Key::Right => RightArrow,
        Key::Function(number) => {
            [F1, F2, F3, F4, F5, F6, F7, F8, F9, F10, F11, F12][usize::from(number) - 1]
        }
        Key::Char(' ') => Space,
        Key::Char(letter) => Unicode(letter),
    }
}
