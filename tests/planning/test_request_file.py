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
    ],
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_failed_requests_are_left_out_with_a_warning(tmp_path):
    with pytest.warns(NpusimWarning, match="0 prompt or output"):
        assert len(read(tmp_path, HEADER + "1,2,3\n2,2,0\n3,2,3")) == 2
