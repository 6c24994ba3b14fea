"""`torch-tb-profiler summary`."""

import argparse
from collections.abc import Iterator

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from torch_tb_profiler.cli.choosing import PATH_HELP, add_choice, bounded, chosen, each, names
from torch_tb_profiler.cli.terminal import as_json, grid, plain, show, time_text, with_code, write
from torch_tb_profiler.runs.address import ProfileAddress, first_of_each_run
from torch_tb_profiler.text import plural
from torch_tb_profiler.views import digest
from torch_tb_profiler.views.table import Json

HELP = "show where a step's time goes, and what to fix first"
EXAMPLES = ["logs/my_run", "logs/my_run --worker rank2 --steps 3:5", "trace.json.gz --json"]

_BAR_CELLS = 40
_GPU_SHARES = {"utilization": "utilization", "sm_efficiency": "SM efficiency", "tensor_core": "Tensor Cores"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", help=PATH_HELP)
    parser.add_argument("--json", action="store_true", help="print JSON, for programs")
    parser.add_argument(
        "--top", type=bounded(int, 0), default=5, metavar="N", help="operators and kernels (default: 5)"
    )
    add_choice(parser)


def run(options: argparse.Namespace) -> int:
    def summarised(address: ProfileAddress) -> Json:
        found = digest.summary(address.scope(), address.compared_job(), options.top)
        return names(address) | {"file": address.file.location, "workers": len(address.ranks)} | found

    summaries, status = each(first_of_each_run(chosen(options, options.path)), summarised)
    if options.json:
        write(as_json({"runs": summaries}))
    else:
        show(*[part for summary in summaries for part in ("", *_screen(summary))][1:])
    return status


def _screen(summary: Json) -> Iterator[RenderableType]:
    step = summary["step_time"]
    others = f" of {plural(summary['workers'], 'worker')}" * (summary["workers"] > 1)
    yield plain(f"{summary['run']}: {summary['worker']}{others}, span {summary['span']}", "bold underline")
    if step["are_marked"]:
        spread = f"median {time_text(step['median_us'])}, {time_text(step['min_us'])} to {time_text(step['max_us'])}"
        yield plain(f"A step takes {time_text(step['mean_us'])} ({plural(step['steps'], 'step')}; {spread})")
    else:
        yield plain(f"No steps are marked. The whole range takes {time_text(step['mean_us'])}")
    yield _roles(summary["roles"])
    for gpu in summary["gpus"]:
        shares = {title: gpu[f"{key}_percent"] for key, title in _GPU_SHARES.items()}
        facts = ", ".join(f"{title} {share:.0f}%" for title, share in shares.items() if share is not None)
        yield plain(f"GPU {gpu['id']} {gpu['name']}".strip() + f": {facts}")
    yield from _findings(summary["findings"])
    yield from _top(summary)
    notes = [f"{note['label']}. {note['consequence']}" for note in summary["health"]]
    if notes := notes + (summary["distributed"] or {}).get("notes", []):
        yield Text("\nTrace health", "bold")
        yield from (Padding(plain(note), (0, 0, 0, 2)) for note in notes)


def _roles(roles: list[Json]) -> Table:
    columns = Column(), Column(justify="right"), Column(justify="right"), Column()
    table = Table.grid(*columns, padding=(0, 0, 0, 2), pad_edge=True)
    for role in roles:
        if role["mean_us"]:
            bar = Text("#" * round(role["percent"] / 100 * _BAR_CELLS), "blue")
            table.add_row(role["name"], time_text(role["mean_us"]), f"{role['percent']:.1f}%", bar)
    return table


def _findings(findings: list[Json]) -> Iterator[RenderableType]:
    yield Text("\nWhat to fix first", "bold")
    if not findings:
        yield Text("  No rule found anything worth fixing.")
    for number, finding in enumerate(findings, 1):
        saving = f"; saves up to {time_text(finding['saving_us'])} a step" if finding["saving_us"] else ""
        yield Text.assemble(f"  {number}. ", with_code(finding["title"], "bold yellow"), f" ({finding['id']}{saving})")
        yield Padding(with_code(f"{finding['detail']} Fix: {finding['fix']}"), (0, 0, 0, 5))


def _top(summary: Json) -> Iterator[RenderableType]:
    sides = ["device", "host"] if summary["gpus"] else ["host"]
    tables = {
        "operators": {f"{side.title()} {kind}": f"{side}_{kind}_us" for side in sides for kind in ("self", "total")},
        "kernels": {"Total": "total_us", "Mean": "mean_us"},
    }
    for name, times in tables.items():
        if summary[name]:
            rows = (
                [row["name"], f"{row['calls']:,}", *(time_text(row[key]) for key in times.values())]
                for row in summary[name]
            )
            yield from ("", grid([f"Top {name}", "Calls", *times], rows))
