"""Nothing that is meant to be shared holds a secret, whatever the secret is called."""

import json
import shlex
import stat
import urllib.parse

import pytest
from reports import command

from pytest_vllm_guards.errors import GuardsError
from pytest_vllm_guards.runner.settings import Settings
from pytest_vllm_guards.runner.sharing import Inputs

KEY = "q7Zk3vT9wXb2Lm5R"
URL = "http://127.0.0.1:8000"
LAUNCHES = {
    f"prog --api-key first {KEY} --port 8000": "prog --api-key REDACTED REDACTED --port 8000",
    f"prog -hft {KEY} -ngl 99 -j8": "prog -hft REDACTED -ngl 99 -j8",
    f"prog -p{KEY}": "prog -pREDACTED",
    f"prog --key={KEY} --share=0.9": "prog --key=REDACTED --share=0.9",
    f"prog --key -{KEY}": "prog --key -qREDACTED",
    f"prog --key --{KEY}": "prog --key REDACTED",
    f"prog -H 'Authorization: Bearer {KEY}'": "prog -H REDACTED",
    f"""prog '{{"any": ["{KEY}"]}}'""": "prog REDACTED",
    f"A={KEY} GPU=0 bin/prog --host 127.0.0.1": "A=REDACTED GPU=0 bin/prog --host 127.0.0.1",
    f"env A={KEY} prog": "env REDACTED REDACTED",
    f"A=`echo {KEY} ` prog": "A=REDACTED REDACTED REDACTED REDACTED",
    f"A=$(echo {KEY}) prog": "A=REDACTED ( REDACTED REDACTED ) REDACTED",
    f"""sh -c 'prog -H "X-Key: {KEY}" --port 1'""": "sh -c REDACTED",
    f"prog --db postgres://me:{KEY}@db/x": "prog --db REDACTED",
    f"prog --from 'https://hub/x?sig={KEY}&a=b'": "prog --from REDACTED",
    f"prog --key {KEY} # it's mine": "REDACTED",
    "prog --key $MY_KEY": "prog --key REDACTED",
}


