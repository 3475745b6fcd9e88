//! Who may ask what: Host, Origin and tokens.

use std::net::{IpAddr, SocketAddr};

use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use subtle::ConstantTimeEq;

use crate::config::{Config, Role, Token};
use crate::error::{Refusal, Result, StartError};

pub struct Guard {
    tokens: Vec<Token>,
    /// None to answer to any name.
    hosts: Option<Vec<String>>,
}

impl Guard {
    pub fn new(config: &Config, address: SocketAddr) -> Result<Self, StartError> {
        let is_loopback = address.ip().to_canonical().is_loopback();
        if !is_loopback && config.tokens.is_empty() {
            return Err(StartError::NeedsTokens(address));
        }
        let hosts = (is_loopback || !config.hosts.is_empty()).then(|| config.hosts.clone());
        Ok(Self { tokens: config.tokens.clone(), hosts })
    }

    /// Stops a page of another site, even one whose name has been pointed at this machine.
    pub fn check_site(&self, headers: &HeaderMap) -> Result<()> {
        let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        if let Some(hosts) = &self.hosts {
            let authority: Option<Authority> = host.parse().ok();
            let name = authority.as_ref().map_or("", Authority::host);
            let is_ours = name.eq_ignore_ascii_case("localhost")
                || name.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
                || hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(name));
            if !is_ours {
                return Err(Refusal::new(StatusCode::FORBIDDEN, "this Host is not listed in serve_hosts"));
            }
        }
        let is_same_site = |origin: &HeaderValue| {
            let site = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
            site.is_some_and(|(_, site)| site.eq_ignore_ascii_case(host))
        };
        if !headers.get_all(header::ORIGIN).iter().all(is_same_site) {
            return Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "pages of another Origin may not call this server",
            ));
        }
        Ok(())
    }

    pub fn token_in(&self, headers: &HeaderMap) -> Option<&Token> {
        let offered = offered_token(headers)?;
        self.tokens.iter().find(|token| token.secret.as_bytes().ct_eq(&offered).into())
    }

    pub fn require(&self, headers: &HeaderMap, roles: &[Role], needed: &str) -> Result<()> {
        if self.tokens.is_empty() {
            return Ok(());
        }
        match self.token_in(headers) {
            Some(token) if roles.contains(&token.role) => Ok(()),
            Some(_) => Err(Refusal::new(StatusCode::FORBIDDEN, format!("this needs {needed}"))),
            None => Err(Refusal::new(
                StatusCode::UNAUTHORIZED,
                format!("send {needed} as `Authorization: Bearer TOKEN`"),
            )),
        }
    }
}

/// Browsers cannot set a header on a WebSocket, and URLs get logged, so there the token is a subprotocol.
fn offered_token(headers: &HeaderMap) -> Option<Vec<u8>> {
    if let Some(value) = headers.get(header::AUTHORIZATION) {
        let (scheme, token) = value.to_str().ok()?.split_once(' ')?;
        return scheme.eq_ignore_ascii_case("bearer").then(|| token.trim().into());
    }
    let mut protocols = headers.get(header::SEC_WEBSOCKET_PROTOCOL)?.to_str().ok()?.split(',');
    BASE64_URL_SAFE_NO_PAD.decode(protocols.find_map(|name| name.trim().strip_prefix("bearer."))?).ok()
}
