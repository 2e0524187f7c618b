"""The `vllm-guards` command."""

from __future__ import annotations

import argparse
import io
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from . import __version__
from .contract.requirements import PROFILES
from .errors import GuardsError, Refuted, explaining
from .support.files import check_writable, write_atomically
from .support.text import one_line
from .targets.environment import DEFAULT_TORCH, make_environment, target_in

_REFUTED, _BAD_INPUT = 1, 2
_NO_EXTRA = "install the kit with its extra, as '.[attest]'"


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A report's text need not fit the locale.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return int(arguments.run(arguments))
    except BrokenPipeError:  # As with `| head`. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (GuardsError, OSError) as error:
        print(f"vllm-guards: {error}", file=sys.stderr)
        return _REFUTED if isinstance(error, Refuted) else _BAD_INPUT
    except KeyboardInterrupt:
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="vllm-guards",
        description="Tools around the checks, which `pytest --vllm-guards-target=T` runs.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    env = commands.add_parser("env", help="make a GPU-less environment for an engine")
    env.add_argument("folder", metavar="DIR", type=Path)
    env.add_argument(
        "requirement", help="as for pip: vllm==0.36.0, sglang==1.0.1, a wheel, or a source folder"
    )
    env.add_argument(
        "--torch",
        metavar="VERSION",
        default=DEFAULT_TORCH,
        help="%(default)s by default; %(default)s+cpu rules a CUDA build out",
    )
    env.add_argument(
        "--torch-index", metavar="URL", default="", help="the package index to take torch from"
    )
    env.set_defaults(run=_env)

    vocab = commands.add_parser("vocab", help="show a vocabulary's size and its unassigned IDs")
    vocab.add_argument(
        "source",
        metavar="SOURCE",
        help="a model folder, a hub name, a tokenizer's file, a GGUF model or an encoding's name",
    )
    vocab.add_argument("--json", action="store_true", help="print JSON, with every range")
    vocab.set_defaults(run=_vocab)

    render = commands.add_parser("render", help="write reports as HTML or Markdown")
    render.add_argument("reports", metavar="REPORT", nargs="+", type=Path, help="several: a matrix")
    render.add_argument("-o", "--output", type=Path, required=True, help="ends in .html or .md")
    render.set_defaults(run=_render)

    diff = commands.add_parser("diff", help="show what a fork changed, from two reports")
    diff.add_argument("old", metavar="OLD", type=Path, help="the base's report")
    diff.add_argument("new", metavar="NEW", type=Path, help="the fork's report")
    diff.add_argument("--all", action="store_true", help="list everything, beyond one screen")
    diff.add_argument("-o", "--output", type=Path, help="also write Markdown; ends in .md")
    diff.set_defaults(run=_diff)

    rerun = commands.add_parser("rerun", help="run the simplest check of one finding again")
    rerun.add_argument("finding", metavar="ID", help="as a run in this folder printed it")
    rerun.add_argument("more", metavar="...", nargs=argparse.REMAINDER, help="more for pytest")
    rerun.set_defaults(run=_rerun)

    attest = commands.add_parser("attest", help="sign a complete report")
    attest.add_argument("report", metavar="REPORT", type=Path)
    attest.add_argument("--key", metavar="PEM", type=Path, required=True, help="the private key")
    attest.add_argument("-o", "--output", type=Path, required=True, help="the certificate")
    attest.set_defaults(run=_attest)

    verify = commands.add_parser("verify", help="check a signed report, and show its verdicts")
    verify.add_argument("file", metavar="FILE", type=Path, help="what attest wrote")
    verify.add_argument("--report", type=Path, required=True, help="the report that was signed")
    verify.add_argument("--key", metavar="PEM", type=Path, required=True, help="the public key")
    verify.add_argument("--require", choices=list(PROFILES), help="this profile must also pass")
    verify.set_defaults(run=_verify)
    return parser


def _env(arguments: argparse.Namespace) -> int:
    python = make_environment(
        arguments.folder, arguments.requirement, arguments.torch, arguments.torch_index
    )
    target = target_in(arguments.folder)
    print(f"ready: pytest --vllm-guards-target={target} --vllm-guards-python={python}")
    return 0


def _rerun(arguments: argparse.Namespace) -> int:
    from .runner.reruns import rerun

    return rerun(arguments.finding, arguments.more)


def _vocab(arguments: argparse.Namespace) -> int:
    # The hub's client would bury a one-line error under its progress bars and advice.
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    from .vocab import probe
    from .vocab.display import as_data, as_text

    vocabulary = probe(arguments.source)
    print(json.dumps(as_data(vocabulary)) if arguments.json else as_text(vocabulary))
    return 0


def _render(arguments: argparse.Namespace) -> int:
    from .report.pages import render
    from .report.storage import read_report

    _check_output(arguments.output, *arguments.reports)
    page = render([read_report(each)[0] for each in arguments.reports], arguments.output.suffix)
    write_atomically(arguments.output, page.encode())
    return 0


def _diff(arguments: argparse.Namespace) -> int:
    from .report.difference import Difference
    from .report.storage import read_report

    output = arguments.output
    if output:
        if output.suffix.lower() not in (".md", ".markdown"):
            raise GuardsError("the output's name must end in .md")
        _check_output(output, arguments.old, arguments.new)
    base, fork = read_report(arguments.old)[0], read_report(arguments.new)[0]
    difference = Difference(base, fork, everything=arguments.all)
    if output:
        write_atomically(output, difference.markdown().encode())
    print(*difference.lines(), sep="\n")
    return 0


def _attest(arguments: argparse.Namespace) -> int:
    with explaining(_NO_EXTRA, ImportError):
        from .report import attestation, keys

    _check_output(arguments.output, arguments.report, arguments.key)
    signer = keys.signer(arguments.key)
    write_atomically(arguments.output, attestation.attest(arguments.report, signer))
    if caveat := keys.caveat(signer):
        print(f"vllm-guards: note: {caveat}", file=sys.stderr)
    return 0


def _verify(arguments: argparse.Namespace) -> int:
    with explaining(_NO_EXTRA, ImportError):
        from .report import attestation, keys
    from .report.terminal import verdicts
    from .report.verdicts import unmet
    from .report.view import View

    key = keys.public_key(arguments.key)
    view = View(attestation.verify(arguments.file, arguments.report, key))
    print(one_line(f"The signature and the digest hold: {view.report.profile} on {view.title}"))
    print(*verdicts(view.report), *map(one_line, view.notices), sep="\n")
    print(*(f"{name:<10}{one_line(value)}" for name, value in view.facts.items()), sep="\n")
    if arguments.require and (guards := unmet(view.report, arguments.require)):
        raise Refuted(f"the profile {arguments.require} is not met by: {', '.join(guards)}")
    return 0


def _check_output(output: Path, *inputs: Path) -> None:
    check_writable(output)
    if output.exists() and any(each.exists() and output.samefile(each) for each in inputs):
        raise GuardsError(f"{output} is an input too, and would be lost")
