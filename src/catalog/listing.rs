//! Paged listings, which show only what the caller may list.

use std::collections::BTreeMap;

use rusqlite::{Connection, params};

use super::namespaces::{reaches, require_reach};
use super::rows::{TABLE_COLUMNS, table_in};
use super::{Bucket, Catalog, Error, Format, Kind, NamespaceId, Result, Table, TableId};
use crate::auth::{Action, Grant};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Paging<'a> {
    /// The `next` of the page before; empty for the first.
    pub(crate) after: &'a str,
    pub(crate) limit: usize,
}

#[cfg(any(test, feature = "engine"))]
impl Paging<'_> {
    pub(crate) const ALL: Self = Self { after: "", limit: usize::MAX };
}

#[derive(Debug)]
pub(crate) struct Page<T> {
    pub(crate) items: Vec<T>,
    /// Where the next page starts, if there is one.
    pub(crate) next: Option<String>,
}

impl<T> Default for Page<T> {
    fn default() -> Self {
        Self { items: Vec::new(), next: None }
    }
}

impl<T> Page<T> {
    /// From items that start at the right place and may run past the limit.
    fn cut(mut items: Vec<T>, limit: usize, position: impl Fn(&T) -> String) -> Self {
        let more = items.len() > limit;
        items.truncate(limit);
        Self { next: items.last().filter(|_| more).map(position), items }
    }
}

impl Page<String> {
    fn of_names(sorted: impl Iterator<Item = String>, paging: Paging<'_>) -> Self {
        Self::cut(
            sorted.filter(|name| name.as_str() > paging.after).collect(),
            paging.limit,
            String::clone,
        )
    }
}

impl Catalog {
    /// The buckets of `format`, and the plain ones that hold tables of it.
    pub(crate) fn table_buckets(
        &self,
        grant: &Grant,
        format: Format,
        paging: Paging<'_>,
    ) -> Result<Page<String>> {
        let names = self.buckets_with(grant, format)?.into_iter().map(|it| it.name.to_string());
        Ok(Page::of_names(names, paging))
    }

    fn buckets_with(&self, grant: &Grant, format: Format) -> Result<Vec<Bucket>> {
        let holds = |db: &Connection, bucket: &Bucket| {
            db.prepare_cached(
                "SELECT 1 FROM entries WHERE bucket = ?1 AND state = 'live' AND (kind = ?2) = ?3",
            )?
            .exists(params![bucket.name, Kind::LanceTable, format == Format::Lance])
        };
        let mut found = Vec::new();
        for bucket in self.buckets(grant)? {
            let serves = match bucket.format {
                Some(declared) => declared == format,
                None => self.db.read(|db| holds(db, &bucket))?,
            };
            if serves && grant.allows_some(Action::List, &bucket.name, "") {
                found.push(bucket);
            }
        }
        Ok(found)
    }

    /// `id` and every namespace below it, in order.
    pub(crate) fn namespaces_under(
        &self,
        grant: &Grant,
        format: Format,
        id: &NamespaceId,
    ) -> Result<Vec<NamespaceId>> {
        require_reach(grant, Action::List, id)?;
        let mut all = self.db.read(|db| {
            self.properties_of(db, format, id)?;
            self.subtree(db, &self.bucket_in(db, &id.bucket)?, id)
        })?;
        all.retain(|it| reaches(grant, Action::List, it));
        Ok(all)
    }

    /// The names of the namespaces directly below `id`.
    pub(crate) fn child_namespaces(
        &self,
        grant: &Grant,
        format: Format,
        id: &NamespaceId,
        paging: Paging<'_>,
    ) -> Result<Page<String>> {
        let all = self.namespaces_under(grant, format, id)?;
        let children = all.iter().filter(|it| it.parent().as_ref() == Some(id));
        let names = children.filter_map(|it| it.levels().next_back().map(str::to_owned));
        Ok(Page::of_names(names, paging))
    }

    /// The tables directly in `id`. With `only_written`, not the Lance tables that are only declared.
    pub(crate) fn tables(
        &self,
        grant: &Grant,
        kind: Kind,
        id: &NamespaceId,
        only_written: bool,
        paging: Paging<'_>,
    ) -> Result<Page<Table>> {
        require_reach(grant, Action::List, id)?;
        let (filter, mut found) = (Filter { grant, kind, only_written }, Vec::new());
        self.db.read(|db| {
            self.properties_of(db, kind.format(), id)?;
            self.collect(db, &self.bucket_in(db, &id.bucket)?, id, &filter, paging, &mut found)
        })?;
        Ok(Page::cut(found, paging.limit, |table| table.id.name.clone()))
    }

