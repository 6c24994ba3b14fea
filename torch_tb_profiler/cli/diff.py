"""`torch-tb-profiler diff`."""

import argparse
import re
from collections.abc import Iterator

from rich.console import RenderableType

from torch_tb_profiler.analysis.core.variation import FEWEST_STEPS
from torch_tb_profiler.analysis.diff.changes import step_change
from torch_tb_profiler.cli.choosing import PATH_HELP, add_choice, bounded, chosen
from torch_tb_profiler.cli.terminal import (
    REGRESSION,
    SUCCESS,
    as_json,
    complain,
    grid,
    plain,
    printable,
    progress_of,
    show,
    time_text,
    write,
)
from torch_tb_profiler.errors import UsageError
from torch_tb_profiler.runs.address import ProfileAddress, first_of_each_run
from torch_tb_profiler.views.diff import summary_reply
from torch_tb_profiler.views.health import health_notes
from torch_tb_profiler.views.table import Json

HELP = "compare two profiles per step, and fail on a regression"
EXAMPLES = ["logs/before logs/after", "logs/main logs/branch --fail-above 5% --markdown"]

_LONGEST_NAME = 100
_STYLES = {"regression": "bold red", "slower": "bold yellow", "faster": "bold green"}


def percentage(text: str) -> float:
    return bounded(float, 0, 1e9)(text.removesuffix("%"))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("base", help=PATH_HELP)
    parser.add_argument("new", help="the same for the new profile; two log directories pair their runs by name")
    parser.add_argument(
        "--fail-above",
        type=percentage,
        metavar="5%",
        help="exit with 1 if the median step slowed by more than this, and by more than the step-to-step noise",
    )
    parser.add_argument("--top", type=bounded(int, 0), default=5, metavar="N", help="rows per table (default: 5)")
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON, for programs")
    formats.add_argument("--markdown", action="store_true", help="print Markdown, for a pull request")
    add_choice(parser)


def run(options: argparse.Namespace) -> int:
    pairs = _paired(*(first_of_each_run(chosen(options, path)) for path in (options.base, options.new)))
    with progress_of(*(address.directories for address in pairs[0])):
        results = [_compared(*pair, options.fail_above, options.top) for pair in pairs]
    if options.json:
        write(as_json({"diffs": results}))
    elif options.markdown:
        write("\n".join(f"{block}\n" for result in results for block in _markdown(result)))
    else:
        show(*[part for result in results for part in ("", *_screen(result))][1:])
    return REGRESSION if any(result["verdict"] == "regression" for result in results) else SUCCESS


def _paired(base: list[ProfileAddress], new: list[ProfileAddress]) -> list[tuple[ProfileAddress, ProfileAddress]]:
    if len(base) == len(new) == 1:
        return [(base[0], new[0])]
    before, after = ({address.run: address for address in side} for side in (base, new))
    if not (pairs := [(address, after[name]) for name, address in before.items() if name in after]):
        raise UsageError("the two paths have no run of the same name; give each one's run folder or file")
    for name in sorted(before.keys() ^ after.keys()):
        complain(f"the run {name!r} is on one side only, and is left out")
    return pairs


def _compared(base: ProfileAddress, new: ProfileAddress, fail_above_percent: float | None, top: int) -> Json:
    scopes = {"base": base.scope(), "new": new.scope()}
    step = step_change(*scopes.values())
    if fail_above_percent is not None and step.is_regression(fail_above_percent / 100):
        verdict = "regression"
    elif step.exceeds_noise:
        verdict = "slower" if step.change_ns > 0 else "faster"
    else:
        verdict = "too-few-steps" if step.exceeds_noise is None else "within-noise"
    warnings = [
        f"In the {side} trace: {note['label']}. {note['consequence']}"
        for side, scope in scopes.items()
        for note in health_notes(scope)
        if note["affects_figures"]
    ]
    if fail_above_percent and verdict == "within-noise" and 100 * step.share > fail_above_percent:
        warnings.append(
            "The change is over the limit, but the steps vary too much to be sure of it. Record steadier steps."
        )
    sides = {
        side: {"run": address.run, "file": address.file.location} for side, address in (("base", base), ("new", new))
    }
    gate = {"verdict": verdict, "fail_above_percent": fail_above_percent, "warnings": warnings}
    return sides | gate | summary_reply(scopes["base"], scopes["new"], top)


def _signed(time_us: float) -> str:
    return "+" * (time_us > 0) + time_text(time_us)


def _sentences(result: Json) -> tuple[str, str]:
    step, limit = result["step"], result["fail_above_percent"]
    base, new, noise = (time_text(step[key] or 0) for key in ("base_us", "new_us", "noise_us"))
    verdicts = {
        "regression": f"Regression: that is more than {limit or 0:g}% and beyond the step-to-step noise of {noise}.",
        "slower": f"That is more than the step-to-step noise of {noise}"
        + (f", but within {limit:g}%." if limit else "."),
        "faster": f"That is more than the step-to-step noise of {noise}.",
        "within-noise": f"That is within the step-to-step noise of {noise}.",
        "too-few-steps": f"Too few steps to tell it from noise: {step['base_steps']} and {step['new_steps']}. "
        f"Each side needs {FEWEST_STEPS}.",
    }
    change = (
        f"The median step goes from {base} to {new}: {_signed(step['change_us'])} ({step['change_percent']:+.1f}%)."
    )
    return change, verdicts[result["verdict"]]


def _tables(result: Json) -> Iterator[tuple[list[str], list[list[str]]]]:
    for subject, changes in result["changes"].items():
        if rows := [_row(change) for change in changes if change["change_us"]]:
            yield [f"By {subject}", "Change per step", "Base", "New", "Calls"], rows


def _row(change: Json) -> list[str]:
    """With the times of the side, host or device, that the change is on."""
    keys = [key for key in ("us", "host_us", "device_us") if f"base_{key}" in change]
    key = max(keys, key=lambda key: abs(change[f"new_{key}"] - change[f"base_{key}"]))
    times = [time_text(change[f"{side}_{key}"]) for side in ("base", "new")]
    calls = " to ".join(dict.fromkeys(f"{change[key]:g}" for key in ("base_calls", "new_calls") if key in change))
    return [change["name"], _signed(change["change_us"]), *times, change["status"] or calls]


def _screen(result: Json) -> Iterator[RenderableType]:
    change, verdict = _sentences(result)
    yield plain(f"{result['base']['run']} against {result['new']['run']}", "bold underline")
    yield from (plain(change), plain(verdict, _STYLES.get(result["verdict"], "")))
    yield from (plain(warning, "yellow") for warning in result["warnings"])
    for titles, rows in _tables(result):
        yield from ("", grid(titles, rows))


def _code(name: str) -> str:
    """A code span that no name can break out of, also inside a table."""
    text = printable(name[:_LONGEST_NAME]) + "…" * (len(name) > _LONGEST_NAME)
    return "`" + re.sub(r"\\*\|", r"\\|", text.replace("`", "'")) + "`"


def _markdown(result: Json) -> Iterator[str]:
    change, verdict = _sentences(result)
    yield f"### {_code(result['base']['run'])} against {_code(result['new']['run'])}"
    yield f"{change} **{verdict}**"
    yield from (f"> {warning}" for warning in result["warnings"])
    for titles, rows in _tables(result):
        lines = [titles, ["---", *["--:"] * (len(titles) - 1)], *([_code(name), *cells] for name, *cells in rows)]
        yield "\n".join(f"| {' | '.join(line)} |" for line in lines)
