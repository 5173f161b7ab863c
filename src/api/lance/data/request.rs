//! A data operation's request: who asks, about which table, and with what options.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequest, Request};
use http::request::Parts;
use lance::Dataset;
use percent_encoding::percent_decode_str;

use super::Dialect;
use super::fields::Fields;
use super::upload::Upload;
use crate::call::{ENVELOPE, Target, parse_in_budget, parse_object};
use crate::error::{Error, Result};
use crate::scope;
use mini_api_common::call::query_of;
use mini_api_common::{Services, lenders};
use mini_auth::{Action, Need};
use mini_catalog::{self as catalog, Table};
use mini_engine::data::history::Revision;
use mini_engine::data::{self, DataTable};

/// Fields keep their values as text, so a body with a long query vector is still parsed in less
/// time than a change of thread takes.
const QUICK_BYTES: usize = 64 << 10;

pub(super) struct DataCall {
    pub(super) target: Arc<Target>,
    pub(super) dialect: Dialect,
    pub(super) fields: Fields,
}

impl DataCall {
    /// Adds the URL's options to those of the body.
    pub(super) fn new(parts: &Parts, target: &Arc<Target>, mut fields: Fields) -> Result<Self> {
        let (_, route) = scope::split(parts.uri.path());
        if let [_, _, _, _, "index", name, _] = route.split('/').collect::<Vec<_>>()[..] {
            let name = name.replace('+', " ");
            fields.add_text("index_name", &percent_decode_str(&name).decode_utf8_lossy());
        }
        for (name, text) in query_of(parts) {
            fields.add_text(&name, &text);
        }
        ENVELOPE.into_iter().for_each(|name| fields.discard(name));
        target.address.check_id(fields.take("id")?)?;
        Ok(Self { target: Arc::clone(target), dialect: Dialect::of(parts), fields })
    }

    /// The table, if no option is left over and the caller has the operation's right on it.
    pub(super) async fn table(self) -> Result<(Arc<Services>, Table)> {
        self.fields.finish()?;
        let (services, table) = (Arc::clone(&self.target.services), self.target.table().await?);
        lenders::admit(&services, &self.target.grant, &table.location).await?;
        Ok((services, table))
    }

    /// The engine checks no rights, so this holds whatever the operation has declared.
    pub(super) async fn writable_table(self) -> Result<(Arc<Services>, Table)> {
        let target = Arc::clone(&self.target);
        let (services, table) = self.table().await?;
        let (need, at) = (Need::all_under(Action::Write), &table.location);
        target.grant.authorize(need, &at.bucket, &at.dir()).map_err(catalog::Error::from)?;
        Ok((services, table))
    }

    pub(super) async fn read<T: Send + 'static, F: Future<Output = data::Result<T>> + Send>(
        self,
        revision: Revision,
        work: impl FnOnce(Dataset) -> F + Send + 'static,
    ) -> Result<T> {
        let (services, table) = self.table().await?;
        Ok(DataTable::new(&services.engine, &table.location).run(revision, work).await?)
    }

    /// Changes the latest version of the branch that the request names.
    pub(super) async fn change<T: Send + 'static, F: Future<Output = data::Result<T>> + Send>(
        mut self,
        work: impl FnOnce(Dataset) -> F + Send + 'static,
    ) -> Result<T> {
        let revision = branch_head(&mut self.fields)?;
        self.change_at(revision, work).await
    }

    pub(super) async fn change_at<T: Send + 'static, F: Future<Output = data::Result<T>> + Send>(
        self,
        revision: Revision,
        work: impl FnOnce(Dataset) -> F + Send + 'static,
    ) -> Result<T> {
        let (services, table) = self.writable_table().await?;
        Ok(DataTable::new(&services.engine, &table.location).change(revision, work).await?)
    }
}

impl FromRequest<Arc<Target>> for DataCall {
    type Rejection = Error;

    async fn from_request(request: Request, target: &Arc<Target>) -> Result<Self> {
        let (parts, body) = request.into_parts();
        Self::new(&parts, target, json_object(target, body).await?)
    }
}

/// A call whose body is rows, and whose options are in the URL.
pub(super) struct ArrowCall(pub(super) DataCall, pub(super) Upload);

impl FromRequest<Arc<Target>> for ArrowCall {
    type Rejection = Error;

    async fn from_request(request: Request, target: &Arc<Target>) -> Result<Self> {
        let (parts, body) = request.into_parts();
        let upload = Upload::new(body);
        Ok(Self(DataCall::new(&parts, target, Fields::default())?, upload))
    }
}

pub(super) async fn json_object(target: &Target, body: Body) -> Result<Fields> {
    let body = target.operation.read_body(body).await?;
    match body.if_within(QUICK_BYTES) {
        Some(body) => parse_object(body),
        None => Ok(parse_in_budget(body, parse_object::<Fields>).await?.0),
    }
}

pub(super) fn revision(fields: &mut Fields) -> Result<Revision> {
    Ok(Revision { version: fields.take("version")?, ..branch_head(fields)? })
}

pub(super) fn branch_head(fields: &mut Fields) -> Result<Revision> {
    Ok(Revision { branch: fields.take("branch")?, version: None })
}

/// A part of a list that is sorted by name.
pub(super) struct Page {
    after: String,
    limit: usize,
}

impl Page {
    pub(super) fn take(fields: &mut Fields) -> Result<Self> {
        let limit = fields.take("limit")?.filter(|limit| *limit > 0).unwrap_or(usize::MAX);
        Ok(Self { after: fields.take("page_token")?.unwrap_or_default(), limit })
    }

    /// With the token for the next page, if there is one.
    pub(super) fn of<T>(
        &self,
        all: impl IntoIterator<Item = T>,
        name_of: impl Fn(&T) -> &String,
    ) -> (Vec<T>, Option<String>) {
        let mut rest = all.into_iter().filter(|it| *name_of(it) > self.after);
        let items: Vec<_> = rest.by_ref().take(self.limit).collect();
        let token = rest.next().and(items.last()).map(|last| name_of(last).clone());
        (items, token)
    }
}
