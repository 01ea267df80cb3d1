"""The connection state machines, searched exhaustively by Spin within each case's bounds."""

import re

import pytest

from spin_tools import BASE, EXTENDED, TABLE, search, table_rows

DOUBLE_DELIVERY, FALSE_ACK, DEADLOCK = ".taken)", "ever_taken", "(waits<"
LONG = pytest.mark.long


def within(model, *marks, **bounds):
    name = "-".join([model.parent.name, *(f"{key}={value}" for key, value in bounds.items())])
    return pytest.param(model, bounds, id=name, marks=marks)


@pytest.mark.parametrize("model, bounds", [
    within(BASE, frames=1, restarts=1, optimise=False),
    within(EXTENDED, frames=1, restarts=1, optimise=False),
    within(EXTENDED, payloads=1, victims=0, restarts=1, keyed=1, optimise=False),
    within(BASE, LONG, restarts=1),
    within(BASE, LONG, payloads=1, replies=1),
    within(BASE, LONG, payloads=3, frames=1, victims=0, restarts=1),
    within(BASE, LONG, payloads=1, replies=1, frames=1, restarts=1, give_ups=1),
    within(EXTENDED, LONG),
    within(EXTENDED, LONG, payloads=1, keyed=1),
    within(EXTENDED, LONG, payloads=1, victims=0, restarts=2),
    within(EXTENDED, LONG, payloads=1, frames=1, channels=2, restarts=1, keyed=1),
])
def test_no_deadlock_double_delivery_or_false_acknowledgement(tmp_path, model, bounds):
    result = search(tmp_path, model.read_text(), **bounds)
    print(f"{result.states} states")
    assert not result.violated, result.trail
    assert result.states > 10000


@LONG
def test_the_search_reaches_the_rows_of_the_table(tmp_path):
    result = search(tmp_path, BASE.read_text(), payloads=1, replies=1, frames=1, victims=2)
    assert not result.violated, result.trail
    # These take larger bounds, or a peer that closes with payloads in flight.
    assert [(row.event, row.state) for row in result.unreached] == [
        ("EV_OPEN", "STATE_CLOSE_RECD"), ("EV_CLOSE_UNDRAINED", "STATE_CLOSE_SENT"),
        *((f"EV_{event}", "STATE_CLOSE_RECD")
          for event in ("CLOSE_ACK", "CLOSE_NACK", "PAYLOAD", "NACK_NOLINK"))]


@LONG
@pytest.mark.parametrize("bounds, step", [
    ({"payloads": 3, "frames": 1, "victims": 0}, "node 1 takes OP_PAYLOAD 3 3"),
    ({}, "node 0 takes OP_CLOSE 2 2"),
], ids=["first-payloads-lost", "close-overtaken"])
def test_the_cases_that_the_docs_admit_are_real(tmp_path, bounds, step):
    result = search(tmp_path, BASE.read_text(), admit=0, restarts=1, **bounds)
    assert FALSE_ACK in result.violated and "RESTART" in result.trail and step in result.trail


def changed(text, old, new):
    assert text.count(old) == 1, f"'{old}' is gone, or no longer unique"
    return text.replace(old, new)


def test_a_change_of_the_table_in_c_reaches_the_model(tmp_path):
    table = changed(TABLE.read_text(), "{ handshake_repeat_open, ", "{ outbound_stray, ")
    result = search(tmp_path, BASE.read_text(), table, optimise=False, frames=1)
    assert DEADLOCK in result.violated


@pytest.mark.parametrize("model, old, new, bounds, violated", [
    pytest.param(EXTENDED, "\tconnection_remove(vc)\n", "connection_remove(vc); c.next_rx_id = 0",
                 {"frames": 1}, DOUBLE_DELIVERY, id="a-victim-forgets-what-it-has-received"),
    pytest.param(EXTENDED, "self.token++; ", "", {"restarts": 1, "frames": 1}, "assertion",
                 id="a-token-outlives-its-state", marks=LONG),
    pytest.param(EXTENDED, "when(is_current) input_gone() done_when", "skip", {}, DEADLOCK,
                 id="gone-is-ignored", marks=LONG),
    pytest.param(BASE, "c.out.maybe_closed = 1;", "c.unsure = 1; outbound_reopen();", {},
                 DOUBLE_DELIVERY, id="a-repeated-close-reopens", marks=LONG),
    pytest.param(BASE, "c.established && !c.inb.offered", "c.established",
                 {"restarts": 1, "frames": 1}, FALSE_ACK, id="a-restarted-peer-gets-close",
                 marks=LONG),
])
def test_a_fault_in_the_model_is_found(tmp_path, model, old, new, bounds, violated):
    result = search(tmp_path, changed(model.read_text(), old, new), optimise=False, **bounds)
    assert violated in (result.violated or "")


@pytest.mark.parametrize("model", [BASE, EXTENDED], ids=lambda model: model.parent.name)
def test_the_model_names_functions_that_the_code_has(model):
    """The model's own helpers are listed in its opening comment."""
    text = model.read_text()
    code = "".join(file.read_text() for file in model.parent.glob("*.[ch]"))
    own = set(re.findall(r"\w+", re.search(r"of its own: ([^.]*)\.", text)[1])) - {"and"}
    inlines = set(re.findall(r"^inline (\w+)", text, re.M))
    assert {name for name in inlines if not re.search(rf"\b{name}\(", code)} <= own <= inlines
    if model == BASE:
        assert {row.action for row in table_rows(TABLE.read_text())} <= inlines
