"""Real servers on loopback, for the slow tests. `make servers` installs those that are not Python packages.

A test that needs an absent server is skipped, unless STEREOSTORE_REQUIRE_SERVERS is set, as .ci/run sets it.
"""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.request import urlopen

import pytest

PROGRAMS = Path.home() / ".cache" / "stereostore" / "servers" / "bin"
START_SECONDS = 120
HOST = "127.0.0.1"


def clean_environment():
    """For a child process that starts a Spark of its own."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("SPARK_", "PYSPARK_"))}


def free_ports(count):
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


def absent(what):
    (pytest.fail if os.environ.get("STEREOSTORE_REQUIRE_SERVERS") else pytest.skip)(f"`make servers` installs {what}")


def program(*names):
    found = (shutil.which(name, path=f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}") for name in names)
    return next(filter(None, found), None) or absent(names[0])


def get(url):
    with urlopen(url, timeout=5) as response:
        return response.read()


@contextmanager
def running(command, folder, ready, env=None):
    """The server, once `ready()` is true and raises no OSError. Its whole process group ends with the block."""
    log = Path(folder, f"server-{secrets.token_hex(2)}.log")
    with log.open("w") as file:
        options = {"cwd": folder, "env": env, "stdout": file, "stderr": file, "start_new_session": True}
        server = subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, **options)
    try:
        deadline = time.monotonic() + START_SECONDS
        while True:
            with suppress(OSError):
                if ready():
                    break
            assert server.poll() is None, log.read_text()[-3000:]
            assert time.monotonic() < deadline, log.read_text()[-3000:]
            time.sleep(0.2)
        yield server
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def listens(port):
    with socket.create_connection((HOST, port), timeout=1):
        return True


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    """HOST:PORT of an empty Valkey or Redis."""
    (port,) = free_ports(1)
    command = [program("valkey-server", "redis-server"), "--bind", HOST, "--port", port, "--save", ""]
    with running(command, tmp_path_factory.mktemp("redis"), lambda: listens(port)):
        yield f"{HOST}:{port}"


@pytest.fixture(scope="session")
def mlflow_server(tmp_path_factory):
    """An MLflow server: its `uri`, and the `folder` of its database and of the artifacts that it serves."""
    folder, (port,) = tmp_path_factory.mktemp("mlflow"), free_ports(1)
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", port, "--workers", 1]
    command += ["--backend-store-uri", f"sqlite:///{folder}/m.db", "--artifacts-destination", folder / "artifacts"]
    uri, env = f"http://{HOST}:{port}", os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with running(command, folder, lambda: get(f"{uri}/health"), env):
        yield SimpleNamespace(uri=uri, folder=folder)


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """SeaweedFS, as the environment variables with which a client reaches it."""
    from pyarrow.fs import S3FileSystem

    weed, folder = program("weed"), tmp_path_factory.mktemp("s3")
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    endpoint, key, secret = f"http://{HOST}:{ports['s3.port']}", "test-key", "test-secret"
    user = {"name": "test", "credentials": [{"accessKey": key, "secretKey": secret}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    command = [weed, "server", f"-ip={HOST}", f"-ip.bind={HOST}", f"-s3.ip.bind={HOST}", f"-dir={folder}"]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=500", "-s3"]
    command += ["-s3.port.iceberg=0", "-s3.config=s3.json", *(f"-{name}={port}" for name, port in ports.items())]
    variables = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ALLOW_HTTP": "true",
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_EC2_METADATA_DISABLED": "true",
    }

    def takes_a_file():
        listens(ports["s3.port"])
        settings = {"endpoint_override": endpoint, "region": "us-east-1", "allow_bucket_creation": True}
        files = S3FileSystem(access_key=key, secret_key=secret, **settings)
        files.create_dir("tests")
        with files.open_output_stream("tests/ready") as file:
            return file.write(b"yes")

    with running(command, folder, takes_a_file):
        yield variables


@pytest.fixture
def s3(s3_server, monkeypatch):
    """The URI of an empty folder on S3, which this process and its children can reach."""
    for name, value in s3_server.items():
        monkeypatch.setenv(name, value)
    return f"s3://tests/{secrets.token_hex(4)}"


@pytest.fixture(scope="session")
def s3_jars():
    """The paths of the jars with which Spark reads S3. Any test whose Spark does so asks for this."""
    from stereostore.spark import local

    paths = local.jar_paths(local.S3)
    return list(map(str, paths)) if all(map(Path.exists, paths)) else absent("hadoop-aws")


@pytest.fixture
def s3_spark(spark, s3, s3_server, s3_jars):
    """The tests' own Spark session, able to read and write the `s3` fixture's folder."""
    from stereostore.spark import local
    from stereostore.spark.session import configured

    # The JVM started before the server did, so it has not got the keys from the environment.
    keys = {
        "fs.s3a.aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "fs.s3a.access.key": s3_server["AWS_ACCESS_KEY_ID"],
        "fs.s3a.secret.key": s3_server["AWS_SECRET_ACCESS_KEY"],
    }
    hadoop = spark.sparkContext._jsc.hadoopConfiguration()
    for name, value in (local.s3_settings() | keys).items():
        hadoop.set(name, value)
    with configured(spark, local.s3_settings() | keys):
        yield spark


@pytest.fixture(scope="session")
def spark_cluster(tmp_path_factory):
    """The URL of a Spark standalone master with two workers of one core each."""
    import pyspark

    folder, (port, web, *others) = tmp_path_factory.mktemp("cluster"), free_ports(4)
    home, url = Path(pyspark.__path__[0]), f"spark://{HOST}:{port}"
    env = clean_environment() | {
        "SPARK_HOME": str(home),
        "SPARK_LOCAL_IP": HOST,
        "SPARK_SCALA_VERSION": "2.13",
        "SPARK_DAEMON_JAVA_OPTS": "-XX:TieredStopAtLevel=1 -Dspark.master.rest.enabled=false",
        "AWS_EC2_METADATA_DISABLED": "true",
    }

    def daemon(name, ready, *options):
        command = [home / "bin" / "spark-class", f"org.apache.spark.deploy.{name.lower()}.{name}", "--host", HOST]
        return running([*command, *options], folder, ready, env)

    def workers():
        return json.loads(get(f"http://{HOST}:{web}/json/"))["aliveworkers"]

    with ExitStack() as stack:
        stack.enter_context(daemon("Master", lambda: workers() == 0, "--port", port, "--webui-port", web))
        for count, page in enumerate(others, 1):
            options = ["--webui-port", page, "--cores", 1, "--memory", "2g", "--work-dir", folder / f"worker-{count}"]
            stack.enter_context(daemon("Worker", lambda count=count: workers() == count, *options, url))
        yield url
