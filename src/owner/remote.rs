//! The owner's app, as the gate serves it to a browser that it has signed in.

use std::sync::Arc;

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use http::HeaderMap;

use super::{
    Frontend, Level, Needs, Owner, api,
    approvals::{AnswerApproval, Stale},
};
use crate::{
    access::{
        approvals::{Approval, State},
        card::Choice,
    },
    gate::door::{self, Declined, OwnerApp, Visit, Visitor},
};

impl OwnerApp for Owner {
    fn file(&self, name: &str, headers: &HeaderMap) -> Response {
        api::guarded(api::file(door::PATH, name, headers))
    }

    fn call(
        self: Arc<Self>,
        name: String,
        body: Bytes,
        visit: Visit,
    ) -> BoxFuture<'static, Response> {
        let answer = async move {
            if name == api::SESSION {
                return Json(&visit.browser).into_response();
            }
            let frontend = Frontend::Door(visit.visitor.clone());
            match api::call(self, &name, &body, frontend).await {
                Ok(output) => Json(output).into_response(),
                Err(error) if matches!(error.downcast_ref(), Some(Needs(Level::FreshProof))) => {
                    visit.ask_for_proof()
                }
                Err(error) => api::refusal(&error),
            }
        };
        answer.map(api::guarded).boxed()
    }

    fn answer(
        self: Arc<Self>,
        id: String,
        choice: &Choice,
        was: Option<State>,
        visitor: Visitor,
    ) -> Result<Approval, Declined> {
        let action = AnswerApproval {
            id,
            answer: choice.answer,
            registries: choice.registries,
            was,
        };
        match self.perform_here(action, &Frontend::Door(visitor)) {
            Ok(shown) => Ok(shown.approval),
            Err(error) if error.is::<Stale>() || error.is::<Needs>() => {
                Err(Declined::Refused(error.to_string()))
            }
            Err(error) => Err(Declined::Failed(error)),
        }
    }
}
