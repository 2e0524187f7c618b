import base64
import hashlib
import json
import sys

import pytest
from cryptography.hazmat.primitives.asymmetric import ed448
from reports import check, from_windows, saved
from vendor import KINDS, Vendor

from pytest_vllm_guards import report as package
from pytest_vllm_guards.report.keys import PASSWORD_VARIABLE
from pytest_vllm_guards.report.model import Code, Run, TargetInfo


@pytest.fixture
def vendor(tmp_path):
    return Vendor(tmp_path)


@pytest.mark.parametrize("kind", KINDS)
def test_a_signed_report_verifies_with_its_key_and_no_other(vendor, kind):
    vendor.use(KINDS[kind]())
    done = vendor.attest()
    assert (done.code, "cosign does not verify" in done.output) == (0, kind in ("p384", "rsa"))
    done = vendor.verify("--require=core")
    assert done.code == 0
    assert "vocab_cost  pass" in done.output
    assert vendor.verify("--require=hardened").code == 1
    vendor.use(KINDS[kind]())
    done = vendor.verify()
    assert (done.code, "pass" in done.output) == (1, False)


def test_the_envelope_verifies_by_the_dsse_specification_alone(vendor):
    vendor.attest()
    envelope = json.loads(vendor.signed.read_text())
    kind, payload = envelope["payloadType"].encode(), base64.b64decode(envelope["payload"])
    message = b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)
    vendor.key.public_key().verify(base64.b64decode(envelope["signatures"][0]["sig"]), message)
    statement = vendor.statement()
    assert kind == b"application/vnd.in-toto+json"
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    assert statement["predicateType"] == "https://in-toto.io/attestation/test-result/v0.1"
    digest = hashlib.sha256(vendor.report.read_bytes()).hexdigest()
    assert statement["subject"] == [{"name": "report.json", "digest": {"sha256": digest}}]
    assert statement["predicate"]["result"] == "PASSED"


def test_a_changed_report_fails(vendor):
    saved(vendor.report, check("OFF-2.a", "crashed"))
    vendor.attest()
    saved(vendor.report, check("OFF-2.a"))
    done = vendor.verify()
    assert done.code == 1
    assert "the digest does not hold" in done.output


def built_from(sha256):
    return TargetInfo(name="vllm", engine="fork", version="2", code=Code(sha256=sha256))


def test_the_subject_is_the_engines_code_and_the_report_is_still_bound(vendor):
    saved(vendor.report, target=built_from("a" * 64))
    vendor.attest()
    code, report = vendor.statement()["subject"]
    assert code == {"name": "fork", "digest": {"sha256": "a" * 64}}
    assert report["digest"]["sha256"] == hashlib.sha256(vendor.report.read_bytes()).hexdigest()
    assert vendor.verify().code == 0
    saved(vendor.report, check("OFF-3.a"), target=built_from("a" * 64))
    assert vendor.verify().code == 1


def test_the_codes_digest_vouches_for_no_report(vendor, tmp_path):
    other = saved(tmp_path / "other.json")
    saved(vendor.report, target=built_from(hashlib.sha256(other.read_bytes()).hexdigest()))
    vendor.attest()
    vendor.report = other
    assert "the digest does not hold" in vendor.verify().output


def test_unsupported_checks_and_absent_programs_are_stated_and_are_no_warnings(vendor):
    saved(vendor.report, check("UNA-2.a", "unsupported", absent_program="bench"))
    vendor.attest()
    predicate = vendor.statement()["predicate"]
    assert (predicate["result"], predicate["warnedTests"]) == ("PASSED", [])
    assert "UNA-2.a" not in predicate["passedTests"]
    facts = predicate["configuration"][0]["annotations"]
    assert (facts["unsupported"], facts["absentPrograms"]) == (["UNA-2.a"], ["bench"])
    done = vendor.verify("--require=core")
    assert (done.code, "The program bench was absent" in done.output) == (0, True)


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
@pytest.mark.parametrize("padding", ["", "="])
def test_either_alphabet_of_base64_verifies_padded_or_not(vendor, encode, padding):
    saved(vendor.report, target=TargetInfo(name="toy", version="???>>>"))
    vendor.attest()
    envelope = json.loads(vendor.signed.read_text())
    assert {"+", "/"} <= set(envelope["payload"])
    for part, name in ((envelope, "payload"), (envelope["signatures"][0], "sig")):
        part[name] = encode(base64.b64decode(part[name])).decode().replace("=", padding)
    vendor.signed.write_text(json.dumps(envelope))
    assert vendor.verify().code == 0


