//! One thread that measures the children that have limits, and kills those that pass them.
//!
//! The kernel's own limits don't serve: a cgroup has to be delegated, a limit on address space
//! breaks V8 and the JVM, and one on processes does not bind root.

use std::{
    cmp::Reverse,
    io,
    sync::{Arc, OnceLock, Weak},
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};
use rustix::process::Pid;

use super::{
    system,
    table::{Process, Table},
};
use crate::process::{Class, Exceeded, Limits, Resource};

/// Between two looks at a child: the first while it is young, and the second from two seconds on.
const MIN_PAUSE: Duration = Duration::from_millis(10);
const MAX_PAUSE: Duration = Duration::from_millis(100);
/// The most that is added after a look that took long.
const MAX_REST: Duration = Duration::from_millis(400);

/// None until the thread has been started.
static WATCHED: Mutex<Option<Vec<Weak<Watched>>>> = Mutex::new(None);
static ADDED: Condvar = Condvar::new();

/// Watched until it is dropped.
pub struct Watched {
    guard: Pid,
    limits: Limits,
    started: Instant,
    pub exceeded: OnceLock<Exceeded>,
}

pub fn watch(guard: Pid, limits: Limits) -> io::Result<Arc<Watched>> {
    let watched = Arc::new(Watched {
        guard,
        limits,
        started: Instant::now(),
        exceeded: OnceLock::new(),
    });
    let mut all = WATCHED.lock();
    if all.is_none() {
        std::thread::Builder::new()
            .name("monitor".to_owned())
            .spawn(run)?;
    }
    all.get_or_insert_default().push(Arc::downgrade(&watched));
    ADDED.notify_one();
    Ok(watched)
}

fn run() {
    system::favour_this_thread();
    let (mut table, mut last_look, mut rest) = (Table::default(), Instant::now(), Duration::ZERO);
    loop {
        let all = wait_until_due(last_look, rest);
        let began = Instant::now();
        table.refresh();
        for class in [Class::Light, Class::Heavy] {
            for resource in [Resource::Processes, Resource::Memory] {
                enforce(&mut table, &all, class, resource);
            }
        }
        (last_look, rest) = (Instant::now(), (began.elapsed() * 3).min(MAX_REST));
    }
}

/// A quick command ends before its first look is due, and so costs none.
fn wait_until_due(last_look: Instant, rest: Duration) -> Vec<Arc<Watched>> {
    let due = |watched: Arc<Watched>| {
        let age = watched.started.elapsed();
        // On a busy machine every look takes long, and a young child may be growing fast.
        let pause = (age / 20).clamp(MIN_PAUSE, MAX_PAUSE) + rest.min(age / 20);
        last_look.max(watched.started) + pause
    };
    let mut lock = WATCHED.lock();
    loop {
        let all = lock.get_or_insert_default();
        all.retain(|watched| watched.strong_count() > 0);
        let alive = || all.iter().filter_map(Weak::upgrade);
        match alive().map(due).min() {
            Some(due) if due <= Instant::now() => return alive().collect(),
            Some(due) => _ = ADDED.wait_until(&mut lock, due),
            None => ADDED.wait(&mut lock),
        }
    }
}

fn enforce(table: &mut Table, all: &[Arc<Watched>], class: Class, resource: Resource) {
    let children: Vec<_> = all
        .iter()
        .filter(|child| child.limits.class == class && child.exceeded.get().is_none())
        .map(|child| (child, table.tree(child.guard)))
        .collect();
    let victims_by = |measure: fn(&[Process]) -> u64| {
        let usage = children.iter().map(|(child, tree)| Usage {
            used: measure(tree),
            limit: match resource {
                Resource::Memory => child.limits.memory_bytes,
                Resource::Processes => child.limits.processes,
            },
        });
        victims(&usage.collect::<Vec<_>>())
    };
    let victims = match resource {
        Resource::Processes => victims_by(|tree| tree.len() as u64),
        Resource::Memory if victims_by(system::memory_at_most).is_empty() => return,
        Resource::Memory => victims_by(system::memory),
    };
    for (index, limit, together) in victims {
        let (child, _) = children[index];
        let _ = child.exceeded.set(Exceeded {
            class,
            resource,
            limit,
            together,
        });
        table.kill_tree(child.guard);
    }
}

#[derive(Clone, Copy)]
struct Usage {
    used: u64,
    limit: u64,
}

/// Those over their own limit, and then the largest until the rest fit. Each comes with the limit
/// that ends it, and whether that is the one for all together.
fn victims(all: &[Usage]) -> Vec<(usize, u64, bool)> {
    let for_one = all.iter().map(|usage| usage.limit).max().unwrap_or(0);
    let for_all = for_one.saturating_add(for_one / 2);
    let mut total: u64 = all.iter().map(|usage| usage.used).sum();
    let mut order: Vec<_> = all.iter().enumerate().collect();
    order.sort_by_key(|(_, usage)| Reverse((usage.used > usage.limit, usage.used)));
    let mut victims = Vec::new();
    for (index, &Usage { used, limit }) in order {
        if used > limit {
            victims.push((index, limit, false));
        } else if total > for_all {
            victims.push((index, for_all, true));
        } else {
            break;
        }
        total -= used;
    }
    victims
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn as_few_are_ended_as_it_takes() {
        let among = |used: &[u64]| {
            let usage = used.iter().map(|&used| Usage { used, limit: 100 });
            victims(&usage.collect::<Vec<_>>())
        };
        assert_eq!(among(&[100, 50]), []);
        assert_eq!(among(&[90, 101, 60]), [(1, 100, false)]);
        assert_eq!(among(&[70, 90, 5, 80]), [(1, 150, true), (3, 150, true)]);
    }
}
