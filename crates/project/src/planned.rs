//! A pipeline that is ready to run.

use weir_connectors::Tables;
use weir_connectors::lists::ListServices;
use weir_plan::Pipeline;

use crate::files::TextFile;
use crate::language::Language;

pub struct Planned {
    pub name: String,
    pub file: TextFile,
    pub pipeline: Pipeline,
    pub tables: Tables,
    pub language: Language,
    pub list_services: ListServices,
}

impl Planned {
    /// Whether it calls `listed`, or writes alerts that an allow list may spare.
    pub fn needs_lists(&self) -> bool {
        let lists = &self.language.lists;
        let writes_alerts = self.tables.sparers(&self.pipeline, false).iter().any(Option::is_some);
        lists.are_called() || writes_alerts && lists.declared().iter().any(|list| list.allows)
    }
}
