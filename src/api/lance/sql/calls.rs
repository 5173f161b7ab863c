//! Flight's calls, and the commands of Flight SQL that they carry.

use std::sync::Arc;

use arrow::ipc::writer::IpcWriteOptions;
use arrow_flight::sql::{
    ActionCreatePreparedStatementRequest, ActionCreatePreparedStatementResult, Any, Command,
    DoPutPreparedStatementResult, ProstMessageExt,
};
use arrow_flight::{Action, FlightData, FlightDescriptor, FlightEndpoint, FlightInfo};
use arrow_flight::{HandshakeResponse, PutResult, SchemaAsIpc, SchemaResult, Ticket};
use axum::extract::{FromRequest, Request, State};
use axum::response::Response;
use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};
use prost::Message;

use super::frames::{self, decode, messages_in};
use super::names::Caller;
use super::status::Status;
use super::{BODY, metadata, statements, unauthenticated};
use crate::error::{Code, Error, Result};
use mini_api_common::Context;
use mini_auth::Action::{Read, Write};
use mini_engine::data;
use mini_http::routes::{Routes, post};
use mini_http::{Operation, Rights, basic_credentials};
use mini_util::budget::{self, Lease};

/// How many times its size a body may take once it is decoded.
const GROWTH: usize = 16;
/// `CloseSessionResult`, with the status `CLOSED`.
const SESSION_CLOSED: &[u8] = &[0x08, 0x01];

type Reply = Result<Response, Status>;

pub(super) fn add_to(routes: Routes<Arc<Context>>) -> Routes<Arc<Context>> {
    let reads = |name| Operation::new(name, Rights::Catalog(Read), BODY);
    // Only the statement tells which right it takes, and on what.
    let runs = |name| Operation::new(name, Rights::Catalog(Write), BODY);
    let logs_in = Operation::new("Handshake", Rights::Public, BODY);
    routes
        .route("/arrow.flight.protocol.FlightService/Handshake", post(logs_in, handshake))
        .route(
            "/arrow.flight.protocol.FlightService/GetFlightInfo",
            post(reads("GetFlightInfo"), get_flight_info),
        )
        .route(
            "/arrow.flight.protocol.FlightService/GetSchema",
            post(reads("GetSchema"), get_schema),
        )
        .route("/arrow.flight.protocol.FlightService/DoGet", post(runs("DoGet"), do_get))
        .route(
            "/arrow.flight.protocol.FlightService/DoExchange",
            post(runs("DoExchange"), do_exchange),
        )
        .route("/arrow.flight.protocol.FlightService/DoPut", post(reads("DoPut"), do_put))
        .route("/arrow.flight.protocol.FlightService/DoAction", post(reads("DoAction"), do_action))
}

/// A caller with the whole of what they sent. Clients send all before they await a reply.
struct Call(Caller, Bytes);

impl FromRequest<Arc<Context>> for Call {
    type Rejection = Status;

    async fn from_request(request: Request, context: &Arc<Context>) -> Result<Self, Status> {
        let (parts, body) = request.into_parts();
        let body = context.operation.read_body(body).await?;
        let expected = GROWTH * body.len();
        let load = move |lease: &mut Lease| -> Result<_> {
            lease.need(expected)?;
            Ok(Bytes::from(body.load(lease)?.into_owned()))
        };
        let (body, lease) = budget::run(expected, load).await?;
        context.lease.get_or_init(|| lease);
        Ok(Self(Caller::new(context, &parts), body))
    }
}

impl Call {
    fn first<M: Message + Default>(&self) -> Result<M> {
        let first = messages_in(self.1.clone())?.into_iter().next();
        first.ok_or_else(|| Error::invalid("the call has no message"))
    }

    /// That of a call which goes on with rows.
    fn leading_command(&self) -> Result<Command> {
        command_in(self.first::<FlightData>()?.flight_descriptor.unwrap_or_default().cmd)
    }
}

/// A statement with its parameters. It is also a prepared statement's handle.
#[derive(Clone, Message)]
pub(super) struct Bound {
    #[prost(string, tag = "1")]
    pub(super) text: String,
    /// The body of the call that sent them.
    #[prost(bytes = "bytes", tag = "2")]
    pub(super) parameters: Bytes,
}

impl Bound {
    fn of(command: Command) -> Result<Self> {
        match command {
            Command::CommandStatementQuery(it) if it.transaction_id.is_none() => {
                Ok(Self { text: it.query, parameters: Bytes::new() })
            }
            Command::CommandPreparedStatementQuery(it) => decode(it.prepared_statement_handle),
            other => {
                let name = other.type_url().rsplit('.').next().unwrap_or_default();
                Err(unsupported(&format!("the command {name:.80}")))
            }
        }
    }
}

