"""What a web page in the user's browser can do, and the names that the server answers to."""

import pytest
from clients import aws, identities_flag, keys_for
from wire import send

PAGE = {"Origin": "https://page.example"}


def preflight(mini, path, method, headers="", door="s3"):
    asked = {"Access-Control-Request-Method": method, "Access-Control-Request-Headers": headers}
    return send(mini, "OPTIONS", path, headers=PAGE | asked, door=door)


def test_a_page_of_another_origin_can_neither_read_nor_change_anything(mini):
    aws(mini).put_object(Bucket="files", Key="k", Body=b"private")
    script_tag = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"}
    for headers in [PAGE, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}, script_tag]:
        for door, method, path in [
            ("s3", "GET", "/files/k"),
            ("s3", "DELETE", "/files/k"),
            ("lance", "POST", "/v1/namespace/vectors/drop"),
            ("iceberg", "GET", "/v1/warehouse/namespaces"),
            ("admin", "GET", "/"),
        ]:
            reply = send(mini, method, path, headers=headers, door=door)
            assert reply.status == 403 and b"-s3.allowedOrigins" in reply.data
    assert preflight(mini, "/files/k", "PUT").status == 403
    assert send(mini, "GET", "/files/k", headers={"Origin": mini.url("s3")}).data == b"private"
    assert len(aws(mini).list_buckets()["Buckets"]) == 3


def test_allowed_origins_open_s3_and_the_catalogs_but_never_the_admin(start):
    mini = start("-bucket=files", "-s3.allowedOrigins=https://other.example, https://page.example")
    for door, path in [("s3", "/files"), ("lance", "/v1/table")]:
        assert preflight(mini, path, "GET", "x-api-key", door).status == 200
        reply = send(mini, "GET", path, headers=PAGE, door=door)
        assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (200, PAGE["Origin"])
    assert send(mini, "GET", "/", headers=PAGE, door="admin").status == 403
    assert (
        send(mini, "GET", "/files", headers={"Origin": "https://page.example.evil"}).status == 403
    )


def test_a_buckets_rules_allow_their_methods_in_that_bucket_only(mini):
    rule = {
        "AllowedOrigins": ["https://*.example"],
        "AllowedMethods": ["PUT"],
        "AllowedHeaders": ["x-amz-*"],
        "ExposeHeaders": ["ETag"],
    }
    aws(mini).put_bucket_cors(Bucket="files", CORSConfiguration={"CORSRules": [rule]})
    mini.stop()
    mini.start()
    assert aws(mini).get_bucket_cors(Bucket="files")["CORSRules"] == [rule]
    assert preflight(mini, "/files/k", "PUT", "X-Amz-Date").status == 200
    assert (
        send(mini, "PUT", "/files/k", headers=PAGE).headers["Access-Control-Expose-Headers"]
        == "ETag"
    )
    assert preflight(mini, "/files/k", "PUT", "x-other").status == 403
    assert send(mini, "GET", "/files/k", headers=PAGE).status == 403
    assert send(mini, "PUT", "/vectors/k", headers=PAGE).status == 403
    # A rule for one bucket must not let a page copy from another, or rewrite the rules.
    aws(mini).put_object(Bucket="vectors", Key="private", Body=b"private")
    assert (
        send(
            mini, "PUT", "/files/k", headers=PAGE | {"x-amz-copy-source": "vectors/private"}
        ).status
        == 403
    )
    assert send(mini, "PUT", "/files?cors", headers=PAGE).status == 403
    aws(mini).delete_bucket_cors(Bucket="files")
    assert send(mini, "PUT", "/files/k", headers=PAGE).status == 403


def test_a_signed_link_works_from_any_page(start, tmp_path):
    mini = start("-bucket=files", identities_flag(tmp_path, admin=["Admin"]))
    s3 = aws(mini, keys=keys_for("admin"))
    s3.put_object(Bucket="files", Key="k", Body=b"shared")
    link = s3.generate_presigned_url("get_object", {"Bucket": "files", "Key": "k"})
    reply = send(mini, "GET", link.removeprefix(mini.url("s3")), headers=PAGE)
    assert (reply.data, reply.headers["Access-Control-Allow-Origin"]) == (b"shared", None)


@pytest.mark.parametrize(
    ("flags", "host", "status"),
    [
        ([], "rebound.example:8333", 403),
        ([], "localhost.example", 403),
        ([], "app.localhost:1", 200),
        ([], "[::1]:1", 200),
        ([], "192.0.2.1", 200),
        ([], "host.docker.internal:8333", 200),
        ([], "host.containers.internal", 200),
        (["-allowedHosts=a.example,*.b.example"], "x.B.example:1", 200),
        (["-s3.externalUrl=https://proxy.example"], "proxy.example", 200),
        (["-s3.domainName=s3.example"], "s3.example", 200),
        (["-ip.bind=0.0.0.0"], "mini:8333", 200),
        (["-ip.bind=0.0.0.0", "-allowedHosts=other"], "mini:8333", 403),
    ],
)
def test_host_names(start, flags, host, status):
    mini = start(*flags)
    for door, path in [("s3", "/"), ("lance", "/v1/table"), ("admin", "/")]:
        reply = send(mini, "GET", path, headers={"Host": host}, door=door)
        assert (reply.status, b"add it to -allowedHosts" in reply.data) == (status, status == 403)
    assert ("WARNING: open mode" in mini.banner) == ("-ip.bind=0.0.0.0" in flags)


def test_virtual_hosts_name_the_bucket_and_are_signed(start, tmp_path):
    mini = start(
        "-bucket=files", "-s3.domainName=s3.test", identities_flag(tmp_path, admin=["Admin"])
    )
    # With the server as its proxy, the client needs no DNS for the name.
    options = {"s3": {"addressing_style": "virtual"}, "proxies": {"http": mini.url("s3")}}
    s3 = aws(mini, keys=keys_for("admin"), endpoint="http://s3.test", **options)
    s3.put_object(Bucket="files", Key="status", Body=b"an object, not the health route")
    assert s3.get_object(Bucket="files", Key="status")["Body"].read().startswith(b"an object")
    assert s3.list_objects_v2(Bucket="files")["Contents"][0]["Key"] == "status"
    assert (mini.data / "buckets/files/status").exists()
