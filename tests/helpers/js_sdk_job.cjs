// Uses the server at ENDPOINT through the JavaScript SDK, and prints what it saw.

const dns = require("node:dns");
const { Readable } = require("node:stream");
const { S3 } = require("@aws-sdk/client-s3");
const { createPresignedPost } = require("@aws-sdk/s3-presigned-post");

// macOS and systemd resolve every name under localhost. A bare container does not.
const hosts = new Set();
dns.lookup = (host, options, done) => {
  if (!host.endsWith("localhost")) return done(new Error(`${host} is not local`));
  hosts.add(host);
  return options.all ? done(null, [{ address: "127.0.0.1", family: 4 }]) : done(null, "127.0.0.1", 4);
};

async function main() {
  const s3 = new S3({ endpoint: process.env.ENDPOINT, maxAttempts: 1 });
  const Bucket = "photos";
  const target = { Bucket, Key: "a b/é" };
  await s3.createBucket({ Bucket });
  await s3.putBucketVersioning({ Bucket, VersioningConfiguration: { Status: "Enabled" } });
  await s3.putObject({ ...target, Body: "first" });
  await s3.putObject({ ...target, Body: Readable.from([Buffer.from("streamed")]), ContentLength: 8 });
  const versions = [];
  for (const { VersionId } of (await s3.listObjectVersions({ Bucket })).Versions) {
    versions.push(await (await s3.getObject({ ...target, VersionId })).Body.transformToString());
  }
  const refusal = await s3.putObject({ ...target, Body: "", IfNoneMatch: "*" }).catch((it) => it.name);

  const { url, fields } = await createPresignedPost(s3, { Bucket, Key: "posted" });
  const form = new FormData();
  Object.entries(fields).forEach(([name, value]) => form.append(name, value));
  form.append("file", new Blob(["posted"]));
  const posted = (await fetch(url, { method: "POST", body: form })).status;
  console.log(JSON.stringify({ hosts: [...hosts], versions, refusal, posted }));
}

main();
