//! The operations that go through s3s: all that are implemented but PutObject. It answers every
//! other one with `NotImplemented`.

use s3s::{S3, S3Request, S3Response, S3Result, dto};

use super::call::Call;
use super::{buckets, copy, delete, get, list, multipart, tagging};

pub(super) struct Operations;

type Reply<T> = S3Result<S3Response<T>>;

#[async_trait::async_trait]
impl S3 for Operations {
    async fn list_buckets(
        &self,
        mut request: S3Request<dto::ListBucketsInput>,
    ) -> Reply<dto::ListBucketsOutput> {
        buckets::list_buckets(Call::of(&mut request)?, request).await.map(S3Response::new)
    }

    async fn create_bucket(
        &self,
        mut request: S3Request<dto::CreateBucketInput>,
    ) -> Reply<dto::CreateBucketOutput> {
        buckets::create_bucket(Call::of(&mut request)?, request).await.map(S3Response::new)
    }

    async fn delete_bucket(
        &self,
        mut request: S3Request<dto::DeleteBucketInput>,
    ) -> Reply<dto::DeleteBucketOutput> {
        buckets::delete_bucket(Call::of(&mut request)?, request).await.map(S3Response::new)
    }

    async fn head_bucket(
        &self,
        mut request: S3Request<dto::HeadBucketInput>,
    ) -> Reply<dto::HeadBucketOutput> {
        buckets::head_bucket(Call::of(&mut request)?, request).await.map(S3Response::new)
    }

    async fn get_bucket_location(
        &self,
        mut request: S3Request<dto::GetBucketLocationInput>,
    ) -> Reply<dto::GetBucketLocationOutput> {
        buckets::get_bucket_location(Call::of(&mut request)?, request).await.map(S3Response::new)
    }

    async fn get_bucket_versioning(
        &self,
        mut request: S3Request<dto::GetBucketVersioningInput>,
    ) -> Reply<dto::GetBucketVersioningOutput> {
        buckets::get_bucket_versioning(Call::of(&mut request)?, request).await.map(S3Response::new)
    }

    async fn get_bucket_cors(
        &self,
        mut request: S3Request<dto::GetBucketCorsInput>,
    ) -> Reply<dto::GetBucketCorsOutput> {
        buckets::get_bucket_cors(Call::of(&mut request)?, request).await.map(S3Response::new)
    }

    async fn put_bucket_cors(
        &self,
        mut request: S3Request<dto::PutBucketCorsInput>,
    ) -> Reply<dto::PutBucketCorsOutput> {
        buckets::put_bucket_cors(Call::of(&mut request)?, request).await.map(S3Response::new)
    }

    async fn delete_bucket_cors(
        &self,
        mut request: S3Request<dto::DeleteBucketCorsInput>,
    ) -> Reply<dto::DeleteBucketCorsOutput> {
        buckets::delete_bucket_cors(Call::of(&mut request)?, request).await.map(S3Response::new)
    }

    async fn list_objects(
        &self,
        mut request: S3Request<dto::ListObjectsInput>,
    ) -> Reply<dto::ListObjectsOutput> {
        list::list_objects(Call::of(&mut request)?, request).await.map(S3Response::new)
    }

    async fn list_objects_v2(
        &self,
        mut request: S3Request<dto::ListObjectsV2Input>,
    ) -> Reply<dto::ListObjectsV2Output> {
        list::list_objects_v2(Call::of(&mut request)?, request).await.map(S3Response::new)
    }

    async fn list_object_versions(
        &self,
        mut request: S3Request<dto::ListObjectVersionsInput>,
    ) -> Reply<dto::ListObjectVersionsOutput> {
        list::list_object_versions(Call::of(&mut request)?, request).await.map(S3Response::new)
    }

    async fn get_object(
        &self,
        mut request: S3Request<dto::GetObjectInput>,
    ) -> Reply<dto::GetObjectOutput> {
        get::get_object(Call::of(&mut request)?, request).await
    }

    async fn head_object(
        &self,
        mut request: S3Request<dto::HeadObjectInput>,
    ) -> Reply<dto::HeadObjectOutput> {
        get::head_object(Call::of(&mut request)?, request).await
    }

