"""An XML body means what XML says, and one that S3 would not take changes nothing."""

import random
import re
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import pytest
from bucket_helpers import Files
from clients import aws
from wire import send

RULE = (
    "<LifecycleConfiguration><Rule><ID>r</ID><Status>Enabled</Status>{}"
    "<Expiration><Days>{}</Days></Expiration></Rule></LifecycleConfiguration>"
)
TAGS = "<Tag><Key>a</Key><Value>b</Value></Tag>"
CHARACTERS = "ab /&<>]\"'-;#é\U0001f600\n\t"


def code_of(reply):
    return ElementTree.fromstring(reply.data).findtext("Code") if reply.status >= 400 else None


def spelt(rng, text):
    """`text`, each piece of it in another of XML's ways."""
    written = ""
    while text:
        size = rng.randint(1, 3)
        piece, text = text[:size], text[size:]
        ways = [
            escape(piece, {'"': "&quot;", "'": "&apos;"}),
            "".join(f"&#{ord(it)};" for it in piece),
            "".join(f"&#x{ord(it):X};" for it in piece),
            "<![CDATA[" + piece.replace("]]>", "]]]]><![CDATA[>") + "]]>",
        ]
        written += rng.choice(ways) + rng.choice(["", "", "<!-- <a> -->", "<?p i?>"])
    return written


def padded(rng, template):
    """With what XML allows between elements and before them."""
    between = ["", "\n  ", "<!--c-->", "\r\n\t"]
    start = ["", "\ufeff", '<?xml version="1.0" encoding="UTF-8"?>\n']
    return rng.choice(start) + re.sub("(?<=>)(?=<)", lambda _: rng.choice(between), template)


@pytest.mark.parametrize("seed", range(3))
def test_text_means_the_same_however_it_is_written(mini, seed):
    rng, files = random.Random(seed), Files(aws(mini))

    def sent(method, path, template, text):
        body = padded(rng, template).replace("{}", spelt(rng, text)).encode()
        assert text in [it.text for it in ElementTree.fromstring(body).iter()]
        reply = send(mini, method, path, body)
        assert reply.status == 200, (body, reply.data)

    for _ in range(15):
        text = "".join(rng.choices(CHARACTERS, k=rng.randint(2, 12)))
        bystanders = {text[1:], text[:-1], "other"}
        for key in [text, *bystanders]:
            files.put(key)
        sent("POST", "/files?delete", "<Delete><Object><Key>{}</Key></Object></Delete>", text)
        assert text not in files.current() and bystanders <= set(files.current())

        tagging = f"<Tagging><TagSet>{TAGS.replace('>b<', '>{}<')}</TagSet></Tagging>"
        sent("PUT", "/files/other?tagging", tagging, text)
        assert files.tags("other") == {"a": text}

        rule = RULE.format("<Filter><Prefix>{}</Prefix></Filter>", 30)
        sent("PUT", "/files?lifecycle", rule, text)
        assert files.get_bucket_lifecycle_configuration()["Rules"][0]["Filter"] == {"Prefix": text}


@pytest.mark.parametrize(
    ("filter", "days", "cause"),
    [
        ("<Filter>logs/</Filter>", 1, "<Filter> holds the text"),
        ("<Filter><![CDATA[logs/]]></Filter>", 1, "<Filter> holds the text"),
        ("<Filter><And>logs/</And></Filter>", 1, "<And> holds the text"),
        ('<Filter Prefix="logs/"/>', 1, "no attribute Prefix"),
        ("<Filter><prefix>logs/</prefix></Filter>", 1, "not <prefix>"),
        ("<Filter><Prefix>logs/</Prefix><Prefix/></Filter>", 1, "<Prefix> twice"),
        ("<Filter><Prefix>&logs;</Prefix></Filter>", 1, "no entity"),
        ("<Filter/>", "1e3", "a whole number"),
        ("<Filter/>", "1,000", "a whole number"),
        ("<Filter/>", "1 year", "a whole number"),
    ],
)
def test_a_rule_never_covers_more_than_was_written(mini, filter, days, cause):
    reply = send(mini, "PUT", "/files?lifecycle", RULE.format(filter, days))
    assert code_of(reply) == "MalformedXML"
    assert cause in ElementTree.fromstring(reply.data).findtext("Message")
    assert send(mini, "GET", "/files?lifecycle").status == 404


def test_an_encoding_or_a_doctype_that_would_change_the_text_is_refused(mini):
    body = "<Delete><Object><Key>é</Key></Object></Delete>"
    Files(aws(mini)).put("é")
    for document in [
        f'<?xml version="1.0" encoding="ISO-8859-1"?>{body}'.encode(),
        f'<!DOCTYPE Delete [<!ENTITY amp "x">]>{body}'.encode(),
        body.encode("utf-16"),
    ]:
        assert code_of(send(mini, "POST", "/files?delete", document)) == "MalformedXML"
    assert Files(aws(mini)).current() == ["é"]


