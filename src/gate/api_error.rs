//! The body of every refusal or failure that the owner's app or the command line is given.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::StatusCode;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct ApiError {
    pub error: String,
    /// For those that the app acts on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    /// What a passkey must sign for the same request to pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub challenge: Option<String>,
}

impl ApiError {
    pub fn new(error: impl ToString) -> Self {
        Self {
            error: error.to_string(),
            code: None,
            challenge: None,
        }
    }

    pub fn coded(code: &str, error: impl ToString) -> Self {
        Self {
            code: Some(code.to_owned()),
            ..Self::new(error)
        }
    }

    pub fn respond(self, status: StatusCode) -> Response {
        (status, Json(self)).into_response()
    }
}
