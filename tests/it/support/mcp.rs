//! A bare MCP client, for tests that look at exact answers. The official ones are in `tests/clients`.

use serde_json::{Value, json};

#[derive(Clone)]
pub struct Mcp {
    pub http: reqwest::Client,
    pub url: String,
    pub token: String,
}

#[derive(Debug)]
pub struct Answer {
    pub is_error: bool,
    /// All text blocks, joined by newlines.
    pub text: String,
    pub result: Value,
}

impl Mcp {
    pub fn new(origin: &str, token: &str) -> Self {
        Self {
            http: super::http(),
            url: format!("{origin}/mcp"),
            token: token.to_owned(),
        }
    }

    /// A request that a test can add to before it sends it.
    pub fn post(&self, message: &Value) -> reqwest::RequestBuilder {
        self.http
            .post(&self.url)
            .bearer_auth(&self.token)
            .json(message)
    }

    pub fn request(&self, method: &str, params: Value) -> reqwest::RequestBuilder {
        self.post(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
    }

    /// The HTTP status of a `tools/list`.
    pub async fn status(&self) -> u16 {
        self.request("tools/list", json!({}))
            .send()
            .await
            .unwrap()
            .status()
            .as_u16()
    }

    /// The whole JSON-RPC response.
    pub async fn rpc(&self, method: &str, params: Value) -> Value {
        let response = self.request(method, params).send().await.unwrap();
        assert_eq!(response.status(), 200, "{method}");
        response.json().await.unwrap()
    }

    pub async fn tools(&self) -> Vec<Value> {
        self.rpc("tools/list", json!({})).await["result"]["tools"]
            .as_array()
            .unwrap()
            .clone()
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Answer {
        let mut response = self
            .rpc("tools/call", json!({"name": tool, "arguments": arguments}))
            .await;
        let blocks = response["result"]["content"]
            .as_array()
            .unwrap_or_else(|| panic!("{response}"));
        let text = blocks
            .iter()
            .filter_map(|block| block["text"].as_str())
            .collect::<Vec<_>>()
            .join("\n");
        Answer {
            is_error: response["result"]["isError"] == true,
            text,
            result: response["result"].take(),
        }
    }

    /// The text of a call that must succeed.
    pub async fn ok(&self, tool: &str, arguments: Value) -> String {
        let answer = self.call(tool, arguments.clone()).await;
        assert!(
            !answer.is_error,
            "{tool} {:.300}: {}",
            arguments.to_string(),
            answer.text
        );
        answer.text
    }

    /// The text of a call that must give `isError`.
    pub async fn err(&self, tool: &str, arguments: Value) -> String {
        let answer = self.call(tool, arguments.clone()).await;
        assert!(
            answer.is_error,
            "{tool} {:.300} succeeded: {}",
            arguments.to_string(),
            answer.text
        );
        answer.text
    }
}
