import csv
import io
import json
from collections import Counter
from datetime import date

import pytest

from workspace.arena import vote_files
from workspace.arena.vote_files import VoteGroup, VoteRecord, parse_vote_file
from workspace.common.errors import BadInput

CLEAN = "model_a,model_b,winner\nx,y,model_a\nx,y,model_a\ny,z é,tie\nz é,x,both_bad\n"
BALLOTS = {("x", "y", "a"): 2, ("y", "z é", "tie"): 1, ("z é", "x", "both_bad"): 1}
VARIANTS = {
    "clean": CLEAN,
    "semicolons and a mark": "\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
    "accents as macOS stores them": CLEAN.replace("é", "e\u0301", 1),
    "tabs": CLEAN.replace(",", "\t"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title": 'sep=,\n"Votes, March",,\n,,\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n , ,\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "spaces": CLEAN.replace(",", " , ").replace("z é", "z\xa0é"),
    "case": CLEAN.replace("model_", "Model ").replace("tie", "TIE").replace("\ny", "\nY"),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "joined": CLEAN.replace("y,z", "model_a,model_b,winner\ny,z"),
    "other labels": "winner,model_b,model_a\nA,y,x\nleftvote,y,x\ntie,z é,y\ntie (bothbad),x,z é",
    "json lines": "".join(
        f'{{"model_a": "{a}", "model_b": "{b}", "winner": "{winner}", "turn": 1}}\n\n' * n
        for (a, b, winner), n in BALLOTS.items()
    ),
    "json list": json.dumps(
        [{"model_a": a, "model_b": b, "winner": w} for a, b, w in Counter(BALLOTS).elements()],
        indent=2,
    ),
}


@pytest.mark.parametrize("text", VARIANTS.values(), ids=VARIANTS)
def test_parse_vote_file_accepts_format_variants(text):
    vote_file = parse_vote_file(text.encode())
    assert vote_file.groups == {VoteGroup(None, "", ""): BALLOTS}
    assert vote_file.compute_digest() == parse_vote_file(CLEAN.encode()).compute_digest()


def test_parse_vote_file_accepts_utf16():
    assert (
        parse_vote_file(CLEAN.replace("\n", "\r\n").encode("utf-16")).groups
        == parse_vote_file(CLEAN.encode()).groups
    )


def test_duplicate_row_changes_digest():
    assert (
        parse_vote_file(f"{CLEAN}x,y,model_a".encode()).compute_digest()
        != parse_vote_file(CLEAN.encode()).compute_digest()
    )


def test_parse_vote_file_reads_winner_flag_columns():
    header = "model_a,model_b,winner_model_a,winner_model_b,winner_tie\n"
    (ballots,) = parse_vote_file(f"{header}x,y,0,1,0\nx,y,0,0,1".encode()).groups.values()
    assert ballots == {("x", "y", "b"): 1, ("x", "y", "tie"): 1}
    with pytest.raises(BadInput, match="Line 2"):
        parse_vote_file(f"{header}x,y,1,1,0".encode())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"Title\n\nmodel_a,model_b,winner\n\nx,y,draw?", 'Line 5: "draw?" is not a winner'),
        (b'model_a,model_b,winner,note\nx,y,a,"two\nlines"\nx,y,c,', 'Line 4: "c"'),
        (b"model_a,model_b,winner\nx,y,winner", 'Line 2: "winner"'),
        (b"model_a,model_b,winner\nx,y", "Line 2: winner is empty"),
        (b"model_a,model_b,winner\nx,,a", "Line 2: model_b is empty"),
        (b"model_a,model_b,winner\nx,1,5,a", "Line 2: the row has 4 cells"),
        (b'model_a,model_b,winner,note\nx,y,a,"open\nx,y,b,', "Line 2: a quoted cell"),
        (b"model_a,model_b,winner\nx\xe9,y,a", "Line 2: invalid UTF-8"),
        (b"model_a,model_b,winner\nx\0,y,a", "control character"),
        (b"model_a,model_b,result\nx,y,a", "no column called winner"),
        (b"model_a,model_b,winner,Winner\nx,y,a,b", "two columns"),
        (b"model_a,model_b,winner\n", "no votes"),
        (b"", "No header"),
        (b'{"model_a": "x", "model_b": "y", "winner": "a"}\n[1]', "Line 2: each vote must be"),
        (b"model_a,model_b,winner,date\nx,y,a,2026-02-30", 'Line 2: "2026-02-30" is not a date'),
        (b"model_a,model_b,winner,date\nx,y,a,01/02/2026", "2026-02-01 or 2026-01-02"),
    ],
)
def test_parse_vote_file_reports_error_line(content, cause):
    with pytest.raises(BadInput) as error:
        parse_vote_file(content)
    assert cause in str(error.value)


@pytest.mark.parametrize(
    "cells",
    [
        ("2026-02-01", "2026-02-14T23:30:00-01:00"),
        ("1769904000.5", "1771113600000"),
        ("01/02/2026 10:00", "15/02/2026"),
        ("2/1/26", "2/15/26 9:00 PM"),
        ("1.2.2026", "2026/02/15"),
        ("46054", "46068.75"),
        ("1-Feb-26", "February 15, 2026"),
    ],
)
def test_parse_vote_file_accepts_date_formats(cells):
    text = "model_a;model_b;winner;Date\n" + "".join(f"x;y;a;{cell}\n" for cell in cells)
    days = {group.day for group in parse_vote_file(text.encode()).groups}
    assert days == {date(2026, 2, 1), date(2026, 2, 15)}


def test_parse_vote_file_counts_skipped_votes():
    text = "model_a,model_b,winner,rated,source_key\nx,x,a,,\nx,y,a,FALSE,\nx,y,a,,k\nx,y,b,true,"
    vote_file = parse_vote_file(text.encode(), {"k"})
    assert (vote_file.votes, list(vote_file.skipped.values())) == (1, [1, 1, 1])


@pytest.mark.parametrize("file_format", vote_files.WRITERS)
@pytest.mark.parametrize("name", ["=1+1", "+x", "-x", "@SUM(A1)", "'=x", "'x", 'a,"b"'])
def test_export_escapes_formulas_and_round_trips(name, file_format):
    record = VoteRecord(name, "y", "tie", "", name, name, name, True, "k")
    text = "".join(vote_files.WRITERS[file_format]([record]))
    if file_format == "csv":
        cells = [cell for row in csv.reader(io.StringIO(text)) for cell in row]
        assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]
    assert parse_vote_file(text.encode()).groups == {
        VoteGroup(None, name.lower(), name): {(name, "y", "tie"): 1}
    }