    /// The tables in `top` and below it, or without one in every bucket, in order of their ids.
    pub(crate) fn all_tables(
        &self,
        grant: &Grant,
        kind: Kind,
        top: Option<&NamespaceId>,
        only_written: bool,
        paging: Paging<'_>,
    ) -> Result<Page<Table>> {
        let last = TableId::from_parts(&paging.after.split('/').collect::<Vec<_>>()).ok();
        let is_everywhere = top.is_none();
        let tops = match top {
            Some(top) => vec![top.clone()],
            None => self
                .buckets_with(grant, kind.format())?
                .into_iter()
                .map(|it| NamespaceId::of_bucket(it.name))
                .collect(),
        };
        let (filter, mut found) = (Filter { grant, kind, only_written }, Vec::new());
        'buckets: for top in
            tops.iter().filter(|top| last.as_ref().is_none_or(|it| top.bucket >= *it.bucket()))
        {
            let namespaces = match self.namespaces_under(grant, kind.format(), top) {
                // One bucket that was deleted meanwhile must not fail the list of all the others.
                Err(Error::NoSuchNamespace(_)) if is_everywhere => continue,
                namespaces => namespaces?,
            };
            let bucket = self.bucket(&top.bucket)?;
            for namespace in namespaces {
                let after = match &last {
                    Some(last) if namespace < last.namespace => continue,
                    Some(last) if namespace == last.namespace => last.name(),
                    _ => "",
                };
                let paging = Paging { after, ..paging };
                self.db.read(|db| {
                    self.collect(db, &bucket, &namespace, &filter, paging, &mut found)
                })?;
                if found.len() > paging.limit {
                    break 'buckets;
                }
            }
        }
        Ok(Page::cut(found, paging.limit, |table| table.id.to_string()))
    }

    /// Adds a namespace's tables to `found`, until that is one more than a page.
    fn collect(
        &self,
        db: &Connection,
        bucket: &Bucket,
        id: &NamespaceId,
        filter: &Filter<'_>,
        paging: Paging<'_>,
        found: &mut Vec<Table>,
    ) -> Result<()> {
        self.visit_tables(db, bucket, id, paging.after, paging.limit.saturating_add(1), |table| {
            if table.kind == filter.kind
                && filter.grant.allows_all(Action::List, &bucket.name, &table.location.dir())
                && (!filter.only_written || self.has_dataset(&table.location)?)
            {
                found.push(table);
            }
            Ok(found.len() <= paging.limit)
        })
    }

    /// Visits entries and derived tables in order of name until `visit` returns false, reading
    /// `batch` entries at a time.
    pub(super) fn visit_tables(
        &self,
        db: &Connection,
        bucket: &Bucket,
        id: &NamespaceId,
        after: &str,
        batch: usize,
        mut visit: impl FnMut(Table) -> Result<bool>,
    ) -> Result<()> {
        let select = format!(
            "SELECT {TABLE_COLUMNS} FROM entries WHERE bucket = ?1 AND namespace = ?2 AND name > ?3
             ORDER BY name LIMIT ?4"
        );
        let (batch, mut after) = (batch.min(4096), after.to_owned());
        loop {
            let mut by_name = BTreeMap::new();
            let arguments = params![id.bucket, id.path, after, batch as u32];
            for entry in db.prepare_cached(&select)?.query_map(arguments, table_in)? {
                let entry = entry?;
                by_name.insert(entry.id.name.clone(), Some(entry));
            }
            let until = by_name.keys().next_back().filter(|_| by_name.len() == batch).cloned();
            for name in self.candidate_names(bucket, id, &after, until.as_deref())? {
                by_name.entry(name).or_default();
            }
            for (name, entry) in by_name {
                let table = match entry {
                    Some(entry) => Some(entry),
                    None => id.table(&name).map_or(Ok(None), |id| self.derived(db, bucket, &id))?,
                };
                if !table.map_or(Ok(true), &mut visit)? {
                    return Ok(());
                }
            }
            match until {
                Some(until) => after = until,
                None => return Ok(()),
            }
        }
    }
}

struct Filter<'a> {
    grant: &'a Grant,
    kind: Kind,
    only_written: bool,
}