def wrapped(names, content):
    for name in reversed(names.split("/")):
        content = f"<{name}>{content}</{name}>"
    return content


def test_every_body_refuses_what_does_not_belong_at_any_place_in_it(mini):
    files = Files(aws(mini)).locking()
    files.put("k", b"kept"), files.put("cold", StorageClass="GLACIER")
    upload = files.create_multipart_upload(Key="parts")["UploadId"]
    etag = files.upload_part(Key="parts", UploadId=upload, PartNumber=1, Body=b"x")["ETag"]
    grantee = '<Grantee xsi:type="CanonicalUser"><ID>000000000000</ID></Grantee>'
    retention = "<Mode>GOVERNANCE</Mode><RetainUntilDate>2100-01-01T00:00:00Z</RetainUntilDate>"
    bodies = {
        "PUT /new": wrapped("CreateBucketConfiguration/Tags", TAGS),
        "PUT /files?tagging": wrapped("Tagging/TagSet", TAGS),
        "PUT /files/k?tagging": wrapped("Tagging/TagSet", TAGS),
        "PUT /files?lifecycle": RULE.format(wrapped("Filter/And", f"<Prefix>p</Prefix>{TAGS}"), 9),
        "PUT /files?cors": wrapped(
            "CORSConfiguration/CORSRule",
            "<AllowedMethod>GET</AllowedMethod><AllowedOrigin>*</AllowedOrigin>",
        ),
        "PUT /files?versioning": wrapped("VersioningConfiguration/Status", "Enabled"),
        "PUT /files?object-lock": wrapped("ObjectLockConfiguration/ObjectLockEnabled", "Enabled"),
        "PUT /files?publicAccessBlock": wrapped(
            "PublicAccessBlockConfiguration/BlockPublicPolicy", "true"
        ),
        "PUT /files?ownershipControls": wrapped(
            "OwnershipControls/Rule/ObjectOwnership", "ObjectWriter"
        ),
        "PUT /files?encryption": wrapped(
            "ServerSideEncryptionConfiguration/Rule/BucketKeyEnabled", "true"
        ),
        "PUT /files?acl": wrapped(
            "AccessControlPolicy/AccessControlList/Grant",
            grantee + "<Permission>FULL_CONTROL</Permission>",
        ),
        "POST /files/cold?restore": wrapped("RestoreRequest/Days", "1"),
        "PUT /files/k?retention": wrapped("Retention", retention),
        "PUT /files/k?legal-hold": wrapped("LegalHold/Status", "ON"),
        f"POST /files/parts?uploadId={upload}": wrapped(
            "CompleteMultipartUpload/Part", f"<PartNumber>1</PartNumber><ETag>{etag}</ETag>"
        ),
        "POST /files?delete": wrapped("Delete/Object/Key", "k"),
    }
    for request, body in bodies.items():
        method, path = request.split()
        between = [0, len(body), *(it.end() for it in re.finditer(">(?=<)", body))]
        spoilt = [
            body[:at] + stray + body[at:]
            for at in between
            for stray in ["text", "<![CDATA[text]]>", "&amp;", "<Unknown>1</Unknown>"]
        ]
        spoilt += [body[:at] + ' a="b"' + body[at:] for at in tag_ends(body)]
        spoilt += [body[:at] for at in between if 0 < at < len(body)] + [body * 2]
        for it in spoilt:
            assert code_of(send(mini, method, path, it)) == "MalformedXML", (request, it)
        assert files.read("k") == b"kept"
        assert send(mini, method, path, body).status in (200, 202, 204), request


def tag_ends(body):
    return [it.end() for it in re.finditer(r"<\w+", body)]


def test_damaged_bodies_delete_only_what_another_parser_reads_in_them(mini):
    rng, files = random.Random(0), Files(aws(mini))
    whole = "<Delete><Object><Key>a<![CDATA[&b]]><!--c-->&amp;&#100;</Key></Object></Delete>"
    taken = 0
    for _ in range(600):
        at = rng.randrange(len(whole))
        body = whole[:at] + rng.choice(["", "x", "<", "&", " "]) + whole[at + rng.randrange(4) :]
        reply = send(mini, "POST", "/files?delete", body)
        assert code_of(reply) in (None, "MalformedXML"), body
        if reply.status == 200:
            taken += 1
            deleted = ElementTree.fromstring(reply.data).findtext("{*}Deleted/{*}Key")
            # A bare `]]>` is no XML, but can only be text.
            lenient = body if "<![CDATA[" in body else body.replace("]]>", "]]&gt;")
            assert deleted == ElementTree.fromstring(lenient).findtext("Object/Key"), body
    assert taken > 30 and files.current() == []
