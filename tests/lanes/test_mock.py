"""The mock server is sound, so that what a test finds in it is its habit's doing."""

from servers import serving


def test_the_mock_fails_nothing_of_exact(project):
    with serving() as server:
        run = project.guards(server.url, "--vllm-guards-profile=exact", options={"vocab_size": 320})
    assert run.statuses() == {"passed", "unsupported"}, run.output
    assert (run.report["complete"], run.report["incidents"]) == (True, [])
