//! The links that have been given out. They end with the instance.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, SystemTime},
};

use edgeward_common::secret::random_letters;
use parking_lot::Mutex;

use super::{Direction, upload::Upload};
use crate::{
    access::permit::Permit,
    tools::{ToolError, ToolState},
    workspace::{Fault, Layout, Target, Workspace, escaped},
};

const LIFE: Duration = Duration::from_secs(60 * 60);
/// An upload that goes on keeps its link alive.
const GRACE: Duration = Duration::from_secs(10 * 60);
const MAX_LINKS: usize = 200;

/// The oldest first.
#[derive(Clone, Default)]
pub struct Links(Arc<Mutex<VecDeque<Arc<Link>>>>);

pub struct Link {
    id: String,
    target: Target,
    pub direction: Direction,
    pub grant: String,
    /// By the wall clock, which goes on while a laptop sleeps.
    expires: Mutex<SystemTime>,
    /// The latest file.
    pub upload: Arc<tokio::sync::Mutex<Option<Upload>>>,
}

impl Link {
    fn is_live(&self) -> bool {
        SystemTime::now() < *self.expires.lock()
    }

    pub(super) fn keep_alive(&self) {
        let mut expires = self.expires.lock();
        *expires = (SystemTime::now() + GRACE).max(*expires);
    }
}

impl Links {
    /// Gives its id.
    pub(super) fn add(&self, target: Target, direction: Direction, grant: &str) -> String {
        let link = Arc::new(Link {
            id: random_letters(20),
            target,
            direction,
            grant: grant.to_owned(),
            expires: Mutex::new(SystemTime::now() + LIFE),
            upload: Arc::default(),
        });
        let (id, watched, links) = (link.id.clone(), Arc::downgrade(&link), self.clone());
        // An upload that was given up holds room on the disk until its link goes.
        tokio::spawn(async move {
            while watched.strong_count() > 0 {
                tokio::time::sleep(GRACE).await;
                links.0.lock().retain(|link| link.is_live());
            }
        });
        let mut links = self.0.lock();
        if links.len() >= MAX_LINKS {
            links.pop_front();
        }
        links.push_back(link);
        id
    }

    pub fn find(&self, id: &str) -> Option<Arc<Link>> {
        let links = self.0.lock();
        let found = links.iter().find(|link| link.id == id && link.is_live());
        found.cloned()
    }
}

/// A link that its client may still use.
pub struct Pass {
    pub link: Arc<Link>,
    pub permit: Permit,
    pub(super) layout: Arc<Layout>,
    pub(super) state: Arc<ToolState>,
}

impl Pass {
    /// `workspace` is the whole one, as it is now. Blocks.
    pub fn new(
        link: Arc<Link>,
        permit: Permit,
        workspace: &Workspace,
        state: Arc<ToolState>,
    ) -> Result<Self, ToolError> {
        let layout = match &permit.principal().folders[..] {
            [] => workspace.layout(),
            folders => workspace.narrowed(folders).layout(),
        };
        let typed = escaped(link.target.real().as_os_str());
        if link.direction.resolve(&layout, &typed)? != link.target {
            return Err(layout.failure(&link.target, Fault::ChangedMeanwhile).into());
        }
        Ok(Self {
            link,
            permit,
            layout,
            state,
        })
    }

    pub fn target(&self) -> &Target {
        &self.link.target
    }

    /// For the owner, who must see where it really is.
    pub fn path(&self) -> String {
        escaped(self.target().real().as_os_str()).into_owned()
    }
}
