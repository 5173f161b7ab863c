"""An operation that a drop overtakes says so, and leaves nothing behind."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from data_helpers import T, create, ipc, sample
from lance_helpers import keys_under, post
from lance_namespace import ErrorCode

WRITES = {
    "insert": {"data": ipc(sample(300, 310))},
    "create?mode=overwrite": {"data": ipc(sample(300, 310))},
    "update": {"json": {"updates": [["text", "'new'"]]}},
    "delete": {"json": {"predicate": "id = 1"}},
    "create_scalar_index": {"json": {"column": "id", "index_type": "BTREE"}},
}


@pytest.fixture
def mini(start, control):
    mini = start("-tableBucket=vectors:LANCE", env=control.env)
    create(mini, sample())
    return mini


@pytest.mark.parametrize("operation", WRITES)
def test_a_write_under_way_hears_that_its_table_is_gone(mini, control, operation):
    with ThreadPoolExecutor() as pool:
        begin = lambda: pool.submit(post, mini, T, operation, **WRITES[operation])  # noqa: E731
        with control.paused_at("engine.put.file", begin) as writing:
            assert post(mini, T, "drop").ok
        reply = writing.result()
    assert (reply.status_code, reply.json()["code"]) == (404, ErrorCode.TABLE_NOT_FOUND)
    assert "was dropped" in reply.json()["error"]
    assert keys_under(mini) == []


def test_a_write_that_meets_a_drop_being_decided_may_try_again(mini, control):
    with ThreadPoolExecutor() as pool:
        with control.paused_at("drop.decide", lambda: pool.submit(post, mini, T, "drop")) as drop:
            reply = post(mini, T, "insert", **WRITES["insert"])
        assert drop.result().ok
    assert (reply.status_code, reply.json()["code"]) == (503, ErrorCode.SERVICE_UNAVAILABLE)
    assert post(mini, T, "insert", **WRITES["insert"]).status_code == 404
    assert keys_under(mini) == []
