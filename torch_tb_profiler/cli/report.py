"""`torch-tb-profiler report`."""

import argparse

from torch_tb_profiler import __version__
from torch_tb_profiler.cli.choosing import PATH_HELP, add_choice, chosen, each_run, profile_name, refuse_overwriting
from torch_tb_profiler.cli.terminal import write
from torch_tb_profiler.runs.address import ProfileAddress
from torch_tb_profiler.views.digest import ReportData, RunReport, run_report
from torch_tb_profiler.web.pages import report_page

HELP = "write one offline HTML file with findings, charts and top tables"
EXAMPLES = ["logs/my_run -o report.html"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", help=PATH_HELP)
    parser.add_argument(
        "-o", "--output", metavar="FILE", required=True, help="the file to write, or - for standard output"
    )
    add_choice(parser)


def run(options: argparse.Namespace) -> int:
    def reported(address: ProfileAddress) -> RunReport:
        return run_report(profile_name(address, address.file.name), address.scope(), address.compared_job())

    refuse_overwriting(found := chosen(options, options.path), options.output)
    runs, status = each_run(found, reported)
    title = f"PyTorch Profiler report: {runs[0].run}" if len(runs) == 1 else "PyTorch Profiler report"
    write(report_page(title, ReportData(__version__, runs)), options.output)
    return status
