//! The ways to get an access token, but for the metadata server.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use jiff::{SignedDuration, Timestamp};
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey};
use serde_json::{Value, json};

use super::access::email;
use super::http::{self, Request};
use super::reply::{Outcome, Reply};
use super::{Cloud, PROJECT, Scope, World};

impl Cloud {
    /// Registers an RSA key in PKCS #8 as a service account's, and returns its key file.
    pub fn add_account_key(&self, member: &str, pem: &str) -> Value {
        let body: String = pem.lines().filter(|line| !line.starts_with("-----")).collect();
        let pair = RsaKeyPair::from_pkcs8(&BASE64_STANDARD.decode(body).unwrap()).unwrap();
        let public = pair.public().as_ref().to_vec();
        self.world.lock().access.account_keys.insert(member.to_owned(), public);
        json!({
            "type": "service_account",
            "project_id": PROJECT,
            "client_email": email(member),
            "private_key_id": "1",
            "private_key": pem,
        })
    }
}

impl World {
    pub(super) fn issue_token(&mut self, member: &str, scope: Scope) -> String {
        let token = format!("ya29.fake-{}", self.next_number());
        self.access.tokens.insert(token.clone(), (member.to_owned(), scope));
        token
    }

    /// OAuth's and federation's token endpoint. What is redeemed is simply the name of a member.
    pub(super) fn redeem(&mut self, request: &Request) -> Outcome {
        let form = http::parse_form(&String::from_utf8_lossy(&request.body));
        let member = match http::find(&form, "subject_token") {
            Some(subject) => subject.to_owned(),
            None => request.json()?["refresh_token"].as_str().unwrap_or_default().to_owned(),
        };
        Ok(Reply::json(&json!({
            "access_token": self.issue_token(&member, Scope::CloudPlatform),
            "issued_token_type": "urn:ietf:params:oauth:token-type:access_token",
            "expires_in": 3599,
            "token_type": "Bearer",
        })))
    }

    /// `call` is `EMAIL:generateAccessToken`.
    pub(super) fn impersonate(&mut self, request: &Request, call: &str) -> Outcome {
        let account = call.strip_suffix(":generateAccessToken");
        let account = account.ok_or_else(|| Reply::not_found(call))?;
        self.allow(request, "iam.serviceAccounts.getAccessToken")?;
        let scope = scope_of(&request.json()?["scope"][0]);
        Ok(Reply::json(&json!({
            "accessToken": self.issue_token(&format!("serviceAccount:{account}"), scope),
            "expireTime": Timestamp::now() + SignedDuration::from_hours(1),
        })))
    }

    /// Whose token it is: one issued here, or a JWT that a service account signed itself.
    pub(super) fn bearer_of(&self, token: &str) -> Option<(String, Scope)> {
        if let Some(issued) = self.access.tokens.get(token) {
            return Some(issued.clone());
        }
        let decode = |part| BASE64_URL_SAFE_NO_PAD.decode(part).ok();
        let (signed, signature) = token.rsplit_once('.')?;
        let claims: Value = serde_json::from_slice(&decode(signed.split_once('.')?.1)?).ok()?;
        let member = format!("serviceAccount:{}", claims["iss"].as_str()?);
        let key = self.access.account_keys.get(&member)?;
        let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key);
        key.verify(signed.as_bytes(), &decode(signature)?).ok()?;
        Some((member, scope_of(&claims["scope"])))
    }
}

fn scope_of(asked: &Value) -> Scope {
    if *asked == Scope::CloudPlatform.url() { Scope::CloudPlatform } else { Scope::Logging }
}