fn unsupported(what: &str) -> Error {
    let advice = "mini runs statements as queries, outside transactions; change rows with a Lance \
                  or Iceberg client";
    Error::new(Code::Unsupported, format!("{what} is not supported: {advice}"))
}

fn command_in(bytes: Bytes) -> Result<Command> {
    let any: Any = decode(bytes)?;
    // LanceDB's ticket has the command in the field where `Any` has its value.
    let any = if any.type_url.is_empty() { decode(any.value)? } else { any };
    Ok(Command::try_from(any).map_err(data::Error::from)?)
}

/// Checks a username and a password. The token is those two again, so it lasts as long as they do.
async fn handshake(State(context): State<Arc<Context>>, headers: HeaderMap, _: Call) -> Reply {
    let (auth, mut reply) =
        (&context.services.auth, frames::reply(&[HandshakeResponse::default()]));
    match basic_credentials(&headers) {
        Some(keys) => {
            auth.check_api_key(&keys).map_err(|error| unauthenticated(&error.to_string()))?;
            let mut token = HeaderValue::try_from(format!("Bearer {keys}")).map_err(|_| {
                unauthenticated("gRPC carries only keys of printable ASCII; use another identity")
            })?;
            token.set_sensitive(true);
            reply.headers_mut().insert(AUTHORIZATION, token);
        }
        None if context.grant.is_nobody() => {
            return Err(unauthenticated("the keys are missing or wrong").into());
        }
        None => {}
    }
    Ok(reply)
}

/// Leaves the schema to the result, so that a statement is planned once.
async fn get_flight_info(call: Call) -> Reply {
    let descriptor: FlightDescriptor = call.first()?;
    let command = command_in(descriptor.cmd.clone())?;
    if !metadata::is_asked_by(&command) {
        Bound::of(command)?;
    }
    let endpoint = FlightEndpoint::new().with_ticket(Ticket::new(descriptor.cmd));
    Ok(frames::reply(&[FlightInfo::new().with_endpoint(endpoint)]))
}

async fn get_schema(call: Call) -> Reply {
    let bound = Bound::of(command_in(call.first::<FlightDescriptor>()?.cmd)?)?;
    Ok(frames::reply(&[schema_of(&call.0, bound).await?]))
}

async fn schema_of(caller: &Caller, bound: Bound) -> Result<SchemaResult> {
    let schema = statements::schema_of(caller, bound).await?;
    let encoded = SchemaAsIpc::new(&schema, &IpcWriteOptions::default()).try_into();
    Ok(encoded.map_err(data::Error::from)?)
}

async fn do_get(call: Call) -> Reply {
    let command = command_in(call.first::<Ticket>()?.ticket)?;
    Ok(match metadata::is_asked_by(&command) {
        true => frames::reply_with_batch(metadata::answer(&call.0, command).await?).await?,
        false => statements::run(&call.0, Bound::of(command)?).await?,
    })
}

/// LanceDB's way to send a statement with parameters.
async fn do_exchange(call: Call) -> Reply {
    let bound = Bound { parameters: call.1.clone(), ..Bound::of(call.leading_command()?)? };
    Ok(statements::run(&call.0, bound).await?)
}

/// Binds parameters, by giving the prepared statement a new handle.
async fn do_put(call: Call) -> Reply {
    let mut bound = Bound::of(call.leading_command()?)?;
    // Their descriptor has the old handle, which would grow with each use.
    let mut messages: Vec<FlightData> = messages_in(call.1)?;
    messages.iter_mut().for_each(|it| it.flight_descriptor = None);
    bound.parameters = frames::body_of(&messages);
    let handle = Some(bound.encode_to_vec().into());
    let result = DoPutPreparedStatementResult { prepared_statement_handle: handle };
    Ok(frames::reply(&[PutResult { app_metadata: result.encode_to_vec().into() }]))
}

async fn do_action(call: Call) -> Reply {
    let action: Action = call.first()?;
    let result = match &*action.r#type {
        "CreatePreparedStatement" => {
            let request: ActionCreatePreparedStatementRequest =
                decode(decode::<Any>(action.body)?.value)?;
            let bound = Bound { text: request.query, parameters: Bytes::new() };
            let prepared = ActionCreatePreparedStatementResult {
                prepared_statement_handle: bound.encode_to_vec().into(),
                dataset_schema: schema_of(&call.0, bound).await?.schema,
                parameter_schema: Bytes::new(),
            };
            Some(arrow_flight::Result::new(prepared.as_any().encode_to_vec()))
        }
        "ClosePreparedStatement" => None,
        "CloseSession" => Some(arrow_flight::Result::new(SESSION_CLOSED)),
        other => return Err(unsupported(&format!("the action {other:.80}")).into()),
    };
    Ok(frames::reply(result.as_slice()))
}
