import itertools
import queue
import random
from concurrent.futures import ThreadPoolExecutor

import grpc

from senate import v1 as pb
from tests.support.server import Caller, refused

ABORTED, NOT_FOUND = grpc.StatusCode.ABORTED, grpc.StatusCode.NOT_FOUND


class Session:
    def __init__(self, senate):
        self._requests = queue.SimpleQueue()
        self.responses = senate.boards.Session(iter(self._requests.get, None))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._requests.put(None)
        self.responses.cancel()

    def send(self, id="", **request):
        self._requests.put(pb.SessionRequest(id=id, **request))

    def ask(self, id="", **request):
        self.send(id, **request)
        return next(self.responses)

    def changes(self, count):
        entries = (entry for response in self.responses for entry in response.changes.entries)
        return list(itertools.islice(entries, count))


def test_each_write_raises_the_revision_and_it_never_goes_back(senate):
    assert senate.put("b", "k", "1\0", expected_revision=0).revision == 1
    assert senate.entry("b", "k") == pb.Entry(key="k", value="1\0", revision=1, writer="client")
    for stale in (0, 2):
        assert refused(senate.put, "b", "k", "x", expected_revision=stale).code == ABORTED
    assert senate.put("b", "k", "2", expected_revision=1).revision == 2
    delete = senate.boards.Delete
    assert (
        refused(delete, pb.DeleteRequest(board="b", key="k", expected_revision=1)).code == ABORTED
    )
    assert [delete(pb.DeleteRequest(board="b", key="k")).revision for _ in range(2)] == [3, 3]
    assert refused(senate.entry, "b", "k").code == NOT_FOUND
    senate.put("b", "other", "")
    senate.boards.DeleteBoard(pb.DeleteBoardRequest(board="b"))
    assert senate.boards.List(pb.ListRequest(board="b")) == pb.ListResponse(revision=5)
    assert senate.put("b", "k", "3", expected_revision=0).revision == 6


def test_large_boards_are_listed_and_watched_in_pages(senate):
    keys = [f"a%{n}" for n in range(6)] + ["a%\U0010ffff"]
    for key in ("A%0", "ab", *keys):
        senate.put("b", key, "x" * (1 << 20))
    listed, token = [], ""
    while True:
        page = senate.boards.List(pb.ListRequest(board="b", prefix="a%", page_token=token))
        listed += [entry.key for entry in page.entries]
        if not (token := page.next_page_token):
            break
    assert listed == keys
    with Session(senate) as session:
        assert session.ask(watch={"board": "b", "prefix": "a%"}).watching.entries_follow
        assert [entry.key for entry in session.changes(7)] == keys


def test_bad_requests_are_named_by_field(senate):
    assert list(refused(senate.put, "", "k" * 257, "x" * (1 << 20) + "!").faults) == [
        "board",
        "key",
        "value",
    ]


def test_pipelined_requests_take_effect_in_order_and_errors_end_nothing(senate):
    requests = [
        {"put": {"board": "b", "key": "k", "value": "1"}},
        {"put": {"board": "b", "key": "k", "value": "no", "expected_revision": 0}},
        {"get": {"board": "other", "key": "k"}},
        {"get": {"board": "b"}},
        {},
        {"get": {"board": "b", "key": "k"}},
        {"delete": {"board": "b", "key": "k"}},
        {"list": {"board": "b"}},
    ]
    sent = (pb.SessionRequest(id=str(at), **request) for at, request in enumerate(requests))
    replies = list(senate.boards.Session(sent))
    assert [reply.id for reply in replies] == list("01234567")
    assert [reply.error.code for reply in replies] == [0, 10, 5, 3, 3, 0, 0, 0]
    assert (replies[5].get.entry.value, replies[7].list) == ("1", pb.ListResponse(revision=2))


