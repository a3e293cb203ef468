"""The parsers and the assembly, on any split of good input and on any garbage."""

import contextlib
import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from senate import v1 as pb
from senate.models.assembly import Assembly
from senate.models.call import Prompt
from senate.models.failures import ProviderError, http_failure
from senate.models.prices.tariff import Rates, Tariff
from senate.models.profiles import Profile
from senate.models.seam import CallPart, Chunk, Request
from senate.models.text import Redactor
from senate.models.wire.chat_reply import ChatReader
from senate.models.wire.gemini_reply import GeminiReader
from senate.models.wire.messages_reply import MessagesReader
from senate.models.wire.responses_reply import ResponsesReader
from senate.models.wire.sse import EventParser
from tests.models.harness import KEY, RecordingMeter, Try, calls_in, user
from tests.support.model import Reply
from tests.support.wires import WIRES

READERS = [ChatReader, MessagesReader, ResponsesReader, GeminiReader]
every_wire = pytest.mark.parametrize(
    ("wire", "reader"), list(zip(WIRES, READERS, strict=True)), ids=[wire.name for wire in WIRES]
)

cuts = st.lists(st.floats(0, 1), max_size=12)
words = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0<"))
any_text = st.text(st.characters(exclude_categories=()) | st.sampled_from("\ud83d\ude00\0"))
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | any_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(any_text, inner, max_size=3),
    max_leaves=5,
)


def split(whole, fractions):
    points = sorted({0, len(whole), *(int(len(whole) * fraction) for fraction in fractions)})
    return [whole[start:end] for start, end in pairwise(points)]


def parse(pieces):
    parser = EventParser()
    return [event for piece in pieces for event in parser.feed(piece)] + parser.end()


def new_assembly():
    meter = RecordingMeter()
    meter.tries.append(Try("m", pb.Usage()))
    prompt = Prompt("", [user("hi")], stream=True)
    return Assembly(Request("p/m", "m", Profile(), prompt, True), meter), meter.last


def assemble(read, events):
    assembly, heard = new_assembly()
    for event in events:
        chunk = Chunk()
        read(event, chunk)
        assembly.add(chunk)
    return assembly, heard


@given(
    st.lists(st.lists(st.from_regex(rb"[a-z{:\xe9]+", fullmatch=True), min_size=1, max_size=3)),
    st.sampled_from([b"\n", b"\r\n", b"\r"]),
    st.sampled_from([b"", b"\xef\xbb\xbf"]),
    st.sampled_from([[], [b": comment"], [b"event: x", b"id: 1", b"retry"]]),
    cuts,
)
def test_any_legal_framing_gives_the_same_events(events, newline, mark, other_lines, fractions):
    lines = [
        line for event in events for line in (*(b"data:" + d for d in event), *other_lines, b"")
    ]
    stream = mark + b"".join(line + newline for line in lines)
    assert parse(split(stream, fractions)) == [b"\n".join(event) for event in events]


@given(
    st.lists(st.sampled_from([b"data:", b"\r", b"\n", b" ", b":"]) | st.binary(max_size=4)), cuts
)
def test_garbage_parses_the_same_however_it_is_split(pieces, fractions):
    stream = b"".join(pieces)
    assert parse(split(stream, fractions)) == parse([stream])


@every_wire
@given(
    text=words.filter(str.strip),
    reasoning=words,
    calls=st.lists(st.tuples(st.just("f"), st.dictionaries(words, words, max_size=2)), max_size=3),
    size=st.integers(1, 9),
    fractions=cuts,
)
def test_any_reply_survives_any_split(wire, reader, text, reasoning, calls, size, fractions):
    stream = b"".join(wire.stream(Reply(text, calls, chunk_chars=size, reasoning=reasoning)))
    assembly, heard = assemble(
        reader().read_events, split(parse(split(stream, fractions)), fractions)
    )
    reply = assembly.reply()
    assert (reply.message.text, heard.text, heard.reasoning) == (text, text, reasoning)
    assert calls_in(reply) == calls


@given(
    st.lists(
        st.sampled_from(["<think>", "</think>", "<", "</", " ", "\n", "a", "\ud83d", "\ude00"])
    ),
    cuts,
)
def test_tags_and_surrogates_do_not_depend_on_the_split(pieces, fractions):
    def hear(texts):
        assembly, heard = new_assembly()
        for text in texts:
            assembly.add(Chunk(text=text, finish="stop"))
        with contextlib.suppress(ProviderError):
            assembly.reply()
        return heard.reasoning, heard.text

    text = "".join(pieces)
    assert hear(split(text, fractions)) == hear([text])


