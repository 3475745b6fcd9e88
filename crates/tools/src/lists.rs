//! Reads and edits the lists in their services. No server has to run.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use weir_connectors::lists::{COPY_LASTS, Change, Edit, List, ListServices, Lists, changes_in};
use weir_project::Settings;

pub struct ListTool {
    lists: Arc<Lists>,
    services: ListServices,
}

impl ListTool {
    pub fn new(settings: &Settings) -> Result<Self> {
        Ok(Self { lists: settings.lists()?, services: settings.list_services()? })
    }

    /// Each with the number of its entries.
    pub fn all(&self) -> Result<Vec<(List, usize)>> {
        self.read_history()?;
        let now_ms = now_ms();
        let count = |list: &List| self.lists.count(&list.name, |edit| edit.holds_at(now_ms));
        Ok(self.lists.declared().iter().map(|list| (list.clone(), count(list))).collect())
    }

    pub fn entries(&self, list: &str) -> Result<Vec<Edit>> {
        let (list, now_ms) = (self.find(list)?, now_ms());
        self.read_history()?;
        Ok(self.lists.page(&list.name, None, 0..usize::MAX, |edit| edit.holds_at(now_ms)))
    }

    pub fn history(&self, list: &str, value: Option<&str>) -> Result<Vec<Edit>> {
        let list = self.find(list)?;
        let value =
            value.map(|value| list.canonical(value)).transpose().map_err(|problem| anyhow!(problem))?;
        Ok(self.services.history()?.of(&list.name, &value.unwrap_or_default())?)
    }

    pub fn import(&self, list: &str, file: &Path, editor: &str) -> Result<usize> {
        self.edit(list, changes_in(file, self.find(list)?)?, editor)
    }

    /// Returns how many entries have changed, once that holds on every server.
    pub fn edit(&self, list: &str, changes: Vec<Change>, editor: &str) -> Result<usize> {
        let (list, mut shared) = (self.find(list)?, self.services.shared()?);
        if !shared.catch_up(|edits| self.lists.merge(edits))? {
            self.read_history()?;
        }
        let edits =
            self.lists.edits(&list.name, changes, editor, now_ms()).map_err(|problem| anyhow!(problem))?;
        if !edits.is_empty() {
            self.services.history()?.record(&edits)?;
            shared
                .publish(&edits)
                .context("the edit is recorded, but Redis did not take it; run this again")?;
            std::thread::sleep(COPY_LASTS);
        }
        Ok(edits.len())
    }

    fn read_history(&self) -> Result<()> {
        self.lists.merge(self.services.history()?.latest()?);
        Ok(())
    }

    fn find(&self, list: &str) -> Result<&List> {
        self.lists.find(list).map_err(|problem| anyhow!(problem))
    }
}

fn now_ms() -> i64 {
    chrono::Utc::now().timestamp_millis()
}