@pytest.mark.parametrize("hint", [{}, {"keyid": ""}, {"keyid": None}])
def test_a_signature_needs_no_keyid_and_may_stand_beside_others(vendor, hint):
    vendor.attest()
    envelope = json.loads(vendor.signed.read_text())
    ours, theirs = envelope["signatures"][0]["sig"], encoded(bytes(64))
    for signatures, code in (([ours], 0), ([theirs, ours], 0), ([theirs], 1)):
        envelope["signatures"] = [{"sig": each, **hint} for each in signatures]
        vendor.signed.write_text(json.dumps(envelope))
        assert vendor.verify().code == code


def run_with(*settings):
    words = (f"--vllm-guards-{each}" for each in ("target=toy", *settings))
    return Run(command=" ".join(["pytest", *words]))


@pytest.mark.parametrize(
    "setting", ["settle=0", "settle=3.4", "examples=19", "replay={}", "timeout=31", "memory=4097"]
)
def test_a_weakened_run_is_not_signed_and_an_old_signature_proves_no_profile(
    vendor, setting, monkeypatch
):
    saved(vendor.report, run=run_with(setting))
    done = vendor.attest()
    assert (done.code, vendor.signed.exists()) == (2, False)
    assert setting.removesuffix("={}") in done.output
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("pytest_vllm_guards.report.attestation.weaknesses", lambda *_: [])
        assert vendor.attest().code == 0
    done = vendor.verify()
    assert (done.code, "proves no profile" in done.output) == (0, True)
    assert vendor.verify("--require=core").code == 1


def test_a_stricter_run_is_its_profile(vendor):
    stricter = ("settle=10", "examples=200", "timeout=5", "memory=512", "seed=3")
    saved(vendor.report, run=run_with(*stricter, "launch='serve --vllm-guards-settle=0'"))
    assert (vendor.attest().code, vendor.verify("--require=core").code) == (0, 0)
    assert vendor.statement()["predicate"]["result"] == "PASSED"
    # Beyond core, there are costly requests, which need their time, and prompts that are too long.
    saved(vendor.report, run=run_with("timeout=5", "option=truncates=true"), profile="hardened")
    refusal = vendor.attest().output
    assert "timeout=5" in refusal
    assert "truncates=true" in refusal


def encoded(data):
    return base64.b64encode(data).decode()


@pytest.mark.parametrize(
    "change",
    [
        lambda it: it.update(payload=encoded(base64.b64decode(it["payload"]) + b" ")),
        lambda it: it.update(payload=it["payload"] + "!"),
        lambda it: it.update(payload=it["payload"] + "===="),
        lambda it: it.update(payload=None),
        lambda it: it["signatures"][0].update(sig="A"),
        lambda it: it.update(payloadType="text/plain"),
        lambda it: it.update(signatures=[]),
        lambda it: it.update(signatures=7),
        lambda it: it.update(result="PASSED"),
        lambda it: it["signatures"][0].update(sig=encoded(bytes(64))),
        lambda it: it["signatures"][0].update(keyid="other"),
        lambda it: it.clear(),
    ],
)
def test_a_changed_envelope_fails(vendor, change):
    vendor.attest()
    envelope = json.loads(vendor.signed.read_text())
    change(envelope)
    vendor.signed.write_text(json.dumps(envelope))
    done = vendor.verify()
    assert done.code == 1
    assert "the signature does not hold" in done.output


