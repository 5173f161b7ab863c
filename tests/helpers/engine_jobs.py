"""Runs one engine against a catalog, in an environment of its own, and prints what it read.

Its arguments are the engine, the catalog's URL, S3's URL and, if the server has any, keys.
The table `ns.t` has the ids 1 and 2. Each engine adds 3 to it.
"""

import json
import os
import sys

engine, catalog_url, s3_url, *keys = sys.argv[1:]
credential = ":".join(keys)


def clickhouse():
    from chdb.session import Session

    # A session without a path drops its databases as it closes, and with them the catalog's tables.
    session = Session("chdb")
    login = f", catalog_credential = '{credential}', auth_scope = 'catalog'" if keys else ""
    session.query("SET allow_database_iceberg = 1, allow_experimental_insert_into_iceberg = 1")
    session.query(
        f"CREATE DATABASE lake ENGINE = DataLakeCatalog('{catalog_url}/v1') "
        f"SETTINGS catalog_type = 'rest', warehouse = 'warehouse'{login}"
    )

    def ids():
        return [int(it) for it in str(session.query("SELECT id FROM lake.`ns.t`", "CSV")).split()]

    before = ids()
    session.query("INSERT INTO lake.`ns.t` VALUES (3)")
    return before, ids()


def sail():
    import requests

    token = ""
    if keys:
        form = {"grant_type": "client_credentials", "client_id": keys[0], "client_secret": keys[1]}
        reply = requests.post(f"{catalog_url}/v1/oauth/tokens", data=form, timeout=60)
        token = f', oauth_access_token="{reply.json()["access_token"]}"'
    key, secret = keys or ("any-key", "any-secret")
    # Sail takes no storage settings from a catalog.
    os.environ.update(
        SAIL_CATALOG__LIST=(
            f'[{{type="iceberg-rest", name="lake", uri="{catalog_url}", warehouse="warehouse"'
            f"{token}}}]"
        ),
        SAIL_CATALOG__DEFAULT_CATALOG="lake",
        AWS_ACCESS_KEY_ID=key,
        AWS_SECRET_ACCESS_KEY=secret,
        AWS_ENDPOINT=s3_url,
        AWS_REGION="us-east-1",
        AWS_ALLOW_HTTP="true",
    )
    from pysail.spark import SparkConnectServer
    from pyspark.sql import SparkSession

    server = SparkConnectServer()
    server.start()
    spark = SparkSession.builder.remote(f"sc://127.0.0.1:{server.listening_address[1]}").create()

    def ids(table):
        return [row.id for row in spark.sql(f"SELECT id FROM ns.{table}").collect()]

    before = ids("t")
    spark.sql("INSERT INTO ns.t VALUES (3)").collect()
    spark.sql("CREATE TABLE ns.copy USING iceberg AS SELECT * FROM ns.t").collect()
    return before, ids("copy")


def daft():
    import daft
    from pyiceberg.catalog.rest import RestCatalog

    login = {"credential": credential, "oauth2-server-uri": f"{catalog_url}/v1/oauth/tokens"}
    catalog = RestCatalog("mini", uri=catalog_url, warehouse="warehouse", **(login if keys else {}))

    def ids():
        return daft.read_iceberg(catalog.load_table("ns.t")).to_pydict()["id"]

    before = ids()
    daft.from_pydict({"id": [3]}).write_iceberg(catalog.load_table("ns.t"))
    return before, ids()


print(json.dumps([sorted(it) for it in globals()[engine]()]), flush=True)
os._exit(0)
