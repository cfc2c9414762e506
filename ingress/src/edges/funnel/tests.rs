//! The plan against a model of Tailscale that the user changes too.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr, SocketAddr},
};

use jiff::{SignedDuration, Timestamp};
use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use super::{
    ledger::Ledger,
    node::Node,
    plan::{Change, Target, View},
    serve::{Handler, Listener, ServeConfig, Site, site_key},
};
use crate::{Origin, Repair, origin::leads_to_gate};

const SOCKET: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 29_170);

#[derive(Clone, Debug)]
enum Step {
    /// `tailscale funnel` if public, else `tailscale serve`.
    UserSets {
        path: &'static str,
        target: &'static str,
        public: bool,
    },
    UserRemoves(&'static str),
    Allow(bool),
    /// After a crash, on this port.
    Restart(u16),
    Publish,
    Park,
    Withdraw,
    Repair(Repair),
}

struct World {
    node: Node,
    gate: SocketAddr,
    ledger: Ledger,
    now: Timestamp,
    /// By path: the handler, and whether the user made it.
    handlers: BTreeMap<String, (Handler, bool)>,
    public: bool,
    /// What a toggle took from the user, and must put back.
    lifted: Option<Handler>,
    /// The user's handler that ours stands in for.
    borrowed: Option<Handler>,
}

impl World {
    fn new() -> Self {
        let node = Node {
            origin: Origin::parse("box.tail0.ts.net").unwrap(),
            allowed: true,
            online: true,
            fetching_certificate: false,
            bad_version: None,
            key_expiry: None,
        };
        let (gate, now) = (([127, 0, 0, 1], 9999).into(), Timestamp::UNIX_EPOCH);
        Self {
            node,
            gate,
            now,
            ledger: Ledger::default(),
            handlers: BTreeMap::new(),
            public: false,
            lifted: None,
            borrowed: None,
        }
    }

    fn config(&self) -> ServeConfig {
        let site = site_key(&self.node.origin);
        let handlers = self
            .handlers
            .iter()
            .map(|(path, (handler, _))| (path.clone(), handler.clone()));
        ServeConfig {
            tcp: Some([("443".into(), Listener { https: true })].into()),
            web: Some(
                [(
                    site.clone(),
                    Site {
                        handlers: Some(handlers.collect()),
                    },
                )]
                .into(),
            ),
            allow_funnel: Some([(site, self.public)].into()),
            foreground: None,
        }
    }

    fn remove(&mut self, path: &str) {
        self.handlers.remove(path);
        self.borrowed.take_if(|_| path == "/");
        self.public &= !self.handlers.is_empty();
    }

    /// Plans as the product does, and checks the change against who really made what.
    fn act(&mut self, plan: impl Fn(&View) -> Option<Change>) -> Option<Change> {
        let config = self.config();
        self.ledger.forget_missing(&config, &self.node.origin);
        let view = View {
            node: &self.node,
            config: &config,
            ledger: &self.ledger,
            gate: self.gate,
            socket: SOCKET,
        };
        let change = plan(&view)?;
        self.ledger = view.ledger_for(&change);

        let (mut users, was_public) = (self.users_handlers(), self.public);
        let restored = self.lifted.take();
        users.extend(restored.clone().map(|handler| ("/".to_owned(), handler)));
        if change == Change::Remove && self.ledger.lifted.is_some() {
            self.lifted = users.remove("/");
        }
        match &change {
            Change::Public(_) if !self.node.allowed => {}
            Change::Public(target) | Change::Private(target) => {
                let mut users_root = users.get("/").cloned();
                let by_user = (users_root.take_if(|root| *root == target.handler())).is_some();
                self.borrowed = users_root;
                self.handlers
                    .insert("/".into(), (target.handler(), by_user));
                self.public = matches!(change, Change::Public(_));
                let is_ours = target
                    .handler()
                    .proxy
                    .is_none_or(|to| leads_to_gate(&to, SOCKET));
                assert!(by_user || is_ours, "{change:?} leads to the shared port");
            }
            Change::Remove => self.remove("/"),
        }
        assert_eq!(
            self.users_handlers(),
            users,
            "{change:?} changed a handler of the user's"
        );
        if self.public != was_public {
            assert!(
                users.keys().all(|path| path == "/"),
                "{change:?} changed who can see {users:?}"
            );
        }
        if self.public && !was_public && restored.is_none() {
            assert!(
                self.root_leads_to_gate(),
                "{change:?} published something else"
            );
        }
        self.ledger
            .forget_missing(&self.config(), &self.node.origin);
        Some(change)
    }

