"""A rule that fails costs only its own finding, and every way of asking says so."""

import json
import logging
from dataclasses import replace

import pytest
from test_findings import MS, loading

import torch_tb_profiler as profiler
from torch_tb_profiler.cli.main import main
from torch_tb_profiler.findings import diagnosis
from torch_tb_profiler.findings.cause import Cause, Evidence
from torch_tb_profiler.findings.registry import RULES, Rule


class Speechless(Cause):
    def wording(self, say):
        raise KeyError("no words")


def dividing_by_zero(seen):
    return 1 / 0


@pytest.fixture
def broken_rules(monkeypatch):
    speechless = Rule("speechless", lambda seen: Speechless(saving_ns=1, evidence=Evidence("Overview")))
    monkeypatch.setattr(diagnosis, "RULES", [replace(RULES[0], id="broken", find=dividing_by_zero), *RULES, speechless])
    monkeypatch.setattr(diagnosis, "logger", logging.Logger("unheard"))
    diagnosis.logger.disabled = True


def test_the_routes_keep_the_other_findings(broken_rules, serve):
    routes = serve(loading(7 * MS))
    reply = routes.get("findings")
    assert [finding["id"] for finding in reply["findings"]] == ["input-pipeline"]
    assert [failed["id"] for failed in reply["failed_rules"]] == ["broken", "speechless"]
    assert "The rule broken failed" in routes.get("overview")["recommendations"]


def test_the_command_line_says_so_and_does_not_call_the_trace_healthy(broken_rules, tmp_path, capsys):
    path = str(loading(1 * MS).write(tmp_path / "trace.json"))
    assert main(["summary", path]) == 0
    screen = capsys.readouterr().out
    assert "The rule broken failed" in screen
    assert "No rule found anything" not in screen

    main(["summary", path, "--json"])
    [run] = json.loads(capsys.readouterr().out)["runs"]
    assert "ZeroDivisionError" in run["failed_rules"][0]["message"]


def test_the_api_warns(broken_rules, tmp_path):
    with pytest.warns(RuntimeWarning, match="The rule (broken|speechless) failed"):
        findings = profiler.load(loading(7 * MS).write(tmp_path / "trace.json")).findings()
    assert [finding.id for finding in findings] == ["input-pipeline"]


def test_a_rule_that_fails_replaces_nothing(broken_rules, monkeypatch):
    def usurping(seen):
        return Speechless(saving_ns=1, evidence=Evidence("Overview"), replaces=seen.earlier)

    monkeypatch.setattr(diagnosis, "RULES", [*RULES, Rule("usurper", usurping)])
    assert [finding.id for finding in diagnosis.diagnose(loading(7 * MS).scope()).findings] == ["input-pipeline"]
