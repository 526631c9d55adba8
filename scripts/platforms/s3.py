"""An S3 server: moto, in an environment of its own, since boto's pins must not move this one's."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from pyarrow.fs import S3FileSystem

from scripts.platforms.jars import FOLDER, fetch
from scripts.platforms.processes import free_port, is_listening, server, wait_for

BUCKET = "bucket"
_KEY = "testing"
# Both werkzeug and the standard library's server under it answer "100 Continue", and Java's client takes only one.
# moto's own command would search all of its services on every request.
_SERVE = """
import sys
from http.server import BaseHTTPRequestHandler
from moto.server import MotoRequestHandler, create_backend_app, run_simple
BaseHTTPRequestHandler.handle_expect_100 = lambda self: True
run_simple("127.0.0.1", int(sys.argv[1]), create_backend_app("s3"), threaded=True, request_handler=MotoRequestHandler)
"""


@dataclass(frozen=True)
class S3:
    files: S3FileSystem
    spark: dict[str, str]  # the properties that let Spark reach it


def install() -> Path:
    program = FOLDER / "moto" / "bin" / "moto_server"
    if not program.exists():
        subprocess.run([sys.executable, "-m", "venv", FOLDER / "moto"], check=True)
        packages = ["moto[s3]==5.2.*", "flask", "flask-cors"]
        subprocess.run(
            [program.with_name("pip"), "install", "-q", "--disable-pip-version-check", *packages], check=True
        )
    return program


@contextmanager
def s3_server(folder: Path) -> Iterator[S3]:
    """While it runs, the AWS variables of this process and its children point to it, and to nothing else."""
    port = free_port()
    endpoint = f"http://127.0.0.1:{port}"
    aws = {"AWS_ACCESS_KEY_ID": _KEY, "AWS_SECRET_ACCESS_KEY": _KEY, "AWS_ENDPOINT_URL": endpoint}
    aws |= {"AWS_REGION": "us-east-1", "AWS_DEFAULT_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"}
    s3a = {"endpoint": endpoint, "endpoint.region": "us-east-1", "path.style.access": "true"}
    s3a |= {"access.key": _KEY, "secret.key": _KEY, "input.stream.type": "classic"}
    s3a |= {"aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider"}
    spark = {f"spark.hadoop.fs.s3a.{key}": value for key, value in s3a.items()}
    spark["spark.driver.extraClassPath"] = os.pathsep.join(map(str, fetch("s3")))
    with (
        mock.patch.dict(os.environ, aws),
        server(
            [install().with_name("python"), "-c", _SERVE, port],
            log := folder / "s3.log",
            os.environ | {"MOTO_DISABLE_GLOBAL_CORS": "true"},
        ) as process,
    ):
        wait_for(lambda: is_listening(port), log, process)
        files = S3FileSystem(
            access_key=_KEY, secret_key=_KEY, region="us-east-1", endpoint_override=endpoint, allow_bucket_creation=True
        )
        files.create_dir(BUCKET)
        yield S3(files, spark)


if __name__ == "__main__":
    print(install())
