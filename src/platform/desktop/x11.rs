//! X11, spoken directly, so that no system library is needed.

use std::collections::BTreeSet;

use anyhow::{Context, bail, ensure};
use image::RgbImage;
use x11rb::{
    connection::{Connection, RequestConnection},
    protocol::{
        xproto::{
            AtomEnum, BUTTON_PRESS_EVENT, BUTTON_RELEASE_EVENT, ConnectionExt as _, ImageFormat,
            ImageOrder, KEY_PRESS_EVENT, KEY_RELEASE_EVENT, MOTION_NOTIFY_EVENT, PropMode, Window,
        },
        xtest::{self, ConnectionExt as _},
    },
    rust_connection::RustConnection,
    wrapper::ConnectionExt as _,
};

use super::{Button, Key};

const WAYLAND: &str = "This is a Wayland session, which lets no program see or drive the others. Pick an X11 session, such as \"GNOME on Xorg\", on the login screen.";
const CAPS_LOCK: u32 = 0xffe5;
/// Bits of the keyboard's state.
const LOCK_MASK: u16 = 1 << 1;
const GROUP_MASK: u16 = 3 << 13;
/// A property of the root window, which lists the unused keys that edgeward has given symbols.
const BORROWED_KEYS: &[u8] = b"EDGEWARD_KEYS";

pub struct Desktop {
    x: RustConnection,
    root: Window,
}

impl Desktop {
    pub fn open() -> anyhow::Result<Self> {
        let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        ensure!(!is_set("WAYLAND_DISPLAY"), WAYLAND);
        let advice = "Start edgeward in the desktop's session. For the service, run `systemctl --user import-environment DISPLAY XAUTHORITY` there, and restart it.";
        ensure!(
            is_set("DISPLAY"),
            "edgeward has no display, since DISPLAY is not set. {advice}"
        );
        let (x, screen) = match RustConnection::connect(None) {
            Ok(connected) => connected,
            Err(error) => bail!("edgeward can't open its display ({error}). {advice}"),
        };
        // It would show and reach only some of the windows.
        ensure!(x.extension_information("XWAYLAND")?.is_none(), WAYLAND);
        let root = x.setup().roots[screen].root;
        Ok(Self { x, root })
    }

    pub fn check_screenshots(&self) -> anyhow::Result<()> {
        let (setup, depth) = (
            self.x.setup(),
            self.x.get_geometry(self.root)?.reply()?.depth,
        );
        let format = setup
            .pixmap_formats
            .iter()
            .find(|format| format.depth == depth);
        ensure!(
            matches!(depth, 24 | 32)
                && format.is_some_and(|format| format.bits_per_pixel == 32)
                && setup.image_byte_order == ImageOrder::LSB_FIRST,
            "The display has a colour depth of {depth} bits. Set it to 24."
        );
        Ok(())
    }

    pub fn check_control(&self) -> anyhow::Result<()> {
        let found = self.x.extension_information(xtest::X11_EXTENSION_NAME)?;
        found
            .map(drop)
            .context("The X server's XTEST extension is off. Turn it on in xorg.conf.")
    }

    /// In the units of [`Self::point_at`].
    pub fn size(&self) -> anyhow::Result<(u32, u32)> {
        let root = self.x.get_geometry(self.root)?.reply()?;
        Ok((root.width.into(), root.height.into()))
    }

    pub fn screenshot(&self) -> anyhow::Result<RgbImage> {
        let (width, height) = self.size()?;
        let asked = (self.x).get_image(
            ImageFormat::Z_PIXMAP,
            self.root,
            0,
            0,
            width as u16,
            height as u16,
            !0,
        );
        let pixels = asked?.reply()?.data;
        let rgb = pixels
            .chunks_exact(4)
            .flat_map(|bgr| [bgr[2], bgr[1], bgr[0]]);
        RgbImage::from_raw(width, height, rgb.collect()).context("The display gave a short image.")
    }

    fn send(&self, event: u8, detail: u8, (x, y): (u32, u32)) -> anyhow::Result<()> {
        let sent = (self.x).xtest_fake_input(
            event,
            detail,
            x11rb::CURRENT_TIME,
            self.root,
            x as i16,
            y as i16,
            0,
        );
        Ok(sent?.check()?)
    }

    pub fn point_at(&mut self, place: (u32, u32)) -> anyhow::Result<()> {
        self.send(MOTION_NOTIFY_EVENT, 0, place)
    }

    fn tap_button(&self, button: u8) -> anyhow::Result<()> {
        self.send(BUTTON_PRESS_EVENT, button, (0, 0))?;
        self.send(BUTTON_RELEASE_EVENT, button, (0, 0))
    }

    pub fn click(&mut self, button: Button, times: u8) -> anyhow::Result<()> {
        let button = match button {
            Button::Left => 1,
            Button::Middle => 2,
            Button::Right => 3,
        };
        (0..times).try_for_each(|_| self.tap_button(button))
    }

    /// In steps of the wheel.
    pub fn scroll(&mut self, right: i32, down: i32) -> anyhow::Result<()> {
        for (steps, back, on) in [(down, 4, 5), (right, 6, 7)] {
            let button = if steps < 0 { back } else { on };
            (0..steps.unsigned_abs()).try_for_each(|_| self.tap_button(button))?;
        }
        Ok(())
    }

    pub fn press(&mut self, chord: &[Key]) -> anyhow::Result<()> {
        let symbols = Vec::from_iter(chord.iter().copied().map(symbol));
        Keyboard::new(self, &symbols)?.press(&symbols)
    }

