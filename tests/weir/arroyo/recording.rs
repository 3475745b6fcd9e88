//! Stands in for Arroyo's API: records the real server's exchanges, or plays them back.

use std::sync::{Arc, Mutex};

use axum::http::{Method, StatusCode, Uri};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::support::repository;
use crate::support::services::{Installation, block_on, http};

const FIXTURE: &str = "tests/fixtures/arroyo/exchanges.jsonl";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Exchange {
    request: String,
    sent: Value,
    status: u16,
    answer: String,
}

#[derive(Default)]
struct Tape {
    exchanges: Vec<Exchange>,
    played: usize,
    /// What differs from run to run, and what stands for it on the tape.
    stand_ins: Vec<(String, String)>,
}

pub struct Recording {
    pub url: String,
    tape: Arc<Mutex<Tape>>,
}

impl Recording {
    pub fn of(weir: &Installation, real_url: &str) -> Self {
        let real_url = real_url.to_owned();
        Self::serve(weir, Vec::new(), move |tape, request, body| tape.record(&real_url, request, body))
    }

    pub fn played_back(weir: &Installation) -> Self {
        let text = std::fs::read_to_string(repository(FIXTURE)).unwrap();
        Self::serve(weir, text.lines().map(|line| serde_json::from_str(line).unwrap()).collect(), Tape::play)
    }

    pub fn save(&self) {
        let tape = self.tape.lock().unwrap();
        let lines = tape.exchanges.iter().map(|exchange| serde_json::to_string(exchange).unwrap() + "\n");
        std::fs::write(repository(FIXTURE), lines.collect::<String>()).unwrap();
    }

    pub fn left_to_play(&self) -> usize {
        let tape = self.tape.lock().unwrap();
        tape.exchanges.len() - tape.played
    }

    fn serve(
        weir: &Installation,
        exchanges: Vec<Exchange>,
        answer: impl Fn(&mut Tape, &str, &str) -> (u16, String) + Clone + Send + Sync + 'static,
    ) -> Self {
        let stand_ins = vec![
            (weir.prefix.clone(), "<prefix>".to_owned()),
            (weir.brokers.clone(), "<brokers>".to_owned()),
        ];
        let tape = Arc::new(Mutex::new(Tape { exchanges, played: 0, stand_ins }));
        let (shared, listener) = (Arc::clone(&tape), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
        let url = format!("http://{}", listener.local_addr().unwrap());
        let handle = move |method: Method, uri: Uri, body: String| async move {
            let (status, text) = answer(&mut shared.lock().unwrap(), &format!("{method} {uri}"), &body);
            (StatusCode::from_u16(status).unwrap(), text)
        };
        listener.set_nonblocking(true).unwrap();
        let routes = axum::Router::new().fallback(handle);
        std::thread::spawn(move || {
            block_on(async { axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await })
        });
        Self { url, tape }
    }
}

impl Tape {
    /// The request as the tape holds it. The SQL has tests of its own.
    fn sent(&mut self, body: &str) -> Value {
        if let Some((_, rest)) = body.split_once(r#"\"revision\":\""#) {
            self.stand_ins.push((rest[..16].to_owned(), format!("<revision {}>", self.stand_ins.len() - 1)));
        }
        let mut sent = serde_json::from_str(&self.disguised(body)).unwrap_or(Value::Null);
        sent.as_object_mut().and_then(|fields| fields.remove("query"));
        sent
    }

    fn disguised(&self, text: &str) -> String {
        self.stand_ins.iter().fold(text.to_owned(), |text, (real, stand_in)| text.replace(real, stand_in))
    }

    fn record(&mut self, real_url: &str, request: &str, body: &str) -> (u16, String) {
        let (method, path) = request.split_once(' ').unwrap();
        let forwarded = ureq::http::Request::builder().method(method).uri(format!("{real_url}{path}"));
        let mut response = match body {
            "" => http().run(forwarded.body(()).unwrap()),
            _ => http().run(forwarded.header("content-type", "application/json").body(body).unwrap()),
        };
        let response = response.as_mut().unwrap();
        let (status, answer) = (response.status().as_u16(), response.body_mut().read_to_string().unwrap());
        let exchange = Exchange {
            request: request.to_owned(),
            sent: self.sent(body),
            status,
            answer: self
                .disguised(&answer)
                .replace(&*super::cache("arroyo-udf-build").to_string_lossy(), "<build folder>"),
        };
        // How often a job is polled varies.
        if method != "GET" || self.exchanges.last() != Some(&exchange) {
            self.exchanges.push(exchange);
        }
        (status, answer)
    }

    fn play(&mut self, request: &str, body: &str) -> (u16, String) {
        let sent = self.sent(body);
        let fits = |exchange: &Exchange| exchange.request == request && exchange.sent == sent;
        if self.exchanges.get(self.played).is_some_and(fits) {
            self.played += 1;
        } else if !request.starts_with("GET") || !self.exchanges[..self.played].last().is_some_and(fits) {
            let error = format!("exchange {} of the recording is not {request} {sent}", self.played + 1);
            return (500, serde_json::json!({"error": error}).to_string());
        }
        let Exchange { status, answer, .. } = &self.exchanges[self.played - 1];
        (
            *status,
            self.stand_ins.iter().fold(answer.clone(), |text, (real, stand_in)| text.replace(stand_in, real)),
        )
    }
}
