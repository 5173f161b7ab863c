"""An object of three parts, and a way to upload them."""

import random

MIB = 2**20
BODY = random.Random(0).randbytes(11 * MIB)
PARTS = [BODY[: 5 * MIB], BODY[5 * MIB : 10 * MIB], BODY[10 * MIB :]]
TARGET = {"Bucket": "files", "Key": "k"}


def upload(s3, bodies, **options):
    """Sends the parts last first, and returns the arguments that complete the upload."""
    target = TARGET | {"UploadId": s3.create_multipart_upload(**TARGET, **options)["UploadId"]}
    parts = [
        {"PartNumber": n, "ETag": s3.upload_part(**target, PartNumber=n, Body=body)["ETag"]}
        for n, body in reversed(list(enumerate(bodies, 1)))
    ]
    return target | {"MultipartUpload": {"Parts": parts[::-1]}}