    async fn get_object_attributes(
        &self,
        mut request: S3Request<dto::GetObjectAttributesInput>,
    ) -> Reply<dto::GetObjectAttributesOutput> {
        get::get_object_attributes(Call::of(&mut request)?, request).await.map(S3Response::new)
    }

    async fn copy_object(
        &self,
        mut request: S3Request<dto::CopyObjectInput>,
    ) -> Reply<dto::CopyObjectOutput> {
        copy::copy_object(Call::of(&mut request)?, request).await.map(S3Response::new)
    }

    async fn upload_part_copy(
        &self,
        mut request: S3Request<dto::UploadPartCopyInput>,
    ) -> Reply<dto::UploadPartCopyOutput> {
        copy::upload_part_copy(Call::of(&mut request)?, request).await.map(S3Response::new)
    }

    async fn delete_object(
        &self,
        mut request: S3Request<dto::DeleteObjectInput>,
    ) -> Reply<dto::DeleteObjectOutput> {
        delete::delete_object(Call::of(&mut request)?, request).await.map(S3Response::new)
    }

    async fn delete_objects(
        &self,
        mut request: S3Request<dto::DeleteObjectsInput>,
    ) -> Reply<dto::DeleteObjectsOutput> {
        delete::delete_objects(Call::of(&mut request)?, request).await.map(S3Response::new)
    }

    async fn get_object_tagging(
        &self,
        mut request: S3Request<dto::GetObjectTaggingInput>,
    ) -> Reply<dto::GetObjectTaggingOutput> {
        tagging::get_object_tagging(Call::of(&mut request)?, request).await.map(S3Response::new)
    }

    async fn put_object_tagging(
        &self,
        mut request: S3Request<dto::PutObjectTaggingInput>,
    ) -> Reply<dto::PutObjectTaggingOutput> {
        tagging::put_object_tagging(Call::of(&mut request)?, request).await.map(S3Response::new)
    }

    async fn delete_object_tagging(
        &self,
        mut request: S3Request<dto::DeleteObjectTaggingInput>,
    ) -> Reply<dto::DeleteObjectTaggingOutput> {
        tagging::delete_object_tagging(Call::of(&mut request)?, request).await.map(S3Response::new)
    }

    async fn create_multipart_upload(
        &self,
        mut request: S3Request<dto::CreateMultipartUploadInput>,
    ) -> Reply<dto::CreateMultipartUploadOutput> {
        multipart::create_multipart_upload(Call::of(&mut request)?, request)
            .await
            .map(S3Response::new)
    }

    async fn upload_part(
        &self,
        mut request: S3Request<dto::UploadPartInput>,
    ) -> Reply<dto::UploadPartOutput> {
        multipart::upload_part(Call::of(&mut request)?, request).await.map(S3Response::new)
    }

    async fn complete_multipart_upload(
        &self,
        mut request: S3Request<dto::CompleteMultipartUploadInput>,
    ) -> Reply<dto::CompleteMultipartUploadOutput> {
        multipart::complete_multipart_upload(Call::of(&mut request)?, request)
            .await
            .map(S3Response::new)
    }

    async fn abort_multipart_upload(
        &self,
        mut request: S3Request<dto::AbortMultipartUploadInput>,
    ) -> Reply<dto::AbortMultipartUploadOutput> {
        multipart::abort_multipart_upload(Call::of(&mut request)?, request)
            .await
            .map(S3Response::new)
    }

    async fn list_parts(
        &self,
        mut request: S3Request<dto::ListPartsInput>,
    ) -> Reply<dto::ListPartsOutput> {
        multipart::list_parts(Call::of(&mut request)?, request).await.map(S3Response::new)
    }

    async fn list_multipart_uploads(
        &self,
        mut request: S3Request<dto::ListMultipartUploadsInput>,
    ) -> Reply<dto::ListMultipartUploadsOutput> {
        multipart::list_multipart_uploads(Call::of(&mut request)?, request)
            .await
            .map(S3Response::new)
    }
}
