import pytest

from npusim.base.errors import InputError, NpusimWarning
from npusim.planning.serving.request_file import read_requests

HEADER = "arrival_s,prompt_tokens,output_tokens\n"


def read(tmp_path, text):
    (path := tmp_path / "requests.csv").write_text(text)
    return read_requests(path)


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "2,1024,8\n3.5,20,9",
        HEADER + '3.5,20.0,9\n2,"1,024",8',
        "Load\n\nArrival (s);Input length;Output length\n2;1.024;8\n3,5;20;9",
        "output_len,input_len,Time [ms]\n8,1024,0\n9,20,1500",
        "timestamp,isl,osl\n1700000000000,1024,8\n1700000001500,20,9",
        "TIMESTAMP,ContextTokens,GeneratedTokens\n"
        "2023-11-16 23:59:59Z,1024,8\n2023-11-17T01:00:00.5+01:00,20,9",
        "time,prompt,completion\n01/02/2024 10:00:00,1024,8\n01/02/2024 10:00:01.5,20,9",
        "time,isl,osl\n15:59.0,1024,8\n16:00.5,20,9",
        "time,isl,osl\n11:59:59 AM,1024,8\n12:00:00.5 PM,20,9",
        "time,isl,osl\n9:00:01.5,20,9\n9:00:00,1024,8",
        "time;isl;osl\n12.01.24 23:59:59,5;1024;8\n13.01.24 00:00:01;20;9",
        "time,isl,osl\n1/31/2024 11:59:59 PM,1024,8\n2/1/2024 12:00:00.5 AM,20,9",
        "time,isl,osl\n500 ms,1024,8,\n2 s,20,9,",
        "Timestamp,Model,Request tokens,Response tokens,Total tokens,Log Type\n"
        "5,GPT-4,1024,8,1032,API log\n6.5,ChatGPT,20,9,29,API log",
        '{"timestamp": 0, "input_length": 1024, "output_length": 8, "hash_ids": [0, 1]}\n\n'
        '{"hash_ids": [2], "timestamp": 1500, "input_length": 20, "output_length": 9}\n',
        "timestamp,input_length,output_length,hash_ids\n0,1024,8,[0]\n1500,20,9,[2]",
        '{"arrival_s": 1.125, "isl": 1024, "osl": 8}\n{"arrival_s": 2.625, "isl": 20, "osl": 9}',
    ],
)
def test_the_usual_spellings_give_the_same_requests(tmp_path, text):
    assert read(tmp_path, text) == [(0, 1024, 8), (1.5e6, 20, 9)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2", "no header row"),
        (HEADER, "at least two"),
        (HEADER + "1,2,3\n1,2,3", "different times"),
        (HEADER + "1,2,3\n2,-2,3", "line 3: '-2'"),
        (HEADER + "1,2,3\n2,2", "line 3: 2 cells under a header of 3"),
        (HEADER + "1,2,3\nnan,2,3", "line 3: 'nan'"),
        (HEADER + '1,2,3\n"1,500",2,3', "line 3: the comma"),
        (HEADER + "01/02/2024 10:00,2,3\n02/02/2024 10:00,2,3", "day and month"),
        (HEADER + "0.0,1,830,212\n0.5,96,530", "line 2: 4 cells under a header of 3"),
        ("t,isl,osl,note\n0,1,830,212,\n1,96,530,", "line 2: 5 cells under a header of 4"),
        ("t,isl,osl,isl\n0,1,2,3\n1,1,2,3", "two columns are named 'isl'"),
        (HEADER + "23:59:59,2,3\n00:00:01,2,3", "line 3: .* past midnight"),
        (HEADER + "59:59.5,2,3\n00:00.5,2,3", "line 3: .* past the hour"),
        (HEADER + "15:46,2,3\n15:47,2,3", "line 2: .* hours and minutes, or"),
        (HEADER + "2024-01-01 10:00,2,3\n10:01,2,3", "line 3: .* not a timestamp"),
        (HEADER + "2024-01-01 10:00,2,3\nnow,2,3", "line 3: .* not a timestamp"),
        (HEADER + "2024-01-01 10:00,2,3\n2024-01-01 10:01+08:00,2,3", "line 3: .* time zone"),
        ("t,isl,osl\n1.70001E+12,2,3\n1.70002E+12,2,3", "line 2: a spreadsheet has rounded"),
        ("t,isl,osl\n20240131093059,2,3\n20240131093100,2,3", "line 2: the unit"),
        ("timestamp,input_length,output_length\n0,2,3\n250,2,3", "seconds or milliseconds"),
        ('{"t": 0, "isl": 2, "osl": 3}\n{"t": 1, "isl": 2, "os', "line 2: not a whole JSON"),
        ('{"t": 0, "isl": 2, "osl": 3}\n{"t": 1, "isl": 1.024, "osl": 3}', "line 2: '1.024'"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_times_that_lost_their_seconds_are_pointed_out(tmp_path):
    with pytest.warns(NpusimWarning, match="no seconds"):
        read(tmp_path, HEADER + "2024-01-01 10:00,2,3\n" * 2 + "2024-01-01 10:01,2,3")


def test_failed_requests_are_left_out_with_a_warning(tmp_path):
    with pytest.warns(NpusimWarning, match="0 prompt or output"):
        assert len(read(tmp_path, HEADER + "1,2,3\n2,2,0\n3,2,3")) == 2