    /// Stops early once `goes_on` says no.
    pub fn type_text(&mut self, text: &str, goes_on: impl Fn() -> bool) -> anyhow::Result<()> {
        let symbols = Vec::from_iter(text.chars().map(Key::Char).map(symbol));
        let keyboard = Keyboard::new(self, &symbols)?;
        let mut letters = symbols.iter().take_while(|_| goes_on());
        letters.try_for_each(|letter| keyboard.press(&[*letter]))
    }
}

/// Its keysym.
fn symbol(key: Key) -> u32 {
    match key {
        Key::Backspace => 0xff08,
        Key::Tab | Key::Char('\t') => 0xff09,
        Key::Enter | Key::Char('\n') => 0xff0d,
        Key::Escape => 0xff1b,
        Key::Home => 0xff50,
        Key::Left => 0xff51,
        Key::Up => 0xff52,
        Key::Right => 0xff53,
        Key::Down => 0xff54,
        Key::PageUp => 0xff55,
        Key::PageDown => 0xff56,
        Key::End => 0xff57,
        Key::Function(number) => 0xffbd + u32::from(number),
        Key::Shift => 0xffe1,
        Key::Control => 0xffe3,
        Key::Alt => 0xffe9,
        Key::Meta => 0xffeb,
        Key::Delete => 0xffff,
        Key::Char(latin @ ..='\u{ff}') => latin.into(),
        Key::Char(other) => 0x0100_0000 + u32::from(other),
    }
}

/// Types any character: those that the layout lacks go on unused keys.
///
/// A program looks a key up only when it gets round to the event, and nothing tells when that is.
/// So those keys are set before the first press, and keep their symbols until a later call needs them.
struct Keyboard<'a> {
    desktop: &'a Desktop,
    /// Each key, with its symbols without and with Shift.
    layout: Vec<(u8, [u32; 2])>,
    had_caps_lock: bool,
}

impl<'a> Keyboard<'a> {
    fn new(desktop: &'a Desktop, wanted: &[u32]) -> anyhow::Result<Self> {
        let (x, setup, root) = (&desktop.x, desktop.x.setup(), desktop.root);
        let (first, last) = (setup.min_keycode, setup.max_keycode);
        let map = x.get_keyboard_mapping(first, last - first + 1)?.reply()?;
        let property = x.intern_atom(false, BORROWED_KEYS)?.reply()?.atom;
        let borrowed = x
            .get_property(false, root, property, AtomEnum::CARDINAL, 0, 64)?
            .reply()?
            .value;
        let state = u16::from(x.query_pointer(root)?.reply()?.mask);
        let (mut layout, mut spare) = (Vec::new(), Vec::new());
        let per_key = usize::from(map.keysyms_per_keycode.max(1));
        for (key, symbols) in (first..=last).zip(map.keysyms.chunks(per_key)) {
            if borrowed.contains(&key) || symbols.iter().all(|symbol| *symbol == 0) {
                spare.push(key);
            // With another layout switched on, only the keys that type nothing mean what the map says.
            } else if state & GROUP_MASK == 0 || (0xff00..=0xffff).contains(&symbols[0]) {
                layout.push((key, [symbols[0], symbols.get(1).copied().unwrap_or(0)]));
            }
        }
        let is_lacking = |symbol: &u32| layout.iter().all(|(_, symbols)| !symbols.contains(symbol));
        let lacking = Vec::from_iter(BTreeSet::from_iter(
            wanted.iter().copied().filter(is_lacking),
        ));
        ensure!(
            lacking.len() <= 2 * spare.len(),
            "Nothing was typed. The text has {} different characters that the keyboard's layout lacks, and one call can type {}. Send it in shorter parts.",
            lacking.len(),
            2 * spare.len()
        );
        if !lacking.is_empty() {
            x.change_property8(
                PropMode::REPLACE,
                root,
                property,
                AtomEnum::CARDINAL,
                &spare,
            )?
            .check()?;
        }
        for (key, pair) in spare.into_iter().zip(lacking.chunks(2)) {
            let symbols = [pair[0], pair[pair.len() - 1]];
            x.change_keyboard_mapping(1, key, 2, &symbols)?.check()?;
            layout.push((key, symbols));
        }
        let keyboard = Self {
            desktop,
            layout,
            had_caps_lock: state & LOCK_MASK != 0,
        };
        if keyboard.had_caps_lock {
            keyboard.press(&[CAPS_LOCK])?;
        }
        Ok(keyboard)
    }

    /// The key, and whether it needs Shift.
    fn find(&self, symbol: u32) -> anyhow::Result<(u8, bool)> {
        let found = [0, 1].into_iter().find_map(|level| {
            let (key, _) = self
                .layout
                .iter()
                .find(|(_, symbols)| symbols[level] == symbol)?;
            Some((*key, level == 1))
        });
        found.context("The keyboard's layout lacks a key that this needs.")
    }

    fn press(&self, symbols: &[u32]) -> anyhow::Result<()> {
        let mut keys = Vec::new();
        for wanted in symbols {
            let (key, needs_shift) = self.find(*wanted)?;
            if needs_shift {
                keys.push(self.find(symbol(Key::Shift))?.0);
            }
            keys.push(key);
        }
        let send = |event, key: &u8| self.desktop.send(event, *key, (0, 0));
        let pressed = keys.iter().try_for_each(|key| send(KEY_PRESS_EVENT, key));
        keys.iter()
            .rev()
            .try_for_each(|key| send(KEY_RELEASE_EVENT, key))
            .and(pressed)
    }
}

impl Drop for Keyboard<'_> {
    fn drop(&mut self) {
        if self.had_caps_lock {
            let _ = self.press(&[CAPS_LOCK]);
        }
    }
}
