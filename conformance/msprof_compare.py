"""Gives two simulated profiles to the vendor's `msprof-analyze compare`, and to `npusim estimate`.

Usage: python conformance/msprof_compare.py PATH/TO/msprof-analyze

One folder comes from `torch_npu.profiler`, and the other from `npusim export`. The exit status is 1
if a total that must be the trace's is not.
"""

import argparse
import io
import json
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

import torch

import npusim
from npusim.cli import main as npusim_main
from npusim.trace.elapsed import busy_us

RANKS = 4
# The tool's sheet has milliseconds to three decimals.
TOLERANCE_US = 1.0


def train(product, folder):
    """Two steps of an MLP, whose gradients are all-reduced on a stream of their own."""
    device = npusim.install(product, timing_only=True)
    from torch_npu import profiler

    with torch.device("npu"):
        layers = torch.nn.Linear(1024, 4096), torch.nn.GELU(), torch.nn.Linear(4096, 1024)
        model, x = torch.nn.Sequential(*layers).half(), torch.ones(8192, 1024).half()
    optimizer, side = torch.optim.SGD(model.parameters(), lr=0.1), torch.npu.Stream()

    def reduce(parameter):
        side.wait_stream(torch.npu.current_stream())
        with side:
            device.call("HcclAllReduce", bucket.narrow(0, 0, parameter.numel()), RANKS)

    bucket = device.empty([4096 * 1024], "float16")
    for parameter in model.parameters():
        parameter.register_post_accumulate_grad_hook(reduce)
    torch.npu.synchronize()
    with profiler.profile(
        schedule=profiler.schedule(wait=0, active=2, repeat=1),
        experimental_config=profiler._ExperimentalConfig(profiler.ProfilerLevel.Level1),
        on_trace_ready=folder and profiler.tensorboard_trace_handler(folder),
    ) as recording:
        for _ in range(2):
            optimizer.zero_grad()
            model(x).sum().backward()
            torch.npu.current_stream().wait_stream(side)
            optimizer.step()
            recording.step()
    return device.trace.select(region="ProfilerStep#*")


def sheet_rows(workbook, title, columns):
    """The numbers in some columns of a sheet, by the text in the first of them."""
    with ZipFile(workbook) as parts:

        def part(name):
            return ElementTree.fromstring(parts.read(f"xl/{name}.xml"))

        titles = [each.get("name") for each in part("workbook").iterfind(".//{*}sheet")]
        strings, sheet = part("sharedStrings"), part(f"worksheets/sheet{titles.index(title) + 1}")
    texts = ["".join(each.itertext()).strip() for each in strings]
    rows = {}
    for row in sheet.iterfind(".//{*}row"):
        cells = {cell.get("r")[0]: (cell.get("t"), cell.findtext("{*}v")) for cell in row}
        name, *times = (cells.get(column, (None, None)) for column in columns)
        if name[0] == "s" and all(kind is None and value for kind, value in times):
            rows.setdefault(texts[int(name[1])], [float(value) for _, value in times])
    return rows


def estimated(folder, *flags):
    with redirect_stdout(io.StringIO()) as text:
        assert npusim_main(["estimate", str(folder), "--json", *flags]) == 0
    return json.loads(text.getvalue())


def checks(trace, folder, theirs_us):
    """The name, the trace's time, the time read back, and whether the two must agree."""
    calls, product = trace.calls, trace.product.name
    computing_us = busy_us([call for call in calls if call.kernels[0].unit != "link"])
    rows_us = sum(call.end_us - call.start_us for call in calls)
    for name, time_us in {
        "sum by operator": rows_us,
        "Computing Time": computing_us,
        "Uncovered Communication Time": busy_us(calls) - computing_us,
        "Free Time": trace.elapsed_us - busy_us(calls),
        "E2E Time": trace.elapsed_us,
    }.items():
        yield f"compare: {name}", time_us, theirs_us[name], True
    scaled = estimated(folder, "--product", product, "--from", product)
    yield "estimate --from: total, with slowing by other streams", rows_us, scaled["total_us"], True
    span_us = max(call.end_us for call in calls) - calls[0].start_us
    yield "estimate --from: elapsed, from the first kernel", span_us, scaled["elapsed_us"], True
    anew = estimated(folder, "--product", product)
    yield "estimate: total", trace.total_us, anew["total_us"], False
    yield "estimate: elapsed", trace.elapsed_us, anew["elapsed_us"], False


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tool", help="the msprof-analyze command")
    tool, is_right = parser.parse_args().tool, True
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        traces = train("910b2", work / "profiled"), train("910b4", None)
        traces[1].save(stored := work / "second.trace")
        folders = next((work / "profiled").iterdir()), work / "exported_ascend_pt"
        npusim_main(["export", str(stored), "--format", "ascend", "-o", str(folders[1])])
        command = [tool, "compare", "-bp", folders[0], "-d", folders[1], "-o", work / "result"]
        subprocess.run(command, check=True, stdout=sys.stderr)
        workbook = next((work / "result").glob("*.xlsx"))
        overall_ms = sheet_rows(workbook, "OverallMetrics", "ABE")
        by_op_ms = sheet_rows(workbook, "OperatorCompareStatistic", "BCE")
        for at, (trace, folder) in enumerate(zip(traces, folders, strict=True)):
            print(f"{trace.product.name}, {len(trace.calls)} calls: the trace's us, and those read")
            theirs_us = {name: 1000 * times_ms[at] for name, times_ms in overall_ms.items()}
            theirs_us["sum by operator"] = 1000 * sum(each[at] for each in by_op_ms.values())
            for name, own_us, read_us, must_agree in checks(trace, folder, theirs_us):
                is_wrong = must_agree and abs(own_us - read_us) > TOLERANCE_US
                is_right &= not is_wrong
                print(f"  {name:55}{own_us:10.1f}{read_us:10.1f}{'  WRONG' * is_wrong}")
    return int(not is_right)


if __name__ == "__main__":
    sys.exit(main())