def test_failures_and_waivers_are_stated_and_never_conform(vendor):
    saved(vendor.report, check("UNA-1.a", "accepted", waiver="as upstream"))
    vendor.attest()
    predicate = vendor.statement()["predicate"]
    assert (predicate["result"], predicate["failedTests"]) == ("FAILED", ["UNA-1.a"])
    assert predicate["configuration"][0]["annotations"]["waivers"] == {"UNA-1.a": "as upstream"}
    done = vendor.verify()
    assert done.code == 0
    assert "unassigned  fail" in done.output
    assert "waives 1 of the checks" in done.output
    assert vendor.verify("--require=core").code == 1


def test_part_of_a_profile_is_not_the_profile(vendor):
    saved(vendor.report, guards=["offsets"])
    vendor.attest()
    assert vendor.statement()["predicate"]["result"] == "WARNED"
    done = vendor.verify("--require=core")
    assert done.code == 1
    assert "not met by: padding, unassigned, vocab_cost" in done.output


@pytest.mark.parametrize(
    ("checks", "fields"),
    [
        ([], {"complete": False}),
        ([], {"guards": []}),
        ([check("OFF-3.a", "not_run")], {}),
        ([check("OFF-3.a", "error")], {}),
    ],
)
def test_an_incomplete_run_is_refused(vendor, checks, fields):
    saved(vendor.report, *checks, **fields)
    done = vendor.attest()
    assert (done.code, vendor.signed.exists()) == (2, False)
    assert "incomplete" in done.output


@pytest.mark.parametrize("status", ["failed", "unsupported"])
def test_a_pass_that_its_checks_do_not_bear_out_is_refused(vendor, status):
    saved(vendor.report, check("OFF-3.a"))
    data = json.loads(vendor.report.read_text())
    data["checks"][0]["status"] = status
    vendor.report.write_text(json.dumps(data))
    assert "the verdict of offsets does not follow" in vendor.attest().output


def test_files_saved_on_windows_verify(vendor):
    from_windows(vendor.private)
    assert vendor.attest().code == 0
    for file in (vendor.report, vendor.signed, vendor.public):
        from_windows(file)
    assert vendor.verify("--require=core").code == 0


def test_a_vendors_text_cannot_forge_a_line(vendor):
    saved(vendor.report, target=TargetInfo(name="x\n::error::y\x1b[2J", version="\rpadding pass"))
    vendor.attest()
    lines = vendor.verify().output.split("\n")
    assert all(line.isprintable() and not line.startswith("::") for line in lines)


def test_a_key_with_a_password(vendor, monkeypatch):
    vendor.use(vendor.key, b"sesame")
    assert PASSWORD_VARIABLE in vendor.attest().output
    monkeypatch.setenv(PASSWORD_VARIABLE, "sesame")
    assert (vendor.attest().code, vendor.verify().code) == (0, 0)


def test_a_wrong_kind_of_key_is_named(vendor):
    vendor.attest()
    vendor.private, vendor.public = vendor.public, vendor.private
    assert "this is a public key" in vendor.attest().output
    assert "this is a private key" in vendor.verify().output
    vendor.use(ed448.Ed448PrivateKey.generate())
    assert "of Ed25519, ECDSA or RSA" in vendor.attest().output
    assert "of Ed25519, ECDSA or RSA" in vendor.verify().output


def test_the_key_is_not_overwritten(vendor):
    vendor.signed = vendor.private
    assert "would be lost" in vendor.attest().output


def test_without_the_extra_the_message_names_it(vendor, monkeypatch):
    monkeypatch.delattr(package, "attestation", raising=False)
    monkeypatch.setitem(sys.modules, f"{package.__name__}.attestation", None)
    assert "'.[attest]'" in vendor.attest().output
