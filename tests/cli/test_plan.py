import json

import pytest

import npusim
from npusim.cli.entry import main

SIZES = "--prompt 16 --output 4"
SEARCH, FIXED = f"{SIZES} --rate 5", f"{SIZES} --cards 2 --tp 2 --batch 4"
CONFIG = {
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "num_hidden_layers": 2,
    "hidden_size": 256,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "intermediate_size": 512,
    "vocab_size": 1000,
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))

    def run(flags, model="config.json"):
        status = main(["plan", model, *flags.split()])
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in flags else out + err

    return run


def test_a_search_ranks_by_cost_and_goes_on_past_a_product_without_the_dtype(run):
    flags = "--product a2 910 a3 --weights bf16 --price 3 a3=2 --ttft 50 --json"
    status, document = run(f"{SEARCH} {flags}")
    assert status == 0
    found = [(p["product"], p["cards"], p["chips"], p["cost_per_hour"]) for p in document["plans"]]
    assert found == [("910_9382", 1, 2, 2), ("910b2", 1, 1, 3)]
    assert [(each["product"], each["limit"]) for each in document["shortfalls"]] == [
        ("910", "dtype")
    ]
    plan = document["plans"][0]
    assert plan["ttft_p50_ms"] <= plan["ttft_p99_ms"] == plan["ttft_ms"] <= 50
    assert plan["tokens_per_s"] == 5 * 4
    assert plan["kv_bytes_per_token"] == 2 * 2 * 256 * 2


def test_a_fixed_layout_adds_the_overhead_to_each_step(run):
    bare, slow = (run(f"{FIXED} --overhead {ms} --json")[1]["plans"][0] for ms in (0, 2))
    assert (bare["cards"], bare["tp"], bare["batch"]) == (2, 2, 4)
    assert slow["tpot_ms"] - bare["tpot_ms"] == pytest.approx(2)
    whole_ms = bare["ttft_ms"] + 3 * bare["tpot_ms"]
    assert bare["tokens_per_s"] == pytest.approx(4 * 4 / whole_ms * 1e3)


def test_the_table_says_what_is_counted_and_what_is_left_out(run, tmp_path):
    status, text = run(f"{FIXED} --product a3 --plot plot.png")
    assert status == 0
    for words in ("holds 2 chips", "leaves out the first token", "graph mode", "Evidence"):
        assert words in text
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("load", ["--rate 50", "--concurrency 6"])
@pytest.mark.parametrize("layout", ["", "--cards 2", "--disaggregate", "--cards 3 --disaggregate"])
def test_each_load_works_with_and_without_a_fixed_layout(run, load, layout):
    (plan,) = run(f"{SIZES} {load} {layout} --json")[1]["plans"]
    assert plan["cards"] == {"": 1, "--cards 3 --disaggregate": 3}.get(layout, 2)
    assert ("pools" in plan) == ("disaggregate" in layout)
    assert plan["tpot_low_ms"] < plan["tpot_ms"] < plan["tpot_high_ms"]
    rate = 50 if "rate" in load else 6e3 / (plan["ttft_mean_ms"] + 3 * plan["tpot_mean_ms"])
    assert plan["tokens_per_s"] == pytest.approx(4 * rate)


def test_the_page_holds_the_answer_and_a_name_stays_text(run, tmp_path):
    (tmp_path / "<b>.json").write_text(json.dumps(CONFIG | {"max_position_embeddings": 8}))
    assert run(f"{FIXED} --price 2 --tpot 99 --plot plan.html", "<b>.json")[0] == 0
    page = (tmp_path / "plan.html").read_text()
    for words in ("2 cards", "4.00 an hour", "context limit of 8", "How far to trust", "<img"):
        assert words in page
    assert "<b>" not in page


