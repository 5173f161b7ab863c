//! Has the engine make tables of the files that an import has brought.

use super::import::{Reports, adopt, announce, existing};
use crate::error::Result;
use crate::visit::Visit;
use mini_catalog::{Kind, TableId};
use mini_engine::Import;
use mini_formats::import::{Order, Report};
use mini_store::StagedDir;

/// It is given up once nobody reads `reports`. Lance tables appear together if they are new,
/// and all others in turn.
pub(super) async fn import(
    visit: Visit,
    (order, kind): (Order, Kind),
    staged: Vec<(TableId, StagedDir)>,
    reports: &Reports,
) -> Result<()> {
    let (engine, mut datasets) = (&visit.services.engine, Vec::new());
    for (id, source) in staged {
        let hints = order.hints.clone();
        let import = Import { source, kind: order.kind, hints, reports: reports.clone() };
        let (asked, name) = (order.clone(), id.clone());
        let table = visit.clone().run(move |visit| existing(visit, &asked, &name)).await?;
        if let Some((table, mode)) = table.zip(order.mode.clone()) {
            let loaded = engine.load(import, &table, mode).await?;
            let _ = reports.send(Report::Loaded(id.to_string(), loaded));
        } else if kind == Kind::IcebergTable {
            let (table, rows) = engine.import_to_iceberg(import, id).await?;
            announce(&table, Some(rows), reports);
        } else {
            let files = engine.import_to_lance(import, &id).await?;
            datasets.push((id, files));
        }
    }
    if datasets.is_empty() {
        return Ok(());
    }
    let reports = reports.clone();
    visit.run(move |visit| adopt(visit, &datasets, &reports)).await
}