@given(st.lists(st.tuples(st.dictionaries(st.text('a{}"\\'), st.text('a{}"\\')), cuts), min_size=1))
def test_unlabelled_calls_that_repeat_their_name_are_told_apart(calls):
    assembly, _ = new_assembly()
    for arguments, fractions in calls:
        for piece in split(json.dumps(arguments), fractions):
            assembly.add(Chunk(calls=[CallPart(None, "", "f", piece)], finish="stop"))
    assert calls_in(assembly.reply()) == [("f", arguments) for arguments, _ in calls]


def mutate(data, value):
    """The value with one part of it, at any depth, replaced or added."""
    if isinstance(value, dict) and data.draw(st.integers(0, 9)):
        added = ["error", "reasoning_details", "extra_content", "refusal", "usage"]
        key = data.draw(st.sampled_from([*value] * 4 + added))
        return value | {key: mutate(data, value.get(key))}
    if isinstance(value, list) and value and data.draw(st.integers(0, 9)):
        return [mutate(data, value[0]), *value[1:]]
    return data.draw(any_json)


@every_wire
@pytest.mark.parametrize("stream", [True, False])
@given(data=st.data())
def test_a_mangled_reply_is_an_answer_or_a_named_failure(wire, reader, stream, data):
    scripted = Reply("text", [("f", {"a": 1})], reasoning="hmm", chunk_chars=9)
    if stream:
        events = [json.loads(e) for e in parse(wire.stream(scripted)) if e != b"[DONE]"]
    else:
        events = [wire.whole(scripted)]
    for at in data.draw(st.lists(st.integers(0, len(events) - 1), min_size=1, max_size=3)):
        events[at] = mutate(data, events[at])
    read = reader().read_events if stream else reader().read_whole
    bodies = [json.dumps(event).encode() for event in events]
    try:
        assembly, _ = assemble(read, [bodies] if stream else bodies)
        assert assembly.usage().input_tokens >= 0
        message = assembly.reply().message
    except ProviderError as failure:
        assert failure.remedy
    else:
        assert message.text.strip() or message.tool_calls
        assert "\0" not in message.text + message.provider_state


@pytest.mark.parametrize("reader", READERS)
@given(st.binary() | st.sampled_from([b'{"error":' * 50_000, b'{"usage": ' + b"9" * 9000 + b"}"]))
def test_garbage_is_never_an_answer(reader, garbage):
    with pytest.raises(ProviderError):
        assemble(reader().read_whole, [garbage])[0].reply()


@given(st.integers(300, 599), any_json.map(json.dumps) | any_text, any_text)
def test_any_http_error_has_a_remedy_and_a_sane_wait(status, body, retry_after):
    failure = http_failure(status, body, {"retry-after": retry_after})
    assert failure.remedy
    assert failure.retry_after is None or 0 <= failure.retry_after < float("inf")


@given(st.text(), st.integers(0, len(KEY) - 8), st.integers(8, len(KEY)), st.text())
def test_no_telling_part_of_a_key_survives(before, start, length, after):
    shown = Redactor([KEY])(before + KEY[start : start + length] + after)
    assert not any(KEY[at : at + 8] in shown for at in range(len(KEY) - 7))


rates = st.builds(Rates, *[st.integers(0, 9)] * 5)
counts = st.integers(0, 100)


@given(rates, rates, st.tuples(counts, counts, counts, counts, counts, counts))
def test_no_call_costs_more_than_its_reservation(short, long, figures):
    fresh, read, written, output, reasoning, spare = figures
    tariff = Tariff([(0, short), (100, long)])
    used = pb.Usage(
        input_tokens=fresh + read + written,
        cache_read_tokens=read,
        cache_write_tokens=written,
        output_tokens=output + reasoning,
        reasoning_tokens=reasoning,
    )
    most = pb.Usage(input_tokens=used.input_tokens + spare, output_tokens=used.output_tokens)
    assert tariff.cost(used) <= tariff.most(most)


# At these sizes, work that grew with the square of the input would outlast the suite's timeout.


def test_a_line_of_megabytes_in_small_pieces():
    (event,) = parse([b"data: ", *[b"x" * 32] * 500_000, b"\r\n\r\n"])
    assert len(event) == 16_000_000


def test_arguments_of_megabytes_in_parts_that_each_look_like_a_new_call():
    assembly, _ = new_assembly()
    for piece in ['{"a": "', *["{" * 10 + "}" * 10] * 100_000, '"}']:
        assembly.add(Chunk(calls=[CallPart(0, "", "f", piece)], finish="stop"))
    assert len(calls_in(assembly.reply())[0][1]["a"]) == 2_000_000
