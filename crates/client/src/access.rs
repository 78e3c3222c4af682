//! Tokens, and the audit trail.

use reqwest::Method;
use undercroft_model::{Caller, Token};

use crate::wire::{AuditLine, AuditPage, NewToken};
use crate::{Client, Error};

impl Client {
    pub async fn create_token(&self, caller: &Caller) -> Result<NewToken, Error> {
        self.fetch(self.native(Method::POST, &["tokens"]).json(caller), "").await
    }

    pub async fn tokens(&self) -> Result<Vec<Token>, Error> {
        self.fetch(self.native(Method::GET, &["tokens"]), "/tokens").await
    }

    pub async fn revoke_token(&self, name: &str) -> Result<(), Error> {
        self.call(self.native(Method::DELETE, &["tokens", name])).await
    }

    /// The last `count` entries, of one token or of all, oldest first.
    pub async fn audit_trail(&self, token: Option<String>, count: u32) -> Result<Vec<AuditLine>, Error> {
        let (mut lines, mut page) = (Vec::new(), AuditPage { token, before: None, limit: None });
        for done in (0..count).step_by(AuditPage::LARGEST as usize) {
            page.limit = Some(count - done);
            let older: Vec<AuditLine> =
                self.fetch(self.native(Method::GET, &["audit"]).query(&page), "/entries").await?;
            let Some(oldest) = older.last() else { break };
            page.before = Some(oldest.id);
            lines.extend(older);
        }
        lines.reverse();
        Ok(lines)
    }
}
