"""A group's bytes are what protobuf itself would write."""

import pytest

from senate import v1 as pb
from senate.store import events


@pytest.mark.parametrize("near", [40, 1 << 7, 1 << 14, 1 << 21])
def test_an_event_of_any_size_is_framed_as_protobuf_frames_it(near):
    for size in range(near - 40, near):
        event = pb.Event(text_delta={"text": "x" * size})
        data = events.encode(event, 1)
        assert data == pb.WatchRunResponse(events=[event]).SerializeToString()
