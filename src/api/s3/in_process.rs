//! S3's operations for another API of this server, which has established who is calling. They have
//! the routes, the rights and the checks that any client's have.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::response::Response;
use http::{Request, StatusCode};

use crate::access::acls;
use crate::api::run;
use crate::call::{Call, Reply, Review};
use crate::router::{self, request_context};
use crate::wire::payload::Payload;
use mini_api_common::Services;
use mini_auth::Grant;
use mini_http::tls;

pub struct Client {
    pub services: Arc<Services>,
    pub grant: Grant,
    /// Where policies take the request to come from.
    pub peer: SocketAddr,
    pub review: Option<Review>,
}

pub struct Refusal {
    pub status: StatusCode,
    pub message: String,
}

impl Client {
    /// `request` has its bucket in its path.
    pub async fn send(self, request: Request<Body>) -> Result<Response, Refusal> {
        self.serve(request).await.map_err(|error| Refusal {
            status: error.status_code().unwrap_or(StatusCode::INTERNAL_SERVER_ERROR),
            message: error.message().unwrap_or(error.code().as_str()).to_owned(),
        })
    }

    async fn serve(self, request: Request<Body>) -> Reply {
        let (Self { services, grant, peer, review }, (parts, mut body)) =
            (self, request.into_parts());
        let (operation, plan) = router::classify(&services, &parts, &mut body, None).await;
        let plan = plan?;
        let mut grant =
            request_context::inform(&services.catalog, grant, (&plan, &operation), &parts, peer);
        if let Some(asked) = plan.asked_of_acls(&operation) {
            let openings = acls::openings(&services, &grant, asked).await;
            grant.open(openings);
        }
        operation.authorize_in_storage(&grant)?;
        let mut payload = Payload::new(body, &parts.headers);
        let call = Call {
            review,
            services,
            operation,
            grant,
            scheme: tls::scheme_of(&parts),
            headers: parts.headers,
            query: plan.query,
            version: plan.version,
            form: plan.form,
            alias: plan.alias,
            source: plan.source,
            sendfile: None,
            is_virtual_hosted: false,
            creates_buckets: false,
        };
        run(plan.handler, call, &mut payload, None).await
    }
}
