//! Writes `types.d.ts`, against which `tsc` checks the panel's scripts.

use std::{any::TypeId, collections::BTreeMap, fs};

use regex::Regex;
use ts_rs::{Config, TS, TypeVisitor};

use super::{edge_form, forms};
use crate::owner::{
    Action, activity, approvals, callbacks, changes, clients, commands, compare, connect, devices,
    edge, folders, health, network, notify, operations, providers, runs, settings, status, tasks,
    tokens,
};

const FILE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/src/owner/panel/assets/types.d.ts"
);
const RENEW: &str = "UPDATE_TYPES=1 cargo test --bin edgeward typescript";

struct Declarations {
    config: Config,
    types: BTreeMap<String, (TypeId, String)>,
    actions: String,
}

impl Declarations {
    fn add<A: Action<Output: TS>>(&mut self) -> &mut Self {
        self.add_named::<A::Output>(A::NAME)
    }

    fn add_named<Output: TS + 'static>(&mut self, name: &str) -> &mut Self {
        self.visit::<Output>();
        self.actions += &format!("  {name:?}: {};\n", Output::name(&self.config));
        self
    }

    /// One line for each type, without the fields' comments.
    fn text(&self) -> String {
        let comment = Regex::new(r"(?s)\s*/\*\*.*?\*/\s*").unwrap();
        let mut text = format!("// Generated from the Rust types by `{RENEW}`.\n\n");
        for (_, declaration) in self.types.values() {
            text += &format!("export {}\n", comment.replace_all(declaration, " "));
        }
        text + &format!("\nexport interface Actions {{\n{}}}\n", self.actions)
    }
}

impl TypeVisitor for Declarations {
    fn visit<T: TS + 'static + ?Sized>(&mut self) {
        T::visit_generics(self);
        // Only types with a declaration of their own have one.
        if T::output_path().is_some() {
            let (name, id) = (T::ident(&self.config), TypeId::of::<T>());
            match self.types.insert(name.clone(), (id, T::decl(&self.config))) {
                Some((other, _)) => assert_eq!(other, id, "two types are named {name}"),
                None => T::visit_dependencies(self),
            }
        }
    }
}

#[test]
fn the_panels_types_are_those_of_its_actions() {
    let mut declarations = Declarations {
        config: Config::new().with_large_int("number"),
        types: BTreeMap::new(),
        actions: String::new(),
    };
    declarations
        .add_named::<crate::gate::door::Browser>(crate::owner::api::SESSION)
        .add::<activity::ReadAudit>()
        .add::<approvals::AnswerApproval>()
        .add::<approvals::ListApprovals>()
        .add::<changes::ListChanges>()
        .add::<changes::ShowChange>()
        .add::<changes::UndoChange>()
        .add::<crate::owner::client_documents::EditDocuments>()
        .add::<clients::ChangeClient>()
        .add::<tokens::CreateToken>()
        .add::<clients::ListClients>()
        .add::<commands::AddCommand>()
        .add::<operations::EnableOperations>()
        .add::<commands::ListCommands>()
        .add::<operations::ListOperations>()
        .add::<commands::RemoveCommand>()
        .add::<tasks::CancelTask>()
        .add::<tasks::ListTasks>()
        .add::<tasks::ShowTask>()
        .add::<connect::GetCredentials>()
        .add::<connect::GetGuide>()
        .add::<devices::Invite>()
        .add::<devices::ListDevices>()
        .add::<devices::RemoveDevice>()
        .add::<devices::SetDoor>()
        .add::<folders::AddFolder>()
        .add::<folders::ListFolders>()
        .add::<folders::RemoveFolder>()
        .add::<folders::SetFolderAccess>()
        .add::<forms::AddTypedProvider>()
        .add::<forms::SetTypedSecrets>()
        .add::<compare::CompareChanges>()
        .add::<runs::ListRuns>()
        .add::<runs::ShowRun>()
        .add::<edge::SaveEdge>()
        .add::<network::ListNetwork>()
        .add::<network::AllowNetwork>()
        .add::<network::RemoveNetwork>()
        .add::<network::OpenPort>()
        .add::<network::ClosePort>()
        .add::<edge::RemoveEdge>()
        .add::<edge_form::KeptUploads>()
        .add::<edge_form::PickEdge>()
        .add::<health::GetHealth>()
        .add::<health::RunDoctor>()
        .add::<notify::AddTarget>()
        .add::<notify::ListTargets>()
        .add::<notify::RemoveTarget>()
        .add::<notify::SendTest>()
        .add::<notify::ShowLink>()
        .add::<providers::AcceptProvider>()
        .add::<providers::ListProviders>()
        .add::<providers::LogIn>()
        .add::<providers::LogOut>()
        .add::<crate::owner::desktop::TakeDesktop>()
        .add::<providers::ProviderTools>()
        .add::<providers::RemoveProvider>()
        .add::<callbacks::EditCallbacks>()
        .add::<settings::widening::Preview>()
        .add::<status::GetStatus>()
        .add::<status::SetPaused>();
    let text = declarations.text();
    if std::env::var_os("UPDATE_TYPES").is_some() {
        fs::write(FILE, &text).unwrap();
    }
    let saved = fs::read_to_string(FILE).unwrap();
    assert!(
        saved.lines().eq(text.lines()),
        "types.d.ts is stale. Run `{RENEW}`"
    );
}