def test_the_plot_draws_itself_in_a_notebook(run):
    answer = npusim.plan("config.json", prompt=16, output=4, batch=2)
    assert answer.plot()._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (f"{SEARCH} --tpot 0.001", "times the target"),
        (f"{FIXED} --tpot 0.001", "times the target"),
        (f"{SIZES} --cards 1 --batch 2 --set hbm.size=3MiB", "smallest layout that fits is"),
    ],
)
def test_with_no_plan_there_is_a_reason_and_no_throughput(run, flags, words):
    status, text = run(flags)
    assert status == 1
    assert words in text
    assert "tokens/s" not in text.lower()


def test_real_requests_set_the_rate_unless_one_is_given(run, tmp_path):
    (tmp_path / "r.csv").write_text("arrival_ms,prompt,output\n0,16,2\n500,8,4\n1000,16,3\n")
    for flags, tokens_per_s in (("", 2 * 3), ("--rate 10", 10 * 3)):
        _, document = run(f"--requests r.csv {flags} --max-cards 1 --json")
        assert document["plans"][0]["tokens_per_s"] == pytest.approx(tokens_per_s)


def test_a_job_takes_the_cards_that_keep_it_under_the_utilisation(run, tmp_path):
    (tmp_path / "job.yaml").write_text(
        "tensors: {x: {shape: [4096], dtype: float16}}\n"
        "ops: [{op: ELEWISE_ADD, inputs: [x, x], outputs: [y]}]"
    )
    (plan,) = run("--rate 1e6 --utilisation 0.5 --json", "job.yaml")[1]["plans"]
    assert plan["cards"] - 1 < plan["duration_us"] / 0.5 <= plan["cards"]
    assert "100% modelled" in run("--rate 1", "job.yaml")[1]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (SIZES, "--rate"),
        (f"{SIZES} --rate nan", "--rate"),
        (f"{SIZES} --cards 2", "--batch"),
        (f"{SEARCH} --prompt 0", "--prompt"),
        (f"{SEARCH} --reserve 10", "--reserve"),
        (f"{SEARCH} --seed -1", "--seed"),
        (f"{SEARCH} --weights fp32", "--weights"),
        (f"{SEARCH} --weights fp8", "has no float8"),
        (f"{SEARCH} --price cheap", "--price"),
        (f"{SEARCH} --price a3=2", "not one of the products"),
        (f"{SEARCH} --utilisation 0.5", "--utilisation"),
        (f"{SEARCH} --requests r.csv", "--prompt"),
        (f"{SEARCH} --plot plot.txt", "plot.txt"),
        (f"{FIXED} --max-cards 4", "--max-cards"),
        (f"{FIXED} --disaggregate", "--disaggregate"),
        (f"{SEARCH} --concurrency 4", "--concurrency"),
        (f"{SEARCH} --draft-tokens 2", "--acceptance"),
        (f"{SEARCH} --output 1 --disaggregate", "--disaggregate"),
        (f"{SEARCH} --prompt 100000 --chunk 16", "--chunk of at least 49"),
        (f"{SEARCH} --host lazy", "--host"),
        (f"{SEARCH} --prefix-hit 50", "--prefix-hit"),
        (f"{SEARCH} --kv-cache w4a8", "--kv-cache"),
        (f"{FIXED} --tp 3", "tp 3"),
        (f"{FIXED} --cards 1", "cannot hold"),
    ],
)
def test_a_bad_flag_gets_one_message(run, flags, words):
    status, text = run(flags)
    assert status == 2
    assert words in text
    assert text.count("\n") == 1


def test_the_python_answer_shows_itself_in_a_notebook(run):
    answer = npusim.plan("config.json", "a2", prompt=16, output=4, cards=2, tp=2, batch=4)
    assert answer.document() == run(f"{FIXED} --json")[1]
    assert f"{answer.plans[0]['tpot_ms']:.2f} ms" in answer._repr_html_()
    with pytest.raises(npusim.NpusimError, match="'batch'"):
        npusim.plan("config.json", bacth=4)
