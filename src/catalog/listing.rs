//! Paged listings, which show only what the caller may list.

use std::collections::BTreeMap;

use rusqlite::{Connection, params};

use crate::layout::SUFFIX;
use crate::rights::require_reach;
use crate::rows::{TABLE_COLUMNS, table_in};
use crate::states::State::Live;
use crate::{
    Bucket, Buckets, Error, Format, Kind, NamespaceId, Namespaces, Result, Table, TableId, Tables,
};
use mini_auth::{Action, Grant};

#[derive(Clone, Copy, Debug)]
pub struct Paging<'a> {
    /// The `next` of the page before; empty for the first.
    pub after: &'a str,
    pub limit: usize,
}

impl Paging<'_> {
    pub const ALL: Self = Self { after: "", limit: usize::MAX };
}

#[derive(Debug)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Where the next page starts, if there is one.
    pub next: Option<String>,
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

impl Buckets<'_> {
    /// The buckets of `format`, and the plain ones that hold tables of it.
    pub fn list_of_format(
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
            db.prepare_cached(&format!(
                "SELECT 1 FROM entries WHERE bucket = ?1 AND state = {Live} AND (kind = ?2) = ?3"
            ))?
            .exists(params![bucket.name, Kind::LanceTable, format == Format::Lance])
        };
        let mut found = Vec::new();
        for bucket in self.list(grant)? {
            let serves = match bucket.format {
                Some(declared) => declared == format,
                None => self.db.read(|db| holds(db, &bucket))?,
            };
            if serves
                && grant.allows_some(Action::List, &bucket.name, "")
                && self.policies().may_list_tables(grant, &bucket.name)
            {
                found.push(bucket);
            }
        }
        Ok(found)
    }
}

impl Namespaces<'_> {
    /// The first `limit` namespaces below `id`, at any depth, that sort after `after` and that
    /// `is_wanted` takes.
    pub fn list_below(
        &self,
        grant: &Grant,
        format: Format,
        id: &NamespaceId,
        (after, limit): (Option<&NamespaceId>, usize),
        is_wanted: impl Fn(&NamespaceId) -> bool,
    ) -> Result<Vec<NamespaceId>> {
        require_reach(grant, Action::List, id)?;
        let (after, mut found) = (after.map_or("", |it| &it.path), Vec::new());
        let is_wanted =
            |it: &NamespaceId| is_wanted(it) && require_reach(grant, Action::List, it).is_ok();
        self.db.read(|db| {
            self.properties_of(db, format, id)?;
            self.visit_namespaces(
                db,
                &self.buckets().bucket_in(db, &id.bucket)?,
                id,
                after,
                is_wanted,
                |it| {
                    found.push(it);
                    Ok(found.len() < limit)
                },
            )
        })?;
        Ok(found)
    }

    /// The names of the namespaces directly below `id`.
    pub fn list_children(
        &self,
        grant: &Grant,
        format: Format,
        id: &NamespaceId,
        paging: Paging<'_>,
    ) -> Result<Page<String>> {
        let after = NamespaceId { path: id.prefix_below() + paging.after, ..id.clone() };
        let range = (Some(&after), paging.limit.saturating_add(1));
        let is_child = |it: &NamespaceId| it.parent().as_ref() == Some(id);
        let children = self.list_below(grant, format, id, range, is_child)?;
        let names = children.iter().filter_map(|it| it.levels().next_back().map(str::to_owned));
        Ok(Page::of_names(names, paging))
    }
}

impl Tables<'_> {
    /// The tables directly in `id`. With `only_written`, not the Lance tables that are only
    /// declared.
    pub fn list(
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
            self.namespaces().properties_of(db, kind.format(), id)?;
            self.collect(
                db,
                &self.buckets().bucket_in(db, &id.bucket)?,
                id,
                &filter,
                paging,
                &mut found,
            )
        })?;
        Ok(Page::cut(found, paging.limit, |table| table.id.name.clone()))
    }

    /// The tables in `top` and below it, or without one in every bucket, in order of their ids.
    pub fn list_all(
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
                .buckets()
                .buckets_with(grant, kind.format())?
                .into_iter()
                .map(|it| NamespaceId::of_bucket(it.name))
                .collect(),
        };
        let (filter, mut found) = (Filter { grant, kind, only_written }, Vec::new());
        for top in
            tops.iter().filter(|top| last.as_ref().is_none_or(|it| top.bucket >= *it.bucket()))
        {
            require_reach(grant, Action::List, top)?;
            let (first, after) = match &last {
                Some(last) if last.namespace >= *top => (&last.namespace, last.name()),
                _ => (top, ""),
            };
            let collected = self.db.read(|db| {
                self.namespaces().properties_of(db, kind.format(), top)?;
                let bucket = self.buckets().bucket_in(db, &top.bucket)?;
                let mut collect = |id: &NamespaceId, after| {
                    self.collect(db, &bucket, id, &filter, Paging { after, ..paging }, &mut found)?;
                    Ok(found.len() <= paging.limit)
                };
                let is_reached = |it: &NamespaceId| require_reach(grant, Action::List, it).is_ok();
                if top.contains(first) && is_reached(first) && !collect(first, after)? {
                    return Ok(());
                }
                self.namespaces().visit_namespaces(
                    db,
                    &bucket,
                    top,
                    &first.path,
                    is_reached,
                    |it| collect(&it, ""),
                )
            });
            match collected {
                // One bucket that was deleted meanwhile must not fail the list of all the others.
                Err(Error::NoSuchNamespace(_)) if is_everywhere => {}
                Err(Error::Store(error @ mini_store::Error::Remote { .. })) if is_everywhere => {
                    tracing::warn!("a list of all tables leaves out {error}");
                }
                collected => collected?,
            }
            if found.len() > paging.limit {
                break;
            }
        }
        Ok(Page::cut(found, paging.limit, |table| table.id.to_string()))
    }

    /// The tables of every bucket that is not remote, for the server's own work.
    pub fn list_local(&self, kind: Kind, only_written: bool) -> Result<Vec<Table>> {
        let (grant, mut all) = (Grant::unrestricted(), Vec::new());
        for Bucket { name, .. } in self.buckets().buckets_with(&grant, kind.format())? {
            if self.store.buckets().remote(&name).is_none() {
                let top = NamespaceId::of_bucket(name);
                match self.list_all(&grant, kind, Some(&top), only_written, Paging::ALL) {
                    Err(Error::NoSuchNamespace(_)) => {}
                    page => all.extend(page?.items),
                }
            }
        }
        Ok(all)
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
                && (!filter.only_written || self.locations().has_dataset(&table.location)?)
                && !self.is_emptied(&table)?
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
        let (batch, mut after) = (batch.clamp(8, 1024), after.to_owned());
        loop {
            let mut by_name = BTreeMap::new();
            let arguments = params![id.bucket, id.path, after, batch as u32];
            for entry in db.prepare_cached(&select)?.query_map(arguments, table_in)? {
                let entry = entry?;
                by_name.insert(entry.id.name.clone(), Some(entry));
            }
            let last_entry = by_name.keys().next_back().filter(|_| by_name.len() == batch).cloned();
            let candidates = self.candidates(bucket, &id.dir(), "", SUFFIX, &after, batch)?;
            let until = last_entry.into_iter().chain(candidates.until).min();
            for name in candidates.names {
                by_name.entry(name).or_default();
            }
            by_name.retain(|name, _| until.as_ref().is_none_or(|until| name <= until));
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
