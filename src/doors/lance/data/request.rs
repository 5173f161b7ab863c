//! A data operation's request: who asks, about which table, and with what options.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequest, FromRequestParts, Request};
use http::request::Parts;
use lance::Dataset;
use percent_encoding::percent_decode_str;

use super::fields::Fields;
use super::upload::Upload;
use crate::core::auth::Action;
use crate::core::catalog::Table;
use crate::doors::Services;
use crate::doors::lance::call::{Target, check_body_id, parse_in_budget, parse_object, query_of};
use crate::doors::lance::error::{Error, Result};
use crate::engine::data::history::Revision;
use crate::engine::data::{self, DataTable};
use crate::front::Spool;

/// Room for a long `IN` list, or for many query vectors.
const MAX_JSON_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    Spec,
    /// Of LanceDB's `db://` client.
    LanceDb,
}

pub(super) struct DataCall {
    pub(super) target: Target,
    pub(super) dialect: Dialect,
    pub(super) fields: Fields,
}

impl DataCall {
    /// Adds the URL's options to those of the body.
    pub(super) async fn new(
        parts: &mut Parts,
        services: &Arc<Services>,
        mut fields: Fields,
    ) -> Result<Self> {
        let target = Target::from_request_parts(parts, services).await?;
        if let [_, _, _, _, "index", name, _] = parts.uri.path().split('/').collect::<Vec<_>>()[..]
        {
            fields.discard("index_name");
            let name = name.replace('+', " ");
            fields.add_text("index_name", &percent_decode_str(&name).decode_utf8_lossy());
        }
        for (name, text) in query_of(parts) {
            fields.add_text(&name, &text);
        }
        ["identity", "context", "delimiter"].into_iter().for_each(|name| fields.discard(name));
        check_body_id(&target, fields.take("id")?)?;
        let dialect = parts.extensions.get().copied().unwrap_or(Dialect::Spec);
        Ok(Self { target, dialect, fields })
    }

    /// The table, if no option is left over and the caller may do `action` on it.
    pub(super) async fn table(self, action: Action) -> Result<(Arc<Services>, Table)> {
        let Self { target, fields, .. } = self;
        fields.finish()?;
        let services = Arc::clone(&target.services);
        if let Some(table) = target.recorded_table(action)? {
            return Ok((services, table));
        }
        Ok((services, target.run(move |target| target.table(action)).await?))
    }

    pub(super) async fn read<T: Send + 'static, F: Future<Output = data::Result<T>> + Send>(
        self,
        revision: Revision,
        work: impl FnOnce(Dataset) -> F + Send + 'static,
    ) -> Result<T> {
        let (services, table) = self.table(Action::Read).await?;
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
        let (services, table) = self.table(Action::Write).await?;
        Ok(DataTable::new(&services.engine, &table.location).change(revision, work).await?)
    }
}

impl FromRequest<Arc<Services>> for DataCall {
    type Rejection = Error;

    async fn from_request(request: Request, services: &Arc<Services>) -> Result<Self> {
        let (mut parts, body) = request.into_parts();
        Self::new(&mut parts, services, json_object(body).await?).await
    }
}

/// A call whose body is rows, and whose options are in the URL.
pub(super) struct ArrowCall(pub(super) DataCall, pub(super) Upload);

impl FromRequest<Arc<Services>> for ArrowCall {
    type Rejection = Error;

    async fn from_request(request: Request, services: &Arc<Services>) -> Result<Self> {
        let (mut parts, body) = request.into_parts();
        let upload = Upload::new(body);
        Ok(Self(DataCall::new(&mut parts, services, Fields::default()).await?, upload))
    }
}

pub(super) async fn json_object(body: Body) -> Result<Fields> {
    let body = Spool::read(body, MAX_JSON_BYTES).await?;
    Ok(parse_in_budget(body, parse_object::<Fields>).await?.0)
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
