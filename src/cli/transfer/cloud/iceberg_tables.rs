//! Iceberg tables between the server's catalog and a far bucket or a folder.

use serde_json::{Value, json};

use super::entry::amount;
use super::error::Result;
use super::flags::{Flags, Url};
use super::iceberg::{Order, Plan};
use super::place::Place;
use super::run::Run;
use crate::cli::transfer::table_ids;
use mini_formats::iceberg::relocate::{OUTSIDE, read_metadata};
use mini_formats::transfer::Described;
use mini_util::units::counted;

/// `url` names a metadata file in `top`, which is its bucket.
pub(super) async fn import(
    run: &Run,
    (top, url): (&Place, &Url),
    (target, name): (&str, Option<&str>),
    latest_only: bool,
) -> Result<()> {
    let file = top.stat(&url.path).await?.ok_or_else(|| format!("there is nothing at {url}"))?;
    let read = read_metadata(&top.read_all(&file).await?);
    let (json, _) = read.map_err(|it| format!("cannot read {url}: {it}"))?;
    // Where it lies counts, since the files may have been moved from the location that it states.
    let rooted = format!("/{}", url.path);
    let (dir, file) = rooted.rsplit_once("/metadata/").ok_or_else(|| {
        format!("{url} is not in a table's folder metadata/, so its files cannot be found")
    })?;
    let dir = dir.strip_prefix('/').unwrap_or(dir);
    let last = dir.rsplit('/').find(|it| !it.is_empty());
    let own_name = vec![name.or(last).unwrap_or(&url.bucket).to_owned()];
    let id = table_ids(target, false, [&own_name]).concat();
    let parts: Vec<_> = id.split('/').collect();
    let [bucket, ref levels @ .., table] = parts[..] else {
        return Err(format!("{id} is no table").into());
    };
    if levels.is_empty() {
        return Err(
            format!("an Iceberg table lives in a namespace; import to {bucket}/NAMESPACE").into()
        );
    }
    let existing: Value = run.server.get("/transfer/iceberg", &id).await?;
    let base = existing["metadata"].as_str().map(str::to_owned);
    // Nothing reserves a new table's location, so the next run must be able to tell it.
    let uuid = json["table-uuid"].as_str().unwrap_or("imported");
    let usual = format!("{}/{table}-{uuid:.8}", levels.join("."));
    let path = existing["path"].as_str().map_or(usual, str::to_owned);
    let place = Described { bucket: bucket.to_owned(), path, properties: Default::default() };
    let hold = run.server.hold(&place).await?;
    let to = Place::server(&run.server, bucket, &place.path, Some(hold.since.clone()));
    let (from, metadata) = (top.below(dir), format!("metadata/{file}"));
    let (url, current) = (to.to_string(), base.clone());
    let order = Order {
        from: &from,
        metadata: &metadata,
        to: &to,
        url,
        current,
        latest_only,
        takes_outside: true,
    };
    let plan = copy(run, &order, (&from.to_string(), &id)).await?;
    if !run.is_dry && base.as_ref() != Some(&plan.metadata) {
        let request =
            json!({ "id": id, "path": place.path, "metadata": plan.metadata, "base": base });
        run.server.post::<Value>("/transfer/iceberg", request).await?;
    }
    run.meter.say(&format!("{} {from}: {}, to {id}", run.verb(), amount(plan.files())));
    Ok(())
}

/// `url` is what readers will call `to`. Returns the URL of the copy's metadata file.
pub(super) async fn export(
    run: &Run,
    id: &str,
    (to, url): (&Place, String),
    current: Option<String>,
    flags: &Flags,
) -> Result<String> {
    let look = async || -> Result<(Described, String)> {
        let table: Value = run.server.get("/transfer/iceberg", id).await?;
        let found = table["path"].as_str().zip(table["metadata"].as_str());
        let (path, metadata) = found.ok_or_else(|| format!("the table {id} has been dropped"))?;
        let bucket = Url::of(id).bucket;
        let file = metadata.split_once(&format!("://{bucket}/{path}")).map(|it| it.1.to_owned());
        let file = file.ok_or_else(|| format!("the metadata of {id} is outside its location"))?;
        Ok((Described { bucket, path: path.to_owned(), properties: Default::default() }, file))
    };
    // The second look is at what maintenance has left.
    let _hold = run.server.hold(&look().await?.0).await?;
    let (Described { bucket, path, .. }, metadata) = look().await?;
    let from = Place::server(&run.server, &bucket, &path, None);
    let (latest_only, takes_outside) = (flags.is_latest(), flags.takes_outside());
    let order =
        Order { from: &from, metadata: &metadata, to, url, current, latest_only, takes_outside };
    let plan = copy(run, &order, (id, &to.to_string())).await?;
    run.meter.say(&format!("{} {id}: {}, to {}", run.verb(), amount(plan.files()), plan.metadata));
    Ok(plan.metadata)
}

async fn copy(run: &Run, order: &Order<'_>, names: (&str, &str)) -> Result<Plan> {
    let plan = Plan::new(&run.copier, order, names).await?;
    if let Some(first) = plan.outside.first() {
        let (count, first) = (counted(plan.outside.len() as u64, "file"), &first[OUTSIDE.len()..]);
        run.meter.note(&format!(
            "{} needs {count} outside its location, such as s3://{first}; the copy has its own",
            names.0
        ));
    }
    if !run.is_dry {
        run.meter.expect(plan.files());
        plan.carry_out(&run.copier, order).await?;
    }
    Ok(plan)
}
