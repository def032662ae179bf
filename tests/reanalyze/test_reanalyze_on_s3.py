"""Jobs on moto's S3 server. Run them with `scripts/isolated.sh python -m pytest -m s3`."""

import socket

import pytest
from pyarrow import fs
from reanalysis_jobs import NAMES, contents, kill_midway, make_job

from ez.reanalyze import run

pytestmark = [
    pytest.mark.s3,
    pytest.mark.skipif(
        [name for _, name in socket.if_nameindex()] != ["lo"],
        reason="An S3 client may contact outside addresses, so it starts only where loopback is "
        "the sole network interface: scripts/isolated.sh python -m pytest -m s3",
    ),
]


@pytest.fixture
def uri(monkeypatch):
    """From a path in a new bucket to its URI."""
    moto_server = pytest.importorskip("moto.server")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    server = moto_server.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    host, port = server.get_host_and_port()
    options = f"scheme=http&endpoint_override={host}:{port}&region=us-east-1"
    try:
        creating = f"s3://testing:testing@bucket?{options}&allow_bucket_creation=true"
        fs.FileSystem.from_uri(creating)[0].create_dir("bucket")
        yield lambda path: f"s3://testing:testing@bucket/{path}?{options}"
    finally:
        server.stop()


def test_a_job_that_is_killed_and_rerun_gives_the_local_jobs_bytes(uri, tmp_path):
    job = make_job(tmp_path, "perilous")
    run(**job)
    store, _ = fs.FileSystem.from_uri(uri(""))
    for source in [job["checkpoint"], *job["episodes"].iterdir()]:
        with store.open_output_stream(f"bucket/{source.relative_to(tmp_path)}") as stream:
            stream.write(source.read_bytes())

    def stored():
        entries = store.get_file_info(fs.FileSelector("bucket/targets"))
        return {each.base_name: store.open_input_file(each.path).read() for each in entries}

    remote = job | {key: uri(job[key].name) for key in ("checkpoint", "episodes", "out")}
    kill_midway(remote, file_number=2, marks=tmp_path / "marks")
    assert sorted(stored()) == NAMES[:2]
    summary = run(**remote)
    assert (summary.skipped, summary.written) == (2, 2)
    assert stored() == contents(job["out"])
    with pytest.raises(ValueError, match=r"^bucket/targets/0\.parquet was made with seed 0, not 1"):
        run(**remote, seed=1)
