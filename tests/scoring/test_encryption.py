"""Where Spark is set to encrypt Parquet, no score is written in the clear."""

import shutil
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gbdtlr_spark import Scorer
from gbdtlr_spark.readers import read_table
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.workflows.score import score
from scripts.platforms.jars import SPARK_JARS
from tests.storage.test_stored import ROWS, STORED

pytestmark = pytest.mark.slow

KMS = """
public class PlainKms implements org.apache.parquet.crypto.keytools.KmsClient {
    public void initialize(org.apache.hadoop.conf.Configuration conf, String id, String url, String token) {}
    public String wrapKey(byte[] key, String master) { return java.util.Base64.getEncoder().encodeToString(key); }
    public byte[] unwrapKey(String wrapped, String master) { return java.util.Base64.getDecoder().decode(wrapped); }
}
"""
SETTINGS = {
    "parquet.crypto.factory.class": "org.apache.parquet.crypto.keytools.PropertiesDrivenCryptoFactory",
    "parquet.encryption.kms.client.class": "PlainKms",
    "parquet.encryption.uniform.key": "key",
}


@pytest.fixture(scope="module")
def kms(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kms")
    (folder / "PlainKms.java").write_text(KMS)
    compiling = ["javac", "-proc:none", "-cp", SPARK_JARS / "*", "-d", "classes", "PlainKms.java"]
    subprocess.run(compiling, cwd=folder, check=True)
    jar = shutil.move(shutil.make_archive(str(folder / "kms"), "zip", folder / "classes"), folder / "kms.jar")
    spark.sql(f"ADD JAR '{jar}'")


@pytest.fixture(params=["session", "context"])
def encrypting(request, spark, kms):
    conf = spark.conf if request.param == "session" else spark.sparkContext._jsc.hadoopConfiguration()
    for key, value in SETTINGS.items():
        conf.set(key, value)
    yield spark
    for key in SETTINGS:
        conf.unset(key)


def test_scores_are_encrypted(encrypting, tmp_path):
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "rows")
    score(encrypting, str(STORED / "registry"), str(tmp_path / "rows"), str(tmp_path / "scores"))
    [part] = (tmp_path / "scores").glob("part-*")
    assert part.read_bytes().endswith(b"PARE") and b"New York" not in part.read_bytes()
    found = [row.probability for row in encrypting.read.parquet(str(tmp_path / "scores")).collect()]
    np.testing.assert_allclose(found, Scorer.load(STORED / "registry").predict_proba(ROWS)[:, 1], rtol=0, atol=1e-12)


@pytest.mark.parametrize("plain_footer", [False, True])
def test_encrypted_files_are_read_with_the_keys(encrypting, tmp_path, plain_footer):
    rows = encrypting.sql("SELECT 1 AS y, 'secret' AS x")
    rows.write.option("parquet.encryption.plaintext.footer", plain_footer).parquet(str(tmp_path / "rows"))
    assert read_table(encrypting, str(tmp_path / "rows"), Config()).frame.collect() == [(1, "secret")]
