"""A report's certificate: an in-toto test-result statement, signed in a DSSE envelope."""

from __future__ import annotations

import contextlib
import copy
import hashlib
import json
import re
from pathlib import Path
from typing import Any

from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import Error as SigningError
from securesystemslib.signer import CryptoSigner, Key

from ..contract.requirements import PROFILES
from ..errors import GuardsError, Refuted
from ..support.reading import naming, parse_json, read
from .model import Report
from .storage import read_report
from .verdicts import unmet, verdict
from .weakening import weaknesses

PAYLOAD_TYPE = "application/vnd.in-toto+json"
STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
PREDICATE_TYPE = "https://in-toto.io/attestation/test-result/v0.1"
MAX_BYTES = 64 * 2**20


def attest(report_file: Path, signer: CryptoSigner) -> bytes:
    report, data = read_report(report_file)
    with naming(report_file):
        _check_whole(report)
        if weak := weaknesses(report, report.profile):
            raise GuardsError(
                f"the run certifies no profile, because it was weakened by {', '.join(weak)}. "
                "Run it again with the defaults"
            )
    statement = {
        "_type": STATEMENT_TYPE,
        "subject": [*_tested(report), _resource(report_file.name, _sha256(data))],
        "predicateType": PREDICATE_TYPE,
        "predicate": _predicate(report),
    }
    envelope = Envelope(json.dumps(statement).encode(), PAYLOAD_TYPE, {})
    envelope.sign(signer)
    return json.dumps(envelope.to_dict(), indent=1).encode() + b"\n"


def verify(file: Path, report_file: Path, key: Key) -> Report:
    """The report, if this key signed this statement about exactly it."""
    with naming(file):
        content = parse_json(read(file, MAX_BYTES))
    try:
        envelope = _signed_by(key, content)
    except (AttributeError, LookupError, TypeError, ValueError):
        raise Refuted("the signature does not hold: another key, or a changed envelope") from None
    try:
        statement = json.loads(envelope.payload)
        kinds = (envelope.payload_type, statement["_type"], statement["predicateType"])
        digests = [each["digest"]["sha256"] for each in statement["subject"]]
    except (LookupError, TypeError, ValueError, RecursionError):
        kinds, digests = ("", "", ""), []
    if kinds != (PAYLOAD_TYPE, STATEMENT_TYPE, PREDICATE_TYPE):
        raise Refuted("what was signed is no test-result statement that this release can read")
    report, data = read_report(report_file)
    # The report is the last subject. Earlier releases named no other.
    *tested, signed = digests or [""]
    code = [each["digest"]["sha256"] for each in _tested(report)]
    if signed != _sha256(data) or tested not in ([], code):
        raise Refuted("the digest does not hold: this is not the report that was signed")
    try:
        _check_whole(report)
    except GuardsError as error:
        raise Refuted(str(error)) from None
    return report


def _signed_by(key: Key, content: dict[str, Any]) -> Envelope:
    """Each signature is tried alone, as the library takes neither one with no `keyid` nor two."""
    payload = _standard_base64(content["payload"])
    for signature in content["signatures"]:
        keyid = signature.get("keyid") or key.keyid  # To DSSE it is only a hint, and optional.
        with contextlib.suppress(SigningError, ValueError):
            named = {**signature, "keyid": keyid, "sig": _standard_base64(signature["sig"])}
            alone = {**content, "payload": payload, "signatures": [named]}
            envelope = Envelope.from_dict(copy.deepcopy(alone))
            if envelope.to_dict() == alone:  # The library reads past what it does not know.
                envelope.verify([key], 1)
                return envelope
    raise ValueError("no signature is this key's")


def _standard_base64(text: str) -> str:
    """DSSE allows either alphabet, and writers of the URL-safe one often leave the padding out."""
    if re.fullmatch(r"[\w-]*={0,2}", text, re.ASCII):
        text = text.replace("-", "+").replace("_", "/")
    return text if text.endswith("=") else text + "=" * (-len(text) % 4)


def _tested(report: Report) -> list[dict[str, Any]]:
    """The engine's code, if the kit could see it."""
    target = report.target
    known = re.fullmatch("[0-9a-f]{64}", target.code.sha256)
    return [_resource(target.engine or target.name, target.code.sha256)] if known else []


def _resource(name: str, sha256: str) -> dict[str, Any]:
    return {"name": name, "digest": {"sha256": sha256}}


def _check_whole(report: Report) -> None:
    unfinished = any(each.status in ("not_run", "error") for each in report.checks)
    if not report.complete or not report.checks or unfinished:
        raise GuardsError("the run is incomplete, and so certifies nothing. Run all its checks")
    for name in {*report.guards, *(each.guard for each in report.records)}:
        stored = report.guards[name].verdict if name in report.guards else None
        due = verdict([each for each in report.records if each.guard == name]).verdict
        if stored != due and (stored, due) != ("unproven", "pass"):
            raise GuardsError(f"the verdict of {name} does not follow from its checks")


def _predicate(report: Report) -> dict[str, Any]:
    def having(*statuses: str) -> list[str]:
        return [each.id for each in report.records if each.status in statuses]

    whole = report.profile in PROFILES and not unmet(report, report.profile)
    facts = {
        "version": report.kit.version,
        "profile": report.profile,
        "engine": {
            "name": report.target.engine,
            "version": report.target.version,
            "sha256": report.target.code.sha256,
        },
        "verdicts": {name: guard.verdict for name, guard in report.guards.items()},
        "oracles": {name: it.oracles for name, it in report.guards.items() if it.oracles},
        "waivers": {each.id: each.waiver for each in report.records if each.waiver},
        "unsupported": having("unsupported"),
        "absentPrograms": report.absent_programs,
        "command": report.run.command,
    }
    digest = {"sha256": report.kit.catalogue}
    return {
        "result": "FAILED" if having("failed") else "PASSED" if whole else "WARNED",
        "configuration": [{"name": "pytest-vllm-guards", "digest": digest, "annotations": facts}],
        "passedTests": having("passed"),
        "warnedTests": [],  # To in-toto these passed, with a warning. No status means that.
        "failedTests": having("failed"),
    }


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