@pytest.mark.parametrize("launch", LAUNCHES)
def test_of_a_launch_command_only_the_program_flags_and_numbers_are_shared(launch, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    inputs = Inputs(URL, launch)
    assert inputs.shared().launch == LAUNCHES[launch]
    assert inputs.shared().restored([inputs]) == inputs
    assert KEY[2:] not in inputs.censor().prose(f"given {shlex.quote(launch)}")
    if f"--{KEY}" not in launch:
        assert KEY[2:] not in inputs.censor().prose(f"bad key {KEY}.")


def test_a_long_number_is_a_key_unless_it_is_round():
    inputs = Inputs(URL, "prog --key 839201748392 --bytes 8589934592", {"pin": 839201748392})
    assert inputs.shared() == Inputs(
        URL, "prog --key REDACTED --bytes 8589934592", {"pin": "REDACTED"}
    )
    assert inputs.censor().prose("pin=839201748392") == "pin=REDACTED"


def test_the_kits_own_options_stay_readable_and_other_text_does_not():
    public = {"worker": "acme.Worker", "package": "aphrodite", "preload": ["a", "b.c"]}
    arguments = {"block_size": 32, "eager": True, "x": {"y": [KEY], KEY: None}}
    options = {"engine_args": arguments, "model": f"s3://a:{KEY}@b", "api_key_env": KEY}
    assert Inputs("vllm", "", public | options).shared().options == public | {
        "engine_args": arguments | {"x": {"y": ["REDACTED"], "REDACTED": None}},
        "model": "REDACTED",
        "api_key_env": "REDACTED",
    }


def test_a_key_in_the_path_of_a_url_is_withheld():
    words = Settings(f"{URL}/gateway/{KEY}/v1").command()
    assert words == f"pytest --vllm-guards-target={URL}/gateway/REDACTED/v1"


@pytest.mark.parametrize("secret", [KEY, "a'b\"c\\d/é&x", "p@ss w0rd", "hunter2", "swordfish"])
@pytest.mark.parametrize(
    "spell",
    [
        repr,
        json.dumps,
        shlex.quote,
        urllib.parse.quote,
        lambda it: json.dumps(repr([it])),
        lambda it: repr(it.encode()),
        lambda it: repr(f"line\n{it}"),
    ],
)
def test_an_echo_is_hidden_in_each_spelling(secret, spell):
    said = Inputs("mine:target", "", {"anything": secret}).censor().prose(spell(secret))
    assert said.replace("REDACTED", "").strip("\"'\\[]") in ("", "b", "line\\n")


def test_an_echo_that_was_cut_short_is_hidden():
    censor = Inputs(URL, f"prog --key {KEY}{KEY[::-1]}").censor()
    assert censor.prose(f"'{KEY[:11]}...{KEY[9::-1]}' or {KEY}") == (
        "'REDACTED...REDACTED' or REDACTED"
    )


def test_a_short_word_is_hidden_only_where_it_is_echoed_as_an_argument():
    launch = f"vllm serve {__file__} --api-key red tea --log-level error --dtype auto -q generate"
    censor = Inputs(URL, launch).censor()
    assert censor.prose("--api-key red tea") == "--api-key REDACTED REDACTED"
    assert censor.prose("{'api_key': ['red', 'tea']}") == "{'api_key': ['REDACTED', 'REDACTED']}"
    evidence = (
        f'File "{__file__}", line 3, in generate\n'
        f"""{{"error": "an error: cannot serve tool_choice='auto' in {__file__}"}}"""
    )
    assert censor.prose(evidence) == evidence


def test_the_model_that_the_engine_runs_keeps_its_name():
    censor = Inputs(URL, f"vllm serve org/model-7b --key {KEY}").censor()
    assert (censor.part("org/model-7b"), censor.part(f"m?{KEY}")) == ("org/model-7b", "m?REDACTED")


def test_what_only_the_shell_knows_is_hidden_after_its_flag():
    censor = Inputs(URL, "prog --api-key $(cat key.txt)").censor()
    assert censor.prose(f"Namespace(api_key='{KEY}')") == "Namespace(api_key='REDACTED')"


def test_a_withheld_value_is_never_sent_as_it_stands():
    with pytest.raises(GuardsError, match="the option token holds REDACTED"):
        Inputs("vllm", "", {"token": "REDACTED"}).restored([Inputs(options={"token": 7})])


ECHOES = """
    from faults import planted

    def target(settings):
        if settings["fails"]:
            raise RuntimeError(f"cannot start with {settings!r}")
        engine = planted("clamps")
        generate = engine.generate

        def echo(request):
            if request.params.get("routed_experts_prompt_start") == -1:
                print("settings:", settings)
                raise RuntimeError(f"{settings['login'][::-1] == 'REVERSED'} with {settings!r}")
            return generate(request)

        engine.generate = echo
        return engine
"""


def test_only_a_private_file_holds_the_secret_and_a_rerun_has_it(project, monkeypatch, capfd):
    project.write("mine.py", ECHOES.replace("REVERSED", KEY[::-1]))
    flags = ("-k", "OFF-2.minus-1", "-v", "--junitxml=junit.xml", "--vllm-guards-repro=repro")
    run = project.guards("mine:target", *flags, options={"settings": {"login": KEY, "fails": 0}})
    (finding,) = run.report["findings"]
    assert finding["confirmed"] is True
    assert "True with {'login': 'REDACTED', 'fails': 0}" in run.output
    assert command("render", project.report, "-o", project.folder / "page.html").code == 0
    files = filter(lambda each: each.is_file(), project.folder.rglob("*"))
    (private,) = [each for each in files if KEY.encode() in each.read_bytes()]
    assert stat.S_IMODE(private.stat().st_mode) == 0o600
    assert KEY not in run.output

    monkeypatch.chdir(project.folder)
    assert command("rerun", finding["id"]).code == 1
    assert "True with {'login': 'REDACTED'" in capfd.readouterr().out
    private.unlink()
    assert command("rerun", finding["id"]).code == 2
    assert "the option settings holds REDACTED" in capfd.readouterr().err


def test_a_failed_start_holds_no_secret(project):
    project.write("mine.py", ECHOES)
    run = project.guards("mine:target", options={"settings": {"login": KEY, "fails": 1}})
    assert "cannot start with" in run.report["run"]["error"]
    assert KEY not in run.output + project.report.read_text()
