from datetime import datetime, timedelta, timezone

import pytest

import djinn


def test_history_tells_when_and_why(node, peer):
    began = datetime.now(timezone.utc)
    changes = peer.watch("kiln")
    assert changes.get(20).kind == "synced"
    kiln = node.register("kiln", name="k1", attributes={"max": 900})
    kiln.update(attributes={"max": 1200})
    kiln.close("overheated")

    *_, removal = (changes.get(20) for _ in range(3))
    kind, _, reason = removal
    assert (kind, reason, removal.detail) == ("removed", "cancelled", "overheated")
    assert removal.time >= began
    for since in (began, began.astimezone().replace(tzinfo=None), timedelta(hours=1), 60, "1d"):
        added, changed, removed = (e for e in peer.history("kiln", since=since) if e.item)
        assert (changed.previous["max"], changed.item["max"]) == (900, 1200)
        assert (added.kind, removed.detail) == ("added", "overheated")
    assert peer.history("kiln", limit=1).more
    assert [e.kind for e in peer.history("kiln", changes=False) if e.item] == ["added", "removed"]
    assert [e.item.name for e in peer.gone("kiln", "max>1000")] == ["k1"]
    node.register("kiln", name="k2").close()
    assert [changes.get(20).kind for _ in range(2)] == ["added", "removed"]
    assert [e.deliberate for e in peer.gone("kiln")] == [False, True]
    with pytest.raises(djinn.Invalid, match="not a time"):
        peer.history(since="lately")

    status = peer.status()
    assert status.servers[0]["version"]
    assert status.missing[0].item.name == "k1"


def test_a_program_that_dies_is_missing(peer, script):
    changes = peer.watch("pump")
    process = script("""
        import djinn
        node = djinn.join()
        node.register("pump")
        node.serve_forever()
    """)
    assert [changes.get(20).kind for _ in range(2)] in (["synced", "added"], ["added", "synced"])
    process.kill()
    assert changes.get(20).detail == "its program ended without closing it"