def test_requests_that_share_a_transaction_get_the_replies_that_they_would_alone(senate):
    def requests(board):
        chance = random.Random(0)
        for at in range(300):
            entry = {"board": board, "key": chance.choice("abc")}
            write = entry | {"expected_revision": chance.choice([None, None, 0])}
            put = {"put": write | {"value": str(at)}}
            yield chance.choice(
                [put, put, put, {"get": entry}, {"delete": write}, {"list": {"board": board}}]
            )

    with Session(senate) as session:
        alone = [session.ask(**request) for request in requests("b1")]
    together = list(senate.boards.Session(pb.SessionRequest(**each) for each in requests("b2")))
    assert [str(reply).replace("b2", "b1") for reply in together] == list(map(str, alone))


def test_a_watch_begins_with_the_current_entries_and_ends_when_cancelled(senate):
    for key, value in ("a1", "b2", "a3"):
        senate.put("b", key, value)
    with Session(senate) as session:
        assert session.ask("w", watch={"board": "b"}).watching.revision == 3
        assert [entry.value for entry in session.changes(2)] == ["2", "3"]
        assert "already" in session.ask("w", watch={"board": "b"}).error.message
        senate.boards.DeleteBoard(pb.DeleteBoardRequest(board="b"))
        assert [(e.key, e.deleted) for e in session.changes(2)] == [("a", True), ("b", True)]
        assert session.ask("w", cancel_watch={}).HasField("watch_cancelled")
        senate.put("b", "c", "4")
        assert session.ask(get={"board": "b", "key": "c"}).HasField("get")


def test_a_watch_of_history_that_is_gone_is_told_so(serve):
    senate = serve(store={"board_history": 2})
    for n in range(9):
        senate.put("b", "k", str(n))
    with Session(senate) as session:
        for after in (0, 10):
            error = session.ask(watch={"board": "b", "after_revision": after}).error
            assert (error.code, error.reason) == (11, pb.ERROR_REASON_HISTORY_GONE)
        session.ask(watch={"board": "b", "after_revision": 7})
        assert [entry.revision for entry in session.changes(2)] == [8, 9]


def test_a_watch_resumes_among_entries_that_are_older_than_the_history(serve):
    senate = serve(store={"board_history": 2})
    for n in range(9):
        senate.put("b", str(n), "x" * 400_000)
    with Session(senate) as session:
        session.ask(watch={"board": "b"})
        first = next(session.responses).changes
    senate.boards.Delete(pb.DeleteRequest(board="b", key="0"))
    with Session(senate) as session:
        cursor = {"after_revision": first.revision, "entries_until": first.entries_until}
        session.ask(watch={"board": "b", **cursor})
        entries = [*first.entries, *session.changes(8)]
    assert [entry.key for entry in entries] == list("0123456780")


def test_a_silent_session_gets_heartbeats(serve):
    with Session(serve(server={"heartbeat_seconds": 0.05})) as session:
        assert next(session.responses) == next(session.responses) == pb.SessionResponse()


def test_concurrent_increments_lose_no_update_and_every_watcher_sees_each_once(senate):
    writers, each, padding = 8, 25, "." * 30_000  # The padding fills a stalled watcher's window.
    total = writers * each
    senate.put("b", "n", "0")

    def increment(_):
        with Session(senate) as session:
            done = 0
            while done < each:
                entry = session.ask(get={"board": "b", "key": "n"}).get.entry
                value = f"{int(entry.value.rstrip('.')) + 1}{padding}"
                put = {
                    "board": "b",
                    "key": "n",
                    "value": value,
                    "expected_revision": entry.revision,
                }
                done += session.ask(put=put).HasField("put")

    def watch(at_a_time):
        seen = []
        while len(seen) < total:
            with Session(senate) as session:
                session.send(
                    watch={"board": "b", "after_revision": seen[-1].revision if seen else 1}
                )
                seen += session.changes(min(at_a_time, total - len(seen)))
        return seen

    with Session(Caller(senate.address)) as stalled, ThreadPoolExecutor(writers + 3) as pool:
        stalled.ask(watch={"board": "b", "after_revision": 1})
        watchers = [pool.submit(watch, at_a_time) for at_a_time in (total, total, 17)]
        list(pool.map(increment, range(writers)))
        for seen in (stalled.changes(total), *(watcher.result() for watcher in watchers)):
            assert [int(entry.value.rstrip(".")) for entry in seen] == list(range(1, total + 1))
