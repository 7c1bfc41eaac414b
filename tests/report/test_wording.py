"""Every note and every reason has a sentence of its own."""

from dataclasses import fields

from cflstat._base.notes import Note
from cflstat._base.reasons import Cause, Reason
from cflstat.report.notes import note_text
from cflstat.report.reasons import reason_text

EXAMPLES = {str: "ATT.", int: 7, float: 0.25, bool: True, tuple[str, ...]: ("a", "b")}


def test_every_reason_has_its_own_words():
    texts = {reason_text(Reason(cause, 3, "ATE")) for cause in Cause}
    assert len(texts) == len(Cause)
    assert all(texts)


def test_every_note_has_its_own_sentence():
    kinds = Note.__subclasses__()
    notes = [kind(*(EXAMPLES.get(field.type) for field in fields(kind))) for kind in kinds]
    texts = {note_text(note) for note in notes}
    assert len(texts) == len(kinds)
    assert all(text.endswith(".") and "None" not in text for text in texts)
