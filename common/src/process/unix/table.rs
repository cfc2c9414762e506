//! The machine's processes, and which of them descend from a guard.

use std::collections::{HashMap, HashSet};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::system;

/// A process that can't be stopped may fork for ever.
const MAX_STOP_ROUNDS: usize = 100;

#[derive(Clone, Copy)]
pub struct Process {
    pub id: Pid,
    pub parent: Option<Pid>,
    pub session: Option<Pid>,
}

/// Differs between two processes that have had the same id. None where the system has no such thing.
pub type Stamp = Option<u64>;

#[derive(Default)]
pub struct Table(HashMap<Pid, (Stamp, Process)>);

impl Table {
    /// Reads only those that are new, or have lost their parent.
    pub fn refresh(&mut self) {
        let listed: HashMap<Pid, Stamp> = system::list().collect();
        let known = |id: Pid| {
            let (stamp, process) = self.0.get(&id)?;
            (stamp.is_some() && listed.get(&id) == Some(stamp)).then_some(*process)
        };
        let has_parent = |process: &Process| process.parent.is_none_or(|id| known(id).is_some());
        let entries = listed.iter().filter_map(|(&id, &stamp)| {
            let process = known(id).filter(has_parent).or_else(|| system::read(id))?;
            Some((id, (stamp, process)))
        });
        self.0 = entries.collect();
    }

    /// The guard's descendants, and the others in its session with theirs.
    pub fn tree(&self, guard: Pid) -> Vec<Process> {
        let mut children: HashMap<Option<Pid>, Vec<Process>> = HashMap::new();
        let mut tree = Vec::new();
        for (_, process) in self.0.values().filter(|(_, process)| process.id != guard) {
            if [process.parent, process.session].contains(&Some(guard)) {
                tree.push(*process);
            } else {
                children.entry(process.parent).or_default().push(*process);
            }
        }
        let mut next = 0;
        while let Some(process) = tree.get(next) {
            tree.extend(children.remove(&Some(process.id)).unwrap_or_default());
            next += 1;
        }
        tree
    }

    /// Stops them all before it kills any, or a fork loop would fill each place that comes free.
    pub fn kill_tree(&mut self, guard: Pid) {
        let mut stopped = HashSet::new();
        for _ in 0..MAX_STOP_ROUNDS {
            let mut tree = self.tree(guard);
            tree.retain(|process| stopped.insert(process.id));
            if tree.is_empty() {
                break;
            }
            // No fork outruns a signal to a whole group, so those go first.
            for process in &tree {
                let _ = kill_process_group(process.id, Signal::STOP);
            }
            for process in &tree {
                let _ = kill_process(process.id, Signal::STOP);
            }
            self.refresh();
        }
        for id in stopped {
            let _ = kill_process_group(id, Signal::KILL);
            let _ = kill_process(id, Signal::KILL);
        }
    }
}

pub fn kill_tree(guard: Pid) {
    let mut table = Table::default();
    table.refresh();
    table.kill_tree(guard);
}
