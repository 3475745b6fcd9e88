//! One client's WebSocket.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::response::Response;
use serde_json::{Value, json};
use tokio::time::{Instant, interval_at, timeout};

use crate::error::{Refusal, Result};
use crate::permission::MayRead;
use crate::push::{Client, Hub, Topic};
use crate::store::Row;

const MAX_REQUEST_BYTES: usize = 4096;
const MAX_SUBSCRIPTIONS: usize = 64;
const MAX_REQUESTS_PER_PING: usize = 600;
const SEND_TIME: Duration = Duration::from_secs(5);
const PING_PERIOD: Duration = Duration::from_secs(30);

pub async fn connect(
    MayRead(app): MayRead,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response> {
    let upgrade = upgrade.map_err(|_| Refusal::invalid("this path is a WebSocket"))?;
    let place = Arc::clone(&app.websockets).try_acquire_owned().map_err(|_| Refusal::busy("WebSockets"))?;
    // The default buffers would take over a gigabyte for 5,000 clients.
    let upgrade = upgrade.read_buffer_size(1024).write_buffer_size(0);
    let upgrade = upgrade.max_message_size(MAX_REQUEST_BYTES).max_frame_size(MAX_REQUEST_BYTES);
    Ok(upgrade.protocols(["weir"]).on_upgrade(async move |mut socket| {
        if let Some(reason) = converse(&mut socket, Arc::clone(&app.hub)).await {
            tracing::debug!("dropped a WebSocket client: {reason}");
            let farewell =
                Message::Close(Some(CloseFrame { code: close_code::POLICY, reason: reason.into() }));
            let _ = timeout(SEND_TIME, socket.send(farewell)).await;
        }
        drop(place);
    }))
}

struct Subscriptions {
    hub: Arc<Hub>,
    client: Arc<Client>,
    topics: HashSet<Topic>,
}

/// Returns why the client is dropped, or None if it left.
async fn converse(socket: &mut WebSocket, hub: Arc<Hub>) -> Option<&'static str> {
    let (client, mut queued) = Client::new();
    let mut subscriptions = Subscriptions { hub, client: Arc::clone(&client), topics: HashSet::new() };
    let mut pings = interval_at(Instant::now() + PING_PERIOD, PING_PERIOD);
    let (mut requests, mut is_ping_unanswered) = (0, false);
    loop {
        let outgoing = tokio::select! {
            () = client.too_slow.notified() => return Some("too slow"),
            message = queued.recv() => Message::Text(message?),
            _ = pings.tick() => {
                if is_ping_unanswered {
                    return Some("no answer to a ping");
                }
                (requests, is_ping_unanswered) = (0, true);
                Message::Ping(Bytes::new())
            }
            incoming = socket.recv() => {
                (requests, is_ping_unanswered) = (requests + 1, false);
                if requests > MAX_REQUESTS_PER_PING {
                    return Some("too many requests");
                }
                match incoming?.ok()? {
                    Message::Text(request) => subscriptions.handle(request.as_bytes()),
                    Message::Binary(request) => subscriptions.handle(&request),
                    _ => {}
                }
                continue;
            }
        };
        match timeout(SEND_TIME, socket.send(outgoing)).await {
            Ok(sent) => sent.ok()?,
            Err(_) => return Some("too slow"),
        }
    }
}

impl Subscriptions {
    /// An error repeats the request's fields, so that the client can tell which one it is about.
    fn handle(&mut self, request: &[u8]) {
        let mut fields: Row = serde_json::from_slice(request).unwrap_or_default();
        let kind = fields.remove("type");
        let mut fields = Value::Object(fields);
        if let Err(error) = self.apply(kind.as_ref().and_then(Value::as_str), &fields) {
            (fields["type"], fields["error"]) = (json!("error"), json!(error));
            self.client.offer(fields.to_string().into());
        }
    }

    fn apply(&mut self, kind: Option<&str>, fields: &Value) -> Result<(), String> {
        let topic = || serde_json::from_value::<Topic>(fields.clone()).map_err(|error| error.to_string());
        match kind {
            Some("subscribe") => {
                let topic = topic()?;
                if self.topics.len() >= MAX_SUBSCRIPTIONS && !self.topics.contains(&topic) {
                    return Err(format!("a client has at most {MAX_SUBSCRIPTIONS} subscriptions"));
                }
                self.hub.subscribe(&topic, &self.client)?;
                self.topics.insert(topic);
            }
            Some("unsubscribe") => {
                let topic = topic()?;
                self.hub.unsubscribe(&topic, &self.client);
                self.topics.remove(&topic);
            }
            _ => return Err("send a JSON object whose `type` is subscribe or unsubscribe".to_owned()),
        }
        Ok(())
    }
}

impl Drop for Subscriptions {
    fn drop(&mut self) {
        self.topics.iter().for_each(|topic| self.hub.unsubscribe(topic, &self.client));
    }
}