    fn users_handlers(&self) -> BTreeMap<String, Handler> {
        let made = self.handlers.iter().filter(|(_, (_, by_user))| *by_user);
        made.map(|(path, (handler, _))| (path.clone(), handler.clone()))
            .chain(self.borrowed.clone().map(|handler| ("/".into(), handler)))
            .collect()
    }

    fn root_leads_to_gate(&self) -> bool {
        let target = self
            .handlers
            .get("/")
            .and_then(|(handler, _)| handler.proxy.as_deref());
        target.is_some_and(|to| leads_to_gate(to, self.gate) || leads_to_gate(to, SOCKET))
    }

    /// Beside a public handler it takes the `funnel` command, which the tailnet no longer allows.
    fn cannot_give_back(&self) -> bool {
        self.borrowed.is_some() && self.public && self.handlers.len() > 1 && !self.node.allowed
    }

    fn publish(&mut self) -> Option<Change> {
        self.act(|view| view.to_publish().ok()?)
    }

    fn step(&mut self, step: Step) {
        self.now += SignedDuration::from_mins(20);
        let now = self.now;
        match step {
            Step::UserSets {
                path,
                target,
                public,
            } => {
                self.remove(path);
                let handler = Target::Proxy(target.into()).handler();
                self.handlers.insert(path.into(), (handler, true));
                self.public = public;
            }
            Step::UserRemoves(path) => self.remove(path),
            Step::Allow(allowed) => self.node.allowed = allowed,
            Step::Restart(port) => self.gate.set_port(port),
            Step::Publish => drop(self.publish()),
            Step::Park => {
                self.act(|view| view.to_park());
                let is_closed =
                    |(handler, by_user): &(Handler, bool)| *by_user || handler.proxy.is_none();
                assert!(
                    self.handlers.values().all(is_closed) || self.cannot_give_back(),
                    "our proxy outlived a clean stop"
                );
            }
            Step::Withdraw => {
                self.act(|view| view.to_withdraw());
                let is_withdrawn = self.handlers.values().all(|(_, by_user)| *by_user);
                assert!(is_withdrawn || self.cannot_give_back());
            }
            Step::Repair(repair) => {
                if self.act(|view| view.to_repair(repair, now)) == Some(Change::Remove) {
                    assert!(self.handlers.is_empty(), "a toggle beside another handler");
                    self.ledger.count_toggle(now);
                    // Only the ledger and the configuration carry over, as after a crash.
                    self.act(|view| view.to_restore());
                    self.publish();
                    assert!(self.lifted.is_none() && self.ledger.lifted.is_none());
                    assert!(self.public && self.root_leads_to_gate());
                }
            }
        }
    }
}

fn step() -> impl Strategy<Value = Step> {
    let path = || select(vec!["/", "/wiki", "/mcp"]);
    let target = select(vec![
        "http://127.0.0.1:9999",
        "http://localhost:9999/",
        "http://127.0.0.1:3000",
    ]);
    prop_oneof![
        2 => (path(), target, any::<bool>()).prop_map(|(path, target, public)| Step::UserSets { path, target, public }),
        4 => path().prop_map(Step::UserRemoves),
        1 => prop::bool::weighted(0.7).prop_map(Step::Allow),
        1 => select(vec![9999, 3000]).prop_map(Step::Restart),
        4 => Just(Step::Publish),
        2 => Just(Step::Park),
        1 => Just(Step::Withdraw),
        2 => select(vec![Repair::Reapply, Repair::Toggle]).prop_map(Step::Repair),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(3), ..ProptestConfig::default() })]

    #[test]
    fn foreign_handlers_are_never_touched_and_funnel_converges(steps in prop::collection::vec(step(), 0..40)) {
        let mut world = World::new();
        steps.into_iter().for_each(|step| world.step(step));

        world.node.allowed = true;
        world.users_handlers().keys().for_each(|path| world.remove(path));
        world.publish();
        prop_assert!(world.public && world.root_leads_to_gate());
        prop_assert_eq!(world.publish(), None);
    }
}
