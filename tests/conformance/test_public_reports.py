"""The table that pairs public reports with checks; docs/hardened.md describes it."""

import collections
import csv
from pathlib import Path

import pytest

from pytest_vllm_guards.contract import Capability, Description
from pytest_vllm_guards.contract.requirements import PROFILES
from pytest_vllm_guards.runner.catalogue import catalogue
from pytest_vllm_guards.targets.http.dialects import DIALECTS

TABLE = Path(__file__).parents[2] / "conformance" / "cases" / "public_reports.tsv"
LEAST_COVERED = 60
# No dialect lists these: they come from `SamplingParams`, or from an OpenAPI document.
DISCOVERED = {
    "logprob_token_ids": "token_ids",
    "trace_decode_token_ids": "token_ids",
    "use_beam_search": "boolean",
    "best_of": "count",
}


def rows_of(file):
    with file.open(encoding="utf-8", newline="") as lines:
        return list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))


@pytest.fixture(scope="module")
def table():
    return rows_of(TABLE)


@pytest.fixture(scope="module")
def pairs(table):
    return sorted((check, row["url"]) for row in table for check in row["checks"].split())


@pytest.fixture(scope="module")
def checks():
    fields = {name: kind for each in DIALECTS.values() for name, kind in each.fields.items()}
    engine = Description(
        name="everything",
        version="1",
        capabilities=set(Capability),
        fields=fields | DISCOVERED,
        routes=["chat", "generate"],
        grammar_backends=["xgrammar", "guidance", "outlines"],
        generators=["random"],
        adapters=["one", "other"],
    )
    return catalogue(PROFILES["exact"], engine)


def test_check_ids_are_unique(checks):
    counts = collections.Counter(each.id for each in checks)
    assert [name for name, count in counts.items() if count > 1] == []


def test_every_check_in_the_table_exists(pairs, checks):
    assert {check for check, _ in pairs} - {each.id for each in checks} == set()


def test_the_package_and_the_table_agree(pairs, checks):
    assert sorted((each.id, url) for each in checks for url in each.reports) == pairs


def test_every_row_has_either_checks_or_a_reason(table):
    for row in table:
        assert list(row) == ["url", "checks", "needs", "reason", "source"], row
        assert bool(row["checks"].strip()) != bool(row["reason"].strip()), row
        assert row["checks"] or not row["needs"], row
        assert row["source"] in ("read", "not found", "summary"), row


def test_enough_reports_are_covered(pairs):
    assert len({url for _, url in pairs}) >= LEAST_COVERED


def test_the_table_has_each_report_once(table):
    urls = sorted(row["url"] for row in table)
    assert len(set(urls)) == len(urls)
