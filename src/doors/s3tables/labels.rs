//! Policies, tags and encryption, of a bucket or of a table. Nothing is encrypted.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::call::Call;
use super::error::{Error, Result};
use crate::core::catalog::{self, Encryption, TableSettings};

const S3_MANAGED: &str = "AES256";

/// What a create may come with.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Labels {
    tags: Option<BTreeMap<String, String>>,
    encryption_configuration: Option<EncryptionConfiguration>,
    storage_class_configuration: Option<StorageClassConfiguration>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct EncryptionConfiguration {
    sse_algorithm: String,
    kms_key_arn: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StorageClassConfiguration {
    storage_class: String,
}

impl Labels {
    pub(super) fn is_empty(&self) -> bool {
        self.tags.as_ref().is_none_or(BTreeMap::is_empty) && self.encryption_configuration.is_none()
    }

    pub(super) fn apply(&self, settings: &mut TableSettings) -> catalog::Result<()> {
        let refuse = |message: &str| Err(catalog::Error::Invalid(message.to_owned()));
        if self
            .storage_class_configuration
            .as_ref()
            .is_some_and(|it| it.storage_class != "STANDARD")
        {
            return refuse("the only storage class for tables is STANDARD; leave it out");
        }
        if let Some(EncryptionConfiguration { sse_algorithm, kms_key_arn }) =
            &self.encryption_configuration
        {
            if !matches!((&**sse_algorithm, kms_key_arn), (S3_MANAGED, None) | ("aws:kms", Some(_)))
            {
                return refuse("sseAlgorithm must be AES256, or aws:kms with a kmsKeyArn");
            }
            let (algorithm, kms_key) = (sse_algorithm.clone(), kms_key_arn.clone());
            settings.encryption = Some(Encryption { algorithm, kms_key, has_bucket_key: false });
        }
        self.tags.as_ref().map_or(Ok(()), |tags| settings.add_tags(tags))
    }
}

pub(super) fn policy(call: &mut Call<'_>) -> Result<Value> {
    let policy = call.settings()?.policy.ok_or_else(|| Error::not_found("it has no policy"))?;
    Ok(json!({ "resourcePolicy": policy.text() }))
}

pub(super) fn put_policy(call: &mut Call<'_>) -> Result<Value> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct PutRequest {
        resource_policy: String,
    }
    let PutRequest { resource_policy } = call.body()?;
    let bucket = &call.namespace()?.bucket;
    call.change_settings(|it| it.set_policy(&resource_policy, bucket)).map(|()| json!({}))
}

pub(super) fn delete_policy(call: &mut Call<'_>) -> Result<Value> {
    clear(call, |it| it.policy = None)
}

pub(super) fn encryption(call: &mut Call<'_>) -> Result<Value> {
    let label = call.settings()?.encryption;
    let mut reply =
        json!({ "sseAlgorithm": label.as_ref().map_or(S3_MANAGED, |it| &it.algorithm) });
    label.and_then(|it| it.kms_key).into_iter().for_each(|key| reply["kmsKeyArn"] = key.into());
    Ok(json!({ "encryptionConfiguration": reply }))
}

pub(super) fn put_encryption(call: &mut Call<'_>) -> Result<Value> {
    let labels = Labels { tags: None, ..call.body()? };
    if labels.is_empty() {
        return Err(Error::invalid("give an encryptionConfiguration"));
    }
    call.change_settings(|it| labels.apply(it)).map(|()| json!({}))
}

pub(super) fn delete_encryption(call: &mut Call<'_>) -> Result<Value> {
    clear(call, |it| it.encryption = None)
}

pub(super) fn tags(call: &mut Call<'_>) -> Result<Value> {
    Ok(json!({ "tags": call.settings()?.tags }))
}

pub(super) fn tag(call: &mut Call<'_>) -> Result<Value> {
    let Labels { tags, .. } = call.body()?;
    let tags = tags.ok_or_else(|| Error::invalid("give some tags"))?;
    call.change_settings(|it| it.add_tags(&tags)).map(|()| json!({}))
}

pub(super) fn untag(call: &mut Call<'_>) -> Result<Value> {
    clear(call, |it| call.address.all("tagKeys").for_each(|key| _ = it.tags.remove(key)))
}

fn clear(call: &Call<'_>, remove: impl Fn(&mut TableSettings)) -> Result<Value> {
    call.change_settings(|settings| {
        remove(settings);
        Ok(())
    })?;
    Ok(Value::Null)
}
